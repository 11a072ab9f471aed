"""Single Lance files, outside any table."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from . import _native
from ._arguments import at_least, check_others, optional
from ._errors import OutOfRangeError
from ._input import conform

__all__ = [
    "LanceBufferDescriptor",
    "LanceColumnMetadata",
    "LanceColumnStatistics",
    "LanceFileMetadata",
    "LanceFileReader",
    "LanceFileStatistics",
    "LanceFileWriter",
    "LancePageMetadata",
    "ReaderResults",
    "stable_version",
]

_UNSUPPORTED = dict.fromkeys(["namespace_client", "table_id"])


def stable_version() -> str:
    """The format version that is written by default."""
    return _native.resolve_file_version("stable")


@dataclass(frozen=True)
class LanceBufferDescriptor:
    """A run of bytes in the file."""

    position: int
    size: int


@dataclass(frozen=True)
class LancePageMetadata:
    """A page's buffers, and its encoding described for people."""

    buffers: list[LanceBufferDescriptor]
    encoding: str


@dataclass(frozen=True)
class LanceColumnMetadata:
    """A physical column."""

    pages: list[LancePageMetadata]


@dataclass(frozen=True)
class LanceFileMetadata:
    """A file's schema and layout."""

    schema: pa.Schema
    num_rows: int
    major_version: int
    minor_version: int
    columns: list[LanceColumnMetadata]
    global_buffers: list[LanceBufferDescriptor]

    @property
    def num_global_buffer_bytes(self) -> int:
        """The size of all global buffers, of which the first is the file's own descriptor."""
        return sum(buffer.size for buffer in self.global_buffers)


@dataclass(frozen=True)
class LanceColumnStatistics:
    """The room that a physical column takes."""

    num_pages: int
    size_bytes: int


@dataclass(frozen=True)
class LanceFileStatistics:
    """The room that each physical column takes."""

    columns: list[LanceColumnStatistics]


class ReaderResults:
    """Rows of a file, to be had as a table or as batches."""

    def __init__(
        self,
        schema: pa.Schema,
        table: Callable[[], pa.Table],
        batches: Callable[[], Iterable[pa.RecordBatch]],
    ) -> None:
        self._schema, self._table, self._batches = schema, table, batches

    def to_table(self) -> pa.Table:
        """All the rows."""
        return self._table()

    def to_batches(self) -> pa.RecordBatchReader:
        """The rows, in batches of at most `batch_size`."""
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())


