"""The descriptions of a table's indexes, and the plans by which they are built."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._handle import Handle
from ._index_arguments import IndexConfig, refusals
from ._segments import Index, segment_from
from ._work import ProgressCallback, resources

__all__ = ["IndexConfig", "IndexDescription", "IndexPlan", "IndexSegmentDescription", "IndexTask"]


@dataclass(frozen=True)
class IndexSegmentDescription:
    """A committed segment. `fragment_ids` are the fragments of this version that it answers for."""

    uuid: str
    fragment_ids: set[int]
    index_version: int
    dataset_version_at_last_update: int
    created_at: dt.datetime | None
    size_bytes: int | None
    base_id: int | None
    covering_fields: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class IndexDescription:
    """An index. `unindexed_fragment_ids`, and the reason why it is `unusable`, are pennon's own."""

    name: str
    index_type: str
    type_url: str
    fields: list[int]
    field_names: list[str]
    num_rows_indexed: int
    total_size_bytes: int | None
    segments: list[IndexSegmentDescription]
    unindexed_fragment_ids: set[int]
    unusable: str | None
    _details: Callable[[], dict[str, Any]] = field(repr=False, compare=False)

    @property
    def details(self) -> dict[str, Any]:
        """The settings of an INVERTED index, which are read from its files. Others have none."""
        return self._details()


@dataclass(frozen=True)
class IndexTask:
    """The build of one segment. It pickles."""

    fragment_ids: list[int]
    num_rows: int
    _stored: bytes = field(repr=False)

    def build(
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
            return segment_from(_native.build_index_task(dataset._table, self._stored, allowed))


@dataclass(frozen=True)
class IndexPlan:
    """Made by `LanceDataset.plan_index`. It pickles. With nothing to build it has no tasks."""

    name: str
    read_version: int
    tasks: list[IndexTask]
    _stored: bytes = field(repr=False)
