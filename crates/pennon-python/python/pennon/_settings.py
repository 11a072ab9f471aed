"""A table's config and metadata."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from . import _native
from ._arguments import name_list
from ._handle import Handle

Updates: TypeAlias = Mapping[str, str | None]


class Settings(Handle):
    """In an update, None removes a key, and `replace` removes every key that is not given."""

    def config(self) -> dict[str, str]:
        """The table's settings."""
        return self._table.config()

    @property
    def metadata(self) -> dict[str, str]:
        """The table's own metadata."""
        return self._table.metadata()

    @property
    def schema_metadata(self) -> dict[str, str]:
        """The schema's metadata, as text."""
        pairs = (self._table.schema().metadata or {}).items()
        return {key.decode(): value.decode() for key, value in pairs}

    def update_config(self, values: Updates, *, replace: bool = False) -> dict[str, str]:
        """Changes settings, and gives all of them."""
        self._move_to(_native.update_config(self._table, dict(values), replace))
        return self.config()

    def delete_config_keys(self, keys: Iterable[str]) -> None:
        """Removes settings, if they are there."""
        self.update_config(dict.fromkeys(name_list("keys", keys)))

    def update_metadata(self, values: Updates, *, replace: bool = False) -> dict[str, str]:
        """Changes the table's metadata, and gives all of it."""
        self._move_to(_native.update_metadata(self._table, dict(values), replace))
        return self.metadata

    def update_schema_metadata(self, values: Updates, *, replace: bool = False) -> dict[str, str]:
        """Changes the schema's metadata, and gives all of it."""
        self._move_to(_native.update_schema_metadata(self._table, dict(values), replace))
        return self.schema_metadata

    def update_field_metadata(
        self, field_updates: Mapping[str, Updates], *, replace: bool = False
    ) -> None:
        """Changes the metadata of fields, which are named by their dotted paths."""
        updates = {path: dict(values) for path, values in field_updates.items()}
        self._move_to(_native.update_field_metadata(self._table, updates, replace))

    def replace_schema_metadata(self, new_metadata: Mapping[str, str]) -> None:
        """`update_schema_metadata` with `replace`."""
        self.update_schema_metadata(new_metadata, replace=True)

    def replace_field_metadata(self, field_name: str, new_metadata: Mapping[str, str]) -> None:
        """`update_field_metadata` of one field, with `replace`."""
        self.update_field_metadata({field_name: new_metadata}, replace=True)
