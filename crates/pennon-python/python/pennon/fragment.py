"""The parts of a table that can be read by themselves."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ._errors import NotFoundError
from ._scanner import Columns, Filter, LanceScanner

if TYPE_CHECKING:
    from ._dataset import LanceDataset

__all__ = ["DataFile", "FragmentMetadata", "LanceFragment"]


@dataclass(frozen=True)
class DataFile:
    """What a table records about a data file. The path starts in the table's `data` folder."""

    path: str
    fields: list[int]
    column_indices: list[int]
    file_major_version: int
    file_minor_version: int
    file_size_bytes: int | None

    def field_ids(self) -> list[int]:
        """The ids of the fields that the file holds."""
        return self.fields


@dataclass(frozen=True)
class FragmentMetadata:
    """What a table records about a fragment."""

    id: int
    files: list[DataFile]
    physical_rows: int
    num_deletions: int

    @property
    def num_rows(self) -> int:
        """The rows that are not deleted."""
        return self.physical_rows - self.num_deletions

    def data_files(self) -> list[DataFile]:
        """The same as `files`."""
        return self.files


class LanceFragment:
    """A run of rows that lie in the same files, as of one version of their table."""

    def __init__(self, dataset: LanceDataset, fragment_id: int) -> None:
        found = dataset._table.fragment(fragment_id) if 0 <= fragment_id < 2**32 else None
        if found is None:
            raise NotFoundError(f"{dataset.uri}: there is no fragment {fragment_id}")
        self._dataset = copy.copy(dataset)
        self._rows, physical_rows, deleted, files = found
        self.metadata = FragmentMetadata(
            fragment_id, [DataFile(*file) for file in files], physical_rows, deleted
        )

    def __reduce__(self) -> tuple[type[LanceFragment], tuple[LanceDataset, int]]:
        return LanceFragment, (self._dataset, self.fragment_id)

    def __repr__(self) -> str:
        paths = [file.path for file in self.data_files()]
        return f"LanceFragment(id={self.fragment_id}, data_files={paths})"

    @property
    def fragment_id(self) -> int:
        """Its id, which no other fragment of the table ever has."""
        return self.metadata.id

    @property
    def physical_rows(self) -> int:
        """The rows in its files, deleted ones included."""
        return self.metadata.physical_rows

    @property
    def num_deletions(self) -> int:
        """The rows that are deleted."""
        return self.metadata.num_deletions

    @property
    def schema(self) -> pa.Schema:
        """The table's schema."""
        return self._dataset.schema

    def data_files(self) -> list[DataFile]:
        """Its files."""
        return self.metadata.files

    def count_rows(self, filter: Filter = None) -> int:
        """The rows that are not deleted and that match."""
        return self.scanner(columns=[], filter=filter).count_rows()

    def scanner(self, **options: Any) -> LanceScanner:
        """Like `LanceDataset.scanner`, for this fragment."""
        return LanceScanner(self._dataset, [self._rows], **options)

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

    def head(self, num_rows: int) -> pa.Table:
        """Its first rows."""
        return self.to_table(limit=num_rows)

    def take(self, indices: Any, columns: Columns = None) -> pa.Table:
        """Rows by their positions among those of this fragment that are not deleted."""
        return self._rows.take(indices, columns)
