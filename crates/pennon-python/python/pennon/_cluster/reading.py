"""A read of one version, which an engine narrows and cuts into parts for its workers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from .._dataset import LanceDataset
from .._scanner import Filter, LanceScanner
from ..fragment import LanceFragment


@dataclass(frozen=True, eq=False)
class Read:
    """Some columns of the matching rows, in some fragments or in all. It pickles."""

    table: LanceDataset
    columns: Sequence[str] | None = None
    filter: Filter = None
    limit: int | None = None
    fragment_ids: Sequence[int] | None = None

    @property
    def schema(self) -> pa.Schema:
        """The schema of its batches."""
        return self._scanner().projected_schema

    def where(self, condition: pc.Expression) -> Read | None:
        """It with only the rows that meet `condition` too, if a scan can tell them."""
        if isinstance(self.filter, str) or self.limit is not None:
            return None
        both = condition if self.filter is None else self.filter & condition
        narrowed = replace(self, filter=both)
        try:
            _ = narrowed.schema  # This checks the filter.
        except (ValueError, NotImplementedError):
            return None
        return narrowed

    def known_rows(self) -> int | None:
        """The number of its rows, if the manifest tells it."""
        if self.filter is not None:
            return None
        rows = sum(_live_rows(fragment) for fragment in self._fragments())
        return rows if self.limit is None else min(rows, self.limit)

    def stored_bytes(self) -> int:
        """The size of its fragments' files, as far as the manifest records it."""
        files = (file for fragment in self._fragments() for file in fragment.data_files())
        return sum(file.file_size_bytes or 0 for file in files)

    def split(self, group_size: int) -> list[Read]:
        """One or more parts, of so many neighbouring fragments. Each keeps the whole limit."""
        ids, rows = [], 0
        for fragment in self._fragments():
            if self.filter is None and self.limit is not None and rows >= self.limit:
                break
            ids.append(fragment.fragment_id)
            rows += _live_rows(fragment)
        starts = range(0, max(1, len(ids)), group_size)
        return [replace(self, fragment_ids=ids[start : start + group_size]) for start in starts]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Its rows, read as they are asked for."""
        return self._scanner().to_batches()

    def _fragments(self) -> list[LanceFragment]:
        if self.fragment_ids is None:
            return self.table.get_fragments()
        return [LanceFragment(self.table, each) for each in self.fragment_ids]

    def _scanner(self) -> LanceScanner:
        fragments = None if self.fragment_ids is None else self._fragments()
        return self.table.scanner(self.columns, self.filter, self.limit, fragments=fragments)


def start_read(table: LanceDataset, columns: Sequence[str] | None, filter: Filter) -> Read:
    """The read that a user asked for, checked before any worker sees it."""
    # An engine's columns, filter and limit would take the place of these, not add to them.
    if table._scan_defaults:
        raise NotImplementedError("pennon does not support default_scan_options on a cluster")
    if isinstance(columns, str | dict):
        raise TypeError(f"columns must be a list of names, not a {type(columns).__name__}")
    read = Read(table, None if columns is None else list(columns), filter)
    _ = read.schema  # This checks the columns and the filter.
    return read


def _live_rows(fragment: LanceFragment) -> int:
    return fragment.physical_rows - fragment.num_deletions
