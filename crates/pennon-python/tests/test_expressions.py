"""Functions and Arrow expressions beyond the core filters, judged by DuckDB and by pyarrow."""

import datetime as dt
import functools
import operator

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon
from kit.checks import ids
from kit.sql import SqlModel
from test_filters import sample_table

NAN = float("nan")
SQL = [
    "CASE WHEN a > 0 THEN b WHEN flag THEN 1 ELSE a END = 1",
    "CASE s WHEN 'apple' THEN 1.5 WHEN '' THEN 2 END > 1.5",
    "nullif(a, b) IS NULL",
    "coalesce(coded, large, 'none') = 'apple'",
    "greatest(a, b, 3) = 3",
    "least(a, f) < -4",
    "round(f) = 2",
    "round(f, 1) = -1.3",
    "round(price) = 3",
    "floor(price) = -1",
    "ceil(f) = 2",
    "trunc(f) = 0",
    "sqrt(b) > 2",
    "pow(a, 2) = 49",
    "price / 4 > 1.3",
    "price % 2 = 0.25",
    "price + a >= 3.25",
    "price > a",
    "price = f",
    "huge > a",
    "huge IN (1, -1, 2.5, 9223372036854775808, 7, 8, 9)",
    "a <= -2.5",
    "a != 2.5",
    "tiny > -1000",
    "odd = odd",
    "odd >= f",
    "odd IN (0, 1, 2, 3, 4)",
    "odd = CAST('NaN' AS double)",
    "NOT isfinite(odd)",
    "trim(s, 'ae') = 'ppl'",
    "ltrim(s, 'a') = 'pple'",
    "substr(s, 2, 2) = 'té'",
    "substring(large FROM 3) = 'ple'",
    "left(s, 2) = 'ap' AND right(s, -3) = 'le'",
    "replace(coded, 'an', '') = 'ba'",
    "strpos(s, 'é') = 1",
    "concat(s, digits) = '22'",
    "ends_with(coded, 'e')",
    "regexp_matches(s, '^a.*[et]$')",
    "digits::int < a",
    "TRY_CAST(s AS int) IS NULL",
    "EXTRACT(hour FROM ts) = 19",
    "date_part('dow', day) = 0",
    "year(ts_utc) = 2024 AND quarter(day) = 1 AND week(day) = 9",
    "ts + INTERVAL '1 day' > timestamp '2024-03-02 00:00:00'",
    "day - INTERVAL 1 MONTH = date '2024-01-29'",
    "day + 1 = date '2024-03-01'",
    "ts - ts_ms > INTERVAL '2 days'",
    "ts_utc > ts",
    "date_trunc('week', ts) = date '2024-02-26'",
    "date_trunc('month', day) = date '2024-03-01'",
    "date_trunc('second', ts) = ts",
    "ts BETWEEN '2024-02-28' AND '2024-03-01 06:00:00'",
    "tags[2] = 'blue'",
    "array_has(nums, b)",
    "array_has_all(tags, [])",
    "PERSON.Age = 45",
]

a, b, f, s, odd, flag = map(pc.field, ["a", "b", "f", "s", "odd", "flag"])
EXPRESSIONS = [
    odd > 1.0,
    ~(odd <= 1.0),
    odd == odd,
    odd != NAN,
    odd == 0.0,
    odd.is_nan(),
    odd.is_null(nan_is_null=True),
    s.is_null(nan_is_null=True),
    odd.isin([0.0, NAN]),
    ~odd.isin([-0.0, 1.0, None]),
    a.isin([1, None]),
    a.isin([]),
    ~pc.is_in(a, pa.array([1, None]), skip_nulls=True),
    pc.field("coded").isin(["apple", "été"]),
    pc.field("id").isin(range(0, 3000, 3)),
    a > 2.5,
    a == pa.scalar(None, pa.int32()),
    a / 3 == -2,
    pc.negate(a) - b > 3,
    a.cast("double") / 8 == 0.5,
    ~pc.and_not_kleene(a > 0, flag),
    pc.xor(a > 0, flag),
    pc.if_else(flag, a, b) > 3,
    pc.coalesce(a, b) == 2,
    pc.abs(a) == 4,
    pc.floor(f) == -2,
    pc.match_substring(s, "_"),
    pc.match_substring(s, "%", ignore_case=True),
    pc.starts_with(s, "AP", ignore_case=True),
    pc.ends_with(s, "e"),
    pc.match_like(s, "a_b"),
    pc.match_substring_regex(s, "^A", ignore_case=True),
    pc.utf8_upper(s) == "ÉTÉ",
    pc.utf8_length(s) == 3,
    pc.binary_length(s) == 3,
    pc.utf8_rtrim(s, "el") == "app",
    pc.list_value_length(pc.field("tags")) == 2,
    pc.struct_field(pc.field("person"), ["home", "city"]) == "Oslo",
    pc.hour(pc.field("ts")) == 19,
    pc.field("ts") - dt.timedelta(days=1) > dt.datetime(2024, 2, 29),
    pc.scalar(True),
    functools.reduce(operator.or_, (pc.field("id") == n for n in range(0, 900, 3))),
]


@pytest.fixture(scope="module")
def table():
    return sample_table()


@pytest.fixture(scope="module")
def dataset(table, tmp_path_factory):
    return pennon.write_dataset(table, tmp_path_factory.mktemp("functions"), max_rows_per_file=500)


@pytest.fixture(scope="module")
def model(table):
    return SqlModel(table)


@pytest.mark.parametrize("predicate", SQL)
def test_sql(dataset, model, predicate):
    assert ids(dataset.to_table(columns=["id"], filter=predicate)) == model.ids(predicate)


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda e: " ".join(str(e).split())[:60])
def test_arrow_expression(dataset, table, expression):
    assert ids(dataset.to_table(columns=["id"], filter=expression)) == ids(table.filter(expression))


@pytest.mark.parametrize("wanted", [0.1, 16777217.0, 1e300, 1e-300])
def test_isin_rounds_floats_to_the_width_of_the_column(uri, wanted):
    table = pa.table({"x": pa.array([0.1, 16777216, float("inf"), 0, None], pa.float32())})
    expression = pc.field("x").isin([wanted])
    found = pennon.write_dataset(table, uri).to_table(filter=expression)
    assert found.num_rows == 1
    assert found == table.filter(expression)


def test_text_in_an_arrow_expression_stays_text(uri):
    name, text = 'a" OR "b', "' OR 1 = 1 --"
    dataset = pennon.write_dataset({name: [text, "other"]}, uri)
    assert dataset.to_table(filter=pc.field(name) == text).to_pydict() == {name: [text]}


def test_unknown_arrow_function_is_named(dataset):
    with pytest.raises(NotImplementedError, match="utf8_reverse"):
        dataset.to_table(filter=pc.utf8_reverse(s) == "elppa")


@pytest.mark.parametrize("where", ["prise > 1", pc.field("prise") > 1], ids=["sql", "arrow"])
def test_unknown_column_lists_the_nearest(dataset, where):
    with pytest.raises(ValueError, match='nearest are "price"'):
        dataset.count_rows(where)
