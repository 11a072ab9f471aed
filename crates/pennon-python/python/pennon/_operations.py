"""The changes that an engine can assemble and commit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import pyarrow as pa

from . import _metadata
from ._arguments import check_others
from ._metadata import DataFile, FragmentMetadata
from ._segments import Index, records_of
from .schema import LanceSchema


def _listed(fragments: Iterable[FragmentMetadata]) -> list[FragmentMetadata]:
    listed = list(fragments)
    for each in listed:
        if not isinstance(each, FragmentMetadata):
            raise TypeError(f"expected FragmentMetadata, not {type(each).__name__}")
    return listed


def _numbered(schema: LanceSchema | pa.Schema) -> LanceSchema:
    return schema if isinstance(schema, LanceSchema) else LanceSchema.from_pyarrow(schema)


def _refuse(**given: Any) -> None:
    given = {name: value or None for name, value in given.items()}
    check_others(given, hints=(), unsupported=dict.fromkeys(given))


class LanceOperation:
    """The operations that `LanceDataset.commit` takes. All of them pickle."""

    class BaseOperation:
        """Any operation."""

    @dataclass
    class Opaque(BaseOperation):
        """A past operation that the other classes cannot express. It cannot be committed."""

        name: str

    @dataclass
    class Overwrite(BaseOperation):
        """Replaces the schema and all rows, or creates the table."""

        new_schema: LanceSchema | pa.Schema
        fragments: Iterable[FragmentMetadata]
        initial_bases: None = None

        def __post_init__(self) -> None:
            _refuse(initial_bases=self.initial_bases)
            self.new_schema, self.fragments = _numbered(self.new_schema), _listed(self.fragments)

    @dataclass
    class Append(BaseOperation):
        """Adds rows."""

        fragments: Iterable[FragmentMetadata]

        def __post_init__(self) -> None:
            self.fragments = _listed(self.fragments)

    @dataclass
    class Delete(BaseOperation):
        """Deletes rows: some of `updated_fragments`, and all of `deleted_fragment_ids`."""

        updated_fragments: Iterable[FragmentMetadata]
        deleted_fragment_ids: Iterable[int]
        predicate: str

        def __post_init__(self) -> None:
            self.updated_fragments = _listed(self.updated_fragments)
            self.deleted_fragment_ids = list(self.deleted_fragment_ids)

    @dataclass
    class Update(BaseOperation):
        """Changes rows, by moving them ("rewrite_rows") or in place ("rewrite_columns").

        Moved rows keep their identity if their new fragment has their ids as `row_id_meta`. A
        change in place lists its `fields_modified`, and the offsets that `update_columns` gave.
        `inserted_rows_filter` is from `execute_uncommitted`, and stands for the new primary keys.
        """

        removed_fragment_ids: list[int] = field(default_factory=list)
        updated_fragments: list[FragmentMetadata] = field(default_factory=list)
        new_fragments: list[FragmentMetadata] = field(default_factory=list)
        fields_modified: list[int] = field(default_factory=list)
        fields_for_preserving_frag_bitmap: list[int] = field(default_factory=list)
        update_mode: str = ""
        updated_fragment_offsets: dict[int, bytes] | None = None
        compacted_sstables: list[Any] = field(default_factory=list)
        mem_wal_dir_id: None = None
        inserted_rows_filter: bytes | None = field(default=None, repr=False)

        def __post_init__(self) -> None:
            _refuse(compacted_sstables=self.compacted_sstables, mem_wal_dir_id=self.mem_wal_dir_id)
            self.updated_fragments = _listed(self.updated_fragments)
            self.new_fragments = _listed(self.new_fragments)

    @dataclass
    class Merge(BaseOperation):
        """Adds columns. It lists every fragment of the table, with its new files."""

        fragments: Iterable[FragmentMetadata]
        schema: LanceSchema | pa.Schema
        preserves_nullability: bool = False

        def __post_init__(self) -> None:
            self.schema, self.fragments = _numbered(self.schema), _listed(self.fragments)

    @dataclass
    class Project(BaseOperation):
        """Drops or renames columns, which it knows by their ids."""

        schema: LanceSchema
        preserves_nullability: bool = False

        def __post_init__(self) -> None:
            if not isinstance(self.schema, LanceSchema):
                raise TypeError(f"expected a LanceSchema, not {type(self.schema).__name__}")

    @dataclass
    class Restore(BaseOperation):
        """Makes an older version the latest again."""

        version: int

    @dataclass
    class CreateIndex(BaseOperation):
        """Adds index segments and removes others. `commit_index` checks more than this does."""

        new_indices: Sequence[Index]
        removed_indices: Sequence[Index]

        def _records(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
            return records_of(self.new_indices), records_of(self.removed_indices)

    @dataclass
    class RewriteGroup:
        """Fragments, and those that take over their live rows in the same order."""

        old_fragments: Iterable[FragmentMetadata]
        new_fragments: Iterable[FragmentMetadata]

        def __post_init__(self) -> None:
            self.old_fragments = _listed(self.old_fragments)
            self.new_fragments = _listed(self.new_fragments)

    @dataclass
    class Rewrite(BaseOperation):
        """Stores the same rows in other fragments."""

        groups: Iterable[LanceOperation.RewriteGroup]
        rewritten_indices: Iterable[Any] = ()
        frag_reuse_index: None = None

        def __post_init__(self) -> None:
            self.groups, self.rewritten_indices = list(self.groups), list(self.rewritten_indices)
            _refuse(rewritten_indices=self.rewritten_indices)
            _refuse(frag_reuse_index=self.frag_reuse_index)

    @dataclass
    class DataReplacementGroup:
        """A new file for whole columns of a fragment."""

        fragment_id: int
        new_file: DataFile

    @dataclass
    class DataReplacement(BaseOperation):
        """Replaces files. Without `data_change`, the new ones hold the very same values."""

        replacements: Sequence[LanceOperation.DataReplacementGroup]
        data_change: bool = True

    DataOverlayFile = _metadata.DataOverlayFile

    @dataclass
    class DataOverlayGroup:
        """Overlays for one fragment, oldest first."""

        fragment_id: int
        overlays: Sequence[_metadata.DataOverlayFile]

    @dataclass
    class DataOverlay(BaseOperation):
        """Gives cells new values without rewriting their columns.

        Until a compaction, pylance opens the table only if the environment has
        `LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES`.
        """

        groups: Sequence[LanceOperation.DataOverlayGroup]

    @dataclass
    class UpdateMap:
        """Keys to set, or with None to remove. `replace` removes all others."""

        updates: Mapping[str, str | None]
        replace: bool = False

    @dataclass
    class UpdateConfig(BaseOperation):
        """Edits the config, or the metadata of the table, its schema, or fields by their ids."""

        config_updates: LanceOperation.UpdateMap | None = None
        table_metadata_updates: LanceOperation.UpdateMap | None = None
        schema_metadata_updates: LanceOperation.UpdateMap | None = None
        field_metadata_updates: dict[int, LanceOperation.UpdateMap] | None = None


@dataclass
class Transaction:
    """An operation, with the version that it was worked out on."""

    read_version: int
    operation: LanceOperation.BaseOperation
    uuid: str = field(default_factory=lambda: str(uuid4()))
    transaction_properties: dict[str, str] | None = field(default_factory=dict)
    tag: str | None = None
