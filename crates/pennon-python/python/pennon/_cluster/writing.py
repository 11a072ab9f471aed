"""A write whose fragments come from many workers, and land in one commit."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa

from .._dataset import LanceDataset, dataset, write_dataset
from .._errors import NotFoundError
from .._operations import LanceOperation, Transaction
from .._writing import Location, absolute
from ..commit import CommitConflictError
from ..fragment import FragmentMetadata, write_fragments
from .jobs import check_shared

COMMIT_ONLY = ("commit_message", "enable_v2_manifest_paths", "transaction_properties")


@dataclass(frozen=True)
class Written:
    """What one task wrote, as the operation that would commit just that."""

    schema: pa.Schema
    read_version: int
    operation: LanceOperation.Append | LanceOperation.Overwrite

    @property
    def fragments(self) -> list[FragmentMetadata]:
        return list(self.operation.fragments)


class Write:
    """Made and committed in the caller's process. It pickles, for workers to call `part`.

    Without a `schema`, each task goes by its own rows.
    """

    def __init__(
        self,
        uri: Location,
        mode: str,
        schema: pa.Schema | None,
        storage_options: dict[str, Any] | None,
        options: dict[str, Any],
    ) -> None:
        check_shared(uri)
        self._mode, self._schema, self._storage_options = mode, schema, storage_options
        self._options = {name: options[name] for name in options.keys() - COMMIT_ONLY}
        self._commit_options = {name: options[name] for name in options.keys() & COMMIT_ONLY}
        self._target: str | LanceDataset = absolute(uri)
        with contextlib.suppress(NotFoundError):
            self._target = dataset(uri, storage_options=storage_options)
        if schema is None and isinstance(self._target, LanceDataset):
            schema = self._target.schema if mode.lower() != "overwrite" else None
        # A write of no rows fails now where the workers' would.
        self._nothing = None if schema is None else self._stage([], schema)

    def part(self, tables: Iterable[pa.Table]) -> Written | None:
        """Writes files, and commits nothing. With no rows, it tells at most a schema."""
        schema, rest = self._schema, iter(tables)
        for first in rest:
            schema = first.schema if self._schema is None and first.num_columns else schema
            if len(first):
                filled = (rows for rows in itertools.chain([first], rest) if len(rows))
                return self._stage(filled, first.schema if schema is None else schema)
        return None if schema is None or self._nothing else self._stage([], schema)

    def commit(self, results: Iterable[Written | None]) -> LanceDataset:
        """Makes one version of what the workers wrote."""
        answers = [each for each in (self._nothing, *results) if each is not None]
        options: dict[str, Any] = {"storage_options": self._storage_options} | self._commit_options
        if not (parts := [each for each in answers if each.fragments]):
            schema = answers[0].schema if answers else None
            return write_dataset([], self._target, schema, self._mode, **options, **self._options)
        first = parts[0]
        for part in parts:
            if part.read_version != first.read_version:
                raise CommitConflictError("conflict: another writer created the table meanwhile")
            if isinstance(part.operation, LanceOperation.Overwrite) and part.schema != first.schema:
                raise ValueError(
                    f"the data's blocks differ in their types, so give a schema:\n{first.schema}\n"
                    f"and\n{part.schema}"
                )
        # A result that was delivered twice names the same files.
        by_file = {each.files[0].path: each for part in parts for each in part.fragments}
        fragments = list(by_file.values())
        transaction = Transaction(
            first.read_version,
            replace(first.operation, fragments=fragments),
            transaction_properties=options.pop("transaction_properties", None),
        )
        options["enable_stable_row_ids"] = self._options.get("enable_stable_row_ids")
        return LanceDataset.commit(self._target, transaction, **options)

    def _stage(self, tables: Iterable[pa.Table], schema: pa.Schema) -> Written:
        if isinstance(self._target, LanceDataset) and self._mode.lower() == "append":
            # Engines have types of their own, such as only large strings.
            stored = {field.name: field for field in self._target.schema}
            schema = pa.schema([stored.get(field.name, field) for field in schema])
        staged = write_fragments(
            tables,
            self._target,
            schema,
            mode=self._mode,
            return_transaction=True,
            storage_options=self._storage_options,
            **self._options,
        )
        transaction = cast(Transaction, staged)
        return Written(schema, transaction.read_version, cast(Any, transaction.operation))
