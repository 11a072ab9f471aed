"""A read of rows in order."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._arguments import at_least, check_others, optional
from ._errors import OutOfRangeError
from .query import FullTextQuery, _native_query

if TYPE_CHECKING:
    from ._dataset import LanceDataset

Columns: TypeAlias = Sequence[str] | dict[str, str] | None
Filter: TypeAlias = str | pc.Expression | None

DEFAULT_BATCH_ROWS = 8192
HINTS = {
    "batch_readahead",
    "fragment_readahead",
    "io_buffer_size",
    "late_materialization",
    "scan_in_order",
    # pyarrow's own, which engines pass to any dataset.
    "cache_metadata",
    "fragment_scan_options",
    "memory_pool",
    "use_threads",
}
UNSUPPORTED = {
    "blob_handling": None,
    "fast_search": False,
    "index_segments": None,
    "nearest": None,
    "row_addr_allowlist": None,
    "row_addr_blocklist": None,
}


@dataclass(frozen=True)
class ScanStatistics:
    """What a scan cost. `indices_loaded` is the index segments that it used, cached or not.

    `iops` and `bytes_read` count data files. `all_counts` has `index_reads` and `index_bytes_read`,
    and as `rows_skipped` the rows that statistics ruled out.
    """

    iops: int
    requests: int
    bytes_read: int
    all_counts: dict[str, int]
    indices_loaded: int = 0
    parts_loaded: int = 0
    index_comparisons: int = 0


@dataclass
class ColumnOrdering:
    """An entry of `order_by`. Nulls come last in either direction, unless `nulls_first`."""

    column_name: str
    ascending: bool = True
    nulls_first: bool = False


def _sort_keys(order_by: Iterable[ColumnOrdering | str] | None) -> list[tuple[str, bool, bool]]:
    if isinstance(order_by, str):
        raise TypeError("order_by must be a list, not a str")
    keys = []
    for each in order_by or ():
        key = ColumnOrdering(each) if isinstance(each, str) else each
        if not isinstance(key, ColumnOrdering):
            raise TypeError(f"order_by takes names and ColumnOrdering, not {type(key).__name__}")
        keys.append((key.column_name, bool(key.ascending), bool(key.nulls_first)))
    return keys


def split_pandas_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of a scan, and the others. `blob_mode` concerns no column that pennon reads."""
    ours = {*inspect.signature(LanceScanner).parameters, *HINTS, *UNSUPPORTED, "fragments"}
    ours -= {"memory_pool", "use_threads"}
    scan = {name: value for name, value in options.items() if name in ours}
    return scan, {name: options[name] for name in options.keys() - ours - {"blob_mode"}}


def native_filter(filter: Filter) -> str | bytes | None:
    """SQL as it is, and a pyarrow expression in its own serialized form."""
    if filter is None or isinstance(filter, str):
        return filter
    if isinstance(filter, pc.Expression):
        return bytes(filter.__reduce__()[1][0])
    if isinstance(filter, FullTextQuery | dict):
        raise NotImplementedError("pennon takes a search only as full_text_query, not as filter")
    raise TypeError(f"filter must be SQL or a pyarrow expression, not {type(filter).__name__}")


