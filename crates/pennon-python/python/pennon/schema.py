"""A schema with the ids by which data files and operations name its fields."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from . import _native

__all__ = ["LanceField", "LanceSchema", "json_to_schema", "schema_to_json"]


class LanceField:
    """A column, or a part of one."""

    def __init__(self, native: _native.Field) -> None:
        self._native = native

    def __repr__(self) -> str:
        return f"LanceField({self.name()!r}, id={self.id()})"

    def name(self) -> str:
        """Its name, which may change."""
        return self._native.name()

    def id(self) -> int:
        """Its id, which does not."""
        return self._native.id()

    def children(self) -> list[LanceField]:
        """The members of a struct, or the item of a list."""
        return [LanceField(child) for child in self._native.children()]

    @property
    def metadata(self) -> dict[str, str]:
        """Its metadata, as text."""
        pairs = (self.to_arrow().metadata or {}).items()
        return {key.decode(): value.decode() for key, value in pairs}

    def to_arrow(self) -> pa.Field:
        """It without its id."""
        return self._native.to_schema().field(0)


@dataclass(frozen=True, repr=False)
class LanceSchema:
    """Given by `LanceDataset.lance_schema`, or made with `from_pyarrow`."""

    _stored: bytes

    def __repr__(self) -> str:
        return f"LanceSchema({self.fields()})"

    @staticmethod
    def from_pyarrow(schema: pa.Schema) -> LanceSchema:
        """Numbers the fields from 0, depth first."""
        return LanceSchema(_native.number_schema(schema))

    def to_pyarrow(self) -> pa.Schema:
        """It without the ids."""
        return _native.arrow_schema(self._stored)

    def fields(self) -> list[LanceField]:
        """The columns."""
        return [LanceField(each) for each in _native.schema_fields(self._stored)]

    def field(self, name: str) -> LanceField | None:
        """The column of this name, or the field at this dotted path."""
        return _find(self.fields(), name)

    def field_case_insensitive(self, name: str) -> LanceField | None:
        """Like `field`, but where no name is the very same, one that differs in case will do."""
        return self.field(name) or _find(self.fields(), name, str.lower)

    def unenforced_primary_key(self) -> list[LanceField]:
        """The fields of the primary key, in its order."""
        by_id = {each.id(): each for each in _walk(self.fields())}
        return [by_id[each] for each in _native.primary_key(self._stored)]


def schema_to_json(schema: pa.Schema) -> dict[str, Any]:
    """An Arrow schema as a dict for `json.dumps`. It cannot describe a map."""
    described: dict[str, Any] = json.loads(_native.schema_to_json(schema))
    return described


def json_to_schema(schema_json: dict[str, Any]) -> pa.Schema:
    """Reads what `schema_to_json` gave."""
    return _native.json_to_schema(json.dumps(schema_json))


def _walk(fields: list[LanceField]) -> Iterator[LanceField]:
    for each in fields:
        yield each
        yield from _walk(each.children())


def _find(
    fields: list[LanceField], path: str, fold: Callable[[str], str] = str
) -> LanceField | None:
    exact = next((each for each in fields if fold(each.name()) == fold(path)), None)
    head, _, rest = path.partition(".")
    parent = _find(fields, head, fold) if rest and not exact else None
    return _find(parent.children(), rest, fold) if parent else exact
