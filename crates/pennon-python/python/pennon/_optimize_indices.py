"""`optimize_indices` as tasks and merges for workers."""

from __future__ import annotations

import base64
import copy
import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from json import dumps, loads
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._arguments import check_others, name_list, optional
from ._index_arguments import refusals
from ._segments import Index, records_of, segment_from
from ._work import log, resources

if TYPE_CHECKING:
    from ._dataset import LanceDataset

Same = TypeVar("Same", bound="_Plain")
Choice = tuple[list[str] | None, int | None, bool]

UNSUPPORTED = dict.fromkeys(["max_rows_per_segment", "max_rows_to_consolidate"])


def choice(
    num_indices_to_merge: int | None = None,
    index_names: Iterable[str] | None = None,
    retrain: bool | None = None,
    **others: object,
) -> Choice | None:
    """Checks the arguments of `optimize_indices`. None if they name no index."""
    check_others(others, hints={"max_rows_per_task"}, unsupported=UNSUPPORTED)
    names = None if index_names is None else name_list("index_names", index_names)
    merged = optional(0, "num_indices_to_merge", num_indices_to_merge)
    return None if names == [] else (names, merged, bool(retrain))


@dataclass(frozen=True)
class _Plain:
    """Values that JSON holds as they are. Bytes are in base 64."""

    def json(self) -> str:
        """Text for `from_json`. pylance cannot read it."""
        return dumps({type(self).__name__: dataclasses.asdict(self)})

    @classmethod
    def from_json(cls: type[Same], json: str) -> Same:
        """Reads what `json` gave."""
        try:
            return cls._from_dict(loads(json)[cls.__name__])
        except (KeyError, TypeError):
            raise ValueError(f"this JSON is no {cls.__name__} of pennon's") from None

    @classmethod
    def _from_dict(cls: type[Same], values: dict[str, Any]) -> Same:
        return cls(**values)


@dataclass(frozen=True)
class IndexSegmentResult(_Plain):
    """A segment that a task or a merge of this `group` has written."""

    group: int
    _segment: str = field(repr=False)


@dataclass(frozen=True)
class OptimizeIndexTask(_Plain):
    """The build of one segment, over fragments that an index lacks."""

    index_name: str
    fragments: list[int]
    _group: int = field(repr=False)
    _task: str = field(repr=False)

    def execute(self, dataset: LanceDataset) -> IndexSegmentResult:
        """Writes the segment, and commits nothing. `dataset` may be at any version."""
        task, allowed = base64.b64decode(self._task), resources(None, None, None)
        with refusals():
            record = _native.build_index_task(dataset._table, task, allowed)
        return _result(self._group, segment_from(record))


@dataclass(frozen=True)
class OptimizeIndexMerge(_Plain):
    """Makes one segment of its group's results, and of the committed segments that it replaces."""

    group: int
    _name: str = field(repr=False)
    _read_version: int = field(repr=False)
    _segments: list[str] = field(repr=False)

    def execute(
        self, dataset: LanceDataset, task_results: Iterable[IndexSegmentResult | None]
    ) -> IndexSegmentResult | None:
        """Other groups' results are passed over, and of a task that ran twice one counts."""
        built = [_segment(each._segment) for each in _given(task_results, self.group)]
        distinct = list({frozenset(each.fragment_ids or ()): each for each in built}.values())
        parts = [*map(_segment, self._segments), *distinct]
        if not parts:
            return None
        if len(parts) > 1 or not distinct:
            planned = copy.copy(dataset)
            planned._move_to(dataset._table.checkout(self._read_version))
            parts = [planned.merge_existing_index_segments(parts)]
        return _result(self.group, dataclasses.replace(parts[0], name=self._name))


@dataclass(frozen=True)
class OptimizeIndicesPlan(_Plain):
    """Run the `tasks`, then the `merges` on their results."""

    tasks: list[OptimizeIndexTask]
    merges: list[OptimizeIndexMerge]

    @classmethod
    def _from_dict(cls, values: dict[str, Any]) -> OptimizeIndicesPlan:
        tasks = [OptimizeIndexTask(**each) for each in values["tasks"]]
        return cls(tasks, [OptimizeIndexMerge(**each) for each in values["merges"]])


class OptimizeIndices:
    """The steps of `optimize_indices`. `options` has that method's arguments."""

    @staticmethod
    def plan(
        dataset: LanceDataset, options: Mapping[str, Any] | None = None
    ) -> OptimizeIndicesPlan:
        """One merge for each index that needs work, and tasks of up to `max_rows_per_task` rows."""
        plan, given = OptimizeIndicesPlan([], []), dict(options or {})
        rows = optional(1, "max_rows_per_task", given.get("max_rows_per_task"))
        if (chosen := choice(**given)) is None:
            return plan
        with refusals():
            groups, warnings = _native.plan_optimize(dataset._table, chosen, rows)
        log(warnings)
        for group, (name, tasks, segments) in enumerate(groups):
            plan.tasks.extend(OptimizeIndexTask(name, ids, group, _text(it)) for ids, it in tasks)
            replaced = [_text(each) for each in segments]
            plan.merges.append(OptimizeIndexMerge(group, name, dataset.version, replaced))
        return plan

    @staticmethod
    def commit(
        dataset: LanceDataset,
        results: Iterable[IndexSegmentResult | None],
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Commits the results of any of the merges as one version, and moves `dataset` to it."""
        choice(**(options or {}))
        segments = records_of(_segment(each._segment) for each in _given(results))
        with refusals():
            dataset._move_to(_native.commit_optimized(dataset._table, segments))


def _given(
    results: Iterable[IndexSegmentResult | None], group: int | None = None
) -> list[IndexSegmentResult]:
    given = [each for each in results if each is not None]
    if not all(isinstance(each, IndexSegmentResult) for each in given):
        raise TypeError("expected the results of an OptimizeIndicesPlan's tasks or merges")
    return [each for each in given if group in (None, each.group)]


def _text(stored: bytes) -> str:
    return base64.b64encode(stored).decode()


def _segment(text: str) -> Index:
    return segment_from(_native.decode_segment(base64.b64decode(text)))


def _result(group: int, segment: Index) -> IndexSegmentResult:
    return IndexSegmentResult(group, _text(_native.encode_segment(records_of([segment])[0])))
