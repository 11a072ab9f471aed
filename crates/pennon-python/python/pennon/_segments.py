"""The description of an index segment, as it travels from a worker to a commit."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any
from uuid import UUID

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
MILLISECOND = dt.timedelta(milliseconds=1)


@dataclass
class IndexFile:
    """A file in a segment's folder."""

    path: str
    size_bytes: int


@dataclass
class Index:
    """One segment of an index, committed or not. It pickles, and pylance's serves in its place."""

    uuid: str
    name: str
    fields: list[int]
    dataset_version: int
    fragment_ids: set[int] | None
    index_version: int
    created_at: dt.datetime | None = None
    base_id: int | None = None
    files: list[IndexFile] | None = None
    index_details: tuple[str, bytes] | None = None
    covering_fields: list[int] = field(default_factory=list)
    clustering_id: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)


def moment(milliseconds: int | None) -> dt.datetime | None:
    """A stored time. One beyond the year 9999 becomes the last that Python has."""
    if milliseconds is None:
        return None
    last = (dt.datetime.max.replace(tzinfo=dt.timezone.utc) - EPOCH) // MILLISECOND
    return EPOCH + min(milliseconds, last) * MILLISECOND


def segment_from(record: dict[str, Any]) -> Index:
    """A segment that the native module gave."""
    covered = record["fragment_ids"]
    converted: dict[str, Any] = {
        "uuid": str(UUID(bytes=record["uuid"])),
        "fragment_ids": None if covered is None else set(covered),
        "created_at": moment(record["created_at"]),
        "files": [IndexFile(*file) for file in record["files"]] or None,
    }
    return Index(**record | converted)


def records_of(segments: Iterable[Index]) -> list[dict[str, Any]]:
    """Segments as the native module takes them."""
    return [_record_of(segment) for segment in segments]


def _record_of(segment: Index) -> dict[str, Any]:
    try:
        record = {each.name: getattr(segment, each.name) for each in fields(Index)}
    except AttributeError:
        raise TypeError(f"expected an Index, not {type(segment).__name__}") from None
    made, covered = segment.created_at, segment.fragment_ids
    return record | {
        "uuid": UUID(str(segment.uuid)).bytes,
        "fragment_ids": None if covered is None else list(covered),
        "created_at": made and (made.astimezone(dt.timezone.utc) - EPOCH) // MILLISECOND,
        "files": [(file.path, file.size_bytes) for file in segment.files or ()],
    }
