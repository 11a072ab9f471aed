"""Tables on a real S3 server: whole histories, counted requests and requests that go wrong."""

import _thread
import multiprocessing
import os
import pickle
import random
import re
import shutil
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta

import lance
import pyarrow as pa
import pytest

import pennon
from kit import s3
from kit.checks import assert_same, assert_same_rows, ids

pytestmark = [
    pytest.mark.pennon_only,
    pytest.mark.skipif(not s3.program(), reason="no S3 server: put minio on PATH"),
]


@pytest.fixture(scope="module")
def port():
    with pytest.MonkeyPatch.context() as patch, s3.server() as port:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", s3.HOST)
        yield port
        pennon._native.settle()


@pytest.fixture
def proxy(port):
    with s3.Proxy(port) as proxy:
        yield proxy
        pennon._native.settle()


@pytest.fixture
def uri():
    return f"s3://tables/{uuid.uuid4().hex}"


def at(port, **more):
    return {"storage_options": s3.options(port, **more)}


def rows(start, end):
    numbers = range(start, end)
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "k": pa.array([n * 7 % 10 for n in numbers], pa.int64()),
            "text": [f"word{n % 13} row{n}" for n in numbers],
        }
    )


def noise(megabytes):
    return pa.table({"b": [random.Random(n).randbytes(1 << 20) for n in range(megabytes)]})


def files(port, uri, folder=""):
    bucket, name = uri.removeprefix("s3://").split("/")
    status, listing = s3.call(port, "GET", f"/{bucket}", f"list-type=2&prefix={name}%2F{folder}")
    assert status == 200
    return re.findall("<Key>(.*?)</Key>", listing)


def settled_files(port, uri, folder=""):
    pennon._native.settle()
    return files(port, uri, folder)


def test_the_server_enforces_if_none_match(port):
    def create(body):
        return s3.call(port, "PUT", "/tables/once", body=body, headers={"if-none-match": "*"})[0]

    assert [create(b"first"), create(b"second")] == [200, 412]
    assert s3.call(port, "GET", "/tables/once") == (200, "first")


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
def test_pylance_reads_a_whole_history(port, uri, tmp_path, stable):
    def live(place, **storage):
        settings = {"max_rows_per_file": 250, "enable_stable_row_ids": stable}
        ds = pennon.write_dataset(rows(0, 1000), place, **settings, **storage)
        ds.delete("id % 9 = 0")
        ds.update({"k": "k + 1"}, "id < 50")
        upsert = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        upsert.execute(rows(990, 1100))
        ds.tags.create("kept", ds.version)
        for column, kind in [("id", "BTREE"), ("k", "BITMAP"), ("text", "INVERTED")]:
            ds.create_scalar_index(column, kind)
        assert ds.optimize.recluster("k", 300).fragments_added > 1

        def append(n):
            library = [pennon, lance][n % 2]
            library.write_dataset(rows(n * 10, n * 10 + 10), place, mode="append", **storage)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(append, range(200, 212)))
        ds.checkout_latest()
        ds.add_columns({"twice": "id * 2"})
        ds.optimize.optimize_indices()
        assert ds.optimize.compact_files().fragments_removed >= 12
        removed = ds.cleanup_old_versions(
            timedelta(0), delete_unverified=True, error_if_tagged_old_versions=False
        )
        assert removed.old_versions >= 20
        return ds

    ours, local = live(uri, **at(port)), live(str(tmp_path))
    theirs = lance.dataset(uri, **at(port))
    assert len(theirs.versions()) == 2
    assert theirs.count_rows("id >= 2000") == 120
    assert_same(theirs.to_table(with_row_id=True), ours.to_table(with_row_id=True))
    assert_same_rows(theirs.to_table(), local.to_table())
    assert_same_rows(
        theirs.checkout_version("kept").to_table(), local.checkout_version("kept").to_table()
    )
    for query in [{"filter": "k = 3"}, {"filter": "id < 70"}, {"full_text_query": "word5"}]:
        assert ids(theirs.to_table(**query)) == ids(local.to_table(**query)) != []
        assert ids(ours.to_table(**query)) == ids(local.to_table(**query))
    assert "ScalarIndexQuery" in theirs.scanner(filter="k = 3").explain_plan()


