"""What a table records about a fragment, as plain values that pickle and go to and from JSON."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from json import dumps, loads
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _native
from ._arguments import check_others

if TYPE_CHECKING:
    from ._handle import Handle


@dataclass
class DataFile:
    """A data file. The path starts in the table's `data` folder."""

    path: str
    fields: list[int]
    column_indices: list[int] = field(default_factory=list)
    file_major_version: int = 0
    file_minor_version: int = 0
    file_size_bytes: int | None = None
    base_id: int | None = None
    file_metadata_size_bytes: int | None = None

    def field_ids(self) -> list[int]:
        """The ids of the fields that the file holds."""
        return self.fields

    @staticmethod
    def create(dataset: Handle, path: str, *, base_id: int | None = None) -> DataFile:
        """Describes a file in the table's `data` folder, matching its columns by name."""
        check_others({"base_id": base_id}, hints=(), unsupported={"base_id": None})
        return DataFile(**_native.describe_file(dataset._table, path)[0])


@dataclass(frozen=True, init=False)
class DeletionFile:
    """The record of a fragment's deleted rows. `file_type` is "array" or "bitmap"."""

    read_version: int
    id: int
    file_type: str
    num_deleted_rows: int
    base_id: int | None
    inline: bytes | None = field(repr=False)
    stored_path: str | None

    def __init__(
        self,
        read_version: int,
        id: int,
        file_type: str,
        num_deleted_rows: int,
        base_id: int | None = None,
        inline: Iterable[int] | None = None,
        path: str | None = None,
    ) -> None:
        if file_type not in ("array", "bitmap"):
            raise ValueError(f"file_type must be array or bitmap, not {file_type!r}")
        vars(self).update(read_version=read_version, id=id, file_type=file_type, base_id=base_id)
        vars(self).update(num_deleted_rows=num_deleted_rows, stored_path=path)
        vars(self).update(inline=None if inline is None else bytes(inline))

    def path(self, fragment_id: int, base_uri: str | None = None) -> str | None:
        """Where the file is, or None if the manifest itself holds the record."""
        if self.inline is not None:
            return None
        suffix = "arrow" if self.file_type == "array" else "bin"
        usual = f"_deletions/{fragment_id}-{self.read_version}-{self.id}.{suffix}"
        return posixpath.join(base_uri or "", self.stored_path or usual)

    def asdict(self) -> dict[str, Any]:
        """The arguments that make it again."""
        values = dict(vars(self), inline=None if self.inline is None else list(self.inline))
        values["path"] = values.pop("stored_path")
        return values

    def json(self) -> str:
        """`asdict` as JSON."""
        return dumps(self.asdict())

    @staticmethod
    def from_json(json: str) -> DeletionFile:
        """Reads what `json` gave."""
        return DeletionFile(**loads(json))


@dataclass(frozen=True)
class RowIdMeta:
    """A fragment's stable row ids: encoded `inline`, or with None in one of its data files."""

    inline: bytes | None = field(repr=False)

    def asdict(self) -> dict[str, Any] | str:
        """Its form in JSON."""
        return "Column" if self.inline is None else {"Inline": list(self.inline)}

    def json(self) -> str:
        """`asdict` as JSON."""
        return dumps(self.asdict())

    @staticmethod
    def from_dict(dict: Any) -> RowIdMeta:
        """Reads what `asdict` gave."""
        return RowIdMeta(None if dict == "Column" else bytes(dict["Inline"]))

    @staticmethod
    def from_json(json: str) -> RowIdMeta:
        """Reads what `json` gave."""
        return RowIdMeta.from_dict(loads(json))


@dataclass(frozen=True)
class RowDatasetVersionMeta:
    """A version for each row: encoded `inline`, or with None in one of the data files."""

    inline: bytes | None = field(repr=False)

    def asdict(self) -> dict[str, Any]:
        """Its form in JSON."""
        return {"column": {}} if self.inline is None else {"inline": list(self.inline)}

    def json(self) -> str:
        """`asdict` as JSON."""
        return dumps(self.asdict())

    @staticmethod
    def from_dict(dict: Mapping[str, Any]) -> RowDatasetVersionMeta:
        """Reads what `asdict` gave."""
        return RowDatasetVersionMeta(None if "column" in dict else bytes(dict["inline"]))

    @staticmethod
    def from_json(json: str) -> RowDatasetVersionMeta:
        """Reads what `json` gave."""
        return RowDatasetVersionMeta.from_dict(loads(json))


