"""Opening, reading and writing a table."""

from __future__ import annotations

import copy
import datetime as dt
import operator
import os
import random
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypeAlias, TypedDict

import pyarrow as pa
import pyarrow.dataset

from . import _native
from ._arguments import at_least, check_others, optional
from ._errors import NotFoundError
from ._input import to_batches
from ._scanner import Columns, Filter, LanceScanner
from ._session import IOStats, Session
from .fragment import LanceFragment

Location: TypeAlias = str | os.PathLike[str]

# Only local and in-memory tables can be named, and neither has storage options.
OPEN_HINTS = {"block_size", "index_cache_size", "metadata_cache_size", "storage_options"}
OPEN_UNSUPPORTED = dict.fromkeys(
    ["base_store_params", "commit_lock", "namespace_client", "read_params", "table_id"]
)
WRITE_HINTS = {"blob_pack_file_size_threshold", "max_rows_per_group", "storage_options"}
WRITE_UNSUPPORTED = {
    "allow_external_blob_outside_bases": False,
    "auto_cleanup_options": None,
    "base_store_params": None,
    "commit_lock": None,
    "external_blob_mode": "reference",
    "initial_bases": None,
    "namespace_client": None,
    "progress": None,
    "table_id": None,
    "target_all_bases": False,
    "target_bases": None,
    "transaction_properties": None,
    "use_legacy_format": False,
}


class Version(TypedDict):
    """One entry of a table's history. The timestamp is in local time."""

    version: int
    timestamp: dt.datetime
    metadata: dict[str, str]
    manifest_size: int | None


class LanceDataset(pyarrow.dataset.Dataset):
    """One version of a table. `insert` and `checkout_latest` move this object to a newer one.

    It is a pyarrow dataset so that engines such as DuckDB push columns and filters down to it.
    """

    def __init__(
        self,
        uri: Location,
        version: int | None = None,
        *,
        asof: dt.datetime | str | None = None,
        default_scan_options: dict[str, Any] | None = None,
        metadata_cache_size_bytes: int | None = None,
        index_cache_size_bytes: int | None = None,
        session: Session | None = None,
        **others: object,
    ) -> None:
        check_others(others, hints=OPEN_HINTS, unsupported=OPEN_UNSUPPORTED)
        session = session or Session(index_cache_size_bytes, metadata_cache_size_bytes)
        io = session._native.io()
        table = _native.Table(uri, _version_number(version), session._native)
        if version is None and asof is not None:
            table = table.checkout(_version_as_of(table, asof))
        self._start(_absolute(uri), table, session, io, default_scan_options)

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

    def _move_to(self, table: _native.Table) -> None:
        self._table, self._rows = table, table.rows()

    def __copy__(self) -> LanceDataset:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if self._uri.startswith("memory://"):
            raise TypeError("a table in memory cannot be pickled")
        identity = (self._uri, self.version, self._table.timestamp())
        return _reopen, (type(self), *identity, self._session, self._scan_defaults)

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
    def schema_metadata(self) -> dict[str, str]:
        """The schema's metadata, as text."""
        pairs = (self._table.schema().metadata or {}).items()
        return {key.decode(): value.decode() for key, value in pairs}

    @property
    def metadata(self) -> dict[str, str]:
        """The table's own metadata."""
        return self._table.metadata()

    def config(self) -> dict[str, str]:
        """The table's settings."""
        return self._table.config()

    @property
    def data_storage_version(self) -> str:
        """The format version of its data files, such as "2.2"."""
        return self._table.file_version()

    @property
    def has_stable_row_ids(self) -> bool:
        """Whether rows keep their ids for life."""
        return self._table.has_stable_row_ids()

    @property
    def version(self) -> int:
        """The number of this version."""
        return self._table.version()

    @property
    def latest_version(self) -> int:
        """The number of the table's newest version, as of now."""
        return self._table.latest_version()

    def versions(
        self, *, offset: int = 0, limit: int | None = None, descending: bool = False
    ) -> list[Version]:
        """The table's history, oldest first unless `descending`."""
        history = sorted(self._table.versions(), reverse=descending)
        page = history[at_least(0, "offset", offset) :][: optional(0, "limit", limit)]
        return [_describe(self.checkout_version(number)) for number, _ in page]

    def checkout_version(self, version: int) -> LanceDataset:
        """Another version of the table, in the same session."""
        other = copy.copy(self)
        other._move_to(self._table.checkout(_version_number(version)))
        return other

    def checkout_latest(self) -> None:
        """Moves this object to the table's newest version."""
        self._move_to(self._table.checkout(None))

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
        `fragments` reads only those, in the order given. `LanceScanner` lists the other options.
        """
        options.update(columns=columns, filter=filter, limit=limit, offset=offset)
        options.update(nearest=nearest, batch_size=batch_size, batch_size_bytes=batch_size_bytes)
        for name, default in self._scan_defaults.items():
            if options.get(name) is None:
                options[name] = default
        if fragments is None:
            return LanceScanner(self, [self._rows], **options)
        parts = [LanceFragment(self, each.fragment_id)._rows for each in fragments]
        return LanceScanner(self, parts, **options)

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
        scanner = self.scanner(
            columns, filter, limit, offset, nearest, batch_size, *more, **options
        )
        return scanner.to_batches()

    def count_rows(self, filter: Filter = None, **options: Any) -> int:
        """The number of rows that match."""
        if filter is None and not options:
            return self._table.count_rows()
        options.setdefault("columns", [])
        return LanceScanner(self, [self._rows], filter=filter, **options).count_rows()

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

    # pyarrow's versions of these need a C++ dataset, and would crash the process without one.

    def _needs_pyarrow(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("this is not supported on a Lance table; call to_table() first")

    filter = sort_by = join = join_asof = replace_schema = _needs_pyarrow
    partition_expression = property(_needs_pyarrow)


def dataset(
    uri: Location,
    version: int | None = None,
    asof: dt.datetime | str | None = None,
    **options: Any,
) -> LanceDataset:
    """Opens a table: its latest version, a numbered one, or the last one made before `asof`.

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
    commit_message: str | None = None,
    session: Session | None = None,
    **others: object,
) -> LanceDataset:
    """Creates a table, or with `mode` appends to or overwrites one, in one atomic commit.

    The data is anything that offers the Arrow C stream, a pandas or Polars frame, a dict of
    columns, or an iterable of batches or of rows as dicts. It is cast to `schema` if one is given.
    """
    check_others(others, hints=WRITE_HINTS, unsupported=WRITE_UNSUPPORTED)
    options: dict[str, Any] = {
        "mode": mode,
        "data_storage_version": data_storage_version,
        "max_rows_per_file": at_least(1, "max_rows_per_file", max_rows_per_file),
        "max_bytes_per_file": at_least(1, "max_bytes_per_file", max_bytes_per_file),
        "data_cache_bytes": optional(0, "data_cache_bytes", data_cache_bytes),
        "max_page_bytes": optional(1, "max_page_bytes", max_page_bytes),
        "enable_v2_manifest_paths": bool(enable_v2_manifest_paths),
        "enable_stable_row_ids": bool(enable_stable_row_ids),
        "commit_message": commit_message,
    }
    target: str | _native.Table
    if isinstance(uri, LanceDataset):
        target, place, session = uri._table, uri.uri, session or uri._session
    else:
        target = place = _absolute(uri)
    session = session or Session()
    io = session._native.io()
    table = _native.write(target, *to_batches(data_obj, schema), session._native, **options)
    written: LanceDataset = LanceDataset.__new__(LanceDataset)
    written._start(place, table, session, io)
    return written


