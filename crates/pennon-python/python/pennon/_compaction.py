"""Compaction, in one call or as tasks for workers."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from json import dumps, loads
from typing import Any, Literal, TypedDict, TypeVar

from . import _native
from ._arguments import check_others, fragment_id, optional
from ._handle import Handle
from ._metadata import FragmentMetadata, fragment_from
from ._work import ProgressCallback, log, resources

SIZES = (
    "target_rows_per_fragment",
    "max_bytes_per_file",
    "min_bytes_per_file",
    "max_overlays_per_fragment",
    "max_source_fragments",
    "max_source_rows",
    "max_source_bytes",
)
CHOICES = (
    "materialize_deletions",
    "materialize_deletions_threshold",
    "defer_index_remap",
    "compaction_mode",
    "data_storage_version",
)
HINTS = {
    "batch_size",
    "binary_copy_read_batch_bytes",
    "data_cache_bytes",
    "io_buffer_size",
    "max_rows_per_group",
    "num_threads",
}
UNSUPPORTED = {"max_data_files_per_fragment": None, "scope": "all"}

Mode = Literal["reencode", "try_binary_copy", "force_binary_copy"]
Portable = TypeVar("Portable", bound="_Portable")


class CompactionOptions(TypedDict, total=False):
    """The arguments of `compact_files`, as `Compaction` takes them."""

    target_rows_per_fragment: int | None
    max_bytes_per_file: int | None
    min_bytes_per_file: int | None
    materialize_deletions: bool | None
    materialize_deletions_threshold: float | None
    max_overlays_per_fragment: int | None
    defer_index_remap: bool | None
    compaction_mode: Mode | None
    max_source_fragments: int | None
    max_source_rows: int | None
    max_source_bytes: int | None
    source_budget_mode: Literal["hard", "soft"] | None
    excluded_fragment_ids: Iterable[int] | None
    data_storage_version: str | None


@dataclass(frozen=True)
class CompactionMetrics:
    """What a compaction did. Older versions keep the removed files until a cleanup."""

    fragments_removed: int
    fragments_added: int
    files_removed: int
    files_added: int


@dataclass(frozen=True)
class _Portable:
    """Bytes that another process with the same version of pennon can read."""

    _bytes: bytes = field(repr=False)

    @property
    def read_version(self) -> int:
        """The version of the table that it is for."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}(read_version={self.read_version})"

    def json(self) -> str:
        """Text for `from_json`. pylance cannot read it."""
        return dumps({type(self).__name__: base64.b64encode(self._bytes).decode()})

    @classmethod
    def from_json(cls: type[Portable], json: str) -> Portable:
        """Reads what `json` gave."""
        match loads(json):
            case {cls.__name__: str(encoded)}:
                made = cls(base64.b64decode(encoded, validate=True))
                _ = made.read_version  # This checks the bytes.
                return made
        raise ValueError(f"this JSON is no {cls.__name__} of pennon's")


class RewriteResult(_Portable):
    """The files that a task wrote, for `Compaction.commit`."""

    @property
    def read_version(self) -> int:
        """The version that the task read."""
        return _native.rewrite_result(self._bytes)[0]

    @property
    def original_fragments(self) -> list[FragmentMetadata]:
        """The fragments that it read."""
        return [fragment_from(each) for each in _native.rewrite_result(self._bytes)[1]]

    @property
    def new_fragments(self) -> list[FragmentMetadata]:
        """Those that it wrote. The commit gives them their ids."""
        return [fragment_from(each) for each in _native.rewrite_result(self._bytes)[2]]

    @property
    def metrics(self) -> CompactionMetrics:
        """Its share of what the commit will report."""
        return CompactionMetrics(*_native.rewrite_result(self._bytes)[3])


class CompactionTask(_Portable):
    """The rewrite of one run of neighbouring fragments."""

    kind = "rewrite_fragments"

    @property
    def read_version(self) -> int:
        """The version that it reads."""
        return _native.compaction_task(self._bytes)[0]

    @property
    def fragments(self) -> list[FragmentMetadata]:
        """The fragments that it rewrites."""
        return [fragment_from(each) for each in _native.compaction_task(self._bytes)[1]]

    def execute(self, dataset: Handle) -> RewriteResult:
        """Writes the new files, and commits nothing. `dataset` may be at any version."""
        return RewriteResult(_native.run_compaction_task(dataset._table, self._bytes))


class CompactionPlan(_Portable):
    """Tasks that share no fragment, and can run anywhere."""

    @property
    def read_version(self) -> int:
        """The version that it was made from."""
        return _native.compaction_plan(self._bytes)[0]

    @property
    def tasks(self) -> list[CompactionTask]:
        """Its tasks, in the table's order."""
        return [CompactionTask(each) for each in _native.compaction_plan(self._bytes)[1]]

    def num_tasks(self) -> int:
        """How many tasks it has."""
        return len(self.tasks)


class Compaction:
    """The steps of `compact_files`. `options` has that method's arguments."""

    @staticmethod
    def execute(dataset: Handle, options: Mapping[str, Any] | None = None) -> CompactionMetrics:
        """Does all steps in this process, and moves `dataset` to the new version."""
        return compact(dataset, options or {}, dry_run=False, progress_callback=None)

    @staticmethod
    def plan(dataset: Handle, options: Mapping[str, Any] | None = None) -> CompactionPlan:
        """Picks the fragments to rewrite, and writes nothing."""
        return CompactionPlan(_native.plan_compaction(dataset._table, _settings(options or {})))

    @staticmethod
    def commit(
        dataset: Handle, rewrites: Iterable[RewriteResult], options: Mapping[str, Any] | None = None
    ) -> CompactionMetrics:
        """Commits the results of any of one plan's tasks, and moves `dataset` to the new version.

        Of `options` only `defer_index_remap` counts here. Without it, the plan's choice holds.
        """
        defer, results = _settings(options or {})["defer_index_remap"], list(rewrites)
        if not all(isinstance(result, RewriteResult) for result in results):
            raise TypeError("rewrites must be the results of CompactionTask.execute")
        encoded = [result._bytes for result in results]
        return _finish(dataset, *_native.commit_compaction(dataset._table, encoded, defer))


def compact(
    dataset: Handle,
    options: Mapping[str, Any],
    *,
    dry_run: bool,
    progress_callback: ProgressCallback | None,
) -> CompactionMetrics:
    """Plans, rewrites and commits."""
    progress = resources(None, None, progress_callback).progress
    return _finish(dataset, *_native.compact(dataset._table, _settings(options), dry_run, progress))


def _finish(
    dataset: Handle, table: _native.Table, counts: list[int], warnings: list[str]
) -> CompactionMetrics:
    dataset._move_to(table)
    log(warnings)
    return CompactionMetrics(*counts)


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(options)
    budget, excluded = rest.pop("source_budget_mode", None), rest.pop("excluded_fragment_ids", None)
    if budget not in (None, "hard", "soft"):
        raise ValueError(f"source_budget_mode must be 'hard' or 'soft', not {budget!r}")
    settings = {
        **{name: optional(0, name, rest.pop(name, None)) for name in SIZES},
        **{name: rest.pop(name, None) for name in CHOICES},
        "soft_source_budget": None if budget is None else budget == "soft",
        "excluded_fragment_ids": [] if excluded is None else [*map(fragment_id, excluded)],
    }
    if rest.get("scope") == "rewrite_fragments":
        del rest["scope"]
    check_others(rest, hints=HINTS, unsupported=UNSUPPORTED)
    return settings
