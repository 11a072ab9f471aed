"""Checking a table for damage."""

from __future__ import annotations

from dataclasses import dataclass

from . import _native
from ._arguments import optional
from ._handle import Handle
from ._work import ProgressCallback, resources
from ._writing import Location, StorageOptions, absolute


@dataclass(frozen=True)
class DamagedRows:
    """Cells that cannot be read. The offsets count deleted rows too; no columns means all."""

    fragment_id: int
    columns: list[str]
    offsets: range


@dataclass(frozen=True)
class Damage:
    """A file that is damaged or missing, and the checked versions that this affects.

    `kind` is "manifest", "hint", "transaction", "tag", "data", "deletions", "index",
    "reuse history" or "row map".
    """

    path: str
    kind: str
    missing: bool
    cause: str
    versions: list[int]
    index: str | None
    rows: list[DamagedRows]

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass(frozen=True)
class Verification:
    """What `verify` has found.

    `newest_intact_version` has all its rows, though perhaps not its indexes. A changed value in a
    file `without_checksums` goes unnoticed. `unchecked` lists what pennon cannot read, and why.
    """

    versions: list[int]
    newest_intact_version: int | None
    damaged: list[Damage]
    without_checksums: list[str]
    unchecked: list[str]
    files: int
    bytes: int

    @property
    def is_intact(self) -> bool:
        """Whether no damage was found."""
        return not self.damaged

    def __bool__(self) -> bool:
        return self.is_intact


class Verifying(Handle):
    """Finds damage before a read does."""

    def verify(
        self, *, all_versions: bool = False, progress_callback: ProgressCallback | None = None
    ) -> Verification:
        """Checks every checksum and invariant of this version, or of all, in the store itself.

        Damage is part of the result. It raises only if the store fails or the version is gone.
        """
        return _run(self._table, None, all_versions, progress_callback)


def verify(
    uri: Location,
    version: int | None = None,
    *,
    all_versions: bool = False,
    storage_options: StorageOptions = None,
    progress_callback: ProgressCallback | None = None,
) -> Verification:
    """As `LanceDataset.verify`, and by default of the latest version, even if that cannot open."""
    if all_versions and version is not None:
        raise ValueError("give either a version or all_versions")
    location = (absolute(uri), storage_options)
    return _run(location, optional(1, "version", version), all_versions, progress_callback)


def _run(
    target: _native.Table | tuple[str, StorageOptions],
    version: int | None,
    all_versions: bool,
    progress_callback: ProgressCallback | None,
) -> Verification:
    progress = resources(None, None, progress_callback).progress
    found = _native.verify(target, version, bool(all_versions), progress)
    versions, newest, damaged_files, without_checksums, unchecked, files, size = found
    damaged = [
        Damage(*file[:6], [DamagedRows(*rows[:2], range(*rows[2:])) for rows in file[6]])
        for file in damaged_files
    ]
    return Verification(versions, newest, damaged, without_checksums, unchecked, files, size)
