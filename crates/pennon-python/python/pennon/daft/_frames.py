"""Tables as the sources and sinks of Daft's data frames."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import daft
import pyarrow as pa
from daft.expressions import ExpressionsProjection
from daft.io.pushdowns import Pushdowns
from daft.io.sink import DataSink, WriteResult
from daft.io.source import DataSource, DataSourceTask
from daft.recordbatch import MicroPartition, RecordBatch

from .._arguments import at_least
from .._cluster.reading import Read, start_read
from .._cluster.writing import Write, Written
from .._dataset import LanceDataset
from .._input import conform
from .._scanner import Filter
from .._writing import Location
from ._filters import implied_by
from ._jobs import ENGINE


def read_lance(
    uri: Location,
    io_config: daft.io.IOConfig | None = None,
    *,
    columns: Sequence[str] | None = None,
    filter: Filter = None,
    fragment_group_size: int = 1,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> daft.DataFrame:
    """A data frame of the version that is the latest now, or that `version` or `asof` names.

    Its `select`, `where` and `limit` are pushed down. A task reads `fragment_group_size` fragments.
    `options` are those of `pennon.dataset`.
    """
    group_size = at_least(1, "fragment_group_size", fragment_group_size)
    table = ENGINE.open(uri, io_config, storage_options, **options)
    read = start_read(table, columns, filter)
    if not read.schema.names:
        raise ValueError("a data frame of Daft's needs at least one column")
    return _Source(read, group_size).read()


def write_lance(
    frame: daft.DataFrame,
    uri: Location,
    io_config: daft.io.IOConfig | None = None,
    *,
    mode: str = "create",
    schema: pa.Schema | None = None,
    max_rows_per_file: int = 1024 * 1024,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> LanceDataset:
    """`pennon.write_dataset`, with the fragments written on workers, in no particular order.

    A worker gathers up to `max_rows_per_file` rows in memory.
    """
    reach = ENGINE.storage_options(uri, io_config, storage_options)
    schema = frame.schema().to_pyarrow_schema() if schema is None else schema
    options["max_rows_per_file"] = max_rows_per_file
    sink = _Sink(Write(uri, mode, schema, reach, options))
    frame.into_batches(max_rows_per_file).write_sink(sink)
    return sink.committed


def _plain(schema: pa.Schema) -> pa.Schema:
    """Without dictionaries, 32-bit times and UUIDs, which Daft does not take from a source."""
    return pa.schema([_plain_field(field) for field in schema])


def _plain_field(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_dictionary(kind):
        return _plain_field(field.with_type(kind.value_type))
    if pa.types.is_time32(kind):
        kind = pa.time64("us")
    elif kind == pa.uuid():
        kind = kind.storage_type
    elif pa.types.is_struct(kind):
        kind = pa.struct([_plain_field(member) for member in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(
            _plain_field(kind.key_field), _plain_field(kind.item_field), kind.keys_sorted
        )
    elif pa.types.is_list(kind):
        kind = pa.list_(_plain_field(kind.value_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_plain_field(kind.value_field))
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_plain_field(kind.value_field), kind.list_size)
    return field.with_type(kind)


class _Source(DataSource):
    def __init__(self, read: Read, group_size: int) -> None:
        self._read, self._group_size = read, group_size
        self._schema = daft.Schema.from_pyarrow_schema(_plain(read.schema))

    @property
    def name(self) -> str:
        return repr(self._read.table)

    @property
    def schema(self) -> daft.Schema:
        return self._schema

    async def get_tasks(self, pushdowns: Pushdowns) -> AsyncIterator[DataSourceTask]:
        read, schema = self._read, _plain(self._read.schema)
        if pushdowns.columns is not None:
            # The public form of this call fails on some expressions, such as a struct's member.
            tested = pushdowns._to_pypushdowns().filter_required_column_names()
            needed = {*pushdowns.columns, *(tested or ())}
            # A batch of no columns would lose its length.
            names = [name for name in schema.names if name in needed] or schema.names[:1]
            read = replace(read, columns=names)
        if pushdowns.filters is None:
            read = replace(read, limit=pushdowns.limit)
        elif (condition := implied_by(pushdowns.filters, schema)) is not None:
            read = read.where(condition) or read
        for part in read.split(self._group_size):
            yield _ReadTask(part, pushdowns.filters, pushdowns.limit)


class _ReadTask(DataSourceTask):
    """The scan may let through more rows than `condition`, so Daft has the last word on each."""

    def __init__(self, read: Read, condition: daft.Expression | None, limit: int | None) -> None:
        self._read, self._condition, self._limit = read, condition, limit

    @property
    def schema(self) -> daft.Schema:
        return daft.Schema.from_pyarrow_schema(_plain(self._read.schema))

    async def read(self) -> AsyncIterator[RecordBatch]:
        batches = self._batches()
        while (batch := await asyncio.to_thread(lambda: next(batches, None))) is not None:
            yield batch

    def _batches(self) -> Iterator[RecordBatch]:
        missing, schema = self._limit, _plain(self._read.schema)
        for found in self._read.batches():
            batch = RecordBatch.from_arrow_table(pa.table(conform(found, schema)))
            if self._condition is not None:
                batch = batch.filter(ExpressionsProjection([self._condition]))
            if missing is not None:
                batch = batch.head(missing)
                missing -= len(batch)
            yield batch
            if missing == 0:
                return


class _Sink(DataSink[Written | None]):
    committed: LanceDataset

    def __init__(self, write: Write) -> None:
        self._write = write

    def name(self) -> str:
        return "pennon"

    def schema(self) -> daft.Schema:
        return daft.Schema.from_pyarrow_schema(pa.schema([("version", pa.int64())]))

    def write(
        self, micropartitions: Iterator[MicroPartition]
    ) -> Iterator[WriteResult[Written | None]]:
        written = self._write.part(each.to_arrow() for each in micropartitions)
        fragments = written.fragments if written else []
        size = sum(file.file_size_bytes or 0 for each in fragments for file in each.files)
        yield WriteResult(written, size, sum(each.physical_rows for each in fragments))

    def finalize(self, write_results: list[WriteResult[Written | None]]) -> MicroPartition:
        self.committed = self._write.commit(each.result for each in write_results)
        return MicroPartition.from_pydict({"version": [self.committed.version]})
