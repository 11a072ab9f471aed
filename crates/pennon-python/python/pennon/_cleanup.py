"""Removing old versions, and the files that only they need."""

from __future__ import annotations

import datetime as dt
import time
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._arguments import at_least, optional
from ._handle import Handle
from ._retention import Rules, cleanup_rules

LEAST_EXPIRY_INTERVAL = dt.timedelta(hours=1)


@dataclass(frozen=True)
class CleanupStats:
    """What a cleanup removed. `files_deferred` were left because another cleanup was running."""

    bytes_removed: int
    old_versions: int
    data_files_removed: int
    transaction_files_removed: int
    index_files_removed: int
    deletion_files_removed: int
    failed_deletes: int
    files_deferred: int = 0


@dataclass(frozen=True)
class CleanupCandidateFile:
    """`path` starts at the bucket or the file system's root. No version names an unverified one."""

    path: str
    kind: str
    unverified: bool
    size_bytes: int


@dataclass(frozen=True)
class CleanupExplanation:
    """What a cleanup would remove. It never reaches into branches, so it lists none."""

    read_version: int
    stats: CleanupStats
    candidate_files: list[CleanupCandidateFile]
    candidate_files_truncated: bool
    candidate_file_limit: int
    warnings: list[str]
    referenced_branches: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class ExpireVersionsStats:
    """What an expiry removed. The bytes are those of manifests and transaction files."""

    versions_removed: int
    versions_retained: int
    bytes_removed: int
    failed_deletes: int


@dataclass(frozen=True)
class ExpireVersionsPlan:
    """What an expiry would remove."""

    versions: list[int]
    tagged_but_kept: list[int]
    stats: ExpireVersionsStats


class Cleanups(Handle):
    """Tagged versions always stay, and so do those that a commit in progress needs."""

    def cleanup_old_versions(
        self,
        older_than: dt.timedelta | None = None,
        retain_versions: int | None = None,
        *,
        dry_run: bool = False,
        **options: Any,
    ) -> CleanupStats:
        """Removes old versions, and the files that no remaining version needs.

        A version goes if it meets each of `older_than`, `retain_versions` and `versions` that is
        given, and with none of them if it is two weeks old. `keep_one` or `policy` thins out those
        that are not yet `older_than`. `delete_unverified` also removes recent files that no version
        names, which is safe only while nobody else writes. There are also
        `error_if_tagged_old_versions`, and `delete_rate_limit` in files per second.
        """
        rules = cleanup_rules(older_than, retain_versions, **options)
        return CleanupStats(*_native.cleanup(self._table, rules, dry_run))

    def explain_cleanup_old_versions(
        self,
        older_than: dt.timedelta | None = None,
        retain_versions: int | None = None,
        *,
        include_files: bool = False,
        max_files: int = 1000,
        **options: Any,
    ) -> CleanupExplanation:
        """Counts what `cleanup_old_versions` would remove, and may name up to `max_files` files."""
        rules = cleanup_rules(older_than, retain_versions, **options)
        most = at_least(1, "max_files", max_files, bits=63)
        counts, _, _, found = _native.plan_cleanup(
            self._table, rules, most + 1 if include_files else 0
        )
        root = self._uri.rpartition("://")[2].partition("/")[2].rstrip("/")
        files = [
            CleanupCandidateFile(f"{root}/{path}".lstrip("/"), kind, unverified, size)
            for path, kind, unverified, size in found
        ]
        cut = len(files) > most
        warnings = [f"only the first {most} candidate files are listed"] if cut else []
        stats = CleanupStats(*counts)
        return CleanupExplanation(self._table.version(), stats, files[:most], cut, most, warnings)

    def expire_versions(
        self, before: dt.timedelta | None = None, before_version: int | None = None, **options: Any
    ) -> ExpireVersionsStats:
        """Removes versions, and leaves their data to a later cleanup.

        A version goes if it is older than `before` and below `before_version`, and with neither
        none goes. With `keep_one_per`, the newest of those in each such interval stays. There are
        also `error_if_tagged_old_versions` and `delete_rate_limit`.
        """
        latest = self._table.checkout(None)
        rules = _expiry_rules(latest, before, before_version, **options)
        done = CleanupStats(*_native.cleanup(latest, rules, False))
        return _expired(done, len(latest.versions()))

    def explain_expire_versions(
        self, before: dt.timedelta | None = None, before_version: int | None = None, **options: Any
    ) -> ExpireVersionsPlan:
        """Names the versions that `expire_versions` would remove."""
        latest = self._table.checkout(None)
        rules = _expiry_rules(latest, before, before_version, **options)
        counts, versions, tagged, _ = _native.plan_cleanup(latest, rules, 0)
        stats = _expired(CleanupStats(*counts), len(latest.versions()) - len(versions))
        return ExpireVersionsPlan(versions, tagged, stats)


def _expired(done: CleanupStats, left: int) -> ExpireVersionsStats:
    return ExpireVersionsStats(done.old_versions, left, done.bytes_removed, done.failed_deletes)


def _expiry_rules(
    latest: _native.Table,
    before: dt.timedelta | None,
    before_version: int | None,
    *,
    keep_one_per: dt.timedelta | None = None,
    error_if_tagged_old_versions: bool = True,
    delete_rate_limit: int | None = None,
) -> Rules:
    if before is None and before_version is None:
        before_version = 0
    rules = Rules(
        before,
        before_version=optional(0, "before_version", before_version),
        history_only=True,
        error_if_tagged=bool(error_if_tagged_old_versions),
        delete_rate_limit=optional(1, "delete_rate_limit", delete_rate_limit),
    )
    if keep_one_per is not None:
        if keep_one_per < LEAST_EXPIRY_INTERVAL:
            raise ValueError(f"keep_one_per must be at least {LEAST_EXPIRY_INTERVAL}")
        # The age of a band counts from the latest version, and `before` from now.
        idle = dt.timedelta(seconds=max(0, time.time() - latest.timestamp() / 1e6))
        age = max(before or idle, idle) - idle
        rules.older_than, rules.bands = None, [(keep_one_per, age)]
    return rules
