"""Deleting and updating rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TypedDict

import pyarrow.compute as pc

from . import _native
from ._arguments import at_least
from ._handle import Handle
from ._merge import MergeInsertBuilder
from ._scanner import Filter, native_filter


class DeleteResult(TypedDict):
    """What a delete did."""

    num_deleted_rows: int


class UpdateResult(TypedDict):
    """What an update did."""

    num_rows_updated: int


class RowChanges(Handle):
    """After a collision, each of these starts again on the latest version, within its limits."""

    def delete(
        self,
        predicate: str | pc.Expression,
        *,
        conflict_retries: int = 10,
        retry_timeout: timedelta = timedelta(seconds=30),
    ) -> DeleteResult:
        """Deletes the rows that match. No data file is rewritten."""
        condition = native_filter(predicate)
        if condition is None:
            raise TypeError("predicate must be SQL or a pyarrow expression, not None")
        retries = at_least(0, "conflict_retries", conflict_retries, bits=32), retry_timeout
        table, rows = _native.delete(self._table, condition, retries)
        self._move_to(table)
        return {"num_deleted_rows": rows}

    def truncate_table(self) -> None:
        """Deletes every row, and keeps the columns."""
        self.delete("true")

    def update(
        self,
        updates: Mapping[str, str],
        where: Filter = None,
        conflict_retries: int = 10,
        retry_timeout: timedelta = timedelta(seconds=30),
        data_storage_version: str | None = None,
    ) -> UpdateResult:
        """Sets columns to SQL expressions of the old row. Updated rows move to the table's end."""
        self._check_file_version(data_storage_version)
        retries = at_least(0, "conflict_retries", conflict_retries, bits=32), retry_timeout
        values = list(updates.items())
        table, rows = _native.update(self._table, values, native_filter(where), retries)
        self._move_to(table)
        return {"num_rows_updated": rows}

    def merge_insert(self, on: str | Iterable[str] | None = None) -> MergeInsertBuilder:
        """Begins a merge of new rows with those of equal keys, by default the primary key."""
        return MergeInsertBuilder(self, on)
