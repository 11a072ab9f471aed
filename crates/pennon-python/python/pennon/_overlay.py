"""Writing new values for single cells."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._input import to_batches
from ._metadata import overlay_from
from ._operations import LanceOperation


class OverlayWriter:
    """Gathers cells of one fragment in memory. Made by `LanceFragment.write_overlay`."""

    def __init__(self, table: _native.Table, fragment_id: int, columns: Iterable[str]) -> None:
        self._table, self._fragment_id = table, fragment_id
        parts: dict[str, list[pa.Table]] = {name: [] for name in columns}
        if unknown := parts.keys() - set(table.schema().names):
            raise ValueError(f"there is no column {min(unknown)!r}")
        self._parts: dict[str, list[pa.Table]] | None = parts

    def __enter__(self) -> OverlayWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.abort()

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        """Takes `_rowaddr` and some of the columns. Each column's addresses must keep ascending."""
        parts, rows = self._open(), pa.table(batch)
        names = [name for name in rows.column_names if name != "_rowaddr"]
        if not 0 < len(names) < rows.num_columns or not set(names) <= parts.keys():
            raise ValueError(f"a batch needs _rowaddr and some of the columns {list(parts)}")
        if not len(rows):
            return
        addresses = rows["_rowaddr"].cast(pa.uint64()).combine_chunks()
        ascending = pc.all(pc.less(addresses[:-1], addresses[1:]), min_count=0).as_py()
        if addresses.null_count or not ascending:
            raise ValueError("_rowaddr must ascend, and must not be null")
        first, last = addresses[0].as_py(), addresses[-1].as_py()
        if not first >> 32 == last >> 32 == self._fragment_id:
            raise ValueError(f"a _rowaddr is not of fragment {self._fragment_id}")
        if any(part["_rowaddr"][-1].as_py() >= first for n in names for part in parts[n][-1:]):
            raise ValueError("_rowaddr must ascend from one batch to the next")
        for name in names:
            parts[name].append(pa.table({"_rowaddr": addresses, name: rows[name]}))

    def finish(self) -> LanceOperation.DataOverlayGroup | None:
        """Writes a file for each set of columns with the same rows. None if there is no cell."""
        columns = {name: pa.concat_tables(parts) for name, parts in self._open().items() if parts}
        self._parts, overlays = None, []
        while columns:
            addresses = next(iter(columns.values()))["_rowaddr"]
            alike = [name for name, rows in columns.items() if rows["_rowaddr"].equals(addresses)]
            values = to_batches({name: columns.pop(name)[name] for name in alike}, None)
            offsets = offsets_of(addresses)
            written = _native.write_overlay(self._table, self._fragment_id, offsets, *values)
            overlays.append(overlay_from(written))
        return LanceOperation.DataOverlayGroup(self._fragment_id, overlays) if overlays else None

    def abort(self) -> None:
        """Forgets the cells, unless they are written already."""
        self._parts = None

    def _open(self) -> dict[str, list[pa.Table]]:
        if self._parts is None:
            raise ValueError("the overlay writer is closed")
        return self._parts


def offsets_of(addresses: pa.ChunkedArray) -> pa.Array:
    """The low halves of row addresses."""
    return pc.bit_wise_and(addresses, pa.scalar(2**32 - 1, pa.uint64())).combine_chunks()
