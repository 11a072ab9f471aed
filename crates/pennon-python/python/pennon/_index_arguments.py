"""The arguments of index builds as the native module takes them, and their refusals."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import check_others, fragment_id, optional
from ._errors import (
    IndexRefusedError,
    InvalidInputError,
    NotFoundError,
    UnknownNameError,
    UnsuitableColumnError,
    UnsupportedError,
)

HINTS = {"index_cache_size", "num_workers", "storage_options"}
UNSUPPORTED = {"analyzer": "text", "document_granularity": "row", "index_uuid": None}
ZONE_ROWS = {"BTREE": "zone_size", "ZONEMAP": "rows_per_zone"}


@dataclass(frozen=True)
class IndexConfig:
    """A type of index with its settings, in place of `index_type` and keyword arguments."""

    index_type: str
    parameters: dict[str, Any]


@dataclass
class Request:
    """Which index is wanted, and over which fragments."""

    column: str
    kind: str
    name: str | None
    zone_rows: int | None
    text: str | None
    addresses: bool | None
    replace: bool
    fragment_ids: list[int] | None
    fragment_group_size: int | None = None
    like_pylance: bool = False
    train: bool = True


def request(
    column: str | Sequence[str],
    index_type: str | IndexConfig,
    name: str | None,
    replace: bool,
    fragment_ids: Iterable[int] | None,
    settings: dict[str, Any],
) -> Request:
    """Sorts the keyword arguments of a build into the settings of its type."""
    columns = [column] if isinstance(column, str) else list(column)
    if len(columns) != 1:
        raise UnsupportedError(f"an index has one column, not {len(columns)}")
    if not isinstance(index_type, str):
        if not hasattr(index_type, "parameters"):
            raise TypeError(f"index_type must be a str or an IndexConfig, not {index_type!r}")
        settings = index_type.parameters | settings
        index_type = index_type.index_type
    try:
        kind = _native.index_kind(index_type)
    except InvalidInputError as error:
        raise UnsupportedError(*error.args) from None

    settings = {name: getattr(value, "value", value) for name, value in settings.items()}
    addresses = settings.pop("addresses", None)
    zone_name = ZONE_ROWS.get(kind, "")
    zone_rows = optional(1, zone_name, settings.pop(zone_name, None))
    text = text_settings(settings) if kind == "INVERTED" else None
    check_others(settings, hints=HINTS | {"format_version"}, unsupported=UNSUPPORTED)
    ids = None if fragment_ids is None else [fragment_id(each) for each in fragment_ids]
    return Request(columns[0], kind, name, zone_rows, text, addresses, bool(replace), ids)


def text_settings(settings: dict[str, Any]) -> str | None:
    """Takes the tokenizer's settings out of `settings`. With none, an existing index's apply."""
    text = {name: settings.pop(name) for name in settings.keys() - HINTS - UNSUPPORTED.keys()}
    text = {k: value for k, value in text.items() if value is not None or k == "max_token_length"}
    if isinstance(version := text.get("format_version"), str):
        digits = version.lower().removeprefix("v")
        text["format_version"] = int(digits) if digits.isdecimal() else version
    return json.dumps(text) if text else None


@contextmanager
def refusals(index_name: str | None = None) -> Iterator[None]:
    """Adds to a refusal the class that pylance raises for it. `index_name` has to exist."""
    try:
        yield
    except NotFoundError as error:
        if index_name is None:
            raise
        raise UnknownNameError(*error.args) from None
    except InvalidInputError as error:
        if type(error) is InvalidInputError:
            raise IndexRefusedError(*error.args) from None
        raise


@contextmanager
def column_refusals(table: _native.Table, column: str, kind: str | None = None) -> Iterator[None]:
    """The same for a call that names a column, which may be unknown or not suit `kind`."""
    try:
        with refusals():
            yield
    except IndexRefusedError as error:
        try:
            kinds = _native.index_kinds(table, column)
        except InvalidInputError as unknown:
            raise UnknownNameError(*unknown.args) from None
        if kind is not None and kind not in kinds:
            raise UnsuitableColumnError(*error.args) from None
        raise
