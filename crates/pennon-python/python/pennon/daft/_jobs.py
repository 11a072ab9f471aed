"""Runs a plan's tasks as the tasks of a Daft source, which either runner spreads out."""

from __future__ import annotations

import asyncio
import os
import pickle
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any

import daft
import pyarrow as pa
from daft.io.object_store_options import io_config_to_storage_options
from daft.io.pushdowns import Pushdowns
from daft.io.source import DataSource, DataSourceTask
from daft.recordbatch import RecordBatch

from .._cluster.jobs import Bundle, Engine, IndexRequest, Schedule, deal, run_bundle
from .._dataset import LanceDataset
from .._segments import Index
from .._writing import Location
from ..indices import IndexPlan, IndexTask

RESULTS = daft.Schema.from_pyarrow_schema(pa.schema([("results", pa.large_binary())]))


class DaftEngine(Engine):
    def run(self, work: Bundle, schedule: Schedule) -> Iterable[tuple[int, Any]]:
        bundles = deal(work, schedule.num_partitions, schedule.max_concurrency)
        answers = _Bundles(bundles).read().to_pydict()["results"]
        return [result for answer in answers for result in pickle.loads(answer)]

    def storage_options(
        self, uri: Location, io_config: Any, given: dict[str, Any] | None
    ) -> dict[str, Any] | None:
        if given is not None:
            return given
        if io_config is None:
            io_config = daft.context.get_context().daft_planning_config.default_io_config
        chosen, defaults = (
            io_config_to_storage_options(config, os.fsdecode(uri)) or {}
            for config in (io_config, daft.io.IOConfig())
        )
        # Daft's defaults would hide what the environment says.
        return dict(chosen.items() - defaults.items()) or None

    def segment_builder(
        self, table: LanceDataset, plan: IndexPlan, task: IndexTask, request: IndexRequest
    ) -> Callable[..., Index]:
        return partial(_build_segment, table, plan.name, task.fragment_ids, request)


def _build_segment(
    table: LanceDataset, name: str, fragment_ids: list[int], request: IndexRequest, **resources: Any
) -> Index:
    """Builds through `create_index_uncommitted`, as the workers of `daft_lance` do.

    That call follows the index of its name in whatever the request leaves open. The plan of a whole
    build takes nothing from the index that it replaces, so its segments are built under a name that
    no index has, and get just the plan's settings and id domain.
    """
    segment = table.create_index_uncommitted(
        request.column,
        request.index_type,
        name=uuid.uuid4().hex if request.whole else name,
        replace=True,
        fragment_ids=fragment_ids,
        **request.settings,
        **resources,
    )
    segment.name = name
    return segment


class _Bundles(DataSource):
    def __init__(self, bundles: list[Bundle]) -> None:
        self._bundles = bundles

    @property
    def name(self) -> str:
        return "pennon tasks"

    @property
    def schema(self) -> daft.Schema:
        return RESULTS

    async def get_tasks(self, pushdowns: Pushdowns) -> AsyncIterator[DataSourceTask]:
        for bundle in self._bundles:
            yield _BundleTask(bundle)


class _BundleTask(DataSourceTask):
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    @property
    def schema(self) -> daft.Schema:
        return RESULTS

    async def read(self) -> AsyncIterator[RecordBatch]:
        results = await asyncio.to_thread(run_bundle, self._bundle)
        yield RecordBatch.from_pydict({"results": [pickle.dumps(results)]})


ENGINE = DaftEngine()
