"""Tables, and the classes that their calls take and give.

As in pylance, the function `pennon.dataset` hides this module from all but `from` imports.
"""

from ._cleanup import CleanupExplanation, CleanupStats, ExpireVersionsPlan, ExpireVersionsStats
from ._column_changes import AlterColumn
from ._dataset import BulkCommitResult, LanceDataset, dataset, write_dataset
from ._history import Version, VersionRef
from ._index_reports import DataStatistics, FieldStatistics, LanceStats
from ._lineage import DatasetDelta
from ._merge import ExecuteResult, MergeInsertBuilder
from ._operations import LanceOperation, Transaction
from ._retention import AutoCleanupConfig, CleanupPolicy, KeepOne
from ._row_changes import DeleteResult, UpdateResult
from ._scanner import ColumnOrdering, LanceScanner, ScanStatistics
from ._scanner_builder import ScannerBuilder
from ._segments import Index, IndexFile
from ._session import IOStats, Session
from ._tags import Tag, Tags
from .fragment import LanceFragment
from .indices import IndexConfig
from .optimize import DatasetOptimizer
from .query import FullTextQuery
from .schema import LanceSchema
from .udf import BatchUDF

__all__ = [
    "AlterColumn",
    "AutoCleanupConfig",
    "BatchUDF",
    "BulkCommitResult",
    "CleanupExplanation",
    "CleanupPolicy",
    "CleanupStats",
    "ColumnOrdering",
    "DataStatistics",
    "DatasetDelta",
    "DatasetOptimizer",
    "DeleteResult",
    "ExecuteResult",
    "ExpireVersionsPlan",
    "ExpireVersionsStats",
    "FieldStatistics",
    "FullTextQuery",
    "IOStats",
    "Index",
    "IndexConfig",
    "IndexFile",
    "KeepOne",
    "LanceDataset",
    "LanceFragment",
    "LanceOperation",
    "LanceScanner",
    "LanceSchema",
    "LanceStats",
    "MergeInsertBuilder",
    "ScanStatistics",
    "ScannerBuilder",
    "Session",
    "Tag",
    "Tags",
    "Transaction",
    "UpdateResult",
    "Version",
    "VersionRef",
    "dataset",
    "write_dataset",
]
