"""A MinIO server on loopback, and a proxy that counts, delays and spoils its requests."""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import math
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass

HOST, REGION = "127.0.0.1", "us-east-1"
KEY_ID, SECRET = "dummy-key-id", "dummy-secret-key"


def program():
    """The server's path, or None."""
    return os.environ.get("PENNON_MINIO") or shutil.which("minio")


def options(port, **more):
    """With an endpoint, a region and keys, no client asks a metadata service for them."""
    return {
        "aws_endpoint": f"http://{HOST}:{port}",
        "aws_region": REGION,
        "aws_access_key_id": KEY_ID,
        "aws_secret_access_key": SECRET,
        "allow_http": "true",
        **more,
    }


def exchange(port, method, target, headers, body=b""):
    """The status, headers and body of the answer."""
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request(method, target, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.getheaders(), answer.read()


def call(port, method, path, query="", body=b"", headers=()):
    """A signed request that goes through neither library. Gives the status and the body."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest, scope = hashlib.sha256(body).hexdigest(), f"{now[:8]}/{REGION}/s3/aws4_request"
    signed = {"host": f"{HOST}:{port}", "x-amz-content-sha256": digest, "x-amz-date": now}
    names = ";".join(signed)
    lines = [method, path, query, *(f"{k}:{v}" for k, v in signed.items()), "", names, digest]
    request = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    signed["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope},SignedHeaders={names},Signature={key.hex()}"
    )
    status, _, content = exchange(port, method, f"{path}?{query}", signed | dict(headers), body)
    return status, content.decode()


@contextlib.contextmanager
def server():
    """Gives the port of a server with the bucket `tables`, and stops it afterwards."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        settings = {
            "HOME": home,
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program(), "server", "--quiet", "--address", f"{HOST}:{port}", f"{home}/data"]
        with subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL) as process:
            try:
                _make_bucket(process, port)
                yield port
            finally:
                process.kill()


def _make_bucket(process, port):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            if call(port, "PUT", "/tables")[0] == 200:
                return
        time.sleep(0.1)
    raise RuntimeError("the S3 server did not start")


def refusal(status, code):
    return status, [], f"<Error><Code>{code}</Code><Message>by the proxy</Message></Error>".encode()


@dataclass
class Request:
    port: int
    method: str
    target: str
    headers: dict
    body: bytes

    def forward(self):
        return exchange(self.port, self.method, self.target, self.headers, self.body)

    @property
    def commits(self):
        return self.method == "PUT" and self.target.endswith(".manifest")


class Proxy(http.server.ThreadingHTTPServer):
    """Answers after `delay` seconds with what `answer` gives. For None it hangs up."""

    request_queue_size = 512

    def __init__(self, upstream):
        super().__init__((HOST, 0), _Handler)
        self.upstream, self.port = upstream, self.server_address[1]
        self.delay, self.answer = 0.0, Request.forward
        self.log, self.tls = [], None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def encrypt(self, folder):
        """Speaks TLS from now on. Gives the path of its certificate, which signs itself."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        words = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
            f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
        )
        command = [*words.split(), "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        return certificate

    def get_request(self):
        connection, peer = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, peer

    def take_counts(self, until=math.inf):
        """The requests since the last call, and the longest chain of them that do not overlap
        and that ended by the monotonic time `until`."""
        log, self.log = self.log, []
        rounds, reached = 0, 0.0
        for end, start in sorted(log):
            if start >= reached and end <= until:
                rounds, reached = rounds + 1, end
        return len(log), rounds


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def relay(self):
        proxy, start = self.server, time.monotonic()
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        body, answer = self.rfile.read(length), None
        if len(body) == length:
            time.sleep(proxy.delay)
            answer = proxy.answer(Request(proxy.upstream, self.command, self.path, headers, body))
        proxy.log.append((time.monotonic(), start))
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer
        headers = {name.lower(): value for name, value in headers}
        headers.pop("transfer-encoding", None)
        headers.setdefault("content-length", len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
