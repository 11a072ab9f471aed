"""What long work may use, and how its progress and its warnings reach the caller."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from ._arguments import optional
from .progress import IndexProgress

ProgressCallback: TypeAlias = Callable[[IndexProgress], object]

LOG = logging.getLogger("pennon")
# No machine has this much, and its bytes still fit 64 bits.
UNLIMITED_MEBIBYTES = 1 << 40


@dataclass
class Resources:
    """What the work may use, and whom it tells how far it is."""

    memory_bytes: int | None
    spill_folder: str | os.PathLike[str] | None
    progress: Callable[[str, int, int], None] | None


def resources(
    memory_limit: int | None,
    spill_folder: str | os.PathLike[str] | None,
    progress_callback: ProgressCallback | None,
) -> Resources:
    """`memory_limit` is in MiB."""
    mebibytes = None if memory_limit is None else min(memory_limit, UNLIMITED_MEBIBYTES)
    mebibytes = optional(1, "memory_limit", mebibytes)
    progress = None if progress_callback is None else _events(progress_callback)
    return Resources(mebibytes and mebibytes << 20, spill_folder, progress)


def _events(callback: ProgressCallback) -> Callable[[str, int, int], None]:
    if not callable(callback):
        raise TypeError(f"progress_callback must be callable, not {type(callback).__name__}")
    running: set[str] = set()

    def report(stage: str, done: int, total: int) -> None:
        if stage not in running:
            if done:
                return
            running.add(stage)
            callback(IndexProgress("start", stage, done, total, "rows"))
        if done == total:
            running.remove(stage)
            callback(IndexProgress("complete", stage, done, total, "rows"))
        elif done:
            callback(IndexProgress("progress", stage, done, total, "rows"))

    return report


def log(warnings: Iterable[str]) -> None:
    """Passes on what the native module warns of."""
    for warning in warnings:
        LOG.warning("%s", warning)
