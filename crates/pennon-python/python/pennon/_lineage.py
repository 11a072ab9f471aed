"""Rows by their ids, and what became of them between versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import _native, _transactions
from ._arguments import at_least, check_others
from ._handle import Handle
from ._operations import Transaction
from ._scanner import Columns


class DatasetDelta:
    """The net difference between two versions. Made by `LanceDataset.delta`."""

    def __init__(self, table: _native.Table, begin: int, end: int) -> None:
        self._table = table
        self._range = at_least(0, "begin_version", begin), at_least(0, "end_version", end)

    def get_inserted_rows(self) -> pa.RecordBatchReader:
        """The rows that are new, with their lineage columns."""
        return self._read("inserted")

    def get_updated_rows(self) -> pa.RecordBatchReader:
        """The older rows that were written again, as they are at the end."""
        return self._read("updated")

    def get_deleted_row_ids(self) -> pa.RecordBatchReader:
        """The `_rowid` of each row that is gone."""
        return self._read("deleted")

    def list_transactions(self) -> list[Transaction]:
        """What made each version in the range, oldest first. This needs no stable row ids."""
        begin, end = self._range
        if begin > end:
            raise ValueError(f"version {begin} comes after version {end}")
        made = (_transactions.read(self._table.checkout(n)) for n in range(begin + 1, end + 1))
        return [each for each in made if each is not None]

    def _read(self, kind: str, columns: Sequence[str] | None = None) -> pa.RecordBatchReader:
        batches = _native.DeltaBatches(self._table, *self._range, kind, columns)
        return pa.RecordBatchReader.from_batches(batches.schema(), batches)


class Lineage(Handle):
    """With stable row ids, a row keeps its `_rowid` through updates and compactions."""

    @property
    def has_stable_row_ids(self) -> bool:
        """Whether rows keep their ids for life."""
        return self._table.has_stable_row_ids()

    def take_rows(self, row_ids: Any, columns: Columns = None) -> pa.Table:
        """Rows by their `_rowid`, in the order given. Ids that no row has now are left out."""
        return self._rows.take_by_id(row_ids, columns)

    def _take_rows(self, row_ids: Any, columns: Columns = None, **others: object) -> pa.Table:
        """pylance's name for `take_rows`."""
        check_others(others, hints={"ignore_deletions"}, unsupported={})
        return self.take_rows(row_ids, columns)

    def get_row_addresses(self, row_ids: Any) -> pa.UInt64Array:
        """The `_rowaddr` for each `_rowid`, or with stable ids null where there is no such row."""
        if not isinstance(row_ids, pa.Array | pa.ChunkedArray):
            row_ids = pa.array(row_ids, pa.uint64())
        ids = pa.chunked_array([row_ids]).cast(pa.uint64()).combine_chunks()
        if not self.has_stable_row_ids:
            return ids
        found = self.take_rows(ids.drop_null(), ["_rowid", "_rowaddr"])
        places = pc.index_in(ids, value_set=found["_rowid"].combine_chunks())
        return found["_rowaddr"].take(places).combine_chunks()

    def delta(
        self,
        compared_against: int | None = None,
        *,
        begin_version: int | None = None,
        end_version: int | None = None,
    ) -> DatasetDelta:
        """What changed from an older version to this one, or from one version to another."""
        if compared_against is not None and begin_version is None and end_version is None:
            return DatasetDelta(self._table, compared_against, self._table.version())
        if compared_against is None and begin_version is not None and end_version is not None:
            return DatasetDelta(self._table, begin_version, end_version)
        raise ValueError("give either compared_against, or both begin_version and end_version")

    def changes(
        self,
        begin_version: int,
        end_version: int | None = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> pa.RecordBatchReader:
        """All that turns the rows of one version into those of another, by default this one.

        The columns are followed by the lineage columns and `_change_type`, which is "delete",
        "insert", "update_preimage" or "update_postimage". Version 0 is the empty table.
        """
        end = self._table.version() if end_version is None else end_version
        return DatasetDelta(self._table, begin_version, end)._read("changes", columns)
