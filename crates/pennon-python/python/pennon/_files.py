"""The files that a table consists of: listing them, and removing them all."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from . import _native
from ._arguments import at_least
from ._errors import NotFoundError
from ._handle import Handle
from ._writing import Location, absolute

BASE_URI = pa.field("base_uri", pa.dictionary(pa.int32(), pa.string()), False)
PATH = pa.field("path", pa.string(), False)
STORED = pa.schema(
    [
        BASE_URI,
        PATH,
        pa.field("size_bytes", pa.int64(), False),
        pa.field("last_modified", pa.timestamp("us", "UTC"), False),
    ]
)
TRACKED = pa.schema(
    [
        pa.field("version", pa.int64(), False),
        BASE_URI,
        PATH,
        pa.field("type", pa.dictionary(pa.int8(), pa.string()), False),
    ]
)


class Files(Handle):
    """A `path` starts at its `base_uri`."""

    def all_files(self) -> pa.RecordBatchReader:
        """Every file below the table's root, with `size_bytes` and `last_modified`."""
        rows = [(self._uri, *file) for file in _native.all_files(self._table)]
        return pa.RecordBatchReader.from_batches(STORED, [_batch(rows, STORED)])

    def tracked_files(
        self,
        *,
        min_version: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> pa.RecordBatchReader:
        """A row for each `version` and each file that it needs, with the file's `type`.

        `progress` is told how many versions are done, and of how many.
        """
        table, first = self._table, at_least(0, "min_version", min_version or 0)
        numbers = [number for number in table.versions() if number >= first]

        def batches() -> Iterator[pa.RecordBatch]:
            for done, number in enumerate(numbers, 1):
                try:
                    version = table.checkout(number)
                except NotFoundError:  # A cleanup has removed it meanwhile.
                    files = []
                else:
                    files = _native.tracked_files(version)
                rows = [
                    (number, base or self._uri, path, _type(kind)) for base, path, kind in files
                ]
                if progress is not None:
                    progress(done, len(numbers))
                yield _batch(rows, TRACKED)

        return pa.RecordBatchReader.from_batches(TRACKED, batches())

    @staticmethod
    def drop(
        base_uri: Location,
        storage_options: dict[str, str] | None = None,
        ignore_not_found: bool | None = None,
    ) -> None:
        """Removes a table for good, with every file below its root, whoever put it there.

        A place that has files but no table raises ValueError, even with `ignore_not_found`.
        """
        try:
            _native.destroy((absolute(base_uri), storage_options))
        except NotFoundError:
            if not ignore_not_found:
                raise


def _type(kind: str) -> str:
    return kind if kind == "manifest" else f"{kind} file"


def _batch(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.RecordBatch:
    columns = [pa.array([row[at] for row in rows], kind) for at, kind in enumerate(schema.types)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
