"""The same calls, made of pennon and of pylance, give the same results."""

import importlib
import pickle
import random
import shutil
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import assert_same, assert_same_rows, rejected

pytestmark = pytest.mark.pennon_only

ROWS = 600
TABLE = pa.table(
    {
        "id": range(ROWS),
        "score": [[None, float("nan"), -1.5, n / 7, -0.0, 0.0][n % 6] for n in range(ROWS)],
        "text": [None if n % 13 == 0 else f"red {n * 37 % 50} fox" for n in range(ROWS)],
        "point": [{"x": n % 4, "y": -n} for n in range(ROWS)],
        "labels": [[n % 3, n % 5] for n in range(ROWS)],
    }
)


def part(library, name):
    return importlib.import_module(f"{library.__name__}.{name}")


@pytest.fixture
def both(tmp_path):
    """Calls `call(library, table)` with each library on its own copy of one table."""
    table = pennon.write_dataset(TABLE, tmp_path / "pennon", max_rows_per_file=100)
    table.delete("id % 10 = 3")
    shutil.copytree(tmp_path / "pennon", tmp_path / "lance")
    return lambda call: [call(lib, lib.dataset(tmp_path / lib.__name__)) for lib in (pennon, lance)]


def as_pylance_reads(table):
    return lance.dataset(table.uri).to_table()


@pytest.mark.parametrize(
    "keys",
    [
        [("score",), ("id",)],
        [("score", False), ("id", False)],
        [("text", False, True), ("point.y",)],
        [("labels",), ("point.x", False), ("id",)],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": ["id"], "filter": "point.x > 0", "limit": 40, "offset": 25},
        {"columns": {"twice": "id * 2"}, "with_row_id": True, "limit": 3},
        {"filter": "id < 0"},
    ],
    ids=str,
)
def test_order_by(both, keys, options):
    def call(library, table):
        order = [part(library, "dataset").ColumnOrdering(*key) for key in keys]
        return table.to_table(order_by=order, **options)

    ours, theirs = both(call)
    assert repr(ours.to_pydict()) == repr(theirs.to_pydict())


def test_order_by_in_fragments_and_batches(both):
    def call(library, table):
        order = [part(library, "dataset").ColumnOrdering("point.y")]
        some = [table.get_fragment(n) for n in (4, 0, 1)]
        scanner = table.scanner(fragments=some, order_by=["point.y"], batch_size=64, offset=5)
        assert max(map(len, scanner.to_batches())) == 64
        return pa.concat_tables([scanner.to_table(), some[0].to_table(order_by=order)])

    assert_same(*both(call))


def test_a_sorted_limit_reads_the_other_columns_of_its_rows_only(uri):
    rows = {"key": range(5000), "wide": [random.randbytes(1000) for _ in range(5000)]}
    costs, descending = [], [part(pennon, "dataset").ColumnOrdering("key", ascending=False)]
    table = pennon.write_dataset(rows, uri)
    last = table.to_table(order_by=descending, limit=2, scan_stats_callback=costs.append)
    assert last["wide"].to_pylist() == rows["wide"][:-3:-1]
    assert costs[0].bytes_read < 200_000


def test_wrong_orders_are_refused(both):
    def call(_, table):
        with rejected():
            table.to_table(order_by=["absent"])
        with pytest.raises(TypeError):
            table.to_table(order_by=[("id", "descending")])

    both(call)


def test_a_search_of_neighbouring_fragments(both):
    def call(library, table):
        table.create_scalar_index("text", "INVERTED")
        fragments, options = table.get_fragments(), {"full_text_query": "7", "prefilter": True}
        if library is pennon:
            assert table.scanner(fragments=[], **options).count_rows() == 0
            with pytest.raises(NotImplementedError, match="fragments"):
                table.to_table(fragments=fragments[::2], **options)
        return table.scanner(["id"], fragments=fragments[1:4], **options).to_table()["id"]

    ours, theirs = both(call)
    assert sorted(ours.to_pylist()) == sorted(theirs.to_pylist()) != []