def _absolute(uri: Location) -> str:
    text = os.fsdecode(uri)
    if not text:
        raise ValueError("the path of the table is empty")
    return text if "://" in text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def _version_number(version: int | None) -> int | None:
    if isinstance(version, str | tuple):
        raise NotImplementedError("pennon does not support a tag or a branch as the version")
    return optional(0, "version", version)


def _version_as_of(table: _native.Table, asof: dt.datetime | str) -> int:
    moment = dt.datetime.fromisoformat(asof) if isinstance(asof, str) else asof
    # A naive pandas timestamp would take itself for UTC, where `versions` gives local time.
    limit = round(dt.datetime.timestamp(moment) * 1e6)
    earlier = [number for number, made in table.versions() if made < limit]
    if not earlier:
        raise NotFoundError(f"the table has no version from before {moment}")
    return max(earlier)


def _describe(version: LanceDataset) -> Version:
    fragments = [each.metadata for each in version.get_fragments()]
    files = [file for fragment in fragments for file in fragment.files]
    totals = {
        "total_data_file_rows": sum(fragment.physical_rows for fragment in fragments),
        "total_data_files": len(files),
        "total_deletion_file_rows": sum(fragment.num_deletions for fragment in fragments),
        "total_deletion_files": sum(fragment.num_deletions > 0 for fragment in fragments),
        "total_files_size": sum(file.file_size_bytes or 0 for file in files),
        "total_fragments": len(fragments),
        "total_rows": version.count_rows(),
    }
    seconds, microseconds = divmod(version._table.timestamp(), 10**6)
    return {
        "version": version.version,
        "timestamp": dt.datetime.fromtimestamp(seconds).replace(microsecond=microseconds),
        "metadata": {name: str(total) for name, total in totals.items()},
        "manifest_size": None,
    }


def _reopen(
    kind: type[LanceDataset],
    uri: str,
    version: int,
    timestamp: int,
    session: Session,
    scan_options: dict[str, Any],
) -> LanceDataset:
    table: LanceDataset = kind.__new__(kind)
    LanceDataset.__init__(table, uri, version, session=session, default_scan_options=scan_options)
    if table._table.timestamp() != timestamp:
        raise NotFoundError(f"{uri}: the table that was pickled has been replaced by another")
    return table
