"""What a table says of its indexes, in pylance's shapes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

from . import _native
from ._handle import Handle
from ._index_arguments import refusals
from ._segments import moment
from .indices import IndexDescription, IndexSegmentDescription


class IndexInformation(TypedDict):
    """One segment, as `list_indices` gives it."""

    name: str
    type: str
    uuid: str
    fields: list[str]
    version: int
    fragment_ids: set[int]
    base_id: int | None


@dataclass
class FieldStatistics:
    """The bytes in a field's pages, without those of its members."""

    id: int
    bytes_on_disk: int


@dataclass
class DataStatistics:
    """The room that each field takes, by its id."""

    fields: list[FieldStatistics]


class LanceStats:
    """Made by `LanceDataset.stats`."""

    def __init__(self, table: _native.Table) -> None:
        self._table = table

    def dataset_stats(self, max_rows_per_group: int = 1024) -> dict[str, int]:
        """Counts the deleted rows, the fragments, and those with fewer rows than this."""
        fragments = [*filter(None, map(self._table.fragment, self._table.fragment_ids()))]
        return {
            "num_deleted_rows": sum(deleted for _, _, deleted in fragments),
            "num_fragments": len(fragments),
            "num_small_files": sum(rows < max_rows_per_group for _, rows, _ in fragments),
        }

    def data_stats(self) -> DataStatistics:
        """The size of each field. This opens every data file."""
        return DataStatistics(
            [FieldStatistics(*each) for each in self._table.field_sizes().items()]
        )

    def index_stats(self, index_name: str) -> dict[str, Any]:
        """An index's coverage, and what the files of each segment say of themselves."""
        is_known = any(index["name"] == index_name for index in _native.indexes(self._table))
        with refusals(None if is_known else index_name):
            index, stored = _native.index_statistics(self._table, index_name)
        segments = [json.loads(each or "{}") for each in stored]
        times = [each["created_at"] for each in index["segments"]]
        return {
            "index_type": _type_name(index),
            "name": index["name"],
            "num_indices": len(segments),
            "num_segments": len(segments),
            "indices": segments,
            "segments": segments,
            "num_indexed_fragments": index["indexed_fragments"],
            "num_indexed_rows": index["indexed_rows"],
            "num_unindexed_fragments": len(index["unindexed_fragments"]),
            "num_unindexed_rows": index["unindexed_rows"],
            "num_indexed_rows_per_delta": [each["rows"] for each in index["segments"]],
            "updated_at_timestamp_ms": max(filter(None, times), default=None),
        }


class IndexReports(Handle):
    """These list indexes of every type, whether or not pennon uses them."""

    @property
    def has_index(self) -> bool:
        """Whether there is any index."""
        return bool(_native.indexes(self._table))

    @property
    def stats(self) -> LanceStats:
        """Figures of the table and its indexes."""
        return LanceStats(self._table)

    def describe_indices(self) -> list[IndexDescription]:
        """The indexes, by name. This opens none of them."""
        indexes = sorted(_native.indexes(self._table), key=lambda index: index["name"])
        return [_described(self._table, index) for index in indexes]

    def list_indices(self) -> list[IndexInformation]:
        """An entry for each segment of each index."""
        return [
            {
                "name": index.name,
                "type": index.index_type,
                "uuid": segment.uuid,
                "fields": index.field_names,
                "version": segment.dataset_version_at_last_update,
                "fragment_ids": segment.fragment_ids,
                "base_id": segment.base_id,
            }
            for index in self.describe_indices()
            for segment in index.segments
        ]

    def index_statistics(self, index_name: str) -> dict[str, Any]:
        """The same as `stats.index_stats`."""
        return self.stats.index_stats(index_name)


def _type_name(index: dict[str, Any]) -> str:
    """`/lance.table.BTreeIndexDetails` gives `BTree`."""
    url: str = index["type_url"] or "Unknown"
    return url.rpartition(".")[2].removesuffix("IndexDetails")


def _described(table: _native.Table, index: dict[str, Any]) -> IndexDescription:
    segments = [
        IndexSegmentDescription(
            uuid=each["uuid"],
            fragment_ids=set(each["fragments"]),
            index_version=each["index_version"],
            dataset_version_at_last_update=each["read_version"],
            created_at=moment(each["created_at"]),
            size_bytes=each["bytes"],
            base_id=each["base_id"],
        )
        for each in index["segments"]
    ]
    sizes = [each["bytes"] for each in index["segments"]]
    is_text = _type_name(index) == "Inverted"
    return IndexDescription(
        name=index["name"],
        index_type=_type_name(index),
        type_url=index["type_url"] or "",
        fields=index["field_ids"],
        field_names=index["columns"],
        num_rows_indexed=index["indexed_rows"],
        total_size_bytes=None if None in sizes else sum(sizes),
        segments=segments,
        unindexed_fragment_ids=set(index["unindexed_fragments"]),
        unusable=index["unusable"],
        _details=partial(_text_details, table, index["name"]) if is_text else dict,
    )


def _text_details(table: _native.Table, name: str) -> dict[str, Any]:
    stored: dict[str, Any] = LanceStats(table).index_stats(name)["segments"][0].get("params", {})
    return stored and stored | {"lance_tokenizer": None, "document_granularity": "row"}
