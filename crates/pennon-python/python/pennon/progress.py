"""How far long work has come."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

__all__ = ["IndexProgress"]


@dataclass(frozen=True)
class IndexProgress:
    """What a `progress_callback` is given. The names of the stages are not pylance's."""

    event: Literal["start", "progress", "complete"]
    stage: str
    completed: int | None = None
    total: int | None = None
    unit: str = ""
