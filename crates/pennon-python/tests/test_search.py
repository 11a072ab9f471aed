"""Full-text search gives pylance's rows and scores, and only rows that are current."""

import functools
import operator
import random
import shutil

import lance
import lance.query
import pyarrow as pa
import pytest

import pennon
import pennon.query
from pennon.query import BooleanQuery, MatchQuery, MultiMatchQuery, Occur, PhraseQuery

pytestmark = pytest.mark.pennon_only

WORDS = ["zorb", "kavk", "dexx", "mupp", "zork", "korb", "zorbk", "żorb", "the", "Running"]
WORDS += [f"w{number}x" for number in range(40)]
ROWS = 3000


def make_rows(start, count):
    rng = random.Random(start)
    weights = [1 / (rank + 1) for rank in range(len(WORDS))]

    def text(most):
        words = rng.choices(WORDS, weights, k=rng.randrange(most))
        return None if rng.random() < 0.03 else " ".join(words)

    keys = range(start, start + count)
    return pa.table(
        {
            "id": keys,
            "body": [text(30) for _ in keys],
            "title": [text(5) for _ in keys],
            "plain": [text(8) for _ in keys],
        }
    )


def write(path, **options):
    return lance.write_dataset(make_rows(0, ROWS), path, max_rows_per_file=1000, **options)


def scores(dataset, query, **options):
    found = dataset.to_table(columns=["id", "_score"], full_text_query=query, **options)
    values = found["_score"].to_pylist()
    # pylance leaves the rows of a column without an index unsorted.
    assert isinstance(dataset, lance.LanceDataset) or values == sorted(values, reverse=True)
    by_id = dict(zip(found["id"].to_pylist(), values, strict=True))
    assert len(by_id) == len(found)
    return by_id


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-5)


def boolean(q, must=(), should=(), must_not=()):
    parts = [(q.Occur.MUST, must), (q.Occur.SHOULD, should), (q.Occur.MUST_NOT, must_not)]
    return q.BooleanQuery([(occur, query) for occur, queries in parts for query in queries])


def body(q, text, **options):
    return q.MatchQuery(text, "body", **options)


def every(q):
    return q.FullTextOperator.AND


# Each is made from either library's `query` module.
QUERIES = {
    "words": lambda q: body(q, "zorb RUNS w7x"),
    "dict": lambda q: {"query": "dexx w3x", "columns": ["title"]},
    "quoted": lambda q: {"query": '"kavk zorb"', "columns": ["body"]},
    "repeated": lambda q: body(q, "mupp w9x mupp", boost=2.5),
    "and": lambda q: body(q, "zorb mupp w1x", operator=every(q)),
    "fuzzy": lambda q: body(q, "zorc kavv", fuzziness=1),
    "fuzzy_and": lambda q: body(q, "zorc w3y", fuzziness=1, operator=every(q)),
    "fuzzy_prefix": lambda q: body(q, "zorb", fuzziness=2, prefix_length=2),
    "fuzzy_capped": lambda q: body(q, "dexy w1x", fuzziness=1, max_expansions=4),
    "phrase": lambda q: q.PhraseQuery("zorb kavk zorb", "body"),
    "phrase_hole": lambda q: q.PhraseQuery("the dexx the kavk", "body"),
    "phrase_slop": lambda q: q.PhraseQuery("mupp dexx", "body", slop=2),
    "no_index": lambda q: q.MatchQuery("Running the", "plain"),
    "no_index_phrase": lambda q: q.PhraseQuery("zorb the", "plain"),
}
# Beside uncovered rows, pylance scores the indexed rows of these without the others.
COMPOUND = {
    "string": lambda q: "zorb RUNS w7x",
    "multi": lambda q: q.MultiMatchQuery("korb w2x", ["body", "title"], boosts=[1, 0.7]),
    "multi_and": lambda q: q.MultiMatchQuery("korb zorb", ["body", "title"], operator=every(q)),
    "boolean": lambda q: boolean(q, [body(q, "dexx w0x")], [body(q, "w5x")], [body(q, "mupp")]),
    "should": lambda q: body(q, "w11x") | q.PhraseQuery("korb zorb", "body"),
    "two_columns": lambda q: body(q, "zork") & q.MatchQuery("kavk", "title"),
    "not_in_title": lambda q: boolean(q, [], [body(q, "w4x")], [q.MatchQuery("zorb", "title")]),
    "boost": lambda q: q.BoostQuery(body(q, "zorb w6x"), body(q, "mupp"), negative_boost=1.5),
    "boost_columns": lambda q: q.BoostQuery(body(q, "w6x"), q.MatchQuery("zorb", "title")),
}


