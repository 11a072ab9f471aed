"""Names for versions."""

from __future__ import annotations

import builtins
import datetime as dt
from collections.abc import Mapping
from typing import TypeAlias, TypedDict

from . import _native
from ._arguments import at_least
from ._errors import UnsupportedError
from ._handle import Handle

Reference: TypeAlias = int | str | tuple[str | None, int | None]

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


class Tag(TypedDict):
    """A named version, which cleanup keeps."""

    branch: str | None
    version: int
    created_at: dt.datetime | None
    updated_at: dt.datetime | None
    manifest_size: int
    metadata: dict[str, str]


class Tags:
    """A table's tags, as they are at each call. Made by `LanceDataset.tags`."""

    def __init__(self, dataset: Handle) -> None:
        self._dataset = dataset

    def list(self) -> dict[str, Tag]:
        """Every tag, by name."""
        return {tag[0]: _tag(*tag[1:]) for tag in self._calls().list()}

    def list_ordered(self, order: str | None = None) -> builtins.list[tuple[str, Tag]]:
        """Every tag, by version: the newest first, unless `order` is "asc"."""
        if order not in (None, "asc", "desc"):
            raise ValueError(f"order must be asc or desc, not {order!r}")
        pairs = self.list().items()
        return sorted(pairs, key=lambda pair: pair[1]["version"], reverse=order != "asc")

    def get(self, tag: str) -> Tag:
        """The tag of this name."""
        return _tag(*self._calls().get(tag)[1:])

    def get_version(self, tag: str) -> int:
        """The version that a tag names."""
        return self.get(tag)["version"]

    def create(self, tag: str, reference: Reference | None = None) -> None:
        """Names a version, by default the one that the table is at."""
        self._calls().create(tag, self._number(reference))

    def update(self, tag: str, reference: Reference | None = None) -> None:
        """Moves a tag to a version, by default the one that the table is at."""
        self._calls().update(tag, self._number(reference))

    def replace_metadata(self, tag: str, metadata: Mapping[str, str]) -> None:
        """Replaces all of a tag's metadata."""
        self._calls().replace_metadata(tag, dict(metadata))

    def delete(self, tag: str) -> None:
        """Removes a tag. Its version stays until a cleanup."""
        self._calls().delete(tag)

    def _calls(self) -> _native.Tags:
        return _native.Tags(self._dataset._table)

    def _number(self, reference: Reference | None) -> int:
        table = self._dataset._table
        if reference is None:
            return table.version()
        return table.checkout(on_main(reference)).version()


def on_main(reference: Reference | None) -> int | str | None:
    """A version's number, a tag, or None for the latest version."""
    if isinstance(reference, tuple):
        branch, reference = reference
        if branch not in (None, "main"):
            raise UnsupportedError(f"pennon does not support a branch as the version: {branch!r}")
    if reference is None or isinstance(reference, str):
        return reference
    return at_least(0, "version", reference)


def _tag(
    branch: str | None,
    version: int,
    created: int | None,
    updated: int | None,
    size: int,
    metadata: dict[str, str],
) -> Tag:
    def moment(microseconds: int | None) -> dt.datetime | None:
        return None if microseconds is None else EPOCH + dt.timedelta(microseconds=microseconds)

    return {
        "branch": branch,
        "version": version,
        "created_at": moment(created),
        "updated_at": moment(updated),
        "manifest_size": size,
        "metadata": metadata,
    }