def test_a_merge_takes_keys_of_another_width_and_dictionaries(uri):
    table = pennon.write_dataset({"id": [1, 2, 3], "code": list("abc")}, uri)
    names = pa.array(["x", "y"]).dictionary_encode()
    table.merge({"id": pa.array([3, 1], pa.int8()), "name": names}, "id")
    table.merge({"code": pa.array(["b"], pa.large_string()), "pair": [{"n": 1}]}, "code")
    table.merge(pa.table({"id": [1], "none": [1]})[:0], "id")
    assert as_pylance_reads(table).drop_columns(["id", "code"]).to_pydict() == {
        "name": ["y", None, "x"],
        "pair": [None, {"n": 1}, None],
        "none": [None] * 3,
    }


def test_an_uncommitted_merge_that_changes_nothing(both):
    def call(library, table):
        merge = table.merge_insert("id").when_not_matched_insert_all()
        transaction, counts = merge.execute_uncommitted(TABLE[:2])
        return library.LanceDataset.commit(table.uri, transaction).count_rows(), counts

    ours, theirs = both(call)
    assert ours == theirs


def test_scanner_builder(both):
    def call(library, table):
        builder = part(library, "dataset").ScannerBuilder(table).columns(["id"]).filter("id > 50")
        builder = builder.with_fragments(table.get_fragments()[:3]).order_by(["point.y"])
        return builder.with_row_id().limit(9).offset(2).to_scanner().to_table().to_pydict()

    ours, theirs = both(call)
    assert ours == theirs


def test_plans_are_analyzed_and_nothing_is_written(both):
    def call(_, table):
        report = table.scanner(filter="id < 50").analyze_plan()
        assert "output_rows=45" in report and "bytes_read=" in report
        merge = table.merge_insert("id").when_matched_update_all()
        assert "id" in merge.explain_plan()
        return merge.analyze_plan(TABLE[:10]), table.latest_version

    (report, version), (_, theirs) = both(call)
    assert "num_updated_rows=9" in report and version == theirs


def test_pandas_and_sessions(both):
    def call(_, table):
        fragment = table.get_fragment(1)
        frames = [
            table.to_pandas(
                ["id", "text"], "id > 9", 20, order_by=["point.y"], categories=["text"]
            ),
            fragment.to_pandas(["id"], limit=4, with_row_address=True),
        ]
        taken = fragment.open_session(["id"], with_row_address=True).take([2, 5])
        return [each.to_string() + str(each.dtypes) for each in frames], taken.to_pydict()

    ours, theirs = both(call)
    assert ours == theirs


@pytest.mark.parametrize(
    ("left", "keys"),
    [
        ("id", [5, 3, 599, 1000]),
        ("text", ["red 0 fox", None, "", "red 7 fox"]),
        ("_rowid", [0, 9, 7, 4]),
    ],
)
@pytest.mark.parametrize("by_fragment", [False, True])
def test_merge(both, left, keys, by_fragment):
    keys = pa.array(keys, pa.uint64() if left == "_rowid" else None)
    data = pa.table({"key": keys, "name": ["a", None, "c", "d"], "list": [[1], [], None, [2, 3]]})

    def call(library, table):
        if by_fragment:
            merged = [each.merge(data, left, "key") for each in table.get_fragments()]
            operation = library.LanceOperation.Merge([each for each, _ in merged], merged[0][1])
            library.LanceDataset.commit(table.uri, operation, read_version=table.version)
        else:
            table.merge(data.to_reader(max_chunksize=3), left, "key")
        return as_pylance_reads(table)

    assert_same(*both(call))


@pytest.mark.parametrize(
    "data",
    [
        {"id": [1, 1], "new": [1, 2]},
        {"id": [1], "score": [1.0]},
        {"other": [1], "new": [1]},
        {"id": ["one"], "new": [1]},
    ],
    ids=str,
)
def test_wrong_merges_commit_nothing(both, data):
    def call(_, table):
        with rejected():
            table.merge(pa.table(data), "id")
        return table.latest_version

    assert both(call) == [2, 2]


