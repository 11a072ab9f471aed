"""Turns whatever holds rows into a schema and record batches."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.dataset

ROWS_PER_BATCH = 8192


def to_batches(data: Any, schema: pa.Schema | None) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """The batches are a list if they are all in memory, and are otherwise read on demand."""
    schema = None if schema is None else pa.schema(schema)
    table = _in_memory(data, schema)
    if table is not None:
        schema = table.schema if schema is None else schema
        return schema, conform(table, schema).to_batches()
    if isinstance(data, pyarrow.dataset.Dataset):
        data = data.scanner()
    if hasattr(data, "to_reader"):
        data = data.to_reader()
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    if isinstance(data, pa.RecordBatchReader):
        schema = data.schema if schema is None else schema
        return schema, (conform(batch, schema) for batch in data)
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise _unknown(data)

    tables = _tables(iter(data), schema)
    if schema is None:
        first = next(tables, None)
        if first is None:
            raise ValueError("the data is empty, so it needs a schema")
        schema, tables = first.schema, itertools.chain([first], tables)
    return schema, (batch for table in tables for batch in conform(table, schema).to_batches())


def to_table(data: Any, schema: pa.Schema | None) -> pa.Table:
    """All of the data, in memory."""
    schema, batches = to_batches(data, schema)
    return pa.Table.from_batches(batches, schema)


def conform(rows: Any, schema: pa.Schema) -> Any:
    """A table or a batch with the columns of `schema`. A cast that would lose values fails."""
    if rows.schema.equals(schema):
        return rows
    if sorted(rows.schema.names) != sorted(schema.names):
        raise ValueError(f"the data has the columns {rows.schema.names}, not {schema.names}")
    return rows.select(schema.names).cast(schema)


def _unknown(data: object) -> TypeError:
    return TypeError(
        f"cannot write {type(data).__name__}; give Arrow data, a data frame, a dict of columns, "
        "or an iterable of batches or of rows as dicts"
    )


def _is_frame(data: object, library: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def _in_memory(data: Any, schema: pa.Schema | None) -> pa.Table | None:
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if _is_frame(data, "pandas"):
        return pa.Table.from_pandas(data, schema=schema)
    if _is_frame(data, "polars"):
        return data.to_arrow()
    if isinstance(data, Mapping):
        return pa.Table.from_pydict(dict(data), schema=schema)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_rows(list(data), schema)
    if hasattr(data, "__arrow_c_array__") and not hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)
    return None


def _from_rows(rows: list[Any], schema: pa.Schema | None) -> pa.Table:
    """Without a schema, every key of any row is a column."""
    if schema is not None:
        return pa.Table.from_pylist(rows, schema=schema)
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def _tables(items: Iterator[Any], schema: pa.Schema | None) -> Iterator[pa.Table]:
    for item in items:
        if isinstance(item, Mapping):
            yield _from_rows([item, *itertools.islice(items, ROWS_PER_BATCH - 1)], schema)
        elif (table := _in_memory(item, schema)) is not None:
            yield table
        else:
            raise _unknown(item)
