"""Upkeep that changes no row."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from . import _native
from ._arguments import check_others, optional
from ._handle import Handle
from ._index_arguments import ProgressCallback, log, refusals, resources
from .recluster import Reclustering

__all__ = ["CompactionMetrics", "DatasetOptimizer"]

HINTS = {
    "batch_size",
    "binary_copy_read_batch_bytes",
    "data_cache_bytes",
    "max_rows_per_group",
    "num_threads",
}
UNSUPPORTED = {
    "compaction_mode": "reencode",
    "defer_index_remap": False,
    "max_data_files_per_fragment": None,
    "scope": "all",
    "source_budget_mode": "hard",
}


@dataclass(frozen=True)
class CompactionMetrics:
    """What a compaction did. Older versions keep the removed files until a cleanup."""

    fragments_removed: int
    fragments_added: int
    files_removed: int
    files_added: int


class DatasetOptimizer(Reclustering):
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
        max_source_fragments: int | None = None,
        max_source_rows: int | None = None,
        max_source_bytes: int | None = None,
        excluded_fragment_ids: Iterable[int] | None = None,
        data_storage_version: str | None = None,
        dry_run: bool = False,
        **others: object,
    ) -> CompactionMetrics:
        """Merges small fragments with their neighbours, and rewrites those with many deletions.

        An option that is None takes the table's setting `lance.compaction.` + its name, if any.
        """
        if others.get("compaction_mode") == "try_binary_copy":
            del others["compaction_mode"]
        check_others(others, hints=HINTS, unsupported=UNSUPPORTED)
        sizes = {
            "target_rows_per_fragment": target_rows_per_fragment,
            "max_bytes_per_file": max_bytes_per_file,
            "min_bytes_per_file": min_bytes_per_file,
            "max_overlays_per_fragment": max_overlays_per_fragment,
            "max_source_fragments": max_source_fragments,
            "max_source_rows": max_source_rows,
            "max_source_bytes": max_source_bytes,
        }
        settings = {
            **{name: optional(0, name, size) for name, size in sizes.items()},
            "materialize_deletions": materialize_deletions,
            "materialize_deletions_threshold": materialize_deletions_threshold,
            "excluded_fragment_ids": []
            if excluded_fragment_ids is None
            else [*excluded_fragment_ids],
            "data_storage_version": data_storage_version,
            "dry_run": dry_run,
        }
        table, counts = _native.compact(self._dataset._table, settings)
        self._dataset._move_to(table)
        return CompactionMetrics(*counts)