class LanceFileReader:
    """Reads a file: all its columns, or those in `columns`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        storage_options: dict[str, str] | None = None,
        columns: Sequence[str] | None = None,
        **others: object,
    ) -> None:
        check_others(others, hints={"session"}, unsupported=_UNSUPPORTED)
        self._file = _native.FileReader((path, storage_options))
        self._rows, self._columns = self._file.rows(), columns

    def num_rows(self) -> int:
        """The number of rows."""
        return self._file.num_rows()

    def read_all(self, *, batch_size: int = 1024, batch_readahead: int = 16) -> ReaderResults:
        """Every row."""
        return self.read_range(0, self.num_rows(), batch_size=batch_size)

    def read_range(
        self, start: int, num_rows: int, *, batch_size: int = 1024, batch_readahead: int = 16
    ) -> ReaderResults:
        """So many rows from `start`, all of which must exist."""
        end = at_least(0, "start", start) + at_least(0, "num_rows", num_rows)
        if end > self.num_rows():
            raise OutOfRangeError(f"rows {start} to {end} are not all among {self.num_rows()}")

        def scan(rows: int | None) -> _native.Scan:
            return self._rows.scan(
                columns=self._columns, offset=start, limit=num_rows, batch_size=rows, nested=True
            )

        whole, batched = scan(None), scan(at_least(1, "batch_size", batch_size))
        return ReaderResults(whole.schema(), lambda: whole.to_table()[0], batched.batches)

    def take_rows(
        self, indices: Any, *, batch_size: int = 1024, batch_readahead: int = 16
    ) -> ReaderResults:
        """Rows by their positions, which must not descend."""
        positions = list(map(operator.index, indices))
        for before, after in itertools.pairwise(positions):
            if before > after:
                raise ValueError(f"the indices must be sorted, but {before} comes before {after}")
        rows = at_least(1, "batch_size", batch_size)
        table = self._rows.take(positions, self._columns)
        return ReaderResults(table.schema, lambda: table, lambda: table.to_batches(rows))

    def metadata(self) -> LanceFileMetadata:
        """The schema, the version and the pages."""
        # The footer spells version 2.0 as 0.3.
        major, minor = (0, 3) if self._file.version() == (2, 0) else self._file.version()
        columns = [LanceColumnMetadata(list(map(_page, pages))) for pages in self._file.pages()]
        buffers = [LanceBufferDescriptor(*each) for each in self._file.global_buffers()]
        return LanceFileMetadata(
            self._file.schema(), self.num_rows(), major, minor, columns, buffers
        )

    def read_global_buffer(self, index: int) -> bytes:
        """The bytes that `add_global_buffer` gave this number."""
        return self._file.global_buffer(at_least(1, "index", index))

    def file_statistics(self) -> LanceFileStatistics:
        """The size of each physical column."""
        columns = [
            LanceColumnStatistics(len(pages), sum(size for page in pages for _, size in page[0]))
            for pages in self._file.pages()
        ]
        return LanceFileStatistics(columns)


def _page(page: tuple[list[tuple[int, int]], str]) -> LancePageMetadata:
    return LancePageMetadata([LanceBufferDescriptor(*buffer) for buffer in page[0]], page[1])


class LanceFileWriter:
    """Writes a file in bounded memory. Without a `schema`, that of the first batch is used.

    The file appears, and replaces any other of its name, when the writer is closed. A `with`
    block that ends in an exception leaves nothing.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        schema: pa.Schema | None = None,
        *,
        data_cache_bytes: int | None = None,
        version: str | None = None,
        max_page_bytes: int | None = None,
        storage_options: dict[str, str] | None = None,
        **others: object,
    ) -> None:
        check_others(others, hints={"keep_original_array"}, unsupported=_UNSUPPORTED)
        self.closed = False
        self.size_bytes: int | None = None
        self._location, self._schema, self._version = (path, storage_options), schema, version
        self._cache_bytes = optional(0, "data_cache_bytes", data_cache_bytes)
        self._page_bytes = optional(1, "max_page_bytes", max_page_bytes)
        self._file: _native.FileWriter | None = None
        # These wait here until the schema is known.
        self._buffers: list[bytes] = []
        self._metadata: dict[str, str] = {}
        if schema is not None:
            self._opened(schema)

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("the writer is closed")

    def _opened(self, schema: pa.Schema) -> _native.FileWriter:
        self._check_open()
        if self._file is None:
            self._file = _native.FileWriter(
                self._location, schema, self._version, self._cache_bytes, self._page_bytes
            )
            self._schema = schema
            while self._buffers:
                self._file.add_global_buffer(self._buffers.pop(0))
            for entry in self._metadata.items():
                self._file.set_metadata(*entry)
        return self._file

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        """Adds rows."""
        file, rows = self._opened(batch.schema), conform(batch, self._schema)
        for each in rows.to_batches() if isinstance(rows, pa.Table) else [rows]:
            file.write(each)

    def add_global_buffer(self, data: bytes) -> int:
        """Stores bytes that belong to no column, and gives their number. The first is 1."""
        self._check_open()
        data = data if isinstance(data, bytes) else memoryview(data).tobytes()
        if self._file is not None:
            return self._file.add_global_buffer(data)
        self._buffers.append(data)
        return len(self._buffers)

    def add_schema_metadata(self, key: str, value: str) -> None:
        """Sets an entry of the schema's metadata, at any time before the file is closed."""
        self._check_open()
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError("the key and the value must be text")
        if self._file is None:
            self._metadata[key] = value
        else:
            self._file.set_metadata(key, value)

    def close(self) -> int | None:
        """Completes the file, and gives its number of rows; None if it was closed already."""
        if self.closed:
            return None
        if self._file is None:
            raise ValueError("nothing was written, so the file needs a schema")
        self.closed = True
        rows, self.size_bytes = self._file.finish()
        return rows

    def __enter__(self) -> LanceFileWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        elif self._file is not None:
            self.closed = True
            self._file.abandon()