@pytest.mark.parametrize("rival", ["pylance", "cleanup"])
def test_racing_changes_each_count_once(port, uri, rival):
    pennon.write_dataset(rows(0, 20), uri, **at(port))

    def change(n):
        library = lance if rival == "pylance" and n % 2 else pennon
        library.dataset(uri, **at(port)).update({"k": "k + 1"}, "id = 0", conflict_retries=100)
        library.dataset(uri, **at(port)).delete(f"id = {n}", conflict_retries=100)

    with ThreadPoolExecutor(3) as pool:
        changes = [pool.submit(change, n) for n in range(1, 7)]
        while rival == "cleanup" and not all(each.done() for each in changes):
            pennon.dataset(uri, **at(port)).cleanup_old_versions(timedelta(0))
        for each in changes:
            each.result()
    theirs = lance.dataset(uri, **at(port))
    assert (theirs.version, theirs.to_table(filter="id = 0")["k"].to_pylist()) == (13, [6])
    assert sorted(ids(theirs.to_table())) == [0, *range(7, 20)]


@pytest.mark.parametrize("name", ["a b/é+=", "a%20b", "slash/"])
def test_both_libraries_read_a_url_alike(port, uri, name):
    pennon.write_dataset(rows(0, 3), f"{uri}/{name}", **at(port))
    assert_same(lance.dataset(f"{uri}/{name}", **at(port)).to_table(), rows(0, 3))


@pytest.mark.parametrize("library", [pennon, lance], ids=["by_pennon", "by_lance"])
def test_round_trips_of_a_take(port, proxy, uri, library):
    table = rows(0, 200_000)
    library.write_dataset(table, uri, max_rows_per_file=100_000, **at(port)).delete("id = 199999")
    proxy.delay = 0.3
    ds = pennon.dataset(uri, **at(proxy.port))
    assert_same(ds.take([150_000]), table.take([150_000]))
    assert proxy.take_counts()[1] <= 5
    assert_same(ds.take([110_000]), table.take([110_000]))
    assert proxy.take_counts()[1] == 1


def test_a_late_hint_is_waited_for_at_exit_and_not_by_the_commit(port, proxy, uri):
    committed = threading.Event()

    def hold(request):
        if request.method == "PUT" and request.target.endswith("hint.json"):
            committed.wait(60)
        return request.forward()

    proxy.answer = hold
    write = f"pennon.write_dataset({{'n': [1]}}, {uri!r}, **{at(proxy.port)})"
    command = [sys.executable, "-uc", f"import pennon; {write}; print()"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert (files(port, uri, "_versions%2Flatest"), process.poll()) == ([], None)
        committed.set()
    assert len(files(port, uri, "_versions%2Flatest")) == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_needs_a_certificate_that_the_system_trusts(proxy, uri, tmp_path, monkeypatch):
    certificate, endpoint = proxy.encrypt(tmp_path), f"https://{s3.HOST}:{proxy.port}"
    storage = at(proxy.port, aws_endpoint=endpoint, allow_http="false", client_max_retries="0")
    with pytest.raises(OSError, match="certificate"):
        pennon.write_dataset(rows(0, 5), uri, **storage)
    assert proxy.log == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert_same(pennon.write_dataset(rows(0, 5), uri, **storage).to_table(), rows(0, 5))


def test_listings_are_paged_and_stop_once_they_have_the_latest_version(port, proxy, uri):
    def pad(n):
        # These sort after every V2 name, and before version 2's V1 name.
        return s3.call(port, "PUT", f"{uri.removeprefix('s3:/')}/_versions/19-{n}")[0]

    def note(request):
        pages.append("list-type" in request.target)
        return request.forward()

    pennon.write_dataset(rows(0, 1), uri, enable_v2_manifest_paths=False, **at(port)).delete("true")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(pad, range(1000))) == {200}
    pages, proxy.answer = [], note
    assert (pennon.dataset(uri, **at(proxy.port)).version, sum(pages)) == (2, 2)
    lance.dataset(uri, **at(port)).migrate_manifest_paths_v2()
    pages.clear()
    ds = pennon.dataset(uri, **at(proxy.port))
    assert (ds.version, sum(pages)) == (2, 1)
    ds.insert(rows(1, 2))
    assert (ds.version, sum(pages)) == (3, 2)


