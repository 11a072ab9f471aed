"""DuckDB, Polars and pandas get pylance's answers, and read only what they need."""

import datetime as dt
import math
import re
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import pennon

pytestmark = pytest.mark.pennon_only

PAGE = Path(__file__).parents[3] / "docs" / "engines.md"
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
ROWS = 200_000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    random, ids = np.random.default_rng(6), np.arange(ROWS)
    rows = {
        "id": ids,
        "kind": pa.array(ids % 5, mask=ids % 11 == 0).cast(pa.string()),
        "day": pa.array((ids // 1000).astype("int32"), pa.date32()),
        "seen": pa.array(ids * 10**6, pa.timestamp("us")),
        **{name: random.random(ROWS) for name in "abcdefgh"},
    }
    folder = tmp_path_factory.mktemp("engines")
    pennon.write_dataset(rows, folder, max_rows_per_file=ROWS // 4).delete("id % 1000 = 7")
    return folder


def sql(query):
    def run(table):
        with duckdb.connect(config=OFFLINE) as connection:
            return connection.register("t", table).sql(query).fetchall()

    return run


def lazy(query):
    return lambda table: query(pl.scan_pyarrow_dataset(table)).collect().rows()


def frame(**options):
    return lambda table: table.to_pandas(**options).astype(str).to_numpy(na_value="").tolist()


def bytes_read(path, query):
    table = pennon.dataset(path)
    table.io_stats_incremental()
    return query(table), table.io_stats_incremental().read_bytes


@pytest.mark.parametrize(
    "query",
    [
        pytest.param(sql("SELECT max(a) FROM t"), id="duckdb-columns"),
        pytest.param(
            sql("SELECT * FROM t WHERE id BETWEEN 5 AND 30 ORDER BY id"), id="duckdb-range"
        ),
        pytest.param(
            sql("SELECT * FROM t WHERE day = DATE '1970-01-09' ORDER BY id"), id="duckdb-date"
        ),
        pytest.param(lazy(lambda t: t.select(pl.col("a").max())), id="polars-columns"),
        pytest.param(lazy(lambda t: t.filter(pl.col("id") < 30)), id="polars-range"),
        pytest.param(frame(columns=["day"]), id="pandas-columns"),
        pytest.param(frame(filter="id < 30"), id="pandas-range"),
        pytest.param(frame(limit=30), id="pandas-limit"),
    ],
)
def test_columns_and_filters_are_pushed_down(path, query):
    answer, size = bytes_read(path, query)
    assert answer and answer == query(lance.dataset(path))
    assert 0 < size < bytes_read(path, pennon.LanceDataset.to_table)[1] / 5


@pytest.mark.parametrize(
    "condition",
    [
        "kind IS NULL",
        "kind <> '3' AND a < 0.01",
        "kind IN ('1', '4') OR id = 11",
        "kind NOT IN ('1', '4')",
        "kind LIKE '2%'",
        "seen > TIMESTAMP '1970-01-02 00:00:00.5'",
        "id IN (SELECT range * 3 FROM range(20))",
    ],
)
def test_duckdb_selects_the_rows_that_it_would_by_itself(path, condition):
    query = f"SELECT count(*), sum(id) FROM t WHERE {condition}"
    with duckdb.connect(config=OFFLINE) as connection:
        connection.from_arrow(lance.dataset(path).to_table()).create("t")
        assert sql(query)(pennon.dataset(path)) == connection.sql(query).fetchall()


@pytest.mark.parametrize(
    "condition",
    [
        pl.col("kind").is_null(),
        (pl.col("kind") != "3") & (pl.col("a") < 0.01),
        pl.col("kind").is_in(["1", "4"]) | (pl.col("id") == 11),
        ~pl.col("kind").is_in(["1", "4"]),
        pl.col("id").is_between(3, 9),
    ],
    ids=str,
)
def test_polars_selects_the_rows_that_it_would_by_itself(path, condition):
    expected = pl.from_arrow(lance.dataset(path).to_table()).filter(condition).select("id").rows()
    assert lazy(lambda t: t.filter(condition).select("id"))(pennon.dataset(path)) == expected


AWKWARD = pa.table(
    {
        "id": range(6),
        "x": [math.nan, -0.0, 0.0, 1.5, math.inf, None],
        "a b": ["a'b", 'a"b', "a\\b", "%_", "", None],
        'Sel"ect': pa.array([math.nan, 0.1, 1, 2, -math.inf, None], pa.float32()),
        "at": pa.array([*range(0, 18_000, 3600), None], pa.timestamp("s", "America/New_York")),
    }
)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return pennon.write_dataset(AWKWARD, tmp_path_factory.mktemp("awkward"), max_rows_per_file=2)


@pytest.mark.parametrize(
    ("column", "constant"),
    [
        ("x", "0"),
        ("x", "'nan'::DOUBLE"),
        ('"a b"', "'a''b'"),
        ('"Sel""ect"', "0.1"),
        ('"at"', "TIMESTAMPTZ '1970-01-01 03:00:00+01'"),
    ],
)
def test_duckdb_on_awkward_values(awkward, column, constant):
    with duckdb.connect(config=OFFLINE) as connection:
        connection.from_arrow(AWKWARD).create("own")
        connection.register("ours", awkward)
        for test in ("=", "<>", ">", "<=", "IS DISTINCT FROM"):
            query = f"WHERE {column} {test} {constant} ORDER BY id"
            own, ours = (connection.sql(f"SELECT id FROM {t} {query}") for t in ("own", "ours"))
            assert ours.fetchall() == own.fetchall(), test


@pytest.mark.parametrize(
    ("name", "constant"),
    [("x", 0.0), ("x", math.nan), ("x", math.inf), ("a b", "a'b"), ('Sel"ect', 0.1)],
)
def test_polars_on_awkward_values(awkward, name, constant):
    column = pl.col(name)
    tests = [column == constant, column != constant, column > constant, column <= constant]
    for test in [*tests, ~tests[2]]:
        own, ours = pl.from_arrow(AWKWARD).lazy(), pl.scan_pyarrow_dataset(awkward)
        own, ours = (each.filter(test).select("id").collect().rows() for each in (own, ours))
        assert ours == own, str(test)


def test_polars_tests_zoned_times_itself_if_told_to(awkward):
    moment = dt.datetime(1969, 12, 31, 21, tzinfo=ZoneInfo("America/New_York"))
    frame = pl.scan_pyarrow_dataset(awkward, allow_pyarrow_filter=False)
    assert frame.filter(pl.col("at") == moment).select("id").collect().rows() == [(2,)]


def test_the_examples_of_the_manual_print_what_they_say(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    exec(program, {})
    promised = re.findall(r"^print\(.*  # (.*)$", program, re.MULTILINE)
    assert promised and capsys.readouterr().out.splitlines() == promised