@pytest.mark.parametrize("mode", ["rewrite_rows", "rewrite_columns"])
def test_execute_uncommitted(both, mode):
    data = pa.table({"id": [1, 3, 250, 900], "text": list("abcd")})

    def call(library, table):
        merge = table.merge_insert("id").when_matched_update_all().write_mode(mode)
        if mode == "rewrite_rows":
            merge = merge.when_not_matched_insert_all()
        transaction, counts = merge.execute_uncommitted(data)
        assert table.latest_version == transaction.read_version == 2
        library.LanceDataset.commit(table.uri, pickle.loads(pickle.dumps(transaction)))
        return as_pylance_reads(table), counts

    (ours, our_counts), (theirs, their_counts) = both(call)
    assert_same_rows(ours, theirs)
    assert our_counts == their_counts


@pytest.mark.parametrize("library", [pennon, lance], ids=["pennon", "lance"])
def test_uncommitted_merges_keep_row_ids_and_collide_on_a_new_primary_key(library, uri):
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    schema = pa.schema([key, ("n", pa.int64())])
    rows = pa.table([[1, 2], [0, 0]], schema=schema)
    table = library.write_dataset(rows, uri, enable_stable_row_ids=True)
    assert [each.name() for each in table.lance_schema.unenforced_primary_key()] == ["id"]
    assert table.lance_schema.field_case_insensitive("N").id() == 1

    def upsert(*ids):
        merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        return merge.execute_uncommitted(pa.table([list(ids), [1] * len(ids)], schema=schema))[0]

    first, same, other = upsert(2, 7), upsert(7), upsert(8)
    library.LanceDataset.commit(uri, first)
    with pytest.raises(OSError, match=r"(?i)conflict|same keys"):
        library.LanceDataset.commit(uri, same)
    done = library.LanceDataset.commit(uri, other).to_table(["id", "_rowid"]).sort_by("id")
    assert done.to_pydict() == {"id": [1, 2, 7, 8], "_rowid": [0, 1, 2, 3]}


def test_update_columns_from_stream(both):
    def call(library, table):
        fragment = table.get_fragment(2)
        data = fragment.to_table({"id": "-id"}, with_row_address=True)
        for wrong in (data[1:], data[:-1], pa.concat_tables([data, data[:1]])):
            with rejected():
                fragment.update_columns_from_stream(wrong)
        updated, fields = fragment.update_columns_from_stream(data.to_reader(max_chunksize=7))
        operation = library.LanceOperation.Update(
            updated_fragments=[updated], fields_modified=fields
        )
        library.LanceDataset.commit(table.uri, operation, read_version=table.version)
        return as_pylance_reads(table)

    assert_same(*both(call))


def test_commit_batch_and_transaction_properties(both):
    def call(library, table):
        write = library.fragment.write_fragments
        appends = [write(TABLE[n : n + 5], table, return_transaction=True) for n in (0, 50)]
        done = library.LanceDataset.commit_batch(table, appends)
        assert len(done["merged"].operation.fragments) == 2
        with rejected():
            library.LanceDataset.commit_batch(table, [])
        done["dataset"].insert(TABLE[:1], transaction_properties={"job": "7"})
        made = lance.dataset(table.uri).read_transaction(4)
        return as_pylance_reads(table), made.transaction_properties

    (ours, properties), (theirs, expected) = both(call)
    assert_same(ours, theirs)
    assert properties == expected == {"job": "7"}


def test_versions_and_sizes(both):
    def call(library, table):
        version = {key: table.get_version()[key] for key in ("version", "timestamp", "metadata")}
        sizes = [(each.id, each.bytes_on_disk) for each in table.stats.data_stats().fields]
        fractions = [library.IndexProgress("progress", "", 1, n).fraction for n in (4, 0, None)]
        return version, table.count_versions(), table.version_refs(), sizes, fractions

    ours, theirs = both(call)
    assert ours == theirs


def test_validate(both):
    def call(_, table):
        assert table.validate() is None and table.get_fragment(1).validate() is None
        Path(table.uri, "data", table.get_fragment(1).data_files()[0].path).unlink()

    def damaged(_, table):
        for each in (table, table.get_fragment(1)):
            with rejected():
                each.validate()

    both(call)
    both(damaged)


