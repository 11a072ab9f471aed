"""Regroups a table's rows by a key. Plans, tasks and outputs pickle, for engines to pass on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._arguments import optional
from ._handle import Handle
from ._work import ProgressCallback, resources

__all__ = ["ReclusterOutput", "ReclusterPlan", "ReclusterResult", "ReclusterTask"]


@dataclass(frozen=True)
class ReclusterResult:
    """What a recluster did, or in a dry run would do.

    `indices_prepared` were backfilled or merged first; no other index file was written.
    `indices_uncovered` lack the moved rows until `optimize_indices()`, which happens only with
    stable row ids. `notes` says both in words, and whatever else the caller should know.
    """

    fragments_removed: int
    fragments_added: int
    fragments_kept: int
    rows_rewritten: int
    indices_prepared: list[str]
    indices_uncovered: list[str]
    notes: list[str]


@dataclass(frozen=True)
class ReclusterOutput:
    """The files that a task wrote, for `ReclusterPlan.commit`."""

    _bytes: bytes = field(repr=False)


@dataclass(frozen=True)
class ReclusterTask:
    """The writing of `num_ranges` neighbouring key ranges, each as a fragment."""

    read_version: int
    num_ranges: int
    _bytes: bytes = field(repr=False)

    def execute(
        self,
        dataset: Handle,
        *,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        progress_callback: ProgressCallback | None = None,
    ) -> ReclusterOutput:
        """Writes the files, and commits nothing. `dataset` may be at any version."""
        allowed = resources(memory_limit, spill_folder, progress_callback)
        return ReclusterOutput(_native.execute_recluster(dataset._table, self._bytes, allowed))


@dataclass(frozen=True)
class ReclusterPlan:
    """The work of a recluster. It has no tasks if there is nothing to rewrite."""

    read_version: int
    tasks: list[ReclusterTask]
    notes: list[str]
    _bytes: bytes = field(repr=False)

    def commit(self, dataset: Handle, outputs: Iterable[ReclusterOutput]) -> ReclusterResult:
        """Commits an output of each task, given in any order. Of two, the first counts."""
        written = []
        for output in outputs:
            if not isinstance(output, ReclusterOutput):
                raise TypeError(f"expected a ReclusterOutput, not {type(output).__name__}")
            written.append(output._bytes)
        table, outcome = _native.commit_recluster(dataset._table, self._bytes, written)
        dataset._move_to(table)
        return ReclusterResult(**outcome)


class Reclustering:
    """The part of `DatasetOptimizer` that reclusters."""

    _dataset: Handle

    def recluster(
        self,
        by: str | Iterable[str],
        target_rows_per_fragment: int | None = None,
        *,
        full: bool = False,
        num_tasks: int | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        progress_callback: ProgressCallback | None = None,
        dry_run: bool = False,
    ) -> ReclusterResult:
        """Regroups the rows so that each fragment holds one range of the key `by`.

        Indexes go on answering from the files that they have, and row lineage is unchanged.
        Fragments that an earlier call made by the same key stay, unless `full` is set. Above
        `memory_limit` MiB rows are spilled; `num_tasks` passes each spill only their share.
        """
        settings = _settings(by, target_rows_per_fragment, full, num_tasks, dry_run)
        allowed = resources(memory_limit, spill_folder, progress_callback)
        table, outcome = _native.recluster(self._dataset._table, settings, allowed)
        self._dataset._move_to(table)
        return ReclusterResult(**outcome)

    def plan_recluster(
        self,
        by: str | Iterable[str],
        target_rows_per_fragment: int | None = None,
        *,
        full: bool = False,
        num_tasks: int | None = None,
    ) -> ReclusterPlan:
        """The work of `recluster` as up to `num_tasks` tasks that can run anywhere.

        If an index has to be backfilled or merged first, this does that, and commits it.
        """
        settings = _settings(by, target_rows_per_fragment, full, num_tasks, dry_run=False)
        version, tasks, notes, plan = _native.plan_recluster(self._dataset._table, settings)
        return ReclusterPlan(version, [ReclusterTask(version, *t) for t in tasks], notes, plan)


def _settings(
    by: str | Iterable[str], target: int | None, full: bool, tasks: int | None, dry_run: bool
) -> dict[str, Any]:
    return {
        "by": [by] if isinstance(by, str) else list(by),
        "target_rows_per_fragment": optional(1, "target_rows_per_fragment", target),
        "full": full,
        "num_tasks": optional(1, "num_tasks", tasks),
        "dry_run": dry_run,
    }
