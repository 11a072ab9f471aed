"""Reads and writes tables in the Lance format, with the names and arguments of pylance.

>>> import pennon
>>> table = pennon.write_dataset({"n": range(1000)}, "memory://numbers")
>>> table.count_rows("n >= 990")
10
"""

from . import (
    commit,
    file,
    fragment,
    indices,
    optimize,
    progress,
    query,
    recluster,
    sampler,
    schema,
    udf,
)
from ._cleanup import CleanupCandidateFile, CleanupExplanation, CleanupStats
from ._history import Version
from ._lineage import DatasetDelta
from ._merge import MergeInsertBuilder
from ._native import __version__
from ._operations import LanceOperation, Transaction
from ._retention import AutoCleanupConfig, CleanupPolicy, CleanupRule, KeepOne, RemoveAll
from ._scanner import LanceScanner, ScanStatistics
from ._segments import Index, IndexFile
from ._session import IOStats, Session
from ._tags import Tag, Tags
from ._tokens import FtsToken, tokenize
from ._verify import Damage, DamagedRows, Verification, verify
from .dataset import DataStatistics, FieldStatistics, LanceDataset, dataset, write_dataset
from .fragment import FragmentMetadata, LanceFragment
from .progress import IndexProgress
from .schema import json_to_schema, schema_to_json
from .udf import batch_udf

__all__ = [
    "AutoCleanupConfig",
    "CleanupCandidateFile",
    "CleanupExplanation",
    "CleanupPolicy",
    "CleanupRule",
    "CleanupStats",
    "Damage",
    "DamagedRows",
    "DataStatistics",
    "DatasetDelta",
    "FieldStatistics",
    "FragmentMetadata",
    "FtsToken",
    "IOStats",
    "Index",
    "IndexFile",
    "IndexProgress",
    "KeepOne",
    "LanceDataset",
    "LanceFragment",
    "LanceOperation",
    "LanceScanner",
    "MergeInsertBuilder",
    "RemoveAll",
    "ScanStatistics",
    "Session",
    "Tag",
    "Tags",
    "Transaction",
    "Verification",
    "Version",
    "__version__",
    "batch_udf",
    "commit",
    "dataset",
    "file",
    "fragment",
    "indices",
    "json_to_schema",
    "optimize",
    "progress",
    "query",
    "recluster",
    "sampler",
    "schema",
    "schema_to_json",
    "tokenize",
    "udf",
    "verify",
    "write_dataset",
]