def test_a_server_that_ignores_conditions_is_not_written_to(port, proxy):
    def ignore(request):
        path = request.target
        if request.headers.get("if-none-match"):
            return s3.call(port, "PUT", path, body=request.body)[0], [("etag", '"1"')], b""
        return request.forward()

    assert s3.call(port, "PUT", "/careless")[0] == 200
    uri, proxy.answer = "s3://careless/t", ignore
    with pytest.raises(OSError, match="ignores the condition"):
        pennon.write_dataset(rows(0, 5), uri, **at(proxy.port))
    with pytest.raises(OSError, match="conditional put is disabled"):
        pennon.write_dataset(rows(0, 5), uri, **at(port, conditional_put="disabled"))
    assert settled_files(port, uri) == []


def hang_up(request):
    request.forward()


def fail_afterwards(request):
    request.forward()
    return s3.refusal(500, "InternalError")


@pytest.mark.parametrize("retries", ["0", "3"])
@pytest.mark.parametrize("fault", [hang_up, fail_afterwards])
def test_a_commit_whose_answer_is_lost_counts_once(port, proxy, uri, fault, retries):
    ds = pennon.write_dataset(rows(0, 5), uri, **at(proxy.port, client_max_retries=retries))
    faults = [fault]
    proxy.answer = lambda it: faults.pop()(it) if it.commits and faults else it.forward()
    ds.insert(rows(5, 9))
    assert (faults, ds.version, len(settled_files(port, uri, "_transactions"))) == ([], 2, 2)
    assert_same(lance.dataset(uri, **at(port)).to_table(), rows(0, 9))


@pytest.mark.parametrize("answers", [[409], [503, 503], [503, 403], [503, 404]], ids=str)
def test_a_commit_that_may_yet_land_keeps_its_files(port, proxy, uri, answers):
    # The key is not used, but hiding it takes from each error the word that tells of retries.
    storage = at(proxy.port, client_max_retries="1", aws_sse_customer_key_base64="retries")
    ds = pennon.write_dataset(rows(0, 5), uri, **storage)
    held = []

    def hold(request):
        if not request.commits:
            return request.forward()
        held.append(request)
        return s3.refusal(answers[len(held) - 1], "Unsure")

    proxy.answer = hold
    with pytest.raises(OSError, match="unknown whether version 2"):
        ds.insert(rows(5, 9))
    assert len(settled_files(port, uri, "data")) == 2
    assert held[0].forward()[0] == 200
    assert_same(lance.dataset(uri, **at(port)).to_table(), rows(0, 9))


def test_a_large_file_goes_up_in_parts(port, proxy, uri):
    table, parts = noise(40), []

    def note(request):
        if "partNumber" in request.target:
            parts.append(len(request.body))
        return request.forward()

    proxy.answer = note
    pennon.write_dataset(table, uri, **at(proxy.port))
    assert (len(parts), max(parts)) == (3, 16 << 20)
    assert_same(lance.dataset(uri, **at(port)).to_table(), table)


def test_a_failed_upload_is_aborted_before_the_process_ends(port, proxy, uri):
    aborts = []

    def spoil(request):
        if "partNumber=2" in request.target:
            return s3.refusal(400, "BadDigest")
        answer = request.forward()
        if request.method == "DELETE" and "uploadId" in request.target:
            aborts.append(answer[0])
        return answer

    proxy.answer = spoil
    rows = "{'b': [os.urandom(1 << 20) for _ in range(20)]}"
    script = f"import os, pennon; pennon.write_dataset({rows}, {uri!r}, **{at(proxy.port)})"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "BadDigest" in ended.stderr
    assert (aborts, files(port, uri)) == ([204], [])


def test_no_message_holds_a_credential(port, proxy, uri):
    def quote(request):
        echo = f"<Message>no {s3.KEY_ID}</Message><Request>{request.headers}</Request>"
        return 403, [], f"<Error><Code>Denied</Code>{echo}</Error>".encode()

    ds = pennon.write_dataset(rows(0, 5), uri, **at(proxy.port))
    shown = [ds, ds.uri, ds.get_fragments(), ds.scanner().explain_plan(), vars(ds)]
    proxy.answer = quote
    for attempt in [
        lambda: pennon.dataset(uri, **at(proxy.port, aws_session_token="dummy-token")),
        lambda: pennon.dataset(uri, **at(port, aws_secret_access_key="dummy-wrong")),
        lambda: ds.insert(rows(5, 6)),
        ds.to_table,
    ]:
        with pytest.raises(OSError, match=r"Denied|SignatureDoesNotMatch") as raised:
            attempt()
        shown.append(raised.value)
    assert "dummy" not in repr(shown)