def check(path, make, **options):
    expected = scores(lance.dataset(path), make(lance.query), **options)
    dataset, query = pennon.dataset(path), make(pennon.query)
    found = scores(dataset, query, **options)
    assert expected
    assert found == close(expected)
    ranked = list(found.items())
    assert list(scores(dataset, query, limit=7, **options).items()) == ranked[:7]
    assert list(scores(dataset, query, limit=5, offset=3, **options).items()) == ranked[3:8]


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("indexed"))
    dataset = write(path)
    dataset.create_scalar_index("body", "INVERTED", with_position=True)
    dataset.create_scalar_index("title", "INVERTED")
    return path


@pytest.fixture(scope="module")
def grown(indexed, tmp_path_factory):
    path = str(shutil.copytree(indexed, tmp_path_factory.mktemp("grown") / "table"))
    lance.write_dataset(make_rows(ROWS, 700), path, mode="append", max_rows_per_file=400)
    lance.dataset(path).delete("id % 7 = 0")
    return path


@pytest.mark.parametrize("name", QUERIES | COMPOUND)
def test_queries_agree_with_pylance(indexed, name):
    check(indexed, (QUERIES | COMPOUND)[name])


@pytest.mark.parametrize("name", QUERIES)
def test_appended_and_deleted_rows(grown, name):
    check(grown, QUERIES[name])


@pytest.mark.parametrize("name", ["string", "phrase", "boolean", "two_columns"])
def test_fast_search_leaves_out_uncovered_rows(grown, name):
    check(grown, (QUERIES | COMPOUND)[name], fast_search=True)


@pytest.mark.parametrize("name", COMPOUND)
def test_scores_do_not_depend_on_coverage(indexed, uri, name):
    rows = make_rows(0, ROWS)
    dataset = lance.write_dataset(rows.slice(0, 1200), uri)
    dataset.create_scalar_index("body", "INVERTED", with_position=True)
    dataset.create_scalar_index("title", "INVERTED")
    lance.write_dataset(rows.slice(1200), uri, mode="append")
    query = COMPOUND[name](pennon.query)
    assert scores(pennon.dataset(uri), query) == scores(pennon.dataset(indexed), query) != {}


@pytest.mark.parametrize("options", [{"format_version": 1}, {"block_size": 256}], ids=str)
def test_other_formats(uri, options):
    write(uri).create_scalar_index("body", "INVERTED", with_position=True, **options)
    for name in ["words", "and", "phrase"]:
        check(uri, QUERIES[name])


@pytest.mark.parametrize("column", ["tags", "page.text"])
def test_members_and_lists(uri, column):
    rows = make_rows(0, 300)
    tags = pa.array([text.split() if text else None for text in rows["title"].to_pylist()])
    page = pa.StructArray.from_arrays([rows["body"].combine_chunks()], ["text"])
    data = pa.table({"id": rows["id"], "tags": tags, "page": page})
    lance.write_dataset(data.slice(0, 200), uri).create_scalar_index(column, "INVERTED")
    lance.write_dataset(data.slice(200), uri, mode="append")
    partly_covered = scores(pennon.dataset(uri), "zorb dexx")
    lance.dataset(uri).optimize.optimize_indices()
    check(uri, lambda q: q.MatchQuery("zorb dexx", column))
    assert scores(pennon.dataset(uri), "zorb dexx") == partly_covered


@pytest.mark.parametrize("where", ["id % 2 = 1", "id % 50 = 1", "id IN (5, 3100)", "id < 0"])
@pytest.mark.parametrize("name", ["string", "two_columns"])
def test_a_prefilter_leaves_the_best_rows_that_pass(grown, name, where):
    dataset, query = pennon.dataset(grown), (QUERIES | COMPOUND)[name](pennon.query)
    passing = set(dataset.to_table(columns=["id"], filter=where)["id"].to_pylist())
    ranked = list(scores(dataset, query).items())
    found = scores(dataset, query, filter=where, prefilter=True, limit=8)
    assert list(found.items()) == [row for row in ranked if row[0] in passing][:8]
    found = scores(dataset, query, filter=where, limit=8)
    assert list(found.items()) == [row for row in ranked[:8] if row[0] in passing]


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "row_ids"])
@pytest.mark.parametrize("optimized", [False, True], ids=["as_built", "optimized"])
def test_changed_rows_are_found_only_as_they_are_now(uri, stable, optimized):
    write(uri, enable_stable_row_ids=stable).create_scalar_index("body", "INVERTED")
    best = ", ".join(map(str, scores(pennon.dataset(uri), "mupp", limit=300)))
    lance.dataset(uri).delete(f"id IN ({best}) AND id % 2 = 0")
    lance.dataset(uri).update({"body": "'quix'"}, where=f"id IN ({best})")
    patch = pa.table({"id": range(1001, 1400, 2), "body": ["quix"] * 200})
    lance.dataset(uri).merge_insert("id").when_matched_update_all().execute(patch)
    if optimized:
        lance.dataset(uri).optimize.optimize_indices(num_indices_to_merge=9)
    dataset = pennon.dataset(uri)
    for word in ["mupp", "quix"]:
        holders = dataset.to_table(columns=["id"], filter=f"body LIKE '%{word}%'")["id"]
        found = scores(dataset, word)
        assert sorted(found) == sorted(holders.to_pylist())
        assert list(scores(dataset, word, limit=10).items()) == list(found.items())[:10]


