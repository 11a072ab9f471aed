"""Building and dropping indexes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from . import _native
from ._arguments import check_others, optional
from ._handle import Handle
from ._index_arguments import IndexConfig, column_refusals, refusals, request
from ._segments import Index, records_of, segment_from
from ._work import ProgressCallback, log, resources
from .indices import IndexPlan, IndexTask

Same = TypeVar("Same", bound="Indexes")

VECTOR_ARGUMENTS: dict[str, Any] = {
    "filter_nan": True,
    "skip_transpose": False,
    "train": True,
    "accelerator": None,
    "ivf_centroids": None,
    "ivf_centroids_file": None,
    "num_partitions": None,
    "num_sub_vectors": None,
    "pq_codebook": None,
    "precomputed_partition_dataset": None,
    "rabitq_model": None,
    "shuffle_partition_batches": None,
    "shuffle_partition_concurrency": None,
    "streaming_coreset_rate": None,
    "streaming_refine_passes": None,
    "streaming_sample_rate": None,
    "target_partition_size": None,
}


class Indexes(Handle):
    """`index_type` is BTREE, BITMAP, LABEL_LIST, ZONEMAP or INVERTED.

    Its `settings` are `zone_size` for a BTREE, `rows_per_zone` for a ZONEMAP and the tokenizer's
    for INVERTED. `addresses=True` stores row addresses on a table with stable row ids. Above
    `memory_limit` MiB a build spills to `spill_folder`.
    """

    def create_scalar_index(
        self,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        name: str | None = None,
        *,
        replace: bool = True,
        train: bool = True,
        fragment_ids: None = None,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        """Indexes the whole table. Without `train`, the index waits for `optimize_indices`."""
        if fragment_ids is not None:
            raise ValueError("fragment_ids is for build_index and create_index_uncommitted")
        wanted = request(column, index_type, name, replace, None, settings)
        wanted.like_pylance, wanted.train = True, bool(train)
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with column_refusals(self._table, wanted.column, wanted.kind):
            table, warnings = _native.create_index(self._table, wanted, allowed)
        self._move_to(table)
        log(warnings)

    def build_index(
        self,
        column: str,
        index_type: str | IndexConfig,
        *,
        name: str | None = None,
        replace: bool = True,
        fragment_ids: Iterable[int] | None = None,
        fragment_group_size: int | None = None,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        """Indexes the table or some of its fragments, in one commit, or none if all are covered.

        With `fragment_ids`, those that the index lacks are added to it, and `replace` does not
        apply. Without, an index of that name is swapped for a new one. A segment holds at most
        `fragment_group_size` fragments.
        """
        wanted = request(column, index_type, name, replace, fragment_ids, settings)
        wanted.fragment_group_size = optional(0, "fragment_group_size", fragment_group_size)
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with column_refusals(self._table, wanted.column, wanted.kind):
            table, warnings = _native.create_index(self._table, wanted, allowed)
        self._move_to(table)
        log(warnings)

    def plan_index(
        self,
        column: str,
        index_type: str | IndexConfig,
        *,
        name: str | None = None,
        replace: bool = True,
        fragment_ids: Iterable[int] | None = None,
        fragment_group_size: int | None = None,
        **settings: Any,
    ) -> IndexPlan:
        """The work of `build_index`, as tasks to build anywhere and pass to `commit_index`."""
        wanted = request(column, index_type, name, replace, fragment_ids, settings)
        wanted.fragment_group_size = optional(0, "fragment_group_size", fragment_group_size)
        with column_refusals(self._table, wanted.column, wanted.kind):
            name, tasks, stored, warnings = _native.plan_index(self._table, wanted)
        log(warnings)
        return IndexPlan(name, self._table.version(), [IndexTask(*task) for task in tasks], stored)

    def commit_index(self, plan: IndexPlan, segments: Iterable[Index]) -> None:
        """Commits the segments of a plan, if they cover just what it scheduled, and each once."""
        with refusals():
            self._move_to(_native.commit_index(self._table, plan._stored, records_of(segments)))

    def create_index_uncommitted(
        self,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        name: str | None = None,
        metric: str = "L2",
        replace: bool = False,
        *,
        fragment_ids: Iterable[int] | None = None,
        progress_callback: ProgressCallback | None = None,
        memory_limit: int | None = None,
        spill_folder: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> Index:
        """Writes one segment over `fragment_ids`. An existing name needs `replace`."""
        vector = {name: settings.pop(name) for name in settings.keys() & VECTOR_ARGUMENTS.keys()}
        wanted = request(column, index_type, name, replace, fragment_ids, settings)
        check_others(vector, hints=(), unsupported=VECTOR_ARGUMENTS)
        if fragment_ids is None:
            raise ValueError("create_index_uncommitted needs fragment_ids")
        allowed = resources(memory_limit, spill_folder, progress_callback)
        with column_refusals(self._table, wanted.column, wanted.kind):
            return segment_from(_native.build_index_segment(self._table, wanted, allowed))

    def merge_existing_index_segments(self, segments: Iterable[Index]) -> Index:
        """Writes one segment that holds these, without reading the table, and commits nothing."""
        with refusals():
            return segment_from(_native.merge_index_segments(self._table, records_of(segments)))

    def commit_existing_index_segments(
        self: Same, index_name: str, column: str, segments: Iterable[Index]
    ) -> Same:
        """Adds segments to an index. They replace those whose fragments they cover."""
        records = records_of(segments)
        with column_refusals(self._table, column):
            self._move_to(_native.commit_index_segments(self._table, index_name, column, records))
        return self

    def prewarm_index(
        self, name: str, *, with_position: bool = False, index_segments: object = None
    ) -> None:
        """Reads a whole index into the session's cache: for phrases too if `with_position`.

        `index_segments` is a hint that has no effect.
        """
        with refusals(name):
            self._table.prewarm_index(name, bool(with_position))

    def drop_index(self, name: str) -> None:
        """Drops an index of any type. Its files stay until a cleanup."""
        with refusals(name):
            self._move_to(_native.drop_index(self._table, name))

    def create_index(self, *args: object, **kwargs: object) -> NoReturn:
        """Not supported."""
        raise NotImplementedError("pennon builds no vector index; see create_scalar_index")
