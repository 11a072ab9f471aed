"""The cache and the I/O counters that tables share."""

import atexit
from dataclasses import dataclass

from . import _native
from ._arguments import check_others, optional

# A failed write clears up in the background, which must not end with the process.
atexit.register(_native.settle)


@dataclass(frozen=True)
class IOStats:
    """Amounts of I/O. A read is a system call or a request; a write is a whole file."""

    read_iops: int
    read_bytes: int
    write_iops: int
    written_bytes: int


class Session:
    """A cache of indexes and one of file metadata, each of 1 GiB unless told otherwise."""

    def __init__(
        self,
        index_cache_size_bytes: int | None = None,
        metadata_cache_size_bytes: int | None = None,
        **others: object,
    ) -> None:
        backends = ("index_cache_backend", "metadata_cache_backend", "store_registry")
        check_others(others, hints=(), unsupported=dict.fromkeys(backends))
        indexes = optional(0, "index_cache_size_bytes", index_cache_size_bytes)
        metadata = optional(0, "metadata_cache_size_bytes", metadata_cache_size_bytes)
        self._budgets, self._native = (indexes, metadata), _native.Session(metadata, indexes)

    def size_bytes(self) -> int:
        """The bytes that the caches hold now."""
        return self._native.cached_bytes()

    def index_cache_size_bytes(self) -> int:
        """The bytes that the cache of indexes holds now."""
        return self._native.cached_index_bytes()

    def is_same_as(self, other: "Session") -> bool:
        """Whether the two share their cache."""
        return self._native is other._native

    def __reduce__(self) -> tuple[type["Session"], tuple[int | None, int | None]]:
        """A session pickles as an empty one with the same budgets."""
        return Session, self._budgets

    def __repr__(self) -> str:
        return f"Session(size_bytes={self.size_bytes()})"