def test_rows_that_moved_after_the_build(uri):
    write(uri).create_scalar_index("body", "INVERTED", with_position=True)
    lance.dataset(uri).delete("id % 3 = 0")
    query = PhraseQuery("zorb kavk", "body") | MatchQuery("mupp", "body")
    before = scores(pennon.dataset(uri), query)
    lance.dataset(uri).optimize.compact_files(defer_index_remap=True)
    lance.dataset(uri).delete("id % 3 = 1")
    after = scores(pennon.dataset(uri), query, limit=40, fast_search=True)
    assert list(after.items()) == [row for row in before.items() if row[0] % 3 == 2][:40]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"with_row_id": True, "with_row_address": True},
        {"columns": []},
        {"columns": ["_score", "id"], "with_row_id": True},
        {"columns": ["id", "_rowid"]},
        {"columns": ["id"], "disable_scoring_autoprojection": True},
        {"columns": {"both": "_score * 2", "key": "id"}},
        {"columns": ["id"], "filter": "_score > 4 AND id > 10"},
    ],
    ids=str,
)
def test_columns_are_pylances(indexed, options):
    ours = pennon.dataset(indexed).to_table(full_text_query="w30x", **options)
    theirs = lance.dataset(indexed).to_table(full_text_query="w30x", **options)
    assert ours.column_names == theirs.column_names
    assert len(ours) == len(theirs) > 0
    for name in ours.column_names:
        mine, other = (table[name].sort().to_pylist() for table in (ours, theirs))
        assert mine == (close(other) if name in ("_score", "both") else other)


def test_a_scanner_searches_in_every_way(indexed):
    dataset = pennon.dataset(indexed)
    options = {"full_text_query": "korb", "columns": {"id": "id", "sum": "id + _score"}}
    scanner = dataset.scanner(batch_size=50, **options)
    whole = scanner.to_table()
    assert whole["sum"].to_pylist() == close([r["id"] + r["_score"] for r in whole.to_pylist()])
    assert {len(batch) for batch in list(scanner.to_batches())[:-1]} == {50}
    assert pa.Table.from_batches(scanner.to_batches()) == whole
    assert scanner.count_rows() == len(whole)
    assert scanner.head(3) == whole.slice(0, 3)
    second = dataset.scanner(fragments=dataset.get_fragments()[1:2], limit=4, **options).to_table()
    assert second.to_pylist() == [row for row in whole.to_pylist() if row["id"] // 1000 == 1][:4]
    for nothing in ["", "the", "absent"]:
        assert dataset.to_table(full_text_query=nothing).num_rows == 0


def test_a_long_chain_of_clauses(indexed):
    dataset = pennon.dataset(indexed)
    chain = functools.reduce(operator.or_, [MatchQuery(word, "body") for word in WORDS * 4])
    assert scores(dataset, chain) == close(scores(dataset, MatchQuery(" ".join(WORDS * 4), "body")))


def nested(depth):
    query = MatchQuery("zorb", "body")
    return functools.reduce(
        lambda inner, _: BooleanQuery([(Occur.MUST, inner)]), range(depth), query
    )


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        (PhraseQuery("zorb kavk", "title"), ValueError, "position is not found"),
        (BooleanQuery([(Occur.MUST_NOT, nested(0))]), ValueError, "at least one should/must"),
        (MatchQuery("zorb", "bodi"), ValueError, "bodi"),
        (MatchQuery("1", "id"), ValueError, "not text"),
        (MatchQuery("zorb", "body", boost=-1), ValueError, "non-negative"),
        (MatchQuery("zorb", "body", fuzziness=-1), ValueError, "fuzziness"),
        (nested(100), ValueError, "nested"),
        ({"text": "zorb"}, ValueError, "keys"),
        (3, TypeError, "pennon.query"),
        (
            MatchQuery("zorb", "body", document_granularity="list_element"),
            NotImplementedError,
            "document_granularity",
        ),
    ],
)
def test_bad_queries(indexed, query, error, message):
    with pytest.raises(error, match=message):
        pennon.dataset(indexed).to_table(full_text_query=query)


def test_what_cannot_be_searched(uri):
    with pytest.raises(ValueError, match="boosts"):
        MultiMatchQuery("zorb", ["body", "title"], boosts=[1])
    dataset = lance.write_dataset(make_rows(0, 20), uri)
    with pytest.raises(ValueError, match="unless an INVERTED index has been created"):
        pennon.dataset(uri).to_table(full_text_query="zorb")
    dataset.create_scalar_index("body", "INVERTED", base_tokenizer="ngram")
    with pytest.raises(NotImplementedError, match="ngram"):
        pennon.dataset(uri).to_table(full_text_query="zorb")
