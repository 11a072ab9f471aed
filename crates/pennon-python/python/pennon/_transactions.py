"""Reading back what made a version."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import _native
from ._arguments import check_others
from ._errors import UnsupportedError
from ._metadata import DataFile, FragmentMetadata, fragment_from, overlay_from
from ._operations import LanceOperation as Op
from ._operations import Transaction
from ._segments import segment_from
from .schema import LanceSchema


def read(table: _native.Table) -> Transaction | None:
    """The transaction that made this version, if it was recorded."""
    found = _native.read_transaction(table)
    if found is None:
        return None
    read_version, uuid, properties, tag, name, arguments = found
    operation = Op.Opaque(name) if arguments is None else MAKERS[name](*arguments)
    return Transaction(read_version, operation, uuid, properties, tag or None)


def merge_appends(transactions: Iterable[Transaction]) -> Transaction:
    """One append of them all, which is checked against every commit since the oldest was read."""
    listed = list(transactions)
    if not listed:
        raise ValueError("there are no transactions to commit")
    fragments: list[FragmentMetadata] = []
    properties: dict[str, str] = {}
    for each in listed:
        if not isinstance(each.operation, Op.Append):
            kind = type(each.operation).__name__
            raise UnsupportedError(f"only appends can be committed as a batch, not {kind}")
        check_others({"tag": each.tag}, hints=(), unsupported={"tag": None})
        fragments.extend(each.operation.fragments)
        properties.update(each.transaction_properties or {})
    oldest = min(each.read_version for each in listed)
    return Transaction(oldest, Op.Append(fragments), transaction_properties=properties)


def _fragments(records: Iterable[dict[str, Any]]) -> list[FragmentMetadata]:
    return [fragment_from(record) for record in records]


def _config(maps: list[Any], fields: dict[int, Any]) -> Op.UpdateConfig:
    config, table, schema = (each and Op.UpdateMap(*each) for each in maps)
    by_field = {field: Op.UpdateMap(*each) for field, each in fields.items()}
    return Op.UpdateConfig(config, table, schema, by_field or None)


MAKERS: dict[str, Callable[..., Op.BaseOperation]] = {
    "Append": lambda new: Op.Append(_fragments(new)),
    "Overwrite": lambda schema, new: Op.Overwrite(LanceSchema(schema), _fragments(new)),
    "Delete": lambda updated, *rest: Op.Delete(_fragments(updated), *rest),
    "Update": lambda removed, updated, new, *rest: Op.Update(
        removed, _fragments(updated), _fragments(new), *rest
    ),
    "Merge": lambda every, schema, keeps: Op.Merge(_fragments(every), LanceSchema(schema), keeps),
    "Project": lambda schema, keeps: Op.Project(LanceSchema(schema), keeps),
    "Restore": Op.Restore,
    "CreateIndex": lambda new, removed: Op.CreateIndex(
        [*map(segment_from, new)], [*map(segment_from, removed)]
    ),
    "Rewrite": lambda groups: Op.Rewrite(
        [Op.RewriteGroup(_fragments(old), _fragments(new)) for old, new in groups]
    ),
    "DataReplacement": lambda groups, changes: Op.DataReplacement(
        [Op.DataReplacementGroup(fragment, DataFile(**file)) for fragment, file in groups], changes
    ),
    "DataOverlay": lambda groups: Op.DataOverlay(
        [Op.DataOverlayGroup(fragment, [*map(overlay_from, each)]) for fragment, each in groups]
    ),
    "UpdateConfig": _config,
}
