"""Past a limit comes a clear refusal, in a process that may take only a little more memory."""

import random
import subprocess
import sys

import lance
import pyarrow as pa
import pytest

PROLOGUE = """
import functools, resource, sys
import pyarrow as pa, pyarrow.compute as pc
import pennon
from pennon.fragment import RowIdMeta, RowIdSequence
from pennon.query import BoostQuery, MatchQuery

uri, word = sys.argv[1], MatchQuery("a", "s")
ds = pennon.write_dataset(pa.table({"n": range(70_000), "s": ["a"] * 70_000}), uri)
nest = lambda wrap, inner, depth: functools.reduce(lambda it, _: wrap(it), range(depth), inner)
empty = lambda fields: pa.RecordBatchReader.from_batches(pa.schema(fields), [])

def refusal(call):
    status = dict(line.split(":") for line in open("/proc/self/status"))
    cap = (int(status["VmData"].split()[0]) << 10) + (768 << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    try:
        call()
    except (ValueError, OSError, NotImplementedError) as error:
        print(error)
    assert pennon.dataset(uri).version == 1 and ds.count_rows("n < 9") == 9
"""

CASES = {
    "nested lists": (
        "ds.add_columns(pa.field('deep', nest(pa.list_, pa.int8(), 101)))",
        "deep",
    ),
    "fields": (
        "pennon.write_dataset(empty((f'c{i}', pa.int8()) for i in range(200_001)), uri + '2')",
        "has 200001 fields; the limit is 200000",
    ),
    "filter length": (
        "ds.count_rows('n IN (' + '1,' * (32 << 20) + '1)')",
        "bytes; the limit is 67108864",
    ),
    "brackets": ("ds.count_rows('(' * 100_000 + 'n = 1' + ')' * 100_000)", "nested too deeply"),
    "a sum": ("ds.count_rows('n' + ' + 1' * 100_000 + ' = 1')", "128 levels"),
    "negations": ("ds.count_rows(nest(pc.invert, pc.field('n') == 1, 1000))", "128 levels"),
    "a pattern": ("ds.count_rows(\"regexp_like(s, '((a{1000}){1000}){1000}')\")", "TooBig"),
    "JSON": (
        "pennon.write_dataset(pa.table({'j': pa.array(['[' * 9999 + ']' * 9999], pa.json_())}),"
        " uri + '2')",
        "deep",
    ),
    "nested searches": (
        "ds.to_table(full_text_query=nest(lambda it: BoostQuery(it, word), word, 100))",
        "nested only 64 deep",
    ),
    # One range, from 0 to 2**32 - 1.
    "listed row ids": (
        "RowIdSequence.from_inline_metadata(RowIdMeta(bytes.fromhex('0a080a0610ffffffff0f')))",
        "cannot list 4294967295 row ids; the limit is 67108864",
    ),
    "a tag": ("ds.tags.create('t' * 251, 1)", "250"),
    "destinations": ("ds.optimize.recluster(by=['n'], target_rows_per_fragment=1)", "65535"),
}


def refusal(tmp_path, call):
    script = f"{PROLOGUE}\nrefusal(lambda: {call})"
    command = [sys.executable, "-c", script, tmp_path / "t"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("case", CASES)
def test_a_request_past_a_limit_is_refused(tmp_path, case):
    call, words = CASES[case]
    message = refusal(tmp_path, call)
    assert words in message
    assert len(message) < 2000


@pytest.mark.parametrize(("compression", "prefix"), [("lz4", 4), ("zstd", 8)])
@pytest.mark.parametrize("noise", [0, 9_000_000])
def test_a_frame_that_claims_2_gib_is_refused(tmp_path, compression, prefix, noise):
    value = random.Random(1).randbytes(noise) + b"x" * 123_457
    size, settings = len(value), {"lance-encoding:compression": compression}
    schema = pa.schema([pa.field("b", pa.binary(), metadata=settings)])
    lance.write_dataset(pa.table([[value]], schema=schema), tmp_path / "foreign")
    (file,) = (tmp_path / "foreign/data").iterdir()
    stated, claimed = (it.to_bytes(prefix, "little") for it in (size, 2**31 - 1))
    assert stated in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(stated, claimed, 1))
    message = refusal(tmp_path, f"pennon.dataset({str(tmp_path / 'foreign')!r}).to_table()")
    assert file.name in message
    assert "frame" in message
