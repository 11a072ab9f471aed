"""Upkeep that changes no row."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Literal

from . import _native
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
from ._index_arguments import refusals
from ._optimize_indices import (
    IndexSegmentResult,
    OptimizeIndexMerge,
    OptimizeIndexTask,
    OptimizeIndices,
    OptimizeIndicesPlan,
    choice,
)
from ._retention import AutoCleanupConfig, auto_cleanup
from ._upkeep import (
    FragmentDigest,
    RecordedRewrite,
    RemapPlan,
    RemapTask,
    RewriteHistory,
    Upkeep,
    UpkeepReport,
    UpkeepStep,
)
from ._work import ProgressCallback, log, resources
from .recluster import Reclustering

__all__ = [
    "Compaction",
    "CompactionMetrics",
    "CompactionOptions",
    "CompactionPlan",
    "CompactionTask",
    "DatasetOptimizer",
    "FragmentDigest",
    "IndexSegmentResult",
    "OptimizeIndexMerge",
    "OptimizeIndexTask",
    "OptimizeIndices",
    "OptimizeIndicesPlan",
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
        chosen = choice(num_indices_to_merge, index_names, retrain, **others)
        if chosen is None:
            return
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with refusals():
            table, warnings = _native.optimize_indexes(self._dataset._table, chosen, allowed)
        self._dataset._move_to(table)
        log(warnings)

    def enable_auto_cleanup(self, auto_cleanup_config: AutoCleanupConfig) -> None:
        """Has every writer, pennon or pylance, clean up after some of its commits."""
        interval, age = auto_cleanup(auto_cleanup_config)
        self._set_auto_cleanup(interval=str(interval), older_than=f"{age.total_seconds():.0f}s")

    def disable_auto_cleanup(self) -> None:
        """Ends that."""
        self._set_auto_cleanup(interval=None, older_than=None)

    def _set_auto_cleanup(self, **settings: str | None) -> None:
        """pylance's policies go too, since they cannot stand beside these settings."""
        table, prefix = self._dataset._table, "lance.auto_cleanup."
        policies = (f"{prefix}policy", f"{prefix}keep_one.")
        updates = {prefix + name: value for name, value in settings.items()}
        updates |= {key: None for key in table.config() if key.startswith(policies)}
        self._dataset._move_to(_native.update_config(table, updates, False))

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
