"""Reads, writes, indexes and rewrites tables on Ray. It needs the extra `pennon[ray]`.

Each call uses the cluster that `ray.init` connected to, and takes `ray_remote_args` for its tasks.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

try:
    import ray
    import ray.data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("pennon.ray needs Ray Data: install pennon[ray]") from error
from ray.data.block import Block, BlockAccessor, BlockMetadata
from ray.data.datasource import Datasink, Datasource, ReadTask, WriteResult
from ray.data.expressions import (
    BinaryExpr,
    ColumnExpr,
    Expr,
    LiteralExpr,
    Operation,
    PyArrowComputeUDFExpr,
    UnaryExpr,
)

from ._arguments import optional
from ._cluster.jobs import Bundle, Engine, Schedule, deal, run_bundle
from ._cluster.reading import Read, start_read
from ._cluster.writing import Write, Written
from ._dataset import LanceDataset
from ._scanner import Filter
from ._writing import Location

__all__ = ["compact_files", "create_scalar_index", "read_lance", "recluster", "write_lance"]

_TESTS = {
    Operation[name] for name in ("EQ", "NE", "LT", "LE", "GT", "GE", "IN", "NOT_IN", "AND", "OR")
}
_FUNCTIONS = (pc.starts_with, pc.ends_with, pc.match_substring, pc.match_like, pc.struct_field)


class _RayEngine(Engine):
    OPTIONS = ("ray_remote_args",)

    def run(self, work: Bundle, schedule: Schedule) -> Iterable[tuple[int, Any]]:
        options = schedule.engine_options.get("ray_remote_args") or {}
        remote = ray.remote(run_bundle).options(**options)
        waiting = deal(work, schedule.num_partitions)[::-1]
        running: list[Any] = []
        results = []
        try:
            while waiting or running:
                while waiting and len(running) != schedule.max_concurrency:
                    running.append(remote.remote(waiting.pop()))
                done, running = ray.wait(running)
                results += ray.get(done[0])
        finally:
            for task in running:
                ray.cancel(task)
        return results


_ENGINE = _RayEngine()
compact_files = _ENGINE.compact_files
create_scalar_index = _ENGINE.create_scalar_index
recluster = _ENGINE.recluster


def read_lance(
    uri: Location,
    *,
    columns: Sequence[str] | None = None,
    filter: Filter = None,
    limit: int | None = None,
    storage_options: dict[str, Any] | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    override_num_blocks: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """A dataset of the version that is the latest now, or that `version` or `asof` names.

    Its `select_columns` and `filter(expr=)` are pushed down. Ray tells a source of a `limit` call
    only through a map, so give that here. `options` are those of `pennon.dataset`.
    """
    table = _ENGINE.open(uri, None, storage_options, **options)
    read = replace(start_read(table, columns, filter), limit=optional(0, "limit", limit))
    data: ray.data.Dataset = ray.data.read_datasource(
        _Source(read),
        ray_remote_args=ray_remote_args or {},
        override_num_blocks=override_num_blocks,
    )
    return data if limit is None else data.limit(limit)


def write_lance(
    data: ray.data.Dataset,
    uri: Location,
    *,
    mode: str = "create",
    schema: pa.Schema | None = None,
    min_rows_per_file: int | None = None,
    storage_options: dict[str, Any] | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **options: Any,
) -> LanceDataset:
    """`pennon.write_dataset`, with the fragments written on workers, in no particular order.

    A task writes one block, or as many as make `min_rows_per_file` rows. Without a `schema`, the
    blocks of a new table must agree in their types.
    """
    rows = optional(1, "min_rows_per_file", min_rows_per_file)
    sink = _Sink(Write(uri, mode, schema, storage_options, options), rows)
    data.write_datasink(sink, ray_remote_args=ray_remote_args or {})
    return sink.committed


class _Source(Datasource):
    def __init__(self, read: Read, predicate: Expr | None = None) -> None:
        self._read, self._predicate_expr = read, predicate
        self._projection_map = None if read.columns is None else {n: n for n in read.schema.names}

    def get_name(self) -> str:
        return "Pennon"

    def supports_projection_pushdown(self) -> bool:
        return True

    def apply_projection(self, projection_map: dict[str, str] | None) -> Datasource:
        if projection_map is None:
            return self
        if unknown := projection_map.keys() - self._read.schema.names:
            raise ValueError(f"the dataset has no columns {sorted(unknown)}")
        return _Source(replace(self._read, columns=list(projection_map)), self._predicate_expr)

    def supports_predicate_pushdown(self) -> bool:
        return True

    def apply_predicate(self, predicate_expr: Expr) -> Datasource:
        """Ray keeps its own filter if it gets the same source back."""
        if not _means_the_same(predicate_expr):
            return self
        narrowed = self._read.where(predicate_expr.to_pyarrow())
        if narrowed is None:
            return self
        earlier = self._predicate_expr
        return _Source(narrowed, predicate_expr if earlier is None else earlier & predicate_expr)

    def estimate_inmemory_data_size(self) -> int | None:
        return self._read.stored_bytes() or None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        limits = [each for each in (self._read.limit, per_task_row_limit) if each is not None]
        read = replace(self._read, limit=min(limits, default=None))
        group_size = max(1, math.ceil(len(read.table.fragment_ids()) / parallelism))
        schema, tasks = read.schema, []
        for part in read.split(group_size):
            metadata = BlockMetadata(part.known_rows(), part.stored_bytes() or None, None)
            tasks.append(ReadTask(partial(_blocks, part), metadata, schema))
        return tasks


def _means_the_same(expression: Expr) -> bool:
    """Whether a scan finds Ray's rows. Its overflows, cases and regular expressions differ."""
    match expression:
        case BinaryExpr(op=op, left=left, right=right):
            return op in _TESTS and _means_the_same(left) and _means_the_same(right)
        case UnaryExpr(operand=operand):
            return _means_the_same(operand)
        case PyArrowComputeUDFExpr(pc_func=function, pc_kwargs=options, args=operands):
            is_plain = function in _FUNCTIONS and not options.get("ignore_case")
            return is_plain and all(map(_means_the_same, operands))
    return isinstance(expression, ColumnExpr | LiteralExpr)


def _blocks(read: Read) -> Iterator[pa.Table]:
    """With no rows, one empty block tells Ray the schema."""
    blocks = (pa.Table.from_batches([batch]) for batch in read.batches())
    if not read.schema.names:
        # Ray has its own way to keep the length of a block without columns.
        blocks = (BlockAccessor.for_block(block).select([]) for block in blocks)
    yield next(blocks, read.schema.empty_table())
    yield from blocks


class _Sink(Datasink[Written | None]):
    """It ignores the schema that Ray offers at the start, which is from before any fused map."""

    committed: LanceDataset

    def __init__(self, write: Write, min_rows: int | None) -> None:
        self._write, self._min_rows = write, min_rows

    def get_name(self) -> str:
        return "Pennon"

    @property
    def min_rows_per_write(self) -> int | None:
        return self._min_rows

    def write(self, blocks: Iterable[Block], ctx: Any) -> Written | None:
        return self._write.part(BlockAccessor.for_block(each).to_arrow() for each in blocks)

    def on_write_complete(self, write_result: WriteResult[Written | None]) -> None:
        self.committed = self._write.commit(write_result.write_returns)
