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

    @property
    def fraction(self) -> float | None:
        """The share of the stage that is done, if its size is known."""
        if self.completed is None or not self.total:
            return None
        return min(1.0, self.completed / self.total)