@pytest.mark.parametrize(
    ("column", "kind", "query"),
    [
        ("id", "BTREE", {"filter": "id = 77"}),
        ("id", "BTREE", {"filter": "id < 700"}),
        ("id", "ZONEMAP", {"filter": "id = 77"}),
        ("text", "BITMAP", {"filter": "text = 'red 7 fox' OR text IS NULL"}),
        ("labels", "LABEL_LIST", {"filter": "array_has_any(labels, [4])"}),
        ("text", "INVERTED", {"full_text_query": '"red 7"'}),
    ],
)
def test_a_prewarmed_index_is_not_read_again(both, column, kind, query):
    def call(library, table):
        settings = {"with_position": True} if kind == "INVERTED" else {}
        table.create_scalar_index(column, kind, "it", **settings)
        with pytest.raises(RuntimeError):
            table.prewarm_index("absent")
        expected = table.to_table(["id"], **query)["id"].to_pylist()

        warm = pennon.dataset(table.uri)
        warm.prewarm_index("it", **settings)
        size, costs = warm.session().index_cache_size_bytes(), []
        found = warm.to_table(["id"], scan_stats_callback=costs.append, **query)
        assert sorted(found["id"].to_pylist()) == sorted(expected) != []
        assert size > 0 and costs[0].all_counts["index_reads"] == 0

    both(call)


def test_global_buffers_and_late_metadata(writer, reader, uri):
    with part(writer, "file").LanceFileWriter(uri) as file:
        assert file.add_global_buffer(b"early") == 1
        file.add_schema_metadata("a", "early")
        file.write_batch(TABLE)
        assert file.add_global_buffer(b"late" * 5000) == 2
        file.add_schema_metadata("b", "late")
    read = part(reader, "file").LanceFileReader(uri)
    assert [read.read_global_buffer(n) for n in (1, 2)] == [b"early", b"late" * 5000]
    ours, theirs = read.metadata(), part(lance, "file").LanceFileReader(uri).metadata()
    assert ours.schema.metadata == {b"a": b"early", b"b": b"late"}
    places = [[(b.position, b.size) for b in each.global_buffers] for each in (ours, theirs)]
    assert places[0] == places[1]
    assert ours.num_global_buffer_bytes == theirs.num_global_buffer_bytes
    assert read.read_all().to_table().num_rows == ROWS
    assert part(reader, "file").stable_version() == part(lance, "file").stable_version()
    with rejected():
        read.read_global_buffer(3)


@pytest.mark.parametrize("filter", [None, "id % 3 > 0"])
@pytest.mark.parametrize(
    "name", ["FullScanSampler", "ShardedFragmentSampler", "ShardedBatchSampler"]
)
def test_samplers(both, name, filter):
    def read(sampler, table):
        batches = sampler(table, batch_size=32, columns=["id"], filter=filter)
        return [n for batch in batches for n in batch["id"].to_pylist()]

    def call(library, table):
        kind = getattr(part(library, "sampler"), name)
        if name == "FullScanSampler":
            return read(kind(), table)
        shuffled = [n for rank in range(3) for n in read(kind(rank, 3, True, 5), table)]
        assert shuffled != sorted(shuffled) == table.to_table(["id"], filter)["id"].to_pylist()
        return [read(kind(rank, 3), table) for rank in range(3)]

    ours, theirs = both(call)
    assert ours == theirs


def test_rare_arguments(both):
    def call(library, table):
        frame = table.scanner(["id"], limit=3).to_pandas(blob_mode="lazy")
        drawn = part(library, "sampler").maybe_sample(table, 3, {"next": "id + 1"})
        segment = table.create_index_uncommitted("id", "BTREE", fragment_ids=[1], pq_codebook=None)
        meta = part(library, "fragment").RowIdMeta.from_dict(dict={"Inline": [10, 4, 10, 2, 16, 3]})
        return (
            frame.to_string(),
            {name for batch in drawn for name in batch.schema.names},
            set(segment.fragment_ids),
            meta.from_json(json=meta.json()).asdict(),
        )

    ours, theirs = both(call)
    assert ours == theirs


def test_samples(both):
    def call(library, table):
        def draw(n, **options):
            batches = part(library, "sampler").maybe_sample(table, n, "id", 16, **options)
            return [n for batch in batches for n in batch["id"].to_pylist()]

        if library is pennon:
            assert len({n for n in draw(40, filt="id >= 500") if n >= 500}) == 40
        random.seed(1)
        return table.sample(9, ["id"]).num_rows, len(set(draw(50))), draw(ROWS)

    ours, theirs = both(call)
    assert ours == theirs
