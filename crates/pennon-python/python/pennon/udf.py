"""Functions that compute new columns."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import pyarrow as pa

__all__ = ["BatchUDF", "batch_udf"]


class BatchUDF:
    """A function from a batch to as many rows of new columns, and those columns' schema."""

    def __init__(
        self,
        func: Callable[[pa.RecordBatch], Any],
        output_schema: pa.Schema | None = None,
        checkpoint_file: str | PathLike[str] | None = None,
    ) -> None:
        self.func, self.output_schema = func, output_schema
        self._checkpoint = None
        if checkpoint_file is not None:
            from ._checkpoint import Checkpoint  # Not every Python has sqlite3.

            self._checkpoint = Checkpoint(checkpoint_file)

    def __call__(self, batch: pa.RecordBatch) -> Any:
        return self.func(batch)


def batch_udf(
    output_schema: pa.Schema | None = None, checkpoint_file: str | PathLike[str] | None = None
) -> Callable[[Callable[[pa.RecordBatch], Any]], BatchUDF]:
    """A decorator for `add_columns`. Without a schema, the first result gives it.

    Results wait in `checkpoint_file` until they are committed, and a second try reuses them.
    """
    return lambda func: BatchUDF(func, output_schema, checkpoint_file)
