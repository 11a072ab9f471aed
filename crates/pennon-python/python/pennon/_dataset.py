"""Opening, reading and writing a table."""

from __future__ import annotations

import datetime as dt
import operator
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypedDict

import pyarrow as pa
import pyarrow.dataset

from . import _native
from ._arguments import at_least, check_others
from ._cleanup import Cleanups
from ._column_changes import ColumnChanges
from ._errors import NotFoundError
from ._files import Files
from ._history import History, microseconds
from ._index_reports import IndexReports
from ._indexes import Indexes
from ._input import to_batches
from ._lineage import Lineage
from ._operations import LanceOperation, Transaction
from ._retention import AutoCleanupConfig
from ._row_changes import RowChanges
from ._scanner import Columns, Filter, LanceScanner, read_through, split_pandas_options
from ._session import IOStats, Session
from ._settings import Settings
from ._tags import Reference, on_main
from ._transactions import merge_appends
from ._verify import Verifying
from ._writing import Location, absolute, commit_arguments, target_of, write_settings
from .fragment import LanceFragment
from .optimize import DatasetOptimizer
from .progress import FragmentWriteProgress
from .schema import LanceSchema

OPEN_HINTS = {"block_size", "index_cache_size", "metadata_cache_size"}
OPEN_UNSUPPORTED = {
    "base_store_params": None,
    "commit_lock": None,
    "namespace_client": None,
    "namespace_client_managed_versioning": False,
    "read_params": None,
    "serialized_manifest": None,
    "table_id": None,
}