class LanceScanner:
    """Describes a scan, and runs it anew for each result. Made by `LanceDataset.scanner`."""

    def __init__(
        self,
        dataset: LanceDataset,
        rows: _native.Rows,
        fragment_ids: Sequence[int] | None = None,
        *,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        batch_size: int | None = None,
        batch_size_bytes: int | None = None,
        strict_batch_size: bool | None = None,
        with_row_id: bool | None = None,
        with_row_address: bool | None = None,
        use_stats: bool | None = None,
        use_scalar_index: bool | None = None,
        ignored_scalar_indices: Iterable[str] | None = None,
        scan_stats_callback: Callable[[ScanStatistics], object] | None = None,
        full_text_query: str | Mapping[str, Any] | FullTextQuery | None = None,
        prefilter: bool | None = None,
        disable_scoring_autoprojection: bool | None = None,
        order_by: Iterable[ColumnOrdering | str] | None = None,
        include_deleted_rows: bool | None = None,
        _nan_is_greatest: bool = False,
        **others: object,
    ) -> None:
        self._query = None if full_text_query is None else _native_query(full_text_query)
        self._post_filter = self._query is not None and filter is not None and not prefilter
        self._indexed_only = self._query is not None and bool(others.pop("fast_search", None))
        self._with_score = not disable_scoring_autoprojection
        keys = _sort_keys(order_by)
        if self._query is not None and keys:
            raise NotImplementedError("pennon does not support order_by with full_text_query")
        if include_deleted_rows and self._query is not None:
            raise ValueError("include_deleted_rows cannot be combined with full_text_query")
        check_others(others, hints=HINTS, unsupported=UNSUPPORTED)
        if strict_batch_size and batch_size_bytes is not None:
            raise ValueError("strict_batch_size cannot be combined with batch_size_bytes")
        self._table = dataset._table
        self._offset = at_least(0, "offset", offset or 0)
        self._limit = optional(0, "limit", limit)
        self._batch_size = optional(1, "batch_size", batch_size)
        self._batch_bytes = optional(1, "batch_size_bytes", batch_size_bytes)
        self._strict = bool(strict_batch_size)
        self._callback = scan_stats_callback
        self._rows = rows
        self._options: Mapping[str, Any] = {
            "columns": _expanded(columns, self._table),
            "filter": native_filter(filter),
            "fragments": fragment_ids,
            "order_by": keys,
            "nan_is_greatest": _nan_is_greatest,
            "deleted": bool(include_deleted_rows),
            "batch_size": self._batch_size,
            "with_row_id": bool(with_row_id),
            "with_row_address": bool(with_row_address),
            "use_stats": use_stats is None or bool(use_stats),
            "use_indices": (use_scalar_index is None or bool(use_scalar_index))
            and not list(ignored_scalar_indices or ()),
        }
        self._whole = self._scan(self._limit)
        if include_deleted_rows and "_rowid" not in self.projected_schema.names:
            raise ValueError("include_deleted_rows needs with_row_id, which is null in those rows")

    @property
    def projected_schema(self) -> pa.Schema:
        """The schema of the result."""
        return self._whole.schema()

    @property
    def dataset_schema(self) -> pa.Schema:
        """The schema of the table."""
        return self._table.schema()

    def to_table(self) -> pa.Table:
        """All the rows."""
        if self._strict or self._batch_bytes:
            return pa.Table.from_batches(self.to_batches(), self.projected_schema)
        table, cost = self._whole.to_table()
        self._report(cost)
        return table

    def to_pandas(self, **kwargs: Any) -> Any:
        """All the rows as a data frame. The arguments are those of `pyarrow.Table.to_pandas`."""
        kwargs.pop("blob_mode", None)  # It concerns no column that pennon reads.
        return self.to_table().to_pandas(**kwargs)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, read as they are asked for."""
        rows = self._batch_size or DEFAULT_BATCH_ROWS
        batches = self._read(self._limit)
        return _exact(batches, rows) if self._strict else split(batches, rows, self._batch_bytes)

    def to_reader(self) -> pa.RecordBatchReader:
        """Like `to_batches`, as a reader."""
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def count_rows(self) -> int:
        """The number of rows in the result."""
        return self._whole.count()

    def explain_plan(self, verbose: bool = False) -> str:
        """Says which indexes would serve which fragments, and what would be skipped or scanned."""
        return self._whole.explain()

    def analyze_plan(self, count_rows: bool = False) -> str:
        """Runs the scan or its count, and gives `explain_plan` and what that took."""
        start = time.perf_counter()
        if count_rows:
            outcome = f"output_rows={self.count_rows()}"
        else:
            batches = self._whole.batches()
            rows, cost = sum(map(len, batches)), _statistics(batches.cost())
            counts = {"output_rows": rows, "bytes_read": cost.bytes_read, "iops": cost.iops}
            counts |= {"indices_loaded": cost.indices_loaded, **cost.all_counts}
            outcome = ", ".join(f"{name}={count}" for name, count in counts.items())
        elapsed = (time.perf_counter() - start) * 1000
        return f"{self.explain_plan()}\nRan: elapsed={elapsed:.3f}ms, {outcome}"

    def head(self, num_rows: int) -> pa.Table:
        """The first rows of the result."""
        rows = at_least(0, "num_rows", num_rows)
        if self._post_filter:
            # A lower limit would change which rows the filter sees.
            return self.to_table().slice(0, rows)
        limit = rows if self._limit is None else min(rows, self._limit)
        return pa.Table.from_batches(self._read(limit), self.projected_schema)

    def take(self, indices: Any) -> pa.Table:
        """Rows by their positions in the result. This scans up to the highest."""
        indices = pa.array([indices] if isinstance(indices, int) else indices).cast(pa.uint64())
        needed = pc.max(indices).as_py() + 1 if len(indices) else 0
        rows = self.head(needed)
        if len(rows) < needed:
            raise OutOfRangeError(f"row {needed - 1} is out of range: there are {len(rows)} rows")
        return rows.take(indices)

    def _scan(self, limit: int | None) -> _native.Scan:
        scan = self._rows.scan(offset=self._offset, limit=limit, **self._options)
        if self._query is None:
            return scan
        return self._query.search(scan, self._post_filter, self._indexed_only, self._with_score)

    def _read(self, limit: int | None) -> Iterator[pa.RecordBatch]:
        batches = self._scan(limit).batches()
        yield from batches
        self._report(batches.cost())

    def _report(self, cost: Sequence[int]) -> None:
        if self._callback is not None:
            self._callback(_statistics(cost))


def read_through(rows: _native.Rows) -> None:
    """Reads all of them, for the sake of the checks on the way."""
    for _ in rows.scan().batches():
        pass


def _statistics(cost: Sequence[int]) -> ScanStatistics:
    reads, size, skipped, segments, index_reads, index_size = cost
    counts = {"rows_skipped": skipped, "index_reads": index_reads, "index_bytes_read": index_size}
    return ScanStatistics(reads, reads, size, counts, segments)


def _expanded(columns: Columns, table: _native.Table) -> Columns:
    """A list of our own, in which `*` has become every column unless one has that name."""
    if columns is None or isinstance(columns, dict | str):
        return columns
    names = list(columns)
    if "*" in names and "*" not in (every := table.schema().names):
        at = names.index("*")
        names[at : at + 1] = every
    return names


def split(
    batches: Iterable[pa.RecordBatch], rows: int, size: int | None
) -> Iterator[pa.RecordBatch]:
    """Batches of at most so many rows, and of about that size at most."""
    for batch in batches:
        step = rows if size is None else min(rows, len(batch) * size // max(1, batch.nbytes)) or 1
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)


def _exact(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of just so many rows, but for the last."""
    waiting: list[pa.RecordBatch] = []
    missing = rows
    for batch in batches:
        while len(batch) >= missing:
            yield pa.concat_batches([*waiting, batch.slice(0, missing)])
            batch, waiting, missing = batch.slice(missing), [], rows
        if len(batch):
            waiting.append(batch)
            missing -= len(batch)
    if waiting:
        yield pa.concat_batches(waiting)
