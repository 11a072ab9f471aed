"""DuckDB, Polars and pandas get pylance's answers, and read only what they need."""

import re
from pathlib import Path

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


def test_the_examples_of_the_manual_print_what_they_say(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    exec(program, {})
    promised = re.findall(r"^print\(.*  # (.*)$", program, re.MULTILINE)
    assert promised and capsys.readouterr().out.splitlines() == promised
