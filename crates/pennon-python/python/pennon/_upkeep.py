"""Catching indexes up with rewrites, forgetting those, and all of a table's upkeep in one call."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from . import _native
from ._arguments import name_list, optional
from ._handle import Handle
from ._index_arguments import refusals
from ._segments import Index, records_of, segment_from
from ._work import ProgressCallback, log, resources


@dataclass(frozen=True)
class UpkeepStep:
    """`kind` is backfill, merge, compact, remap, rebuild, prune or trim."""

    kind: str
    index_name: str | None
    num_rows: int
    description: str


@dataclass(frozen=True)
class UpkeepReport:
    """What upkeep did, or in a dry run would do, and what it left alone. It prints in words."""

    steps: list[UpkeepStep]
    warnings: list[str]

    def __str__(self) -> str:
        lines = [step.description for step in self.steps] or ["There is nothing to do."]
        return "\n".join([*lines, *(f"Warning: {warning}." for warning in self.warnings)])


@dataclass(frozen=True)
class RemapTask:
    """The remap of a segment, or of several whose rows a rewrite has mixed. It pickles."""

    index_name: str
    num_rows: int
    _stored: bytes = field(repr=False)

    def execute(
        self,
        dataset: Handle,
        *,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        progress_callback: ProgressCallback | None = None,
    ) -> Index:
        """Writes the segment from the version that was planned on, and commits nothing."""
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with refusals():
            return segment_from(_native.run_remap_task(dataset._table, self._stored, allowed))


@dataclass(frozen=True)
class RemapPlan:
    """Made by `plan_remap`. It pickles. With nothing to remap it has no tasks."""

    read_version: int
    tasks: list[RemapTask]


class FragmentDigest(NamedTuple):
    """A fragment as a rewrite saw it or made it."""

    id: int
    physical_rows: int
    num_deleted_rows: int


@dataclass(frozen=True)
class RecordedRewrite:
    """A `compaction` or a `partition`, and the `indexes` whose addresses pass through it.

    Only a table that was never reclustered records the `version` that a rewrite made.
    """

    kind: str
    version: int | None
    sources: list[FragmentDigest]
    destinations: list[FragmentDigest]
    live_fragment_ids: list[int]
    row_map: str | None
    indexes: list[str]


@dataclass(frozen=True)
class RewriteHistory:
    """Each rewrite comes after those that made its sources. Unknown kinds are left out."""

    rewrites: list[RecordedRewrite]
    has_unknown: bool


class Upkeep:
    """The part of `DatasetOptimizer` that looks after the history of rewrites."""

    _dataset: Handle

    def maintain(
        self,
        *,
        dry_run: bool = False,
        target_rows_per_fragment: int | None = None,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
    ) -> UpkeepReport:
        """Backfills indexes, compacts, remaps and trims the latest version, each only as needed.

        A second call finds nothing to do. No version and no file is removed.
        """
        target = optional(1, "target_rows_per_fragment", target_rows_per_fragment)
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with refusals():
            done = _native.maintain(self._dataset._table, target, dry_run, allowed)
        return self._report(done, dry_run)

    def remap_indices(
        self,
        *,
        index_names: Iterable[str] | None = None,
        dry_run: bool = False,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
    ) -> UpkeepReport:
        """Writes again each segment of the latest version whose rows have moved, in one commit.

        The table is read only for a segment that cannot be remapped, such as a zone map.
        """
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with refusals():
            done = _native.remap_indexes(
                self._dataset._table, _names(index_names), dry_run, allowed
            )
        return self._report(done, dry_run)

    def plan_remap(self, *, index_names: Iterable[str] | None = None) -> RemapPlan:
        """The work of `remap_indices`, as tasks to execute anywhere and pass to `commit_remap`."""
        table = self._dataset._table
        with refusals():
            tasks, warnings = _native.plan_remap(table, _names(index_names))
        log(warnings)
        return RemapPlan(table.version(), [RemapTask(*task) for task in tasks])

    def commit_remap(self, segments: Iterable[Index]) -> UpkeepReport:
        """Commits the results of any of one plan's tasks. A task that ran twice counts once."""
        with refusals():
            done = _native.commit_remap(self._dataset._table, records_of(segments))
        return self._report(done, dry_run=False)

    def trim_history(self, *, dry_run: bool = False) -> UpkeepReport:
        """Drops segments that answer for no fragment, and the rewrites that no index needs."""
        return self._report(_native.trim_history(self._dataset._table, dry_run), dry_run)

    def history(self) -> RewriteHistory:
        """The rewrites that this version records for the sake of its indexes."""
        rewrites, has_unknown = _native.rewrite_history(self._dataset._table)
        for rewrite in rewrites:
            for side in ("sources", "destinations"):
                rewrite[side] = [FragmentDigest(*digest) for digest in rewrite[side]]
        return RewriteHistory([RecordedRewrite(**rewrite) for rewrite in rewrites], has_unknown)

    def _report(self, done: _native._Upkeep, dry_run: bool) -> UpkeepReport:
        table, steps, warnings = done
        if not dry_run:
            self._dataset._move_to(table)
        log(warnings)
        return UpkeepReport([UpkeepStep(*step) for step in steps], warnings)


def _names(index_names: Iterable[str] | None) -> list[str] | None:
    return None if index_names is None else name_list("index_names", index_names)
