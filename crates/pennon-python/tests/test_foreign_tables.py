"""Tables that pylance has changed in ways that pennon only reads, carries along or refuses."""

import struct
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import assert_same, rejected

READER_FLAGS, WRITER_FLAGS = 9, 10


def rows(start, stop):
    return pa.table({"id": range(start, stop), "word": [f"w{n % 7}" for n in range(start, stop)]})


def assert_reads_alike(uri):
    ours, theirs = pennon.dataset(uri), lance.dataset(uri)
    assert ours.count_rows() == theirs.count_rows()
    picks = [ours.count_rows() - 1, 0, 17, 17, 400]
    assert_same(ours.take(picks), theirs.take(picks))
    for options in [
        {},
        {"offset": 350, "limit": 500},
        {"filter": "id % 5 = 1 AND id > 900"},
        {"columns": ["id"], "with_row_id": True, "with_row_address": True},
    ]:
        assert_same(ours.to_table(**options), theirs.to_table(**options))
    for mine, other in zip(ours.get_fragments(), theirs.get_fragments(), strict=True):
        for name in ("fragment_id", "physical_rows", "num_deletions"):
            assert getattr(mine, name) == getattr(other, name)
        assert [f.path for f in mine.data_files()] == [f.path for f in other.data_files()]
        assert_same(mine.take([2, 0]), other.take([2, 0]))


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("doomed", ["id % 997 = 3", "id % 3 != 1", "id BETWEEN 9000 AND 18000"])
def test_deletions(uri, version, doomed):
    table = rows(0, 27_000)
    lance.write_dataset(table, uri, max_rows_per_file=9000, data_storage_version=version)
    lance.dataset(uri).delete(doomed)
    before = lance.dataset(uri).to_table()
    assert_reads_alike(uri)
    pennon.dataset(uri).insert(rows(30_000, 30_010))
    assert_reads_alike(uri)
    assert_same(lance.dataset(uri).to_table(), pa.concat_tables([before, rows(30_000, 30_010)]))


def test_added_renamed_and_dropped_columns(uri):
    theirs = lance.write_dataset(rows(0, 2000), uri, max_rows_per_file=700)
    theirs.add_columns({"double": "id * 2"})
    theirs.add_columns(pa.schema([("unset", pa.list_(pa.string()))]))
    theirs.alter_columns({"path": "double", "name": "twice"})
    theirs.drop_columns(["word"])
    assert_reads_alike(uri)
    pennon.dataset(uri).insert({"unset": [["x"], None, []], "id": [-1, -2, -3]})
    assert_reads_alike(uri)
    last = lance.dataset(uri).take([2000]).to_pylist()
    assert last == [{"id": -1, "twice": None, "unset": ["x"]}]


def test_indexes_survive_an_append(uri):
    theirs = lance.write_dataset(rows(0, 2000), uri)
    theirs.create_scalar_index("id", "BTREE")
    theirs.create_scalar_index("word", "BITMAP")

    def indexes():
        described = lance.dataset(uri).describe_indices()
        return {i.name: [(s.uuid, s.fragment_ids) for s in i.segments] for i in described}

    before = indexes()
    pennon.dataset(uri).insert(rows(1990, 2010))
    assert indexes() == before
    scanner = lance.dataset(uri).scanner(filter="id = 1995")
    assert "ScalarIndexQuery" in scanner.explain_plan()
    assert scanner.to_table()["id"].to_pylist() == [1995, 1995]


def test_version_0_1_is_not_written(uri):
    with pytest.raises((ValueError, OSError), match=r"0\.1"):
        pennon.write_dataset(rows(0, 5), uri, data_storage_version="0.1")
    assert not Path(uri, "_versions").exists()


def test_version_2_3_is_refused(uri):
    with pytest.raises((ValueError, OSError), match=r"2\.3"):
        pennon.write_dataset(rows(0, 5), uri, data_storage_version="2.3")
    lance.write_dataset(rows(0, 5), uri, data_storage_version="2.3")
    with pytest.raises((ValueError, OSError), match=r"2\.3"):
        pennon.dataset(uri).to_table()


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_columns_beside_a_blob_stay_readable(uri, tmp_path, version):
    if version == "2.2":
        field, blobs = lance.blob_field("picture"), lance.blob_array([b"abc"] * 5)
    else:
        field = pa.field("picture", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        blobs = pa.array([b"abc"] * 5, pa.large_binary())
    table = rows(0, 5).add_column(1, field, blobs)
    lance.write_dataset(table, uri, data_storage_version=version)
    dataset = pennon.dataset(uri)
    assert_same(dataset.to_table(columns=["id", "word"], filter="id > 1"), rows(2, 5))
    assert_same(dataset.take([4], columns=["id", "word"]), rows(4, 5))
    for refused in (
        dataset.to_table,
        lambda: dataset.take([0], columns=["picture"]),
        lambda: pennon.write_dataset(table, tmp_path / "ours", data_storage_version=version),
    ):
        with pytest.raises((ValueError, OSError), match=r"(?s)picture.*blob|blob.*picture"):
            refused()


def set_flag(uri, field, bit):
    """Adds a field to the manifest's message, where it overrides the one that is there."""
    (path,) = Path(uri, "_versions").glob("*.manifest")
    content = path.read_bytes()
    (start,) = struct.unpack("<q", content[-16:-8])
    (length,) = struct.unpack_from("<I", content, start)
    varint = b"\x80" * (bit // 7) + bytes([1 << bit % 7])
    message = content[start + 4 : start + 4 + length] + bytes([field << 3]) + varint
    path.write_bytes(content[:start] + struct.pack("<I", len(message)) + message + content[-16:])


def test_unknown_reader_flag_is_named(uri):
    lance.write_dataset(rows(0, 5), uri)
    set_flag(uri, READER_FLAGS, 40)
    with pytest.raises((ValueError, OSError), match=f"bit 40|{2**40}|{2**40:#x}"):
        pennon.dataset(uri)


def test_unknown_writer_flag_allows_only_reads(uri):
    lance.write_dataset(rows(0, 5), uri)
    set_flag(uri, WRITER_FLAGS, 40)
    for mode in ("append", "overwrite"):
        with rejected():
            pennon.write_dataset(rows(5, 9), uri, mode=mode)
    assert_same(pennon.dataset(uri).to_table(), rows(0, 5))


@pytest.mark.parametrize("version", ["2.1", "2.2"])
@pytest.mark.parametrize("member", ["n", "required", "items", "inner", "inner.text"])
def test_members_of_a_null_struct_are_null_in_filters(writer, reader, uri, version, member):
    fields = [
        pa.field("n", pa.int64()),
        pa.field("required", pa.int64(), nullable=False),
        pa.field("items", pa.list_(pa.int64())),
        pa.field("inner", pa.struct([("text", pa.string())])),
    ]
    values = [{"n": n, "required": n, "items": [n], "inner": {"text": str(n)}} for n in range(3)]
    members = pa.array(values, pa.struct(fields)).flatten()
    outer = pa.StructArray.from_arrays(members, fields=fields, mask=pa.array([False, True, False]))
    writer.write_dataset(pa.table({"id": range(3), "s": outer}), uri, data_storage_version=version)
    found = reader.dataset(uri).to_table(filter=f"s.{member} IS NULL")
    assert found["id"].to_pylist() == [1]
