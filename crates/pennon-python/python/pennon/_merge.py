"""Merging new rows into a table by key."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NoReturn, TypedDict

import pyarrow as pa

from . import _native
from ._arguments import at_least
from ._handle import Handle
from ._input import to_batches
from ._metadata import fragment_from
from ._operations import LanceOperation, Transaction


class ExecuteResult(TypedDict):
    """What a merge did."""

    num_inserted_rows: int
    num_updated_rows: int
    num_deleted_rows: int


@dataclass
class MergeSettings:
    """What the builder has been told."""

    on: list[str] | None
    matched: str = "keep"
    matched_if: str | None = None
    insert: bool = False
    delete_missing: bool = False
    delete_missing_if: str | None = None
    mode: str = "auto"
    version: str | None = None
    use_index: bool = True
    retries: int = 10
    timeout: timedelta = timedelta(seconds=30)


class MergeInsertBuilder:
    """Says what becomes of rows whose key is in the new data, in the table, or in both."""

    def __init__(self, dataset: Handle, on: str | Iterable[str] | None = None) -> None:
        keys = None if on is None else [on] if isinstance(on, str) else list(on)
        self._dataset, self._settings = dataset, MergeSettings(keys)

    def _with(self, **settings: Any) -> MergeInsertBuilder:
        vars(self._settings).update(settings)
        return self

    def when_matched_update_all(self, condition: str | None = None) -> MergeInsertBuilder:
        """Matched rows take the new values. `condition` is SQL over `source.x` and `target.x`."""
        return self._with(matched="update", matched_if=condition)

    def when_matched_delete(self) -> MergeInsertBuilder:
        """Matched rows are deleted."""
        return self._with(matched="delete", matched_if=None)

    def when_matched_fail(self) -> MergeInsertBuilder:
        """A matched row makes the merge fail."""
        return self._with(matched="fail", matched_if=None)

    def when_not_matched_insert_all(self) -> MergeInsertBuilder:
        """Rows with new keys are inserted."""
        return self._with(insert=True)

    def when_not_matched_by_source_delete(self, expr: str | None = None) -> MergeInsertBuilder:
        """Rows whose keys the new data lacks are deleted, or those of them that match `expr`."""
        return self._with(delete_missing=True, delete_missing_if=expr)

    def write_mode(
        self, mode: Literal["auto", "rewrite_rows", "rewrite_columns"]
    ) -> MergeInsertBuilder:
        """Whether updated rows are written anew, or only the given columns of their fragments."""
        if mode not in ("auto", "rewrite_rows", "rewrite_columns"):
            raise ValueError(f"mode must be auto, rewrite_rows or rewrite_columns, not {mode!r}")
        return self._with(mode=mode)

    def conflict_retries(self, max_retries: int) -> MergeInsertBuilder:
        """How often to start again after a collision: 10 unless set."""
        return self._with(retries=at_least(0, "max_retries", max_retries, bits=32))

    def retry_timeout(self, timeout: timedelta) -> MergeInsertBuilder:
        """After how long to start no more: 30 seconds unless set."""
        return self._with(timeout=timeout)

    def use_index(self, use_index: bool) -> MergeInsertBuilder:
        """Whether an index on the key may find the matched rows, as it does unless set."""
        return self._with(use_index=bool(use_index))

    def data_storage_version(self, version: str) -> MergeInsertBuilder:
        """The format version of the new files: the table's unless set."""
        return self._with(version=_native.resolve_file_version(version))

    def execute(self, data_obj: Any, *, schema: pa.Schema | None = None) -> ExecuteResult:
        """Merges whatever `write_dataset` takes, and moves the table to the new version."""
        table, counts = _native.merge_insert(
            self._dataset._table, *to_batches(data_obj, schema), self._settings
        )
        self._dataset._move_to(table)
        return _result(*counts)

    def execute_uncommitted(
        self, data_obj: Any, *, schema: pa.Schema | None = None
    ) -> tuple[Transaction, ExecuteResult]:
        """Writes the files of the merge, and gives what `LanceDataset.commit` takes.

        That commit notices that another has inserted the same key only if it is the primary key.
        """
        table = self._dataset._table
        update, counts = _native.stage_merge(table, *to_batches(data_obj, schema), self._settings)
        for name in ("updated_fragments", "new_fragments"):
            update[name] = [fragment_from(record) for record in update[name]]
        return Transaction(table.version(), LanceOperation.Update(**update)), _result(*counts)

    def explain_plan(self, schema: pa.Schema | None = None, verbose: bool = False) -> str:
        """Says what would become of each kind of row."""
        given = self._settings

        def where(condition: str | None) -> str:
            return "" if condition is None else f" where {condition}"

        missing = "delete" if given.delete_missing else "keep"
        return (
            f"Merges on {'the primary key' if given.on is None else given.on}.\n"
            f"Rows in both: {given.matched}{where(given.matched_if)}.\n"
            f"Rows only in the data: {'insert' if given.insert else 'leave out'}.\n"
            f"Rows only in the table: {missing}{where(given.delete_missing_if)}."
        )

    def analyze_plan(self, data_obj: Any, *, schema: pa.Schema | None = None) -> str:
        """Joins the data to the table, and gives `explain_plan` and the counts. Writes nothing."""
        counts = _native.rehearse_merge(
            self._dataset._table, *to_batches(data_obj, schema), self._settings
        )
        outcome = ", ".join(f"{name}={count}" for name, count in _result(*counts).items())
        return f"{self.explain_plan()}\nJoined: {outcome}"

    def target_bases(self, bases: list[str]) -> NoReturn:
        """Not supported."""
        raise NotImplementedError("pennon does not support target_bases")

    def target_all_bases(self, include_primary: bool = True) -> NoReturn:
        """Not supported."""
        raise NotImplementedError("pennon does not support target_all_bases")


def _result(inserted: int, updated: int, deleted: int) -> ExecuteResult:
    return {"num_inserted_rows": inserted, "num_updated_rows": updated, "num_deleted_rows": deleted}
