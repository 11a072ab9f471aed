"""Threads, signals, forks and pickles."""

import copy
import itertools
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import pennon

TABLE = pa.table({"id": range(50_000)})


@pytest.fixture
def dataset(uri):
    return pennon.write_dataset(TABLE, uri, max_rows_per_file=10_000)


def run(script, *arguments):
    """What a script prints, in an interpreter of its own."""
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_never_imports_lance(uri):
    script = """
        import sys, pennon, pennon.file, pennon.fragment
        pennon.write_dataset({"a": [1]}, sys.argv[1]).to_table(filter="a = 1")
        print("lance" in sys.modules)
    """
    assert run(script, uri) == ["False"]


def test_pickles_keep_their_version(dataset):
    pickled = pickle.dumps((dataset, dataset.get_fragment(3)))
    snapshot = copy.copy(dataset)
    dataset.insert(TABLE, mode="overwrite")
    table, fragment = pickle.loads(pickled)
    assert (table.version, snapshot.version, dataset.version) == (1, 1, 2)
    assert table.to_table() == TABLE
    assert fragment.to_table() == TABLE.slice(30_000, 10_000)


def test_pickle_of_a_relative_path_works_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pennon.write_dataset(TABLE, "here")
    pickled = pickle.dumps(pennon.dataset("here", default_scan_options={"limit": 2}))
    monkeypatch.chdir(tmp_path / "here")
    assert pickle.loads(pickled).to_table() == TABLE.slice(0, 2)


def test_child_of_a_fork_reads_and_writes(dataset, uri):
    script = """
        import os, sys, threading, pennon
        table = pennon.dataset(sys.argv[1])
        whole, begun = table.to_table(), table.to_batches(batch_size=10)
        next(begun)
        done = threading.Event()

        def keep_busy():
            while not done.is_set():
                table.take(range(0, 50_000, 100))

        busy = threading.Thread(target=keep_busy)
        busy.start()
        for _ in range(10):
            if os.fork() == 0:
                try:
                    next(begun)
                except RuntimeError:
                    same = table.to_table() == whole and table.count_rows("id < 7") == 7
                    table.insert(table.take([1]))
                    os._exit(0 if same else 1)
                os._exit(2)
            print(os.wait()[1])
        done.set()
        busy.join()
        print(sum(map(len, begun)), pennon.dataset(sys.argv[1]).count_rows())
    """
    assert run(script, uri) == ["0"] * 10 + ["49990", "50010"]


def test_ctrl_c_stops_an_endless_write_and_commits_nothing(dataset, uri):
    files = sorted(Path(uri, "data").iterdir())
    batch, begun = TABLE.to_batches()[0], threading.Event()
    # After its first batch this input runs no Python code that could notice the signal.
    first = (begun.set() or batch for _ in range(1))
    endless = itertools.chain(first, itertools.repeat(batch))
    sender = threading.Thread(target=lambda: begun.wait() and os.kill(os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            dataset.insert(endless)
    finally:
        sender.join()
        signal.signal(signal.SIGINT, previous)
    assert pennon.dataset(uri).version == 1
    assert set(files) <= set(Path(uri, "data").iterdir())
    assert dataset.to_table() == TABLE


def test_exit_with_an_unfinished_scan(dataset, uri):
    script = """
        import sys, pennon
        reader = pennon.dataset(sys.argv[1]).scanner(batch_size=5).to_reader()
        print(len(reader.read_next_batch()))
    """
    assert run(script, uri) == ["5"]


def test_threads_share_a_dataset(dataset):
    def work(row):
        return dataset.take([row])["id"][0].as_py() + dataset.count_rows(f"id < {row}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(0, 50_000, 999))) == list(range(0, 100_000, 1998))


def test_input_is_read_on_the_calling_thread(uri):
    cursor = sqlite3.connect(":memory:").execute("VALUES (1), (2), (3)")
    batches = (pa.record_batch({"id": list(row)}) for row in cursor)
    assert pennon.write_dataset(batches, uri).to_table() == TABLE.slice(1, 3)


def test_input_may_be_a_scan(dataset, tmp_path):
    batches = dataset.to_batches(filter="id >= 100")
    assert pennon.write_dataset(batches, tmp_path / "copy").to_table() == TABLE.slice(100)
