"""Index builds, compactions and reclusters: plan here, run the tasks on an engine, commit here."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeAlias, TypeVar

from .._arguments import check_others, optional
from .._dataset import LanceDataset, dataset
from .._segments import Index
from .._writing import Location
from ..indices import IndexPlan, IndexTask
from ..optimize import Compaction, CompactionMetrics
from ..recluster import ReclusterResult

Result = TypeVar("Result")
Bundle: TypeAlias = Sequence[tuple[int, Callable[[], Any]]]

FRAGMENTS_PER_SEGMENT = 10
RESOURCES = ("memory_limit", "spill_folder", "progress_callback")
NAMESPACE = dict.fromkeys(["table_id", "namespace_impl", "namespace_properties"])


@dataclass(frozen=True)
class Schedule:
    """Into how many of the engine's tasks the work is cut, and how many run at once."""

    num_partitions: int | None
    max_concurrency: int | None
    engine_options: dict[str, Any]


@dataclass(frozen=True)
class IndexRequest:
    """What a plan was made from. `settings` are those of the index's type."""

    column: str
    index_type: str
    whole: bool
    settings: dict[str, Any]


class Engine(ABC):
    """The jobs, for any engine that can call functions on its workers."""

    OPTIONS: ClassVar[tuple[str, ...]] = ()
    """The keyword arguments of a job that are for the engine."""

    @abstractmethod
    def run(self, work: Bundle, schedule: Schedule) -> Iterable[tuple[int, Any]]:
        """Calls each function on a worker, and gives its result with its number, in any order."""

    def storage_options(
        self, uri: Location, io_config: Any, given: dict[str, Any] | None
    ) -> dict[str, Any] | None:
        """How to reach the table's store."""
        check_others({"io_config": io_config}, hints=(), unsupported={"io_config": None})
        return given

    def segment_builder(
        self, table: LanceDataset, plan: IndexPlan, task: IndexTask, request: IndexRequest
    ) -> Callable[..., Index]:
        """What a worker calls, with the resources that it may use, to do `task`."""
        return partial(task.build, table)

    def open(
        self,
        uri: Location | None,
        io_config: Any,
        storage_options: dict[str, Any] | None,
        **options: Any,
    ) -> LanceDataset:
        """The version that all the workers will see."""
        namespace = {name: options.pop(name, None) for name in NAMESPACE}
        check_others(namespace, hints=(), unsupported=NAMESPACE)
        if uri is None:
            raise ValueError("the uri of the table is missing")
        check_shared(uri)
        reach = self.storage_options(uri, io_config, storage_options)
        return dataset(uri, storage_options=reach, **options)

    def create_scalar_index(
        self,
        uri: Location | None = None,
        io_config: Any = None,
        *,
        table_id: list[str] | None = None,
        namespace_impl: str | None = None,
        namespace_properties: dict[str, str] | None = None,
        column: str,
        index_type: str = "INVERTED",
        name: str | None = None,
        replace: bool = True,
        storage_options: dict[str, Any] | None = None,
        version: int | str | None = None,
        asof: dt.datetime | str | None = None,
        block_size: int | None = None,
        commit_lock: Any = None,
        index_cache_size: int | None = None,
        default_scan_options: dict[str, Any] | None = None,
        metadata_cache_size_bytes: int | None = None,
        fragment_group_size: int | None = None,
        num_partitions: int | None = None,
        max_concurrency: int | None = None,
        fragment_ids: Iterable[int] | None = None,
        **kwargs: Any,
    ) -> None:
        """`LanceDataset.build_index`, with each segment built on a worker.

        A segment holds `fragment_group_size` fragments, by default 10. Other keyword arguments are
        the settings of the index, and each worker's `memory_limit` and `spill_folder`.
        """
        schedule = self._schedule(num_partitions, max_concurrency, kwargs)
        resources = _take(kwargs, RESOURCES)
        table = self.open(
            uri,
            io_config,
            storage_options,
            table_id=table_id,
            namespace_impl=namespace_impl,
            namespace_properties=namespace_properties,
            version=version,
            asof=asof,
            block_size=block_size,
            commit_lock=commit_lock,
            index_cache_size=index_cache_size,
            default_scan_options=default_scan_options,
            metadata_cache_size_bytes=metadata_cache_size_bytes,
        )
        if fragment_group_size is None:
            fragment_group_size = FRAGMENTS_PER_SEGMENT
        plan = table.plan_index(
            column,
            index_type,
            name=name,
            replace=replace,
            fragment_ids=fragment_ids,
            fragment_group_size=fragment_group_size,
            **kwargs,
        )
        request = IndexRequest(column, index_type, fragment_ids is None, kwargs)
        builders = [self.segment_builder(table, plan, task, request) for task in plan.tasks]
        segments = self._results([partial(build, **resources) for build in builders], schedule)
        table.commit_index(plan, segments)

    def compact_files(
        self,
        uri: Location,
        io_config: Any = None,
        *,
        compaction_options: Mapping[str, Any] | None = None,
        storage_options: dict[str, Any] | None = None,
        num_partitions: int | None = None,
        max_concurrency: int | None = None,
        **options: Any,
    ) -> CompactionMetrics:
        """`DatasetOptimizer.compact_files`, with each run of fragments rewritten on a worker.

        `compaction_options` has that method's arguments, and `options` those of `pennon.dataset`.
        """
        schedule = self._schedule(num_partitions, max_concurrency, options)
        table = self.open(uri, io_config, storage_options, **options)
        tasks = Compaction.plan(table, compaction_options).tasks
        rewrites = self._results([partial(task.execute, table) for task in tasks], schedule)
        # The commit knows no plan, and would take a part of one.
        if lost := len(tasks) - len(rewrites):
            raise ValueError(f"the results of {lost} of {len(tasks)} compaction tasks were lost")
        return Compaction.commit(table, rewrites)

    def recluster(
        self,
        uri: Location,
        io_config: Any = None,
        *,
        by: str | Iterable[str],
        target_rows_per_fragment: int | None = None,
        full: bool = False,
        num_tasks: int | None = None,
        storage_options: dict[str, Any] | None = None,
        max_concurrency: int | None = None,
        **options: Any,
    ) -> ReclusterResult:
        """`DatasetOptimizer.recluster`, with the key ranges shared among `num_tasks` workers.

        `options` has each worker's `memory_limit` and `spill_folder`, and the arguments of
        `pennon.dataset`.
        """
        schedule = self._schedule(None, max_concurrency, options)
        resources = _take(options, RESOURCES)
        table = self.open(uri, io_config, storage_options, **options)
        plan = table.optimize.plan_recluster(
            by, target_rows_per_fragment, full=full, num_tasks=num_tasks
        )
        work = [partial(task.execute, table, **resources) for task in plan.tasks]
        return plan.commit(table, self._results(work, schedule))

    def _schedule(
        self, num_partitions: int | None, max_concurrency: int | None, options: dict[str, Any]
    ) -> Schedule:
        return Schedule(
            optional(1, "num_partitions", num_partitions),
            optional(1, "max_concurrency", max_concurrency),
            _take(options, self.OPTIONS),
        )

    def _results(self, work: Sequence[Callable[[], Result]], schedule: Schedule) -> list[Result]:
        """In the order of `work`. Of a task that answered twice, one answer counts."""
        results = dict(self.run(list(enumerate(work)), schedule)) if work else {}
        return [results[number] for number in sorted(results)]


def deal(work: Bundle, *limits: int | None) -> list[Bundle]:
    """Shares the work out among as many bundles as the limits allow."""
    count = min(limit for limit in (len(work), *limits) if limit is not None)
    return [work[start::count] for start in range(count)]


def run_bundle(bundle: Bundle) -> list[tuple[int, Any]]:
    """What a worker does."""
    return [(number, call()) for number, call in bundle]


def check_shared(uri: Location) -> None:
    """Refuses a place that only this process can reach."""
    if str(uri).startswith("memory://"):
        raise ValueError(f"{uri}: workers cannot reach a table in memory")


def _take(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
