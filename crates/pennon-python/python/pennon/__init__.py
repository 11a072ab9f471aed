"""Reads and writes tables in the Lance format, with the names and arguments of pylance.

>>> import pennon
>>> table = pennon.write_dataset({"n": range(1000)}, "memory://numbers")
>>> table.count_rows("n >= 990")
10
"""

from . import file, fragment
from ._dataset import LanceDataset, Version, dataset, write_dataset
from ._native import __version__
from ._scanner import LanceScanner, ScanStatistics
from ._session import IOStats, Session
from .fragment import FragmentMetadata, LanceFragment

__all__ = [
    "FragmentMetadata",
    "IOStats",
    "LanceDataset",
    "LanceFragment",
    "LanceScanner",
    "ScanStatistics",
    "Session",
    "Version",
    "__version__",
    "dataset",
    "file",
    "fragment",
    "write_dataset",
]
