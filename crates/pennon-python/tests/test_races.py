"""Writers that start from the same version."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import file_digests
from pennon.commit import CommitConflictError

PLAIN = pa.schema([pa.field("id", pa.int64(), nullable=False), ("owner", pa.string())])
KEYED = PLAIN.set(0, PLAIN.field(0).with_metadata({"lance-schema:unenforced-primary-key": "true"}))


def rows(schema, owner, keys):
    return pa.table({"id": keys, "owner": [owner] * len(keys)}, schema)


def upsert(dataset):
    return dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()


def owners(library, uri):
    return sorted(tuple(row.values()) for row in library.dataset(uri).to_table().to_pylist())


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        (PLAIN, pennon, pennon),
        (PLAIN, lance, pennon),
        (KEYED, pennon, pennon),
        (KEYED, lance, pennon),
        (KEYED, pennon, lance),
    ],
    ids=lambda value: getattr(value, "__name__", "keyed" if value is KEYED else "plain"),
)
def test_two_upserts_of_one_new_key(uri, schema, first, second, stable):
    pennon.write_dataset(rows(schema, "old", [1]), uri, enable_stable_row_ids=stable)
    early, late = first.dataset(uri), second.dataset(uri)
    upsert(early).execute(rows(schema, "early", [50, 51]))
    counts = upsert(late).execute(rows(schema, "late", [51, 52]).to_reader())
    assert counts == {"num_inserted_rows": 1, "num_updated_rows": 1, "num_deleted_rows": 0}
    for library in (pennon, lance):
        assert owners(library, uri) == [(1, "old"), (50, "early"), (51, "late"), (52, "late")]


@pytest.mark.parametrize(
    ("schema", "rival"), [(PLAIN, pennon), (KEYED, lance)], ids=["plain", "keyed"]
)
def test_threads_upsert_one_new_key(uri, schema, rival):
    pennon.write_dataset(rows(schema, "old", [1]), uri)
    handles = [library.dataset(uri) for library in (pennon, rival) * 3]

    def run(number):
        return upsert(handles[number]).execute(rows(schema, str(number), [7, 100 + number]))

    with ThreadPoolExecutor(6) as pool:
        inserted = sum(counts["num_inserted_rows"] for counts in pool.map(run, range(6)))
    assert inserted == 7
    assert [key for key, _ in owners(lance, uri)] == [1, 7, *range(100, 106)]


def test_the_key_defaults_to_the_primary_key(uri):
    table = pennon.write_dataset(rows(KEYED, "old", [1, 2]), uri)
    table.merge_insert().when_matched_delete().execute(rows(KEYED, "any", [2, 3]))
    assert owners(lance, uri) == [(1, "old")]


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.update({"owner": "'late'"}, "id = 1", conflict_retries=0),
        lambda table: upsert(table).conflict_retries(0).execute(rows(PLAIN, "late", [1])),
    ],
    ids=["update", "upsert"],
)
def test_a_lost_race_says_to_retry_and_leaves_nothing(uri, change):
    stale = pennon.write_dataset(rows(PLAIN, "old", [1, 2]), uri)
    lance.dataset(uri).update({"owner": "'early'"}, "id = 1")
    files = file_digests(uri, ".")
    with pytest.raises(CommitConflictError) as caught:
        change(stale)
    assert caught.value.retryable
    assert (stale.version, file_digests(uri, ".")) == (1, files)
    stale.checkout_latest()
    change(stale)
    assert owners(lance, uri) == [(1, "late"), (2, "old")]


def test_an_append_after_an_overwrite_says_not_to_retry(uri):
    stale = pennon.write_dataset(rows(PLAIN, "old", [1]), uri)
    lance.write_dataset(pa.table({"other": [1]}), uri, mode="overwrite")
    with pytest.raises(CommitConflictError) as caught:
        stale.insert(rows(PLAIN, "late", [2]))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, OSError)
    assert (copy.retryable, str(copy)) == (False, str(caught.value))
