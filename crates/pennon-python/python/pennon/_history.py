"""A table's versions: listing, visiting and restoring them."""

from __future__ import annotations

import copy
import datetime as dt
from collections.abc import Callable
from typing import TypedDict, TypeVar

import pyarrow as pa

from . import _native, _transactions
from ._arguments import at_least, optional
from ._errors import NotFoundError
from ._handle import Handle
from ._operations import Transaction
from ._tags import Reference, Tags, on_main

Same = TypeVar("Same", bound="History")
Found = TypeVar("Found")


class Version(TypedDict):
    """One entry of a table's history. The timestamp is in local time."""

    version: int
    timestamp: dt.datetime
    metadata: dict[str, str]
    manifest_size: int | None


class VersionRef(TypedDict):
    """A version's number."""

    version: int


class History(Handle):
    """Every change makes a version, which stays readable until a cleanup removes it."""

    @property
    def version(self) -> int:
        """The number of this version."""
        return self._table.version()

    @property
    def latest_version(self) -> int:
        """The number of the table's newest version, as of now."""
        return self._table.latest_version()

    @property
    def tags(self) -> Tags:
        """The names of versions."""
        return Tags(self)

    def versions(
        self, *, offset: int = 0, limit: int | None = None, descending: bool = False
    ) -> list[Version]:
        """The table's history, oldest first unless `descending`."""
        history = sorted(self._table.versions(), reverse=descending)
        page = history[at_least(0, "offset", offset) :][: optional(0, "limit", limit)]
        return self._visit(page, _describe)

    def get_version(self) -> Version:
        """This version's entry in the history."""
        return _describe(self._table)

    def version_refs(self) -> list[VersionRef]:
        """The numbers of the versions that remain, oldest first."""
        return [{"version": number} for number in self._table.versions()]

    def count_versions(self) -> int:
        """How many versions remain."""
        return len(self._table.versions())

    def read_transaction(self, version: int) -> Transaction | None:
        """What made a version, if that was recorded."""
        return _transactions.read(self._table.checkout(at_least(0, "version", version)))

    def get_transactions(self, recent_transactions: int = 10) -> list[Transaction | None]:
        """What made this version and those before it that remain, newest first."""
        count = at_least(0, "recent_transactions", recent_transactions)
        past = [number for number in self._table.versions() if number <= self.version]
        return self._visit(past[::-1][:count], _transactions.read)

    def _visit(self, versions: list[int], read: Callable[[_native.Table], Found]) -> list[Found]:
        """What `read` gives of each version, but of those that a cleanup has removed meanwhile."""
        found = []
        for number in versions:
            try:
                version = self._table.checkout(number)
            except NotFoundError:
                continue
            found.append(read(version))
        return found

    def checkout_version(self: Same, version: Reference) -> Same:
        """Another version of the table, by number or tag, in the same session."""
        other = copy.copy(self)
        other._move_to(self._table.checkout(on_main(version)))
        return other

    def checkout_latest(self) -> None:
        """Moves this object to the table's newest version."""
        self._move_to(self._table.checkout(None))

    def restore(self) -> None:
        """Commits this version's rows, columns and settings as the newest version."""
        self._move_to(_native.restore(self._table))

    def remap_row_addrs(self, addrs: pa.Array) -> pa.Array | None:
        """Where the recorded rewrites have put these rows, or None if there is no such record.

        A row that a rewrite left out gives null. An address that no recorded rewrite has read
        stays as it is, so ask before the history is trimmed.
        """
        if not isinstance(addrs, pa.Array) or not pa.types.is_integer(addrs.type):
            raise TypeError("addrs must be a pyarrow array of integers")
        batch = pa.record_batch({"address": addrs.cast(pa.uint64())})
        remapped = _native.remap_row_addresses(self._table, batch)
        return None if remapped is None else remapped.column(0)


def microseconds(asof: dt.datetime | str) -> int:
    """The time since 1970. A time without a zone is local, as those of `versions` are."""
    moment = dt.datetime.fromisoformat(asof) if isinstance(asof, str) else asof
    # A naive pandas timestamp would take itself for UTC.
    return max(0, round(dt.datetime.timestamp(moment) * 1e6))


def _describe(table: _native.Table) -> Version:
    seconds, fraction = divmod(table.timestamp(), 10**6)
    return {
        "version": table.version(),
        "timestamp": dt.datetime.fromtimestamp(seconds).replace(microsecond=fraction),
        "metadata": {name: str(total) for name, total in table.totals()},
        "manifest_size": None,
    }