def test_the_environment_serves_and_options_override_it(port, uri, monkeypatch):
    for name, value in s3.options(port).items():
        monkeypatch.setenv("AWS_" + name.removeprefix("aws_").upper(), value)
    assert pennon.write_dataset(rows(0, 5), uri).initial_storage_options is None
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-wrong")
    assert_same(pennon.dataset(uri, **at(port)).to_table(), rows(0, 5))


def test_pickled_tables_and_tasks_reopen_the_store(port, uri):
    fragments = pennon.fragment.write_fragments(rows(0, 90), uri, max_rows_per_file=30, **at(port))
    create = pennon.LanceOperation.Overwrite(rows(0, 1).schema, fragments)
    ds = pennon.LanceDataset.commit(uri, create, **at(port))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(ds.get_fragment(1).to_table).result(), rows(30, 60))
        plan = pickle.loads(pickle.dumps(ds.optimize.plan_recluster("k", 50, num_tasks=2)))
        plan.commit(ds, [pool.submit(task.execute, ds).result() for task in plan.tasks])
        plan = pennon.optimize.Compaction.plan(ds, {})
        assert s3.SECRET.encode() not in pickle.dumps(plan)
        results = [pool.submit(task.execute, ds).result() for task in plan.tasks]
        pennon.optimize.Compaction.commit(ds, results)
    assert ds.version > 1
    assert_same_rows(lance.dataset(uri, **at(port)).to_table(), rows(0, 90))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_its_own_connections(port, uri):
    ds = pennon.write_dataset(rows(0, 500), uri, **at(port))

    def read():
        for row in range(0, 500, 20):
            assert_same(ds.take([row]), rows(row, row + 1))

    def work(n):
        read()
        ds.insert(rows(n, n + 1))

    read()
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=work, args=(n,), daemon=True) for n in (500, 501)]
    for child in children:
        child.start()
    read()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0]
    ds.checkout_latest()
    assert_same_rows(ds.to_table(), rows(0, 502))


def test_single_files(port, uri):
    with pennon.file.LanceFileWriter(uri, **at(port)) as writer:
        writer.write_batch(rows(0, 50))
    assert_same(pennon.file.LanceFileReader(uri, **at(port)).read_all().to_table(), rows(0, 50))


@pytest.mark.skipif("PENNON_PROGRAM" not in os.environ, reason="PENNON_PROGRAM is not set")
def test_the_program(port, uri, tmp_path):
    flags = [f"--storage-option={name}={value}" for name, value in s3.options(port).items()]

    def run(*words):
        return subprocess.check_output([os.environ["PENNON_PROGRAM"], *words, *flags], text=True)

    (tmp_path / "rows.csv").write_text("id\n1\n2\n3\n")
    run("import", uri, tmp_path / "rows.csv")
    run("index", "create", uri, "id", "--type", "btree")
    run("delete", uri, "--where", "id = 2")
    run("tag", "create", uri, "done")
    assert run("count", uri) == "2\n"
    assert uri in run("info", uri)
    assert ids(lance.dataset(uri, "done", **at(port)).to_table()) == [1, 3]


@pytest.fixture
def held_up(port, proxy, uri):
    """A table, its scan after one batch, and what lets the read-ahead open the next file."""
    written = pennon.write_dataset(rows(0, 300), uri, max_rows_per_file=100, **at(port))
    name = written.get_fragments()[1].metadata.files[0].path
    asked, released = threading.Event(), threading.Event()

    def answer(request):
        if name in request.target and not asked.is_set():
            asked.set()
            released.wait(120)
        return request.forward()

    proxy.answer = answer
    ds = pennon.dataset(uri, **at(proxy.port))
    batches = ds.to_batches()
    assert len(next(batches)) == 100 and asked.wait(60)
    yield ds, batches, released.set
    released.set()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_read_ahead(held_up):
    def read():
        assert_same(held_up[0].take([150]), rows(150, 151))

    child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_interrupted_scan_holds_up_no_other_read(held_up):
    ds, batches, release = held_up
    # The traceback keeps the scan alive, as it would in a notebook.
    with pytest.raises(KeyboardInterrupt) as _kept:
        threading.Timer(0.2, _thread.interrupt_main).start()
        next(batches)
    release()
    taken = []
    reader = threading.Thread(target=lambda: taken.append(ds.take([150])), daemon=True)
    reader.start()
    reader.join(60)
    assert taken == [rows(150, 151)]
