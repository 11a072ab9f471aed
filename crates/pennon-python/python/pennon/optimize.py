"""Upkeep that changes no row."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Literal

from . import _native
from ._arguments import check_others, optional
from ._compaction import (
    Compaction,
    CompactionMetrics,
    CompactionOptions,
    CompactionPlan,
    CompactionTask,
    Mode,
    RewriteResult,
    compact,
)
from ._handle import Handle
from ._index_arguments import ProgressCallback, log, refusals, resources
from ._upkeep import (
    RecordedRewrite,
    RemapPlan,
    RemapTask,
    RewriteHistory,
    Upkeep,
    UpkeepReport,
    UpkeepStep,
)
from .recluster import Reclustering

__all__ = [
    "Compaction",
    "CompactionMetrics",
    "CompactionOptions",
    "CompactionPlan",
    "CompactionTask",
    "DatasetOptimizer",
    "RecordedRewrite",
    "RemapPlan",
    "RemapTask",
    "RewriteHistory",
    "RewriteResult",
    "UpkeepReport",
    "UpkeepStep",
]


class DatasetOptimizer(Reclustering, Upkeep):
    """Made by `LanceDataset.optimize`."""

    def __init__(self, dataset: Handle) -> None:
        self._dataset = dataset

    def optimize_indices(
        self,
        *,
        num_indices_to_merge: int | None = None,
        index_names: Iterable[str] | None = None,
        retrain: bool | None = None,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        **others: object,
    ) -> None:
        """Has each index cover the whole table, and merges its small segments.

        `num_indices_to_merge` makes one segment of the new rows and that many of the latest
        segments, whatever their sizes. `retrain` builds each index again from the table.
        """
        limits = dict.fromkeys(["max_rows_per_segment", "max_rows_to_consolidate"])
        check_others(others, hints={"max_rows_per_task"}, unsupported=limits)
        if isinstance(index_names, str):
            raise TypeError("index_names must be a list, not a str")
        names = None if index_names is None else list(index_names)
        if names == []:
            return
        merged = optional(0, "num_indices_to_merge", num_indices_to_merge)
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with refusals():
            table, warnings = _native.optimize_indexes(
                self._dataset._table, names, merged, bool(retrain), allowed
            )
        self._dataset._move_to(table)
        log(warnings)

    def compact_files(
        self,
        *,
        target_rows_per_fragment: int | None = None,
        max_bytes_per_file: int | None = None,
        min_bytes_per_file: int | None = None,
        materialize_deletions: bool | None = None,
        materialize_deletions_threshold: float | None = None,
        max_overlays_per_fragment: int | None = None,
        defer_index_remap: bool | None = None,
        compaction_mode: Mode | None = None,
        max_source_fragments: int | None = None,
        max_source_rows: int | None = None,
        max_source_bytes: int | None = None,
        source_budget_mode: Literal["hard", "soft"] | None = None,
        excluded_fragment_ids: Iterable[int] | None = None,
        data_storage_version: str | None = None,
        dry_run: bool = False,
        progress_callback: ProgressCallback | None = None,
        **others: object,
    ) -> CompactionMetrics:
        """Merges small fragments with their neighbours, and rewrites those with many deletions.

        Indexes are remapped, or with `defer_index_remap` follow the rows through the reuse history.
        An option that is None takes the table's setting `lance.compaction.` + its name, if any.
        """
        options = {
            "target_rows_per_fragment": target_rows_per_fragment,
            "max_bytes_per_file": max_bytes_per_file,
            "min_bytes_per_file": min_bytes_per_file,
            "materialize_deletions": materialize_deletions,
            "materialize_deletions_threshold": materialize_deletions_threshold,
            "max_overlays_per_fragment": max_overlays_per_fragment,
            "defer_index_remap": defer_index_remap,
            "compaction_mode": compaction_mode,
            "max_source_fragments": max_source_fragments,
            "max_source_rows": max_source_rows,
            "max_source_bytes": max_source_bytes,
            "source_budget_mode": source_budget_mode,
            "excluded_fragment_ids": excluded_fragment_ids,
            "data_storage_version": data_storage_version,
            **others,
        }
        return compact(self._dataset, options, dry_run=dry_run, progress_callback=progress_callback)
