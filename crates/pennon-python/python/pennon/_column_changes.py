"""Adding, altering and dropping columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import pyarrow as pa

from . import _native
from ._arguments import optional
from ._handle import Handle
from ._input import to_batches, to_table
from ._scanner import DEFAULT_BATCH_ROWS, split
from .udf import BatchUDF


class AlterColumn(TypedDict, total=False):
    """The dotted path of a column, and what to change about it."""

    path: str
    name: str | None
    nullable: bool | None
    data_type: pa.DataType | None


class ColumnChanges(Handle):
    """None of these rewrites the columns that it leaves alone."""

    def add_columns(
        self,
        transforms: Any,
        read_columns: Sequence[str] | None = None,
        reader_schema: pa.Schema | None = None,
        batch_size: int | None = None,
    ) -> None:
        """Adds columns at the end of the schema. `transforms` is one of:

        - a dict from names to SQL;
        - a function or a `batch_udf`, which is given batches of `read_columns`;
        - a field, a list of fields or a schema, for columns of nulls;
        - whatever `write_dataset` takes, with one row for each of the table's, in order.
        """
        table, rows = self._table, optional(1, "batch_size", batch_size)
        if isinstance(transforms, pa.Field):
            transforms = [transforms]
        if isinstance(transforms, pa.Schema) or _all(transforms, list | tuple, pa.Field):
            table = _native.add_null_columns(table, pa.schema(transforms))
        elif is_sql(transforms):
            table = _native.add_sql_columns(table, list(transforms.items()), rows)
        elif callable(transforms):
            computed = compute(transforms, self._rows, read_columns, rows)
            table = _native.add_data_columns(table, *computed)
            if isinstance(transforms, BatchUDF) and transforms._checkpoint is not None:
                transforms._checkpoint.remove()
        else:
            table = _native.add_data_columns(table, *to_batches(transforms, reader_schema))
        self._move_to(table)

    def merge(
        self,
        data_obj: Any,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        """Adds the data's columns as a left join would, with nulls for the keys that it lacks.

        The data is held in memory, and may have no key twice. A null key matches a null key.
        """
        schema, batches = to_batches(data_obj, schema)
        table = _native.join_columns(self._table, schema, batches, left_on, right_on or left_on)
        self._move_to(table)

    def alter_columns(self, *alterations: AlterColumn) -> None:
        """Renames columns, casts them or changes whether they may be null, in one commit."""
        changes = []
        for each in alterations:
            if not isinstance(each, Mapping):
                raise TypeError(f"each alteration must be a dict, not {type(each).__name__}")
            if unknown := set(each) - set(AlterColumn.__annotations__):
                raise ValueError(f"an alteration has the unknown key {min(unknown)!r}")
            if "path" not in each:
                raise ValueError("an alteration needs a path")
            kind = each.get("data_type")
            holder = None if kind is None else pa.schema([("value", kind)])
            changes.append((each["path"], each.get("name"), each.get("nullable"), holder))
        self._move_to(_native.alter_columns(self._table, changes))

    def drop_columns(self, columns: Sequence[str]) -> None:
        """Drops columns or nested fields. Their bytes stay until a compaction and a cleanup."""
        self._move_to(_native.drop_columns(self._table, columns))


def _all(items: Iterable[Any], container: Any, kind: type) -> bool:
    return isinstance(items, container) and all(isinstance(item, kind) for item in items)


def is_sql(transforms: object) -> bool:
    """Whether it maps names to SQL, and not to values."""
    return isinstance(transforms, Mapping) and _all(list(transforms.values()), list, str)


def compute(
    function: Any, rows: _native.Rows, columns: Sequence[str] | None, batch_size: int | None
) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """A user's function of each batch. It runs once for each, in order, on the calling thread."""
    scan = rows.scan(columns=columns, batch_size=batch_size or DEFAULT_BATCH_ROWS)
    schema = function.output_schema if isinstance(function, BatchUDF) else None

    def apply(batch: pa.RecordBatch) -> pa.Table:
        result = to_table(function(batch), schema)
        if len(result) != len(batch):
            raise ValueError(f"the function gave {len(result)} rows for a batch of {len(batch)}")
        return result

    if schema is None and scan.count() == 0:
        return to_batches(apply(pa.RecordBatch.from_pylist([], scan.schema())), None)
    batches = split(scan.batches(), batch_size or DEFAULT_BATCH_ROWS, None)
    if isinstance(function, BatchUDF) and (kept := function._checkpoint) is not None:
        return to_batches((kept.result(n, batch, apply) for n, batch in enumerate(batches)), schema)
    return to_batches((apply(batch) for batch in batches), schema)
