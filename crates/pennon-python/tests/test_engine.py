"""Operations that an engine assembles by itself."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import assert_same, assert_same_rows, fragment_ids, rejected
from kit.history import CREATED, LINEAGE, SPILL, UPDATED, make_rows, spilled_columns
from pennon.commit import CommitConflictError

SWITCH = "LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES"
Operation = pennon.LanceOperation


def commit(library, table, operation, **options):
    """The operation travels as it would from a worker."""
    operation = pickle.loads(pickle.dumps(operation))
    return library.LanceDataset.commit(table, operation, table.version, **options)


def by_id(table):
    rows = table.to_table(columns=[*table.schema.names, *LINEAGE]).to_pylist()
    return {row["id"]: row for row in rows}


@pytest.fixture(params=["inline", "spilled"])
def irregular(request, uri):
    """One fragment of pylance's, with uneven lineage and a deleted row."""
    table = lance.write_dataset(make_rows(range(40)), uri, enable_stable_row_ids=True)
    if request.param == "spilled":
        table.update_config(SPILL)
    table.insert(make_rows(range(40, 50)))
    table.update({"n": "n + 1"}, "id % 3 = 0")
    table.optimize.compact_files()
    table.delete("id = 1")
    assert bool(spilled_columns(uri)) == (request.param == "spilled")
    return by_id(table)


def test_workers_create_and_append(writer, reader, uri):
    first, second = make_rows(range(25)), make_rows(range(25, 30))
    fragments = writer.fragment.write_fragments(first, uri, max_rows_per_file=10)
    writer.LanceDataset.commit(uri, writer.LanceOperation.Overwrite(first.schema, fragments))
    sent = json.dumps(writer.LanceFragment.create(uri, second).to_json())
    append = reader.LanceOperation.Append([reader.FragmentMetadata.from_json(sent)])
    commit(reader, reader.dataset(uri), append)
    transaction = writer.fragment.write_fragments(second, uri, return_transaction=True)
    assert writer.LanceDataset.commit(uri, transaction).version == 3
    assert fragment_ids(reader.dataset(uri)) == [0, 1, 2, 3, 4]
    assert_same(reader.dataset(uri).to_table(), pa.concat_tables([first, second, second]))


def test_metadata_is_that_of_pylance(irregular, uri):
    ours, theirs = (each.dataset(uri).get_fragments()[0] for each in (pennon, lance))
    assert ours.metadata.to_json() == theirs.metadata.to_json()
    assert ours.deletion_file() == theirs.deletion_file()
    sent = json.dumps(theirs.metadata.to_json())
    assert pennon.FragmentMetadata.from_json(sent) == pickle.loads(pickle.dumps(ours.metadata))


def test_delete(writer, reader, uri):
    reader.write_dataset(make_rows(range(30)), uri, max_rows_per_file=10)
    table = writer.dataset(uri)
    first, second, third = table.get_fragments()
    assert second.delete("id >= 10") is None
    rest = [first.delete("id < 3"), third.delete_rows([0, 9])]
    reader.dataset(uri).insert(make_rows([30]))
    commit(writer, table, writer.LanceOperation.Delete(rest, [1], "some"))
    assert_same(reader.dataset(uri).to_table(), make_rows([*range(3, 10), *range(21, 29), 30]))


def test_update_that_moves_rows(irregular, uri):
    table = pennon.dataset(uri)
    rows = make_rows([45, 6], salt=5)
    (moved,) = pennon.fragment.write_fragments(rows, table)
    row_ids = pennon.fragment.RowIdSequence([irregular[key]["_rowid"] for key in (45, 6)])
    moved.row_id_meta = row_ids.to_inline_metadata()
    rest = table.get_fragments()[0].delete("id IN (6, 45)")
    update = Operation.Update([], [rest], [moved], update_mode="rewrite_rows")
    version = commit(pennon, table, update).version
    for row in rows.to_pylist():
        irregular[row["id"]] |= row | {UPDATED: version}
    assert by_id(lance.dataset(uri)) == by_id(pennon.dataset(uri)) == irregular


def test_update_that_rewrites_a_column(irregular, uri):
    table = pennon.dataset(uri)
    (fragment,) = table.get_fragments()
    data = pa.table({"key": [45, 1, 6, 99], "s": ["x", "deleted", None, "absent"]})
    patched, fields, offsets = fragment.update_columns(data, "id", "key", with_offsets=True)
    assert fields == [table.lance_schema.field("s").id()]
    update = Operation.Update(
        updated_fragments=[patched],
        fields_modified=fields,
        update_mode="rewrite_columns",
        updated_fragment_offsets={fragment.fragment_id: offsets},
    )
    version = commit(pennon, table, update).version
    irregular[45] |= {"s": "x", UPDATED: version}
    irregular[6] |= {"s": None, UPDATED: version}
    assert by_id(lance.dataset(uri)) == by_id(pennon.dataset(uri)) == irregular