class LanceDataset(
    RowChanges,
    ColumnChanges,
    Settings,
    History,
    Cleanups,
    Files,
    Lineage,
    Indexes,
    IndexReports,
    Verifying,
    pyarrow.dataset.Dataset,
):
    """One version of a table. A change, or `checkout_latest`, moves this object to a newer one.

    It is a pyarrow dataset so that engines such as DuckDB push columns and filters down to it.
    """

    def __init__(
        self,
        uri: Location,
        version: Reference | None = None,
        *,
        asof: dt.datetime | str | None = None,
        default_scan_options: dict[str, Any] | None = None,
        metadata_cache_size_bytes: int | None = None,
        index_cache_size_bytes: int | None = None,
        session: Session | None = None,
        storage_options: dict[str, str] | None = None,
        **others: object,
    ) -> None:
        check_others(others, hints=OPEN_HINTS, unsupported=OPEN_UNSUPPORTED)
        session = session or Session(index_cache_size_bytes, metadata_cache_size_bytes)
        io = session._native.io()
        moment = None if asof is None else microseconds(asof)
        table = _native.Table((uri, storage_options), on_main(version), moment, session._native)
        self._start(absolute(uri), table, session, io, default_scan_options)

    def _start(
        self,
        uri: str,
        table: _native.Table,
        session: Session,
        io: tuple[int, int, int, int],
        scan_options: dict[str, Any] | None = None,
    ) -> None:
        self._uri, self._session, self._io_before = uri, session, io
        self._scan_defaults = dict(scan_options or {})
        self._move_to(table)

    def __copy__(self) -> LanceDataset:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if self._uri.startswith("memory://"):
            raise TypeError("a table in memory cannot be pickled")
        identity = (self._uri, self.version, self._table.timestamp())
        settings = (self._session, self._scan_defaults, self.initial_storage_options)
        return _reopen, (type(self), *identity, *settings)

    def __len__(self) -> int:
        return self.count_rows()

    def __repr__(self) -> str:
        return f"LanceDataset({self._uri!r}, version={self.version})"

    @property
    def uri(self) -> str:
        """Where the table is."""
        return self._uri

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self.scanner().projected_schema if self._scan_defaults else self._table.schema()

    @property
    def lance_schema(self) -> LanceSchema:
        """The columns with their field ids."""
        return LanceSchema(_native.stored_schema(self._table)[0])

    @property
    def max_field_id(self) -> int:
        """The highest field id in the schema or in any data file."""
        return _native.stored_schema(self._table)[1]

    @property
    def optimize(self) -> DatasetOptimizer:
        """Upkeep that changes no row."""
        return DatasetOptimizer(self)

    @property
    def data_storage_version(self) -> str:
        """The format version of its data files, such as "2.2"."""
        return self._table.file_version()

    def session(self) -> Session:
        """The cache that this table uses. Pass it to `dataset` to share it."""
        return self._session

    def io_stats_snapshot(self) -> IOStats:
        """The session's I/O since this table was opened, or since `io_stats_incremental`."""
        return IOStats(*map(operator.sub, self._session._native.io(), self._io_before))

    def io_stats_incremental(self) -> IOStats:
        """Like `io_stats_snapshot`, and starts the counts afresh."""
        before, self._io_before = self._io_before, self._session._native.io()
        return IOStats(*map(operator.sub, self._io_before, before))

    def fragment_ids(self) -> list[int]:
        """The ids of the fragments, in the order of a scan."""
        return self._table.fragment_ids()

    def get_fragments(self, filter: Filter = None) -> list[LanceFragment]:
        """The fragments, in the order of a scan."""
        check_others({"filter": filter}, hints=(), unsupported={"filter": None})
        return [LanceFragment(self, each) for each in self._table.fragment_ids()]

    def get_fragment(self, fragment_id: int) -> LanceFragment | None:
        """The fragment with this id, if there is one."""
        try:
            return LanceFragment(self, fragment_id)
        except NotFoundError:
            return None

    def scanner(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        nearest: None = None,
        batch_size: int | None = None,
        batch_size_bytes: int | None = None,
        batch_readahead: int | None = None,
        fragment_readahead: int | None = None,
        scan_in_order: bool | None = None,
        fragments: Iterable[LanceFragment] | None = None,
        **options: Any,
    ) -> LanceScanner:
        """Describes a read of rows in order.

        `columns` lists names and dotted paths, or maps new names to SQL expressions. `filter` is
        SQL or a pyarrow expression, and `offset` and `limit` count the rows that match it.
        `fragments` reads only those, in the order given, and `order_by` sorts. `LanceScanner` lists
        the other options.
        """
        options.update(columns=columns, filter=filter, limit=limit, offset=offset)
        options.update(nearest=nearest, batch_size=batch_size, batch_size_bytes=batch_size_bytes)
        for name, default in self._scan_defaults.items():
            if options.get(name) is None:
                options[name] = default
        ids = None if fragments is None else [each.fragment_id for each in fragments]
        return LanceScanner(self, self._rows, ids, **options)

    def to_table(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        nearest: None = None,
        batch_size: int | None = None,
        *more: Any,
        **options: Any,
    ) -> pa.Table:
        """The rows that `scanner` selects."""
        scanner = self.scanner(
            columns, filter, limit, offset, nearest, batch_size, *more, **options
        )
        return scanner.to_table()

    def to_batches(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        nearest: None = None,
        batch_size: int | None = None,
        *more: Any,
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        """The rows that `scanner` selects, read as they are asked for."""
        # Polars words its comparisons as pyarrow's but means its own, and tests no row again.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("polars."):
            options["_nan_is_greatest"] = True
        scanner = self.scanner(
            columns, filter, limit, offset, nearest, batch_size, *more, **options
        )
        return scanner.to_batches()

    def to_pandas(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> Any:
        """`to_table` as a data frame. Options that are not a scan's go to `Table.to_pandas`."""
        scan, conversion = split_pandas_options(options)
        return self.scanner(columns, filter, limit, offset, **scan).to_pandas(**conversion)

    def validate(self) -> None:
        """Reads every row of this version, and raises OSError if any is missing or damaged."""
        read_through(self._rows)

    def count_rows(self, filter: Filter = None, **options: Any) -> int:
        """The number of rows that match."""
        if filter is None and not options:
            return self._table.count_rows()
        options.setdefault("columns", [])
        return LanceScanner(self, self._rows, filter=filter, **options).count_rows()

    def head(self, num_rows: int, **options: Any) -> pa.Table:
        """The first rows that `scanner` selects."""
        return self.scanner(**options).head(num_rows)

    def slice(self, start: int, end: int, columns: Columns = None) -> pa.Table:
        """The rows from position `start` up to `end`."""
        return self.to_table(columns, offset=start, limit=at_least(start, "end", end) - start)

    def take(
        self, indices: Any, columns: Columns = None, *, io_parallelism: int | None = None
    ) -> pa.Table:
        """Rows by their positions, which may come in any order and may repeat.

        A dotted path in `columns` gives its top-level column, cut down to that member.
        """
        return self._rows.take(indices, columns)

    def sample(
        self, num_rows: int, columns: Columns = None, randomize_order: bool = True, **options: Any
    ) -> pa.Table:
        """Distinct rows, drawn with the `random` module."""
        rows = random.sample(range(self._table.count_rows()), num_rows)
        return self.take(rows if randomize_order else sorted(rows), columns, **options)

    def insert(self, data: Any, *, mode: str = "append", **options: Any) -> None:
        """Writes to this table as `write_dataset` does, and moves to the new version."""
        self._move_to(write_dataset(data, self, mode=mode, **options)._table)

    @staticmethod
    def commit(
        base_uri: Location | LanceDataset,
        operation: LanceOperation.BaseOperation | Transaction,
        read_version: int | None = None,
        commit_lock: None = None,
        storage_options: dict[str, str] | None = None,
        enable_v2_manifest_paths: bool | None = None,
        detached: bool | None = False,
        max_retries: int = 20,
        *,
        commit_message: str | None = None,
        enable_stable_row_ids: bool | None = None,
        allow_overlays: bool = False,
        **others: object,
    ) -> LanceDataset:
        """Commits an operation that was worked out on `read_version`, and gives the new version.

        It lands after what others have committed since, or raises `CommitConflictError` and leaves
        its files for another try. Only an overwrite and a restore need no `read_version`. Overlays
        need `allow_overlays`, or the switch in the environment by which pylance reads them.
        """
        kind, operation, settings = commit_arguments(
            operation, read_version, others | {"commit_lock": commit_lock, "detached": detached}
        )
        settings.update(
            max_retries=at_least(0, "max_retries", max_retries, bits=32),
            commit_message=commit_message,
            enable_v2_manifest_paths=enable_v2_manifest_paths in (None, True),
            enable_stable_row_ids=bool(enable_stable_row_ids),
            allow_overlays=bool(allow_overlays),
        )
        target, place, session = target_of(base_uri, None, storage_options)
        io = session._native.io()
        table = _native.commit(target, kind, operation, session._native, settings)
        return _written(place, table, session, io)

    @staticmethod
    def commit_batch(
        dest: Location | LanceDataset, transactions: Iterable[Transaction], **options: Any
    ) -> BulkCommitResult:
        """Commits appends as one version. The options are those of `commit`."""
        merged = merge_appends(transactions)
        return {"dataset": LanceDataset.commit(dest, merged, **options), "merged": merged}

    # pyarrow's versions of these need a C++ dataset, and would crash the process without one.

    def _needs_pyarrow(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("this is not supported on a Lance table; call to_table() first")

    filter = sort_by = join = join_asof = replace_schema = _needs_pyarrow
    partition_expression = property(_needs_pyarrow)


class BulkCommitResult(TypedDict):
    """The new version, and the one transaction that made it."""

    dataset: LanceDataset
    merged: Transaction


def dataset(
    uri: Location,
    version: Reference | None = None,
    asof: dt.datetime | str | None = None,
    **options: Any,
) -> LanceDataset:
    """Opens a table: its latest version, one by number or tag, or the one current at `asof`.

    `LanceDataset` lists the other options.
    """
    return LanceDataset(uri, version, asof=asof, **options)


def write_dataset(
    data_obj: Any,
    uri: Location | LanceDataset,
    schema: pa.Schema | None = None,
    mode: str = "create",
    *,
    max_rows_per_file: int = 1024 * 1024,
    max_bytes_per_file: int = 90 * 1024**3,
    data_cache_bytes: int | None = None,
    max_page_bytes: int | None = None,
    data_storage_version: str | None = None,
    enable_v2_manifest_paths: bool = True,
    enable_stable_row_ids: bool = False,
    auto_cleanup_options: AutoCleanupConfig | None = None,
    progress: FragmentWriteProgress | None = None,
    commit_message: str | None = None,
    transaction_properties: dict[str, str] | None = None,
    session: Session | None = None,
    storage_options: dict[str, str] | None = None,
    **others: object,
) -> LanceDataset:
    """Creates a table, or with `mode` appends to or overwrites one, in one atomic commit.

    The data is anything that offers the Arrow C stream, a pandas or Polars frame, a dict of
    columns, or an iterable of batches or of rows as dicts. It is cast to `schema` if one is given.
    """
    settings = write_settings(
        others,
        mode=mode,
        data_storage_version=data_storage_version,
        max_rows_per_file=max_rows_per_file,
        max_bytes_per_file=max_bytes_per_file,
        data_cache_bytes=data_cache_bytes,
        max_page_bytes=max_page_bytes,
        enable_v2_manifest_paths=enable_v2_manifest_paths,
        enable_stable_row_ids=enable_stable_row_ids,
        auto_cleanup_options=auto_cleanup_options,
        progress=progress,
        commit_message=commit_message,
        transaction_properties=transaction_properties,
    )
    target, place, session = target_of(uri, session, storage_options)
    io = session._native.io()
    table = _native.write(target, *to_batches(data_obj, schema), session._native, settings)
    return _written(place, table, session, io)


def _written(
    uri: str, table: _native.Table, session: Session, io: tuple[int, int, int, int]
) -> LanceDataset:
    written: LanceDataset = LanceDataset.__new__(LanceDataset)
    written._start(uri, table, session, io)
    return written


def _reopen(
    kind: type[LanceDataset],
    uri: str,
    version: int,
    timestamp: int,
    session: Session,
    scan_options: dict[str, Any],
    storage_options: dict[str, str] | None,
) -> LanceDataset:
    table: LanceDataset = kind.__new__(kind)
    LanceDataset.__init__(
        table,
        uri,
        version,
        session=session,
        default_scan_options=scan_options,
        storage_options=storage_options,
    )
    if table._table.timestamp() != timestamp:
        raise NotFoundError(f"{uri}: the table that was pickled has been replaced by another")
    return table
