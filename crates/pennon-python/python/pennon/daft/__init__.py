"""Reads, writes, indexes and rewrites tables on Daft. It needs the extra `pennon[daft]`."""

try:
    import daft as _daft  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("pennon.daft needs Daft: install pennon[daft]") from error

from ._frames import read_lance, write_lance
from ._jobs import ENGINE as _ENGINE

__all__ = ["compact_files", "create_scalar_index", "read_lance", "recluster", "write_lance"]

compact_files = _ENGINE.compact_files
create_scalar_index = _ENGINE.create_scalar_index
recluster = _ENGINE.recluster
