"""Automatic cleanups, expiry, thinning, lists of files and `drop`, beside pylance's."""

import datetime as dt
import os
import shutil
import time
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon

pytestmark = pytest.mark.pennon_only

ROWS = pa.table({"id": range(10), "zone": [n % 3 for n in range(10)]})
HOUR, DAY, NOW = dt.timedelta(hours=1), dt.timedelta(days=1), dt.timedelta(0)


def versions(table):
    return [each["version"] for each in table.versions()]


def auto(**settings):
    return {f"lance.auto_cleanup.{name}": value for name, value in settings.items()}


def files(root):
    return {str(path.relative_to(root)) for path in Path(root).rglob("*") if path.is_file()}


def copies(path):
    """The table for pennon, and a copy of it for pylance."""
    return pennon.dataset(path), lance.dataset(shutil.copytree(path, f"{path}-copy"))


@pytest.fixture
def eventful(uri):
    table = lance.write_dataset(ROWS, uri, max_rows_per_file=5)
    table.create_scalar_index("id", "BTREE")
    table.delete("id = 1")
    table.insert(ROWS)
    table.insert(ROWS, mode="overwrite")
    return uri


# Automatic cleanup


@pytest.mark.parametrize(
    "settings",
    [
        auto(interval="0", older_than="0s"),
        auto(interval="2", retain_versions="2"),
        auto(interval="1", older_than="0s", retain_versions="3", delete_rate_limit="5000"),
        auto(interval="1", older_than="1h 30m", retain_versions="1"),
        auto(older_than="0s"),
    ],
    ids=str,
)
def test_commits_leave_the_versions_that_pylance_leaves(tmp_path, settings):
    def history(library):
        table = library.write_dataset(ROWS, tmp_path / library.__name__)
        table.insert(ROWS)
        table.tags.create("kept", 2)
        table.update_config(settings)
        yield versions(table)
        for mode in ["overwrite", "append", "overwrite"]:
            table.insert(ROWS, mode=mode)
            yield versions(table), len(os.listdir(Path(table.uri, "data")))

    assert list(history(pennon)) == list(history(lance))


@pytest.mark.parametrize("options", [{"interval": 2, "older_than_seconds": 3700}, {}], ids=str)
def test_the_settings_are_those_of_pylance(tmp_path, options):
    def settings(library):
        path = tmp_path / library.__name__
        table = library.write_dataset(ROWS, path, auto_cleanup_options=options)
        yield table.version, table.config()
        other = {"interval": 9, "older_than_seconds": 60}
        yield library.write_dataset(
            ROWS, path, mode="overwrite", auto_cleanup_options=other
        ).config()
        table = library.dataset(path)
        table.optimize.enable_auto_cleanup(other)
        yield table.config()
        table.update_config(auto(retain_versions="4"))
        table.optimize.disable_auto_cleanup()
        yield table.config()

    assert list(settings(pennon)) == list(settings(lance))


@pytest.mark.parametrize(
    "doubtful",
    [{"older_than": "soon"}, {"retain_versions": "0"}, {"interval": "-1"}, {"keep_one.new": "1"}],
    ids=str,
)
def test_doubtful_settings_remove_nothing_and_fail_no_commit(uri, doubtful):
    table = pennon.write_dataset(ROWS, uri)
    settings = auto(**{"interval": "1", "older_than": "0s"} | doubtful)
    if "keep_one.new" in doubtful:
        table.update_config(settings)
    else:
        with pytest.raises(ValueError, match=next(iter(doubtful))):
            table.update_config(settings)
        lance.dataset(uri).update_config(settings)
    table.insert(ROWS)
    table.insert(ROWS)
    assert versions(table) == [1, 2, 3, 4]
    table.optimize.disable_auto_cleanup()
    assert table.config().keys() <= {"lance.auto_cleanup.retain_versions"}


@pytest.mark.parametrize("stable", [False, True])
def test_work_of_several_commits_survives_its_own_cleanups(uri, stable):
    eager = {"interval": 1, "older_than_seconds": 0}
    table = pennon.write_dataset(
        ROWS, uri, max_rows_per_file=2, auto_cleanup_options=eager, enable_stable_row_ids=stable
    )
    table.create_scalar_index("id", "BTREE")
    table.optimize.compact_files(target_rows_per_fragment=4)
    table.optimize.recluster("zone", 4)
    table.update({"zone": "7"}, "id = 3")
    table.optimize.recluster("id", 4, full=True)
    table.optimize.maintain()
    before = table.checkout_version(table.version - 1)
    table.delete("id = 3")
    with pytest.raises(OSError):
        before.restore()
    assert versions(table) == [table.version - 1, table.version]
    found = lance.dataset(uri).to_table(filter="id >= 2").sort_by("id")
    assert found["id"].to_pylist() == [2, 4, 5, 6, 7, 8, 9]