@dataclass(init=False)
class RowIdSequence:
    """The stable ids of a fragment's rows, with which rewritten rows keep their identity."""

    _ids: list[int] = field(repr=False)

    def __init__(self, row_ids: Any) -> None:
        self._ids = _native.decode_row_ids(_native.encode_row_ids(row_ids))

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)

    def to_pyarrow(self) -> pa.UInt64Array:
        """The ids."""
        return pa.array(self._ids, pa.uint64())

    def to_inline_metadata(self) -> RowIdMeta:
        """The value for `FragmentMetadata.row_id_meta`."""
        return RowIdMeta(_native.encode_row_ids(self._ids))

    @staticmethod
    def from_inline_metadata(metadata: RowIdMeta) -> RowIdSequence:
        """Reads what `to_inline_metadata` gave."""
        if metadata.inline is None:
            raise ValueError("these row ids are in a data file; scan the fragment's _rowid")
        return RowIdSequence(_native.decode_row_ids(metadata.inline))


@dataclass
class DataOverlayFile:
    """Newer values for some cells. Row n of the file belongs to the nth lowest offset.

    `offsets` are physical: one set for all the file's fields, or a list with a set for each.
    """

    data_file: DataFile
    offsets: Any
    committed_version: int | None = None

    def __post_init__(self) -> None:
        sets = list(self.offsets)
        sparse = bool(sets) and isinstance(sets[0], Iterable)
        self.offsets = [list(each) for each in sets] if sparse else sets


@dataclass
class FragmentMetadata:
    """A fragment. Changing this object changes no table until an operation commits it."""

    id: int
    files: list[DataFile]
    physical_rows: int
    deletion_file: DeletionFile | None = None
    row_id_meta: RowIdMeta | None = None
    created_at_version_meta: RowDatasetVersionMeta | None = None
    last_updated_at_version_meta: RowDatasetVersionMeta | None = None
    overlays: list[DataOverlayFile] = field(default_factory=list)
    clustering_id: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    # The message that this was read from, which may have fields that pennon does not know.
    _stored: bytes = field(default=b"", repr=False, compare=False)

    @property
    def num_deletions(self) -> int:
        """The rows that are deleted."""
        return 0 if self.deletion_file is None else self.deletion_file.num_deleted_rows

    @property
    def num_rows(self) -> int:
        """The rows that are not deleted."""
        return self.physical_rows - self.num_deletions

    def data_files(self) -> list[DataFile]:
        """The same as `files`."""
        return self.files

    def to_json(self) -> dict[str, Any]:
        """A dict for `json.dumps`."""
        values = {name: value for name, value in vars(self).items() if name != "_stored"}
        for name in ("files", "overlays"):
            values[name] = [dataclasses.asdict(each) for each in values[name]]
        for name in ("deletion_file", *LINEAGE):
            values[name] = values[name] and values[name].asdict()
        return values

    @staticmethod
    def from_json(json_data: str) -> FragmentMetadata:
        """Reads the JSON of `to_json`."""
        values = loads(json_data)
        for name, kind in LINEAGE.items():
            values[name] = values.get(name) and kind.from_dict(values[name])
        return _assemble(values)


LINEAGE: dict[str, type[RowIdMeta] | type[RowDatasetVersionMeta]] = {
    "row_id_meta": RowIdMeta,
    "created_at_version_meta": RowDatasetVersionMeta,
    "last_updated_at_version_meta": RowDatasetVersionMeta,
}


def fragment_from(record: dict[str, Any]) -> FragmentMetadata:
    """A fragment as the native module describes it."""
    for name, kind in LINEAGE.items():
        record[name] = record[name] and kind(**record[name])
    if deletions := record["deletion_file"]:
        deletions["path"] = deletions.pop("stored_path")
    return _assemble(record)


def overlay_from(record: dict[str, Any]) -> DataOverlayFile:
    """An overlay as the native module describes it."""
    file = DataFile(**record["data_file"])
    return DataOverlayFile(file, record["offsets"], record.get("committed_version"))


def _assemble(values: dict[str, Any]) -> FragmentMetadata:
    values["files"] = [DataFile(**file) for file in values["files"]]
    values["overlays"] = [overlay_from(each) for each in values.get("overlays", [])]
    values["deletion_file"] = values.get("deletion_file") and DeletionFile(
        **values["deletion_file"]
    )
    return FragmentMetadata(**values)
