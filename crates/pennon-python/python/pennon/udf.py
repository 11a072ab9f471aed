"""Functions that compute new columns."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import pyarrow as pa

from ._arguments import check_others

__all__ = ["BatchUDF", "batch_udf"]


class BatchUDF:
    """A function from a batch to as many rows of new columns, and those columns' schema."""

    def __init__(
        self,
        func: Callable[[pa.RecordBatch], Any],
        output_schema: pa.Schema | None = None,
        checkpoint_file: str | PathLike[str] | None = None,
    ) -> None:
        given = {"checkpoint_file": checkpoint_file}
        check_others(given, hints=(), unsupported=dict.fromkeys(given))
        self.func, self.output_schema = func, output_schema

    def __call__(self, batch: pa.RecordBatch) -> Any:
        return self.func(batch)


def batch_udf(
    output_schema: pa.Schema | None = None, checkpoint_file: str | PathLike[str] | None = None
) -> Callable[[Callable[[pa.RecordBatch], Any]], BatchUDF]:
    """A decorator for `add_columns`. Without a schema, the first result gives it."""
    return lambda func: BatchUDF(func, output_schema, checkpoint_file)
