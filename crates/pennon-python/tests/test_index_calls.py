"""The index calls: their shapes and refusals beside those of pylance, and our own options."""

import dataclasses
import pickle
import threading

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import file_digests, ids
from kit.indexed import coverage, index_types, scan_with_stats

pytestmark = [pytest.mark.pennon_only, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

DATA = pa.table(
    {
        "id": range(400),
        "word": [f"w{n % 7} zorb" for n in range(400)],
        "tags": [[f"t{n % 3}"] for n in range(400)],
        "point": [{"x": n % 11} for n in range(400)],
    }
)
COLUMNS = {
    "BTREE": "id",
    "BITMAP": "word",
    "LABEL_LIST": "tags",
    "ZONEMAP": "point.x",
    "INVERTED": "word",
}


@pytest.fixture
def ours(uri):
    return pennon.write_dataset(DATA, uri, max_rows_per_file=100)


def plain(value, like):
    """The attributes of `value` that pylance's object has, in types that compare."""
    if isinstance(like, list):
        return [plain(*pair) for pair in zip(value, like, strict=True)]
    if isinstance(like, dict):
        assert value.keys() == like.keys()
        return {key: plain(value[key], like[key]) for key in like}
    if isinstance(like, lance.bitmap.Bitmap):
        return set(value)
    if type(like).__module__.startswith("lance"):
        names = [name for name in dir(like) if not name.startswith("_")]
        return {name: plain(getattr(value, name), getattr(like, name)) for name in names}
    return value


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "lance"])
def test_reports_equal_those_of_pylance(ours, uri, builder, kind):
    assert not ours.has_index
    builder.dataset(uri).create_scalar_index(COLUMNS[kind], kind)
    ours.insert(DATA.slice(0, 30))
    ours.delete("id = 7")
    for report in [
        lambda table: table.has_index,
        lambda table: table.describe_indices(),
        lambda table: table.list_indices(),
        lambda table: table.stats.index_stats(f"{COLUMNS[kind]}_idx"),
        lambda table: table.stats.dataset_stats(50),
        lambda table: table.read_transaction(2).operation,
    ]:
        expected = report(lance.dataset(uri))
        assert plain(report(pennon.dataset(uri)), expected) == plain(expected, expected)


def test_other_types_are_listed_and_can_be_dropped(ours, uri):
    lance.dataset(uri).create_scalar_index("word", "NGRAM")
    ours.checkout_latest()
    (index,) = ours.describe_indices()
    assert (index.index_type, index.num_rows_indexed) == ("NGram", 400) and index.unusable
    assert ours.stats.index_stats("word_idx")["segments"] == [{}]
    ours.drop_index("word_idx")
    assert not lance.dataset(uri).has_index


def segment(table, column="id", kind="BTREE", fragment_ids=(0,), **options):
    options = {"name": "other", "fragment_ids": list(fragment_ids), **options}
    return table.create_index_uncommitted(column, kind, **options)


def commit(table, *segments, column="id"):
    return table.commit_existing_index_segments("id_idx", column, list(segments))


