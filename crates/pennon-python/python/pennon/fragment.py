"""The parts of a table, which workers read and write by themselves.

What is written here belongs to no version until `LanceDataset.commit` takes it in an operation.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._arguments import at_least, check_others, optional
from ._column_changes import compute, is_sql
from ._errors import InvalidInputError, NotFoundError
from ._input import to_batches, to_table
from ._metadata import (
    DataFile,
    DeletionFile,
    FragmentMetadata,
    RowDatasetVersionMeta,
    RowIdMeta,
    RowIdSequence,
    fragment_from,
)
from ._operations import LanceOperation, Transaction
from ._overlay import OverlayWriter, offsets_of
from ._scanner import (
    Columns,
    Filter,
    LanceScanner,
    native_filter,
    read_through,
    split_pandas_options,
)
from ._session import Session
from ._writing import Location, target_of, write_settings
from .progress import FragmentWriteProgress, _Numbered
from .schema import LanceSchema

if TYPE_CHECKING:
    from ._dataset import LanceDataset

__all__ = [
    "DataFile",
    "DeletionFile",
    "FragmentMetadata",
    "FragmentSession",
    "LanceFragment",
    "OverlayWriter",
    "RowDatasetVersionMeta",
    "RowIdMeta",
    "RowIdSequence",
    "write_fragments",
]

JOIN_HINTS = {
    "external_memory_pool_bytes",
    "max_hash_bytes",
    "max_hash_rows",
    "max_temp_directory_bytes",
    "strategy",
}


class FragmentSession:
    """Takes the same columns of a fragment again and again. Made by `open_session`."""

    def __init__(self, fragment: LanceFragment, columns: Sequence[str] | None) -> None:
        self._fragment, self._columns = fragment, columns
        self.take([])

    def take(self, indices: Any) -> pa.Table:
        """Rows by their positions among those that are not deleted."""
        return self._fragment.take(indices, self._columns)


class LanceFragment:
    """A run of rows that lie in the same files, as of one version of their table."""

    def __init__(self, dataset: LanceDataset, fragment_id: int) -> None:
        found = dataset._table.fragment(fragment_id) if 0 <= fragment_id < 2**32 else None
        if found is None:
            raise NotFoundError(f"{dataset.uri}: there is no fragment {fragment_id}")
        self._dataset = copy.copy(dataset)
        self._id, (self._rows, self._physical_rows, self._deleted) = fragment_id, found

    def __reduce__(self) -> tuple[type[LanceFragment], tuple[LanceDataset, int]]:
        return LanceFragment, (self._dataset, self.fragment_id)

    def __repr__(self) -> str:
        paths = [file.path for file in self.data_files()]
        return f"LanceFragment(id={self.fragment_id}, data_files={paths})"

    @property
    def fragment_id(self) -> int:
        """Its id, which no other fragment of the table ever has."""
        return self._id

    @property
    def physical_rows(self) -> int:
        """The rows in its files, deleted ones included."""
        return self._physical_rows

    @property
    def num_deletions(self) -> int:
        """The rows that are deleted."""
        return self._deleted

    @property
    def schema(self) -> pa.Schema:
        """The table's schema."""
        return self._dataset.schema

    @property
    def metadata(self) -> FragmentMetadata:
        """A copy of what the table records about it."""
        return fragment_from(_native.fragment_record(self._dataset._table, self._id))

    def deletion_file(self) -> str | None:
        """The path of its deletion file within the table."""
        file = self.metadata.deletion_file
        return None if file is None else file.path(self._id)

    def data_files(self) -> list[DataFile]:
        """Its files."""
        return self.metadata.files

    def count_rows(self, filter: Filter = None) -> int:
        """The rows that are not deleted and that match."""
        return self.scanner(columns=[], filter=filter).count_rows()

    def scanner(self, **options: Any) -> LanceScanner:
        """Like `LanceDataset.scanner`, for this fragment."""
        if options.get("include_deleted_rows"):
            return LanceScanner(self._dataset, self._dataset._rows, [self._id], **options)
        return LanceScanner(self._dataset, self._rows, **options)

    def to_table(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        with_row_id: bool = False,
        with_row_address: bool = False,
        **options: Any,
    ) -> pa.Table:
        """The rows that `scanner` selects."""
        options.update(with_row_id=with_row_id, with_row_address=with_row_address)
        scanner = self.scanner(
            columns=columns, filter=filter, limit=limit, offset=offset, **options
        )
        return scanner.to_table()

    def to_batches(self, **options: Any) -> Iterator[pa.RecordBatch]:
        """The rows that `scanner` selects, read as they are asked for."""
        return self.scanner(**options).to_batches()

    def to_pandas(
        self,
        columns: Columns = None,
        filter: Filter = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> Any:
        """Like `LanceDataset.to_pandas`, for this fragment."""
        scan, conversion = split_pandas_options(options)
        return self.to_table(columns, filter, limit, offset, **scan).to_pandas(**conversion)

    def validate(self) -> None:
        """Reads every row, and raises OSError if any is missing or damaged."""
        read_through(self._rows)

    def open_session(
        self, columns: Sequence[str] | None = None, with_row_address: bool | None = None
    ) -> FragmentSession:
        """Fixes the columns of many takes. They are no quicker than those of `take`."""
        if with_row_address:
            names = self._dataset._table.schema().names if columns is None else columns
            columns = list(dict.fromkeys([*names, "_rowaddr"]))
        return FragmentSession(self, columns)

    def head(self, num_rows: int) -> pa.Table:
        """Its first rows."""
        return self.to_table(limit=num_rows)

    def take(self, indices: Any, columns: Columns = None) -> pa.Table:
        """Rows by their positions among those of this fragment that are not deleted."""
        return self._rows.take(indices, columns)

    @staticmethod
    def create(
        dataset_uri: Location,
        data: Any,
        fragment_id: int | None = None,
        schema: pa.Schema | None = None,
        max_rows_per_group: int | None = 1024,
        progress: FragmentWriteProgress | None = None,
        mode: str = "append",
        **options: Any,
    ) -> FragmentMetadata:
        """Writes the data as one fragment. The options are those of `write_fragments`."""
        number = at_least(0, "fragment_id", fragment_id or 0, bits=32)
        progress = None if progress is None else _Numbered(progress, number)
        options.update(max_rows_per_file=2**32 - 1, max_bytes_per_file=2**63, progress=progress)
        written = write_fragments(data, dataset_uri, schema, mode=mode, **options)
        if not isinstance(written, list) or len(written) != 1:
            raise ValueError(f"a fragment needs between 1 and {2**32 - 1} rows")
        written[0].id = number
        return written[0]

    @staticmethod
    def create_from_file(
        filename: str, dataset: LanceDataset, fragment_id: int
    ) -> FragmentMetadata:
        """A fragment of one file that is in the table's `data` folder already."""
        file, rows = _native.describe_file(dataset._table, filename)
        return FragmentMetadata(fragment_id, [DataFile(**file)], rows)

    def delete(self, predicate: str | pc.Expression) -> FragmentMetadata | None:
        """It with the matching rows deleted too, or None if no row is left."""
        rest = _native.delete_where(self._dataset._table, self._id, native_filter(predicate))
        return None if rest is None else fragment_from(rest)

    def delete_rows(self, offsets: Iterable[int]) -> FragmentMetadata | None:
        """Like `delete`, for the rows at these offsets, which count deleted rows too."""
        rest = _native.delete_offsets(self._dataset._table, self._id, offsets)
        return None if rest is None else fragment_from(rest)

    def update_columns(
        self,
        data_obj: Any,
        left_on: str = "_rowid",
        right_on: str | None = None,
        schema: pa.Schema | None = None,
        *,
        with_offsets: bool = False,
        **others: object,
    ) -> tuple[FragmentMetadata, list[int]] | tuple[FragmentMetadata, list[int], bytes]:
        """Writes the data's columns anew, with its values in the rows whose key it has.

        The data is held in memory. Gives what `LanceOperation.Update` takes: the fragment, the
        modified fields and, `with_offsets`, the rows that are to count as updated.
        """
        check_others(others, hints=JOIN_HINTS, unsupported={})
        data, right_on = to_table(data_obj, schema), right_on or left_on
        if right_on not in data.column_names:
            raise ValueError(f"the data has no column {right_on!r}")
        keys = self.to_table(list(dict.fromkeys([left_on, "_rowaddr"])))
        partners = pc.index_in(keys[left_on], value_set=data[right_on].combine_chunks())
        offsets = offsets_of(keys["_rowaddr"].filter(partners.is_valid()))
        values = to_batches(data.drop_columns([right_on]).take(partners.drop_null()), None)
        record, fields, bitmap = _native.update_columns(
            self._dataset._table, self._id, offsets, *values
        )
        fragment = fragment_from(record)
        return (fragment, fields, bitmap) if with_offsets else (fragment, fields)

    def update_columns_from_stream(
        self,
        data_obj: Any,
        schema: pa.Schema | None = None,
        *,
        batch_size: int | None = None,
        with_offsets: bool = False,
    ) -> tuple[FragmentMetadata, list[int]] | tuple[FragmentMetadata, list[int], bytes]:
        """Like `update_columns`, from data that has every live row in order, with its `_rowaddr`.

        The data is read as it is written.
        """
        schema, batches = to_batches(data_obj, schema)
        if "_rowaddr" not in schema.names:
            raise ValueError("the data has no column '_rowaddr'")
        live = self.to_table(["_rowaddr"])["_rowaddr"]
        values = schema.remove(schema.get_field_index("_rowaddr"))
        record, fields, bitmap = _native.update_columns(
            self._dataset._table, self._id, offsets_of(live), values, _aligned(batches, live)
        )
        fragment = fragment_from(record)
        return (fragment, fields, bitmap) if with_offsets else (fragment, fields)

    def merge(
        self,
        data_obj: Any,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
    ) -> tuple[FragmentMetadata, LanceSchema]:
        """`LanceDataset.merge` for this fragment, giving what `LanceOperation.Merge` takes."""
        data, right_on = to_table(data_obj, schema), right_on or left_on
        if right_on not in data.column_names:
            raise ValueError(f"the data has no column {right_on!r}")
        theirs = data[right_on].combine_chunks()
        if len(theirs.unique()) < len(theirs):
            raise InvalidInputError(f"two rows of the data have the same {right_on!r}")
        partners = pc.index_in(self.to_table([left_on])[left_on], value_set=theirs)
        return self.merge_columns(data.drop_columns([right_on]).take(partners))

    def merge_columns(
        self,
        value_func: Any,
        columns: Sequence[str] | None = None,
        batch_size: int | None = None,
        reader_schema: pa.Schema | None = None,
        return_cleanup: bool = False,
    ) -> tuple[FragmentMetadata, LanceSchema]:
        """`LanceDataset.add_columns` for this fragment, giving what `LanceOperation.Merge` takes.

        The new columns are held in memory.
        """
        given = {"return_cleanup": return_cleanup}
        check_others(given, hints=(), unsupported={"return_cleanup": False})
        if is_sql(value_func):
            data = self.to_table(dict(value_func))
        elif callable(value_func):
            rows = optional(1, "batch_size", batch_size)
            kind, batches = compute(value_func, self._rows, columns, rows)
            data = pa.Table.from_batches(batches, kind)
        else:
            data = to_table(value_func, reader_schema)
        live = self._physical_rows - self._deleted
        if len(data) != live:
            raise ValueError(f"the data has {len(data)} rows, and the fragment {live}")
        if self._deleted:
            # A deleted row needs some value, and its column may take no null.
            offsets = offsets_of(self.to_table(["_rowaddr"])["_rowaddr"])
            every = pa.array(range(self._physical_rows), pa.uint64())
            data = data.take(pc.index_in(every, value_set=offsets).fill_null(0))
        record, stored = _native.merge_columns(
            self._dataset._table, self._id, *to_batches(data, None)
        )
        return fragment_from(record), LanceSchema(stored)

    def write_overlay(self, columns: Sequence[str]) -> OverlayWriter:
        """Begins new values for some cells of these columns, for `LanceOperation.DataOverlay`."""
        return OverlayWriter(self._dataset._table, self._id, columns)


def _aligned(batches: Iterable[pa.RecordBatch], live: pa.ChunkedArray) -> Iterator[pa.RecordBatch]:
    """The batches without their addresses, which have to be just those in `live`."""
    done = 0
    for batch in batches:
        if not live.slice(done, len(batch)).equals(pa.chunked_array([batch["_rowaddr"]])):
            raise InvalidInputError(f"from row {done} on, _rowaddr is not that of the live rows")
        done += len(batch)
        yield batch.drop_columns(["_rowaddr"])
    if done < len(live):
        raise InvalidInputError(f"the data has {done} rows, and the fragment {len(live)}")


def write_fragments(
    data: Any,
    dataset_uri: Location | LanceDataset,
    schema: pa.Schema | None = None,
    *,
    return_transaction: bool = False,
    mode: str = "append",
    max_rows_per_file: int = 1024 * 1024,
    max_bytes_per_file: int = 90 * 1024**3,
    data_cache_bytes: int | None = None,
    max_page_bytes: int | None = None,
    data_storage_version: str | None = None,
    enable_stable_row_ids: bool = False,
    progress: FragmentWriteProgress | None = None,
    session: Session | None = None,
    storage_options: dict[str, str] | None = None,
    **others: object,
) -> list[FragmentMetadata] | Transaction:
    """Writes the files that `write_dataset` would, and commits nothing."""
    settings = write_settings(
        others,
        mode=mode,
        data_storage_version=data_storage_version,
        max_rows_per_file=max_rows_per_file,
        max_bytes_per_file=max_bytes_per_file,
        data_cache_bytes=data_cache_bytes,
        max_page_bytes=max_page_bytes,
        enable_stable_row_ids=enable_stable_row_ids,
        progress=progress,
    )
    target, _, session = target_of(dataset_uri, session, storage_options)
    records, stored, read_version = _native.stage(
        target, *to_batches(data, schema), session._native, settings
    )
    fragments = [fragment_from(record) for record in records]
    if not return_transaction:
        return fragments
    if read_version is not None and mode.lower() == "append":
        return Transaction(read_version, LanceOperation.Append(fragments))
    return Transaction(read_version or 0, LanceOperation.Overwrite(LanceSchema(stored), fragments))