# Explaining, thinning and expiring


def test_an_explanation_names_what_pylance_names(eventful):
    Path(eventful, "data", "stray.lance").write_text("x")
    before = files(eventful)

    def explain(library, **options):
        table = library.dataset(eventful)
        told = table.explain_cleanup_old_versions(NOW, delete_unverified=True, **options)
        named = sorted((f.path, f.kind, f.unverified, f.size_bytes) for f in told.candidate_files)
        counts = pennon.CleanupStats.__annotations__.keys() - {"files_deferred"}  # That is ours.
        stats = {name: getattr(told.stats, name) for name in counts}
        cut = told.candidate_files_truncated
        facts = told.read_version, stats, cut, told.candidate_file_limit, len(told.warnings)
        return len(named) if cut else named, facts

    for options in [{}, {"include_files": True}, {"include_files": True, "max_files": 2}]:
        assert explain(pennon, **options) == explain(lance, **options)
    assert files(eventful) == before
    named, _ = explain(pennon, include_files=True)
    pennon.dataset(eventful).cleanup_old_versions(NOW, delete_unverified=True)
    assert {f"{eventful}/{path}" for path in before - files(eventful)} == {
        f"/{path}" for path, *_ in named
    }


def varint(number):
    groups = [number >> shift & 127 for shift in range(0, 35, 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


@pytest.fixture
def aged(uri):
    """Versions that were committed 9 hours apart, until a day ago. pylance's have no checksum."""
    table = lance.write_dataset(ROWS, uri)
    for _ in range(19):
        table.insert(ROWS.slice(0, 1))
    for each in table.versions():
        path = Path(uri, "_versions", f"{2**64 - 1 - each['version']}.manifest")
        then = int(time.time()) - 3600 * (24 + 9 * (20 - each["version"]))
        stamp = b"\x08" + varint(int(each["timestamp"].timestamp()))
        assert path.read_bytes().count(stamp) == 1
        path.write_bytes(path.read_bytes().replace(stamp, b"\x08" + varint(then)))
        os.utime(path, (then, then))
    return uri


@pytest.mark.parametrize(
    "clean",
    [
        lambda lib, t: t.cleanup_old_versions(keep_one=lib.KeepOne(DAY)),
        lambda lib, t: t.cleanup_old_versions(6.1 * DAY, keep_one=lib.KeepOne(DAY, 2.5 * DAY)),
        lambda lib, t: t.cleanup_old_versions(
            policy=lib.CleanupPolicy(
                [lib.KeepOne(DAY), lib.KeepOne(2 * DAY, 4 * DAY), lib.RemoveAll(7.5 * DAY)]
            )
        ),
        lambda lib, t: t.expire_versions(3 * DAY),
        lambda lib, t: t.expire_versions(3 * DAY, 7),
        lambda lib, t: t.expire_versions(3 * DAY, keep_one_per=DAY),
        lambda lib, t: t.expire_versions(before_version=12, keep_one_per=DAY),
    ],
)
def test_old_history_is_thinned_as_by_pylance(aged, clean):
    ours, theirs = copies(aged)
    clean(pennon, ours)
    clean(lance, theirs)
    assert versions(ours) == versions(theirs) and len(versions(ours)) < 20
    assert lance.dataset(aged).count_rows() == 29


def test_expiry_leaves_data_and_tagged_versions(eventful):
    pennon.dataset(eventful).tags.create("kept", 2)

    def expire(table):
        with pytest.raises(OSError, match="tagged"):
            table.expire_versions(before_version=4)
        yield table.expire_versions().versions_removed
        plan = table.explain_expire_versions(before_version=4, error_if_tagged_old_versions=False)
        yield plan.versions, plan.tagged_but_kept, plan.stats.versions_retained, versions(table)
        for first_kept in (2, 5):
            done = table.expire_versions(None, first_kept, error_if_tagged_old_versions=False)
            yield done.versions_removed, done.versions_retained, versions(table)
        yield {path for path in files(table.uri) if not path.startswith("_transactions")}

    ours, theirs = copies(eventful)
    assert list(expire(ours)) == list(expire(theirs))


@pytest.mark.parametrize(
    "options",
    [
        {"keep_one": pennon.KeepOne(DAY, HOUR)},
        {"keep_one": pennon.KeepOne(NOW)},
        {"policy": pennon.CleanupPolicy([])},
        {"policy": pennon.CleanupPolicy(), "older_than": NOW},
        {"policy": pennon.CleanupPolicy([pennon.RemoveAll(NOW), pennon.KeepOne(DAY)])},
        {"policy": pennon.CleanupPolicy([pennon.KeepOne(DAY, 3 * DAY), pennon.RemoveAll(NOW)])},
        {"older_than": NOW, "delete_rate_limit": 0},
    ],
)
def test_wrong_rules_remove_nothing(eventful, options):
    with pytest.raises(ValueError):
        pennon.dataset(eventful).cleanup_old_versions(**options)
    assert versions(pennon.dataset(eventful)) == [1, 2, 3, 4, 5]


# Files


def test_the_lists_of_files_are_those_of_pylance(eventful):
    def listed(library):
        table, calls = library.dataset(eventful), []
        tracked = table.tracked_files(min_version=2, progress=lambda done, _: calls.append(done))
        for rows in (table.all_files().read_all(), tracked.read_all()):
            yield rows.schema, sorted(tuple(row.values()) for row in rows.to_pylist())
        yield calls

    assert list(listed(pennon)) == list(listed(lance))


def test_a_copy_of_the_tracked_files_is_a_table(uri, tmp_path):
    table = pennon.write_dataset(ROWS, uri, max_rows_per_file=5)
    table.create_scalar_index("id", "BTREE")
    table.optimize.recluster("zone", 4)
    table.delete("id = 3")
    paths = table.tracked_files(min_version=table.version).read_all()["path"].to_pylist()
    assert any(path.startswith("_fri/") for path in paths)
    for path in paths:
        (tmp_path / "copy" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(uri, path), tmp_path / "copy" / path)
    for library in (pennon, lance):
        found = library.dataset(tmp_path / "copy").to_table(filter="id < 5").sort_by("id")
        assert found["id"].to_pylist() == [0, 1, 2, 4]


def test_drop_removes_the_table_and_follows_no_link(eventful, tmp_path):
    neighbour = pennon.write_dataset(ROWS, f"{eventful}2")
    Path(eventful, "link").symlink_to(neighbour.uri)
    Path(eventful, "notes", "empty").mkdir(parents=True)
    Path(eventful, "_versions", f"{2**64 - 6}.manifest").write_text("damaged")
    pennon.LanceDataset.drop(eventful)
    assert list(tmp_path.iterdir()) == [Path(neighbour.uri)]
    assert lance.dataset(neighbour.uri).to_table() == ROWS
    with pytest.raises(FileNotFoundError):
        pennon.LanceDataset.drop(eventful)
    pennon.LanceDataset.drop(eventful, ignore_not_found=True)


@pytest.mark.parametrize("library", [pennon, lance])
def test_drop_refuses_what_is_no_table(uri, tmp_path, library):
    pennon.write_dataset(ROWS, uri)
    (tmp_path / "fake" / "_versions").mkdir(parents=True)
    (tmp_path / "fake" / "_versions" / "1.manifest").write_text("no manifest")
    before = files(tmp_path)
    for place in (tmp_path, Path(uri, "data"), tmp_path / "fake"):
        with pytest.raises(ValueError):
            library.LanceDataset.drop(place, ignore_not_found=True)
    assert files(tmp_path) == before


def test_a_cleanup_counts_what_it_leaves_to_another(tmp_path):
    for _ in range(2):
        table = pennon.write_dataset(pa.table({"id": [1]}), tmp_path, mode="overwrite")
    (tmp_path / "_versions/.tmp-pin-cleanup-a").touch()
    done = table.cleanup_old_versions(retain_versions=1)
    assert (done.old_versions, done.data_files_removed, done.files_deferred) == (1, 0, 2)


def test_the_history_passes_over_versions_that_go_while_it_is_read(tmp_path, monkeypatch):
    for _ in range(3):
        table = pennon.write_dataset(pa.table({"id": [1]}), tmp_path, mode="append")
    listed = table._table.versions()
    table.cleanup_old_versions(retain_versions=2)
    monkeypatch.setattr(type(table._table), "versions", lambda _: listed)
    assert [each["version"] for each in table.versions()] == [2, 3]
    assert [each.read_version for each in table.get_transactions()] == [2, 1]