REFUSALS = {
    "no_column": lambda t: t.create_scalar_index("absent", "BTREE"),
    "no_member": lambda t: t.create_scalar_index("point.y", "BTREE"),
    "no_type": lambda t: t.create_scalar_index("id", "HASH"),
    "two_columns": lambda t: t.create_scalar_index(["id", "word"], "BTREE"),
    "list_in_btree": lambda t: t.create_scalar_index("tags", "BTREE"),
    "number_as_labels": lambda t: t.create_scalar_index("id", "LABEL_LIST"),
    "number_as_text": lambda t: t.create_scalar_index("id", "INVERTED"),
    "name_taken": lambda t: t.create_scalar_index("id", "BTREE", replace=False),
    "name_of_another_column": lambda t: t.create_scalar_index("word", "BTREE", name="id_idx"),
    "fragments_without_a_commit": lambda t: t.create_scalar_index("id", "BTREE", fragment_ids=[0]),
    "no_fragments_given": lambda t: t.create_index_uncommitted("id", "BTREE", name="other"),
    "segment_of_a_taken_name": lambda t: segment(t, name="id_idx"),
    "unknown_fragment": lambda t: segment(t, fragment_ids=[9]),
    "no_segments": commit,
    "part_of_a_segment": lambda t: commit(t, segment(t)),
    "same_segment_twice": lambda t: commit(t, *[segment(t, fragment_ids=range(4))] * 2),
    "segment_of_another_column": lambda t: commit(t, segment(t, "word")),
    "commit_on_no_column": lambda t: commit(t, segment(t), column="absent"),
    "merge_of_two_types": lambda t: t.merge_existing_index_segments(
        [segment(t), segment(t, kind="BITMAP", fragment_ids=[1])]
    ),
    "drop_unknown": lambda t: t.drop_index("absent"),
    "statistics_of_unknown": lambda t: t.index_statistics("absent"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_have_the_class_of_pylance(ours, uri, name):
    ours.create_scalar_index("id", "BTREE")
    with pytest.raises((ValueError, RuntimeError, KeyError, TypeError)) as theirs:
        REFUSALS[name](lance.dataset(uri))
    with pytest.raises(theirs.type):
        REFUSALS[name](ours)
    assert ours.latest_version == 2


def test_arguments_are_never_ignored(ours):
    for kind, name, value in [
        ("BTREE", "index_uuid", "644d8e43-ae9a-49a3-94de-3a3219b91bbc"),
        ("INVERTED", "document_granularity", "list_element"),
        ("INVERTED", "split_identifiers", True),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            ours.create_scalar_index("word", kind, **{name: value})
    with pytest.raises(TypeError, match="stem"):
        ours.create_scalar_index("word", "BTREE", stem=False)
    with pytest.raises(NotImplementedError, match="max_rows_per_segment"):
        ours.optimize.optimize_indices(max_rows_per_segment=10)
    with pytest.raises(TypeError, match="Index"):
        commit(ours, "a segment")
    assert ours.latest_version == 1


def test_settings_and_default_names(ours, uri):
    ours.create_scalar_index("id", pennon.indices.IndexConfig("btree", {"zone_size": 50}))
    ours.create_scalar_index("id", "ZONEMAP", rows_per_zone=25)
    ours.create_scalar_index("word", "FTS", format_version="v1", max_token_length=None)
    statistics = lance.dataset(uri).stats.index_stats
    assert statistics("id_idx")["segments"][0]["num_pages"] == 8
    assert statistics("id_idx_2")["segments"] == [{"num_zones": 16, "rows_per_zone": 25}]
    text = ours.describe_indices()[2]
    assert (text.segments[0].index_version, text.details["max_token_length"]) == (1, None)


@pytest.mark.parametrize("finisher", [pennon, lance], ids=["pennon", "lance"])
def test_an_untrained_index_replaces_and_is_filled_later(ours, uri, finisher):
    ours.create_scalar_index("id", "BTREE")
    ours.create_scalar_index("id", "BTREE", train=False)
    assert coverage(ours, "id_idx") == [[]]
    assert ours.count_rows("id < 5") == 5
    finisher.dataset(uri).optimize.optimize_indices()
    assert coverage(pennon.dataset(uri), "id_idx") == [[0, 1, 2, 3]]


def test_an_empty_table_takes_a_plain_index(uri):
    table = pennon.write_dataset(DATA.slice(0, 0), uri)
    table.create_scalar_index("id", "BTREE")
    table.insert(DATA)
    table.optimize.optimize_indices()
    assert coverage(lance.dataset(uri), "id_idx") == [[0]]


def test_pylance_adds_segments_only_to_an_index_of_addresses(uri):
    table = pennon.write_dataset(DATA, uri, max_rows_per_file=100, enable_stable_row_ids=True)
    table.build_index("id", "BTREE", fragment_ids=[0])
    theirs = lance.dataset(uri)
    with pytest.raises(ValueError, match="mixes"):
        commit(theirs, segment(theirs, fragment_ids=[1]))
    table.drop_index("id_idx")
    table.build_index("id", "BTREE", fragment_ids=[0], addresses=True)
    theirs = lance.dataset(uri)
    assert coverage(commit(theirs, segment(theirs, fragment_ids=[1])), "id_idx") == [[0], [1]]


def test_segments_of_both_libraries_merge_and_commit(ours, uri):
    parts = [segment(ours), segment(lance.dataset(uri), fragment_ids=[2])]
    merged = pickle.loads(pickle.dumps(ours.merge_existing_index_segments(parts)))
    assert (merged.fragment_ids, ours.latest_version) == ({0, 2}, 1)
    assert commit(ours, merged) is ours
    found, stats = scan_with_stats(lance.dataset(uri), filter="id IN (3, 150, 203)")
    assert ids(found) == [3, 150, 203] and stats.indices_loaded > 0


def test_create_index_operation(ours, uri):
    def apply(table, new, removed):
        operation = pickle.loads(pickle.dumps(pennon.LanceOperation.CreateIndex(new, removed)))
        return pennon.LanceDataset.commit(table, operation, table.version)

    first = dataclasses.replace(segment(ours, fragment_ids=[0, 1]), name="chosen")
    table = apply(ours, [first], [])
    assert coverage(lance.dataset(uri), "chosen") == [[0, 1]]
    assert table.read_transaction(2).operation.new_indices[0].uuid == first.uuid
    table = apply(table, [segment(table, kind="BITMAP")], [first])
    assert index_types(lance.dataset(uri)) == {"other": "BITMAP"}


def test_create_index_operation_distrusts_its_segments(ours, uri):
    def apply(new):
        return pennon.LanceDataset.commit(ours, pennon.LanceOperation.CreateIndex([new], []), 2)

    early = segment(ours, "word", fragment_ids=[0, 1])
    patch = ours.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
    patch.execute([{"id": 3, "word": "new"}])
    with pytest.raises(FileNotFoundError):
        apply(dataclasses.replace(early, uuid="644d8e43-ae9a-49a3-94de-3a3219b91bbc"))
    table = apply(early)
    assert coverage(table, "other") == [[1]]
    assert ids(table.to_table(filter="word = 'new'")) == [3]


def test_progress_arrives_on_the_calling_thread(ours):
    events, threads = [], set()

    def note(event):
        events.append(event)
        threads.add(threading.get_ident())

    ours.build_index("id", "BTREE", fragment_group_size=1, progress_callback=note)
    assert threads == {threading.get_ident()}
    assert [events[0].event, events[-1].event, events[-1].completed] == ["start", "complete", 400]


def test_an_exception_in_the_callback_stops_the_build(ours, uri):
    with pytest.raises(ZeroDivisionError):
        ours.create_scalar_index("id", "BTREE", progress_callback=lambda _: 1 / 0)
    assert ours.latest_version == 1


def test_scans_say_what_they_use(ours, uri):
    ours.build_index("id", "BTREE", fragment_ids=[0, 1])
    assert "id_idx" in ours.scanner(filter="id = 3").explain_plan()
    _, stats = scan_with_stats(pennon.dataset(uri), filter="id = 3")
    assert stats.indices_loaded == 1 and stats.all_counts["index_bytes_read"] > 0
    for options in [{"use_scalar_index": False}, {"ignored_scalar_indices": ["id_idx"]}]:
        found, stats = scan_with_stats(ours, filter="id = 3", **options)
        assert (ids(found), stats.indices_loaded) == ([3], 0)


@pytest.mark.parametrize("budget", [None, 0])
def test_index_cache_size(ours, uri, budget):
    ours.create_scalar_index("id", "BTREE")
    table = pickle.loads(pickle.dumps(pennon.dataset(uri, index_cache_size_bytes=budget)))
    for _ in range(2):
        _, stats = scan_with_stats(table, filter="id = 3")
        table.session().size_bytes()
    assert (stats.all_counts["index_reads"] == 0) == (budget is None)


def test_optimize_takes_names(ours, uri):
    ours.build_index("id", "BTREE", fragment_ids=[0])
    ours.build_index("word", "BITMAP", fragment_ids=[0])
    files = file_digests(uri, "_indices")
    ours.optimize.optimize_indices(index_names=[])
    assert file_digests(uri, "_indices") == files
    ours.optimize.optimize_indices(index_names=["id_idx"], num_indices_to_merge=0)
    assert (coverage(ours, "id_idx"), coverage(ours, "word_idx")) == ([[0], [1, 2, 3]], [[0]])
    ours.optimize.optimize_indices(retrain=True)
    assert coverage(ours, "id_idx") == coverage(ours, "word_idx") == [[0, 1, 2, 3]]
