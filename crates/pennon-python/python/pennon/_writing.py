"""The arguments of writes and commits, as the native module takes them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from . import _native
from ._arguments import at_least, check_others, optional
from ._handle import Handle
from ._metadata import FragmentMetadata, fragment_from
from ._operations import LanceOperation, Transaction
from ._retention import AutoCleanupConfig, auto_cleanup
from ._session import Session
from .progress import FragmentWriteProgress

Location: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = dict[str, str] | None

WRITE_HINTS = {"blob_pack_file_size_threshold", "max_rows_per_group"}
WRITE_UNSUPPORTED = {
    "allow_external_blob_outside_bases": False,
    # Only a write that commits takes this.
    "auto_cleanup_options": None,
    "base_store_params": None,
    "commit_lock": None,
    "external_blob_mode": "reference",
    "initial_bases": None,
    "namespace_client": None,
    "table_id": None,
    "target_all_bases": False,
    "target_bases": None,
    "use_legacy_format": False,
}
COMMIT_UNSUPPORTED = {
    "base_store_params": None,
    "commit_lock": None,
    "detached": False,
    "namespace_client": None,
    "namespace_client_managed_versioning": False,
    "table_id": None,
    "tag": None,
}


def absolute(uri: Location) -> str:
    """A location that still holds after a change of directory."""
    text = os.fsdecode(uri)
    if not text:
        raise ValueError("the path of the table is empty")
    return text if "://" in text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def target_of(
    uri: Location | Handle, session: Session | None, storage_options: StorageOptions
) -> tuple[tuple[str, StorageOptions] | _native.Table, str, Session]:
    """What to write to, where that is, and in which session. A table keeps its own options."""
    if isinstance(uri, Handle):
        return uri._table, uri._uri, session or uri._session
    place = absolute(uri)
    return (place, storage_options), place, session or Session()


def write_settings(
    others: Mapping[str, object],
    *,
    mode: str,
    data_storage_version: str | None,
    max_rows_per_file: int,
    max_bytes_per_file: int,
    data_cache_bytes: int | None,
    max_page_bytes: int | None,
    enable_stable_row_ids: bool,
    progress: FragmentWriteProgress | None,
    auto_cleanup_options: AutoCleanupConfig | None = None,
    enable_v2_manifest_paths: bool = True,
    commit_message: str | None = None,
    transaction_properties: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Checks the arguments of a write."""
    check_others(others, hints=WRITE_HINTS, unsupported=WRITE_UNSUPPORTED)
    cleanup = None if auto_cleanup_options is None else auto_cleanup(auto_cleanup_options)
    return {
        "mode": mode,
        "data_storage_version": data_storage_version,
        "max_rows_per_file": at_least(1, "max_rows_per_file", max_rows_per_file),
        "max_bytes_per_file": at_least(1, "max_bytes_per_file", max_bytes_per_file),
        "data_cache_bytes": optional(0, "data_cache_bytes", data_cache_bytes),
        "max_page_bytes": optional(1, "max_page_bytes", max_page_bytes),
        "enable_v2_manifest_paths": bool(enable_v2_manifest_paths),
        "enable_stable_row_ids": bool(enable_stable_row_ids),
        "commit_message": commit_message,
        "properties": dict(transaction_properties or {}),
        "auto_cleanup": cleanup,
        "on_fragment": None if progress is None else _hooks(progress),
    }


def _hooks(progress: FragmentWriteProgress) -> Callable[[dict[str, Any] | None], None]:
    begin, complete = progress.begin, progress.complete

    def tell(record: dict[str, Any] | None) -> None:
        if record is None:
            begin(FragmentMetadata(0, [], 0))
        else:
            complete(fragment_from(record))

    return tell


def commit_arguments(
    operation: LanceOperation.BaseOperation | Transaction,
    read_version: int | None,
    others: dict[str, object],
) -> tuple[str, LanceOperation.BaseOperation, dict[str, Any]]:
    """The kind of the operation, the operation, and the settings that a transaction can give."""
    properties: dict[str, str] = {}
    if isinstance(operation, Transaction):
        others = others | {"tag": operation.tag}
        properties = dict(operation.transaction_properties or {})
        read_version, operation = operation.read_version, operation.operation
    check_others(others, hints={"commit_timeout"}, unsupported=COMMIT_UNSUPPORTED)
    kinds = [kind for kind in type(operation).__mro__ if kind in vars(LanceOperation).values()]
    if not isinstance(operation, LanceOperation.BaseOperation):
        raise TypeError(f"expected a LanceOperation, not {type(operation).__name__}")
    settings = {"read_version": optional(0, "read_version", read_version), "properties": properties}
    return kinds[0].__name__, operation, settings
