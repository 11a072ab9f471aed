"""Which old versions stay: the arguments of cleanups, and the form that the native module takes."""

from __future__ import annotations

import datetime as dt
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from ._arguments import at_least, optional

LEAST_THINNING_AGE = dt.timedelta(days=2)
DEFAULT_AGE = dt.timedelta(days=14)


class AutoCleanupConfig(TypedDict):
    """After each `interval` commits, the writer removes the versions that are older than this."""

    interval: int
    older_than_seconds: int


class CleanupRule:
    """What becomes of the versions from some age on."""

    older_than: dt.timedelta


@dataclass(frozen=True)
class KeepOne(CleanupRule):
    """Of the versions that are `older_than` the table's own, the newest in each interval stays."""

    per_interval: dt.timedelta
    older_than: dt.timedelta = LEAST_THINNING_AGE


@dataclass(frozen=True)
class RemoveAll(CleanupRule):
    """No version stays that was committed longer ago than this."""

    older_than: dt.timedelta


@dataclass(frozen=True)
class CleanupPolicy:
    """Rules for ever greater ages. Only the last may be a `RemoveAll`."""

    rules: Sequence[CleanupRule] = (RemoveAll(DEFAULT_AGE),)


@dataclass
class Rules:
    """A band is an interval in which one version stays, and the age from which it applies."""

    older_than: dt.timedelta | None = None
    retain_versions: int | None = None
    versions: list[int] | None = None
    before_version: int | None = None
    bands: list[tuple[dt.timedelta, dt.timedelta]] = field(default_factory=list)
    history_only: bool = False
    delete_unverified: bool = False
    error_if_tagged: bool = True
    delete_rate_limit: int | None = None


def cleanup_rules(
    older_than: dt.timedelta | None,
    retain_versions: int | None,
    *,
    delete_unverified: bool = False,
    error_if_tagged_old_versions: bool = True,
    delete_rate_limit: int | None = None,
    versions: Iterable[int] | None = None,
    delete_concurrency: int | None = None,
    keep_one: KeepOne | None = None,
    policy: CleanupPolicy | None = None,
) -> Rules:
    """Checks the arguments of `cleanup_old_versions`. `delete_concurrency` is a hint."""
    thinning: list[CleanupRule] = [] if keep_one is None else [keep_one]
    if policy is not None:
        if older_than is not None or keep_one is not None:
            raise ValueError("policy cannot be combined with older_than or keep_one")
        thinning = list(policy.rules)
        pairs = itertools.pairwise(thinning)
        if not thinning or any(a.older_than >= b.older_than for a, b in pairs):
            raise ValueError("a policy needs one or more rules, for ever greater ages")
        if isinstance(thinning[-1], RemoveAll):
            older_than = thinning.pop().older_than
    return Rules(
        older_than,
        optional(1, "retain_versions", retain_versions),
        None if versions is None else [at_least(0, "a version", each) for each in versions],
        bands=[_band(rule) for rule in thinning],
        delete_unverified=bool(delete_unverified),
        error_if_tagged=bool(error_if_tagged_old_versions),
        delete_rate_limit=optional(1, "delete_rate_limit", delete_rate_limit),
    )


def _band(rule: CleanupRule) -> tuple[dt.timedelta, dt.timedelta]:
    if not isinstance(rule, KeepOne):
        raise ValueError(f"expected a KeepOne, or a RemoveAll as the last rule, not {rule!r}")
    # pylance looks for the latest version upward from a hint, and a gap would hide it.
    if rule.older_than < LEAST_THINNING_AGE:
        raise ValueError(f"older_than of a KeepOne must be at least {LEAST_THINNING_AGE}")
    return rule.per_interval, rule.older_than


def auto_cleanup(config: AutoCleanupConfig) -> tuple[int, dt.timedelta]:
    """The interval and the age, with pylance's defaults for what is left out."""
    if unknown := config.keys() - AutoCleanupConfig.__annotations__.keys():
        raise ValueError(f"an AutoCleanupConfig has no key {min(unknown)!r}")
    seconds = config.get("older_than_seconds", int(DEFAULT_AGE.total_seconds()))
    age = dt.timedelta(seconds=at_least(0, "older_than_seconds", seconds, bits=46))
    return at_least(0, "interval", config.get("interval", 20)), age