def with_switch(uri, code):
    """What `code` prints as JSON, given pylance's `table` in a process with overlays allowed."""
    start = "import json, sys, lance, pyarrow as pa; table = lance.dataset(sys.argv[1])\n"
    command = [sys.executable, "-c", start + code, uri]
    done = subprocess.run(command, env=os.environ | {SWITCH: "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_overlays(irregular, uri, monkeypatch):
    monkeypatch.delenv(SWITCH, raising=False)
    table = pennon.dataset(uri)
    (fragment,) = table.get_fragments()
    places = fragment.to_table(["id"], "id IN (2, 6, 45)", with_row_address=True)
    keys, addresses = places["id"].to_pylist(), places["_rowaddr"]
    with fragment.write_overlay(["n", "s"]) as cells:
        cells.write_batch(pa.table({"_rowaddr": addresses[:2], "n": [-1, None]}))
        with pytest.raises(ValueError, match="ascend"):
            cells.write_batch(pa.table({"_rowaddr": addresses[:1], "n": [0]}))
        cells.write_batch(pa.table({"_rowaddr": addresses[2:], "s": ["over"]}))
        overlay = Operation.DataOverlay([cells.finish()])
    with pytest.raises(ValueError, match=SWITCH):
        commit(pennon, table, overlay)
    table = commit(pennon, table, overlay, allow_overlays=True)
    for key, values in zip(keys, [{"n": -1}, {"n": None}, {"s": "over"}], strict=True):
        irregular[key] |= values | {UPDATED: table.version}
    assert by_id(table) == irregular
    assert table.read_transaction(table.version).operation.groups[0].overlays[0].offsets == [
        address & 0xFFFFFFFF for address in addresses[:2].to_pylist()
    ]
    assert table.to_table(filter="n = -1")["id"].to_pylist() == keys[:1]

    seen = with_switch(
        uri,
        f"print(json.dumps(table.to_table(table.schema.names + {LINEAGE}).to_pylist()))\n"
        "with table.get_fragments()[0].write_overlay(['n']) as cells:\n"
        f"    address = pa.array([{addresses[0].as_py()}], pa.uint64())\n"
        "    cells.write_batch(pa.table({'_rowaddr': address, 'n': [-2]}))\n"
        "    overlay = lance.LanceOperation.DataOverlay([cells.finish()])\n"
        "table.commit(table, overlay, table.version)",
    )
    assert {row["id"]: row for row in seen} == irregular
    table.checkout_latest()
    irregular[keys[0]] |= {"n": -2, UPDATED: table.version}
    assert by_id(table) == irregular
    table.optimize.compact_files(materialize_deletions_threshold=0.0)
    assert by_id(lance.dataset(uri)) == irregular


def test_merge_and_project(writer, reader, uri):
    reader.write_dataset(pa.table({"id": range(6)}), uri, max_rows_per_file=3).delete("id = 1")
    table = writer.dataset(uri)
    before = table.lance_schema
    merged = [each.merge_columns({"twice": "id * 2"}) for each in table.get_fragments()]
    table = commit(writer, table, writer.LanceOperation.Merge([m for m, _ in merged], merged[0][1]))
    assert reader.dataset(uri).to_table()["twice"].to_pylist() == [0, 4, 6, 8, 10]
    table = commit(writer, table, writer.LanceOperation.Project(before))
    assert reader.dataset(uri).schema.names == ["id"]
    writer.LanceDataset.commit(uri, writer.LanceOperation.Restore(3))
    assert reader.dataset(uri).schema.names == ["id", "twice"]


def test_data_replacement(writer, reader, uri):
    reader.write_dataset(pa.table({"id": [1, 2]}), uri).add_columns({"n": "id"})
    with pennon.file.LanceFileWriter(Path(uri, "data", "new.lance"), version="2.2") as file:
        file.write_batch(pa.table({"n": [7, 8]}))
    table, operations = writer.dataset(uri), writer.LanceOperation
    group = operations.DataReplacementGroup(0, writer.fragment.DataFile.create(table, "new.lance"))
    commit(writer, table, operations.DataReplacement([group]))
    assert reader.dataset(uri).to_table().to_pydict() == {"id": [1, 2], "n": [7, 8]}


def test_rewrite_and_config(uri):
    table = pennon.write_dataset(make_rows(range(20)), uri, max_rows_per_file=10)
    old = [each.metadata for each in table.get_fragments()]
    new = pennon.fragment.write_fragments(table, table)
    table = commit(pennon, table, Operation.Rewrite([Operation.RewriteGroup(old, new)], []))
    updates = Operation.UpdateMap({"app.a": "1"})
    commit(pennon, table, Operation.UpdateConfig(updates, field_metadata_updates={1: updates}))
    theirs = lance.dataset(uri)
    assert (fragment_ids(theirs), theirs.config()["app.a"]) == ([2], "1")
    assert theirs.schema.field("n").metadata == {b"app.a": b"1"}
    assert_same(theirs.to_table(), make_rows(range(20)))


def test_a_collision_is_typed(uri):
    table = pennon.write_dataset(make_rows(range(10)), uri)
    rest = table.get_fragment(0).delete("id = 3")
    lance.dataset(uri).update({"n": "0"}, "id = 3")
    with pytest.raises(CommitConflictError) as caught:
        commit(pennon, table, Operation.Delete([rest], [], "id = 3"))
    assert caught.value.retryable
    assert pennon.dataset(uri).count_rows("id = 3") == 1


def test_unsound_operations_commit_nothing(uri):
    table = pennon.write_dataset(make_rows(range(10)), uri, enable_stable_row_ids=True)
    (good,) = pennon.fragment.write_fragments(make_rows([10]), table)
    absent = dataclasses.replace(good.files[0], path="absent.lance")
    for operation in [
        Operation.Append([dataclasses.replace(good, files=[absent])]),
        Operation.Append([dataclasses.replace(good, physical_rows=0)]),
        Operation.Append([dataclasses.replace(good, files=good.files * 2)]),
        Operation.Update(new_fragments=[good], update_mode="sideways"),
        Operation.Update(updated_fragment_offsets={0: b"no bitmap"}),
        Operation.Restore(9),
    ]:
        with rejected():
            commit(pennon, table, operation)
    with pytest.raises(ValueError, match="read version"):
        pennon.LanceDataset.commit(uri, Operation.Append([good]))
    with pytest.raises(NotImplementedError, match="detached"):
        commit(pennon, table, Operation.Append([good]), detached=True)
    assert table.latest_version == 1
    table = commit(pennon, table, Operation.Append([good]))
    assert_same_rows(lance.dataset(uri).to_table(), make_rows(range(11)))
    assert by_id(table)[10][CREATED] == 2


def test_unknown_fields_of_a_fragment_survive(uri):
    table = pennon.write_dataset(make_rows(range(10)), uri)
    (fragment,) = pennon.fragment.write_fragments(make_rows(range(10, 20)), table)
    unknown = b"\xf2\x07\x06marker"  # Field 126, of six bytes.
    fragment._stored += unknown
    table = commit(pennon, table, Operation.Append([fragment]))
    merged = [each.merge_columns({"twice": "id * 2"}) for each in table.get_fragments()]
    merged[1][0].files[1].file_size_bytes = None
    table = commit(pennon, table, Operation.Merge([each for each, _ in merged], merged[0][1]))
    assert unknown in table.get_fragment(1).metadata._stored
    assert table.count_rows("twice = id * 2") == 20


def test_workers_store_types_as_a_write_does(uri):
    data = pa.table({"view": pa.array(["a", None], pa.string_view())})
    fragments = pennon.fragment.write_fragments(data, uri)
    table = pennon.LanceDataset.commit(uri, Operation.Overwrite(data.schema, fragments))
    fragment, schema = table.get_fragment(0).merge_columns(data.rename_columns(["more"]))
    commit(pennon, table, Operation.Merge([fragment], schema))
    assert lance.dataset(uri).to_table().to_pydict() == {"view": ["a", None], "more": ["a", None]}


def test_transactions_read_as_in_pylance(writer, reader, uri):
    def plain(value):
        if hasattr(value, "to_json"):
            return value.to_json()
        if hasattr(value, "to_pyarrow"):
            return value.to_pyarrow()
        if dataclasses.is_dataclass(value):
            return type(value).__name__, {name: plain(each) for name, each in vars(value).items()}
        return [plain(each) for each in value] if isinstance(value, list) else value

    table = writer.write_dataset(make_rows(range(20)), uri, enable_stable_row_ids=True)
    table.insert(make_rows([20]), commit_message="one more")
    table.delete("id = 3")
    reader.dataset(uri).update({"n": "0"}, "id = 4")
    table.checkout_latest()
    patch = table.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
    patch.execute(pa.table({"id": [5], "n": [1]}))
    table.add_columns({"twice": "n * 2"})
    table.drop_columns(["s"])
    table.update_config({"app.a": "1"})
    table.checkout_version(2).restore()
    ours, theirs = (each.dataset(uri).delta(1).list_transactions() for each in (pennon, lance))
    assert len(ours) == 8
    assert plain(ours) == plain(theirs)
    assert pennon.dataset(uri).get_transactions(2) == [ours[-1], ours[-2]]

    table = pennon.dataset(uri)
    table.optimize.compact_files()
    (group,) = table.read_transaction(table.version).operation.groups
    assert (len(group.old_fragments), len(group.new_fragments)) == (2, 1)
    lance.dataset(uri).create_scalar_index("id", "BTREE")
    (segment,) = table.read_transaction(table.latest_version).operation.new_indices
    assert (segment.name, segment.fragment_ids) == ("id_idx", set(fragment_ids(table)))
