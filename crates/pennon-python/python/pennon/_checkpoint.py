"""Keeps a function's results in an SQLite file, so that a second try need not compute them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator

import pyarrow as pa

TABLE = "pennon_results"


class Checkpoint:
    """A result is found by its input's place and content, so a changed table gets no stale one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(path)

    def result(
        self, number: int, batch: pa.RecordBatch, compute: Callable[[pa.RecordBatch], pa.Table]
    ) -> pa.Table:
        """What `compute` gives for the batch, now or in an earlier try."""
        key = f"{number}:{hashlib.sha256(_encode(batch)).hexdigest()}"
        with self._open() as db:
            found = db.execute(f"SELECT rows FROM {TABLE} WHERE key = ?", [key]).fetchone()
        if found is not None:
            return pa.ipc.open_stream(found[0]).read_all()
        result = compute(batch)
        with self._open() as db:
            db.execute(f"REPLACE INTO {TABLE} VALUES (?, ?)", [key, memoryview(_encode(result))])
        return result

    def remove(self) -> None:
        """For when the results are committed. A file that is not ours stays."""
        with contextlib.suppress(OSError):
            with self._open():
                pass
            os.remove(self._path)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self._path)) as db, db:
                tables = db.execute("SELECT DISTINCT tbl_name FROM sqlite_master").fetchall()
                if tables not in ([], [(TABLE,)]):
                    raise FileExistsError(f"{self._path}: this is no checkpoint of pennon's")
                db.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} (key TEXT PRIMARY KEY, rows BLOB)")
                yield db
        except sqlite3.Error as error:
            raise OSError(f"{self._path}: the checkpoint cannot be used: {error}") from error


def _encode(rows: pa.Table | pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write(rows)
    return sink.getvalue()
