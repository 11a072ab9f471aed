"""`verify` finds damage, and a damaged table has a way out."""

from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon

pytestmark = pytest.mark.pennon_only


def rows(start, count):
    ids = range(start, start + count)
    return pa.table({"id": ids, "text": [f"row {id} of many" for id in ids]})


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 4
    path.write_bytes(content)


def manifest(uri, version):
    return Path(uri, "_versions", f"{2**64 - 1 - version}.manifest")


def test_damage_is_found_behind_a_warm_cache(uri):
    pennon.write_dataset(rows(0, 100), uri)
    table = pennon.write_dataset(rows(100, 100), uri, mode="append")
    table.to_table()
    events = []
    report = table.verify(progress_callback=events.append)
    assert report and (report.versions, report.without_checksums, report.files) == ([2], [], 4)
    assert (events[-1].event, events[-1].completed) == ("complete", 200)

    path = f"data/{table.get_fragments()[1].data_files()[0].path}"
    flip(Path(uri, path), 70)
    report = table.verify(all_versions=True)
    assert not report and (report.versions, report.newest_intact_version) == ([1, 2], 1)
    (damage,) = report.damaged
    assert (damage.path, damage.kind, damage.missing, damage.versions) == (path, "data", False, [2])
    assert damage.rows == [pennon.DamagedRows(1, ["id"], range(100))]
    assert "checksum" in str(damage)


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: flip(path, 9)])
def test_a_table_is_restored_past_its_lost_manifest(uri, spoil):
    pennon.write_dataset(rows(0, 10), uri)
    pennon.write_dataset(rows(10, 10), uri, mode="append")
    spoil(manifest(uri, 2))
    with pytest.raises(OSError, match=manifest(uri, 2).name):
        pennon.dataset(uri)
    report = pennon.verify(uri)
    assert [damage.kind for damage in report.damaged] == ["manifest"]

    table = pennon.dataset(uri, version=report.newest_intact_version)
    table.restore()
    table.cleanup_old_versions(versions=[2], delete_unverified=True)
    assert pennon.verify(uri, all_versions=True).is_intact
    assert (lance.dataset(uri).version, lance.dataset(uri).to_table()) == (3, rows(0, 10))


def test_pylance_reads_and_moves_a_tag_with_a_checksum(uri):
    table = pennon.write_dataset(rows(0, 10), uri)
    table.delete("id = 0")
    table.tags.create("t", 1)
    assert lance.dataset(uri, version="t").version == 1
    lance.dataset(uri).tags.update("t", 2)
    assert pennon.dataset(uri, version="t").version == 2
    assert table.verify().without_checksums == ["_refs/tags/t.json"]


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_files_from_pylance_are_decoded(uri, version):
    theirs = lance.write_dataset(rows(0, 500), uri, data_storage_version=version)
    theirs.delete("id % 9 = 0")
    for column, kind in [("id", "BTREE"), ("id", "BITMAP"), ("id", "ZONEMAP"), ("text", "FTS")]:
        theirs.create_scalar_index(column, kind, name=kind)
    theirs.create_scalar_index("text", "NGRAM")
    report = pennon.verify(uri, all_versions=True)
    assert report.damaged == [] and len(report.without_checksums) == report.files
    assert [line.split("/")[0] for line in report.unchecked] == ["_indices"]

    (data,) = Path(uri, "data").iterdir()
    data.write_bytes(data.read_bytes().replace(b"row 77 of", b"row \xff7 of"))
    (damage,) = pennon.verify(uri).damaged
    assert damage.rows == [pennon.DamagedRows(0, ["text"], range(77, 78))]


def test_what_is_not_there_is_an_error(uri):
    with pytest.raises(FileNotFoundError):
        pennon.verify(uri)
    pennon.write_dataset(rows(0, 1), uri)
    with pytest.raises(FileNotFoundError, match="version 2 was not found"):
        pennon.verify(uri, 2)
