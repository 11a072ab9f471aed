"""How far long work has come."""

from __future__ import annotations

import dataclasses
import json
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ._metadata import FragmentMetadata

__all__ = [
    "FileSystemFragmentWriteProgress",
    "FragmentWriteProgress",
    "IndexProgress",
    "NoopFragmentWriteProgress",
]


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


class FragmentWriteProgress(ABC):
    """The `progress` of a write. It runs on the calling thread, and its exception fails the write.

    Fragments get their ids in the commit, so until then they have 0.
    """

    @abstractmethod
    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        """A fragment is about to be written. It has no file and no row yet."""

    @abstractmethod
    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        """Its file is whole. It goes again if the write fails."""


class NoopFragmentWriteProgress(FragmentWriteProgress):
    """Takes no notice."""

    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        pass

    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        pass


class FileSystemFragmentWriteProgress(FragmentWriteProgress):
    """Describes each fragment in `fragment_{id}.json`, beside a marker while it is being written.

    `base_uri` is a folder or a URL of `pyarrow.fs`. The marker holds `metadata`.
    """

    PROGRESS_EXT = ".in_progress"

    def __init__(self, base_uri: str | os.PathLike[str], metadata: dict[str, str] | None = None):
        from pyarrow.fs import FileSystem  # It is slow to import.

        place = os.fsdecode(base_uri)
        place = place if "://" in place else os.path.abspath(place)
        self._store, self._folder = FileSystem.from_uri(place)
        self._metadata = dict(metadata or {})

    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        self._store.create_dir(self._folder)
        marker = {"fragment_id": fragment.id, "metadata": self._metadata}
        for ending, content in [(self.PROGRESS_EXT, marker), (".json", fragment.to_json())]:
            with self._store.open_output_stream(self._path(fragment, ending)) as file:
                file.write(json.dumps(content).encode())

    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        self._store.delete_file(self._path(fragment, self.PROGRESS_EXT))

    def _path(self, fragment: FragmentMetadata, ending: str) -> str:
        return f"{self._folder}/fragment_{fragment.id}{ending}"


@dataclass
class _Numbered(FragmentWriteProgress):
    """Passes on the one fragment of a write, under the id that its writer chose."""

    progress: FragmentWriteProgress
    id: int

    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        self.progress.begin(dataclasses.replace(fragment, id=self.id))

    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        self.progress.complete(dataclasses.replace(fragment, id=self.id))
