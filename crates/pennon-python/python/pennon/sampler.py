"""Feeds a table to training loops: in random samples, or in shards that workers read apart."""

from __future__ import annotations

import importlib
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from ._arguments import at_least
from ._dataset import LanceDataset
from ._scanner import Columns, Filter
from ._writing import Location
from .fragment import LanceFragment

__all__ = [
    "FragmentSampler",
    "FullScanSampler",
    "Sampler",
    "ShardedBatchSampler",
    "ShardedFragmentSampler",
    "maybe_sample",
]

Same = TypeVar("Same", bound="_Sharded")


def maybe_sample(
    dataset: Location | LanceDataset,
    n: int,
    columns: Sequence[str] | dict[str, str] | str,
    batch_size: int = 10240,
    max_takes: int = 2048,
    filt: Filter = None,
) -> Iterator[pa.RecordBatch]:
    """`n` distinct rows that match `filt`, drawn with `random`; or all, if there are no more.

    Each row is drawn by itself, whatever `max_takes` is.
    """
    table = dataset if isinstance(dataset, LanceDataset) else LanceDataset(dataset)
    names = [columns] if isinstance(columns, str) else columns
    ids = None if filt is None else _matching(table, filt)
    rows, step = len(table if ids is None else ids), at_least(1, "batch_size", batch_size)
    if at_least(0, "n", n) >= rows:
        yield from table.to_batches(names, filt, batch_size=step)
        return
    chosen = random.sample(range(rows), n)
    for start in range(0, n, step):
        some = chosen[start : start + step]
        taken = table.take(some, names) if ids is None else table.take_rows(ids.take(some), names)
        yield from taken.combine_chunks().to_batches()


class Sampler(ABC):
    """Called with a table, it gives batches."""

    @abstractmethod
    def __call__(self, dataset: LanceDataset, **options: Any) -> Iterator[pa.RecordBatch]:
        """The options are `batch_size`, and those of `LanceDataset.scanner`."""


class FragmentSampler(Sampler):
    """Reads the fragments that `iter_fragments` gives, one after the other."""

    def __call__(
        self, dataset: LanceDataset, *, batch_size: int = 128, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        for fragment in self.iter_fragments(dataset):
            yield from fragment.to_batches(batch_size=batch_size, **options)

    @abstractmethod
    def iter_fragments(self, ds: LanceDataset, /) -> Iterable[LanceFragment]:
        """The fragments to read."""


class FullScanSampler(FragmentSampler):
    """Reads every fragment in order."""

    def iter_fragments(self, dataset: LanceDataset) -> Iterable[LanceFragment]:
        return dataset.get_fragments()


class _Sharded:
    """Worker `rank` of `world_size`. Workers with one seed and epoch share out every row once."""

    def __init__(self, rank: int, world_size: int, randomize: bool = False, seed: int = 0) -> None:
        self._rank = at_least(0, "rank", rank)
        self._world_size = at_least(rank + 1, "world_size", world_size)
        self._randomize, self._seed, self._epoch = randomize, seed, 0

    @classmethod
    def from_torch(cls: type[Same], randomize: bool = False, seed: int = 0) -> Same:
        """With the rank and the world size of `torch.distributed`."""
        group = importlib.import_module("torch.distributed")
        return cls(group.get_rank(), group.get_world_size(), randomize, seed)

    def set_epoch(self, epoch: int) -> None:
        """Each epoch has a random order of its own."""
        self._epoch = epoch

    def _shuffled(self, items: Iterable[Any]) -> list[Any]:
        listed = list(items)
        if self._randomize:
            random.Random(self._seed + self._epoch).shuffle(listed)
        return listed


class ShardedFragmentSampler(_Sharded, FragmentSampler):
    """Deals whole fragments out to the workers in turn."""

    def iter_fragments(self, dataset: LanceDataset) -> Iterable[LanceFragment]:
        return self._shuffled(dataset.get_fragments())[self._rank :: self._world_size]


class ShardedBatchSampler(_Sharded, Sampler):
    """Deals batches out to the workers in turn, or with a filter the rows that match."""

    def __call__(
        self,
        dataset: LanceDataset,
        *,
        batch_size: int = 128,
        columns: Columns = None,
        filter: Filter = None,
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        step = at_least(1, "batch_size", batch_size)
        if filter is None:
            starts = range(self._rank * step, len(dataset), self._world_size * step)
            for start in self._shuffled(starts):
                rows = dataset.to_table(columns, offset=start, limit=step, **options)
                yield from rows.combine_chunks().to_batches()
            return
        ids = _matching(dataset, filter)[self._rank :: self._world_size]
        names = dataset.scanner(columns, **options).projected_schema.names
        wanted = {name: name for name in names} | columns if isinstance(columns, dict) else names
        for start in self._shuffled(range(0, len(ids), step)):
            rows = dataset.take_rows(ids[start : start + step], wanted)
            yield from rows.combine_chunks().to_batches()


def _matching(dataset: LanceDataset, filter: Filter) -> pa.Array:
    return dataset.to_table(["_rowid"], filter)["_rowid"].combine_chunks()
