//! SQL text, parsed, bound and evaluated on a few rows.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch, StringArray, StructArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use pennon_expr::{Bound, Expr, Literal, NanOrder, Predicate, col};
use pennon_format::Error;
use pennon_sql::parse;
use rstest::rstest;

fn column(kind: &str, texts: [&str; 3]) -> ArrayRef {
    let texts: StringArray = texts.into_iter().map(|text| (text != "-").then_some(text)).collect();
    arrow_cast::cast(&texts, &kind.parse().unwrap()).unwrap()
}

fn rows() -> RecordBatch {
    let lists = [Some(vec![Some(1), None, Some(3)]), Some(vec![]), None];
    let home = StructArray::try_from(vec![("Zip Code", column("Int32", ["1", "2", "-"]))]).unwrap();
    let moments = ["2024-02-29T12:00:00", "1969-12-31T23:59:59", "-"];
    let around_changes = ["2024-03-10T07:30:00Z", "2024-11-03T05:30:00Z", "2024-11-03T06:30:00Z"];
    RecordBatch::try_from_iter([
        ("a", column("Int32", ["7", "-7", "-"])),
        ("zero", column("Int64", ["0", "2", "0"])),
        ("tiny", column("Int8", ["127", "-128", "0"])),
        ("huge", column("UInt64", ["18446744073709551615", "0", "1"])),
        ("f", column("Float64", ["2.5", "NaN", "-0.0"])),
        ("price", column("Decimal128(3, 2)", ["9.95", "-1.25", "-"])),
        ("s", column("Utf8", ["été 50%", "12", "-"])),
        ("coded", column("Dictionary(Int8, Utf8)", ["red", "-", "red"])),
        ("ts", column("Timestamp(s)", moments)),
        ("york", column("Timestamp(ms, \"America/New_York\")", around_changes)),
        ("day", column("Date32", ["2024-02-29", "1970-01-01", "-"])),
        ("nums", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
        ("home", Arc::new(home)),
        ("Port", column("Utf8", ["a", "b", "Port"])),
        ("twin", column("Int32", ["1", "1", "1"])),
        ("TWIN", column("Int32", ["2", "2", "2"])),
        ("user", column("Binary", ["ab", "", "-"])),
        ("interval", column("Int32", ["1", "2", "3"])),
    ])
    .unwrap()
}

fn values(expr: &Expr) -> Result<String, Error> {
    let batch = rows();
    let bound = Bound::bind(expr, &batch.schema())?;
    let array = bound.evaluate(&batch)?;
    assert_eq!(array.data_type(), bound.data_type());
    let cells = ArrayFormatter::try_new(&array, &FormatOptions::new().with_null("-")).unwrap();
    Ok((0..array.len()).map(|row| cells.value(row).to_string()).collect::<Vec<_>>().join("|"))
}

#[rstest]
#[case("a > 0 OR zero = 0", "true|false|true")]
#[case("a > 0 AND zero = 0", "true|false|-")]
#[case("a NOT IN (7, NULL)", "false|-|-")]
#[case("a IN ()", "false|false|-")]
#[case("a IS DISTINCT FROM 7 AND zero = 0", "false|false|true")]
#[case("a IS NOT DISTINCT FROM NULL OR zero = 2", "false|true|true")]
#[case("(a > 0) IS NOT FALSE", "true|false|true")]
#[case("NOT a IS NULL", "true|true|false")]
#[case("a == -7", "false|true|-")]
#[case("huge > tiny", "true|true|true")]
#[case("f > 1e308", "false|true|false")]
#[case("ieee_gt(f, 1)", "true|false|false")]
#[case("f IN (0, 'NaN', 1, 2, 3)", "false|true|true")]
#[case("ts = '2024-02-29 12:00:00.0000000001'", "false|false|-")]
#[case("ts = '2024-02-29 12:00:00.0000000000'", "true|false|-")]
#[case("ts < '1969-12-31 23:59:59.0000000001'", "false|true|-")]
#[case("york >= '2024-03-10 03:30:00.0000000001'", "false|true|true")]
#[case("ts::time >= '12:00:00.0000000001'", "false|true|-")]
#[case("date_trunc('second', ts) = ts", "true|true|-")]
#[case("a / zero", "-|-3|-")]
#[case("a % zero", "-|-1|-")]
#[case("a / 2.0", "3.5|-3.5|-")]
#[case("1 - a", "-6|8|-")]
#[case("-huge", "-18446744073709551615|0|-1")]
#[case("price * 2 + 0.001", "19.901|-2.499|-")]
#[case("round(price, 1)", "10.00|-1.30|-")]
#[case("floor(price) + ceil(price)", "19.00|-3.00|-")]
#[case("round(a, -1)", "10|-10|-")]
#[case("round(f)", "3.0|NaN|-0.0")]
#[case("abs(price)", "9.95|1.25|-")]
#[case("power(a, 2)", "49.0|49.0|-")]
#[case("greatest(a, zero, 1)", "7|2|1")]
#[case("coalesce(a, 0.5)", "7.0|-7.0|0.5")]
#[case("coalesce(coded, s, 'none')", "red|12|red")]
#[case("nullif(a, 7)", "-|-7|-")]
#[case("CASE a WHEN 7 THEN 'up' WHEN -7 THEN 'down' END", "up|down|-")]
#[case("CASE WHEN length(s) = 2 THEN s::int ELSE 0 END", "0|12|0")]
#[case("s LIKE '1%' AND CAST(s AS int) = 12", "false|true|-")]
#[case("tiny = 127 OR tiny + 1 > 0", "true|false|true")]
#[case("TRY_CAST(s AS int)", "-|12|-")]
#[case(r"s LIKE '%\%'", "true|false|-")]
#[case("s LIKE '%!%' ESCAPE '!'", "true|false|-")]
#[case("coded ILIKE 'R_D'", "true|-|true")]
#[case("'red' LIKE coded", "true|-|true")]
#[case("regexp_like(s, '^É', 'i')", "true|false|-")]
#[case("regexp_match(s, '^1') IS NOT NULL", "false|true|false")]
#[case("s !~ '%$'", "false|true|-")]
#[case("substr(s, 2, 2)", "té|2|-")]
#[case("SUBSTRING(s FROM 0 FOR 2)", "é|1|-")]
#[case("left(s, -1) || right(s, 1)", "été 50%|12|-")]
#[case("TRIM(LEADING 'é1' FROM s)", "té 50%|2|-")]
#[case("trim(s, '%2')", "été 50|1|-")]
#[case("replace(upper(s), 'É', 'e')", "eTe 50%|12|-")]
#[case("POSITION('5' IN s)", "5|0|-")]
#[case("concat(coded, a)", "red7|-7|red")]
#[case("user = X'6162'", "true|false|-")]
#[case("interval > 2", "false|false|true")]
#[case("EXTRACT(YEAR FROM ts) + month(day)", "2026|1970|-")]
#[case("ts < '1969-12-31 23:59:59.000000001'", "false|true|-")]
#[case("ts < timestamp '1969-12-31 23:59:59.000000001'", "false|true|-")]
#[case("ts = timestamp '2024-02-29 13:00:00+01:00'", "true|false|-")]
#[case("day < '2024-02-29 00:00:01'", "true|true|-")]
#[case("york IN ('2024-03-10 02:30:00', timestamp '2024-11-03 01:30:00')", "true|true|false")]
#[case("york = '2024-11-03 01:30:00-05:00'", "false|false|true")]
#[case("york = timestamp '2024-11-03 06:30:00Z'", "false|false|true")]
#[case("date_trunc('day', york) = york::date", "true|true|true")]
#[case("york - date_trunc('hour', york) = INTERVAL '30 minutes'", "true|true|true")]
#[case("date_trunc('quarter', ts)", "2024-01-01T00:00:00|1969-10-01T00:00:00|-")]
#[case("york < date '2024-11-03' + INTERVAL '90 minutes'", "true|false|false")]
#[case("york - day < INTERVAL '10 days 3 hours'", "true|false|-")]
#[case("day + 1", "2024-03-01|1970-01-02|-")]
#[case("day - date '1970-01-01'", "19782|0|-")]
#[case("day + INTERVAL 1 YEAR", "2025-02-28T00:00:00|1971-01-01T00:00:00|-")]
#[case("ts - day >= INTERVAL '12 hours'", "true|false|-")]
#[case("ts < now() - INTERVAL '1' DAY AND day < current_date", "true|true|-")]
#[case("price = decimal(3, 2) '9.95'", "true|false|-")]
#[case("nums[-1]", "3|-|-")]
#[case("array_has(nums, zero + 3)", "true|false|-")]
#[case("array_has_all(nums, [])", "true|true|-")]
#[case("array_has_any(nums, [2.5, 3, NULL])", "true|false|-")]
#[case("[a, 1]", "[7, 1]|[-7, 1]|[-, 1]")]
#[case("home['Zip Code'] + HOME.\"Zip Code\"", "2|4|-")]
#[case("port", "a|b|Port")]
#[case("TWIN - twin", "1|1|1")]
#[case("\"Port\" = \"Port\"", "true|true|true")]
#[case("\"b\" = \"Port\"", "false|true|false")]
#[case("coded IN (\"red\", \"blue\")", "true|-|true")]
fn evaluates_and_prints_back(#[case] sql: &str, #[case] expected: &str) {
    let expr = parse(sql).unwrap();
    assert_eq!(values(&expr).unwrap(), expected);
    assert_eq!(values(&parse(&expr.to_string()).unwrap()).unwrap(), expected, "{expr}");
}

#[rstest]
#[case("prize > 1", r#"no column named "prize"; the nearest are "price""#)]
#[case("home.zip = 1", r#"home: no column named "zip"; the nearest is "Zip Code""#)]
#[case("a.b = 1", r#"a is Int32 and has no member "b""#)]
#[case("Twin = 1", r#"no column named "Twin""#)]
#[case("`port` = 'a'", r#"no column named "port""#)]
#[case("\"Prot\" = 'a'", r#"no column named "Prot""#)]
#[case("\"Prot\" IS NULL", r#"no column named "Prot""#)]
#[case("\"x\" = \"y\"", r#"no column named "x""#)]
#[case("a = \"zreo\"", r#"no column named "zreo""#)]
#[case("a + 1", "a + 1 is Int32, not a condition")]
#[case("s = 1", "cannot compare Utf8 with 1")]
#[case("day = 'soon'", "cannot compare Date32 with 'soon'")]
#[case("nums = nums", "cannot compare values of type List")]
#[case("lower(a) = 'a'", "there is no function lower(Int32)")]
#[case("regexp_like(s, '(')", "Regular expression did not compile")]
#[case("tiny + 1 > 0", "overflow")]
#[case("abs(tiny) > 0", "overflow")]
#[case("huge - 1 > 0", "overflow")]
#[case("CAST(huge AS bigint) > 0", "18446744073709551615")]
#[case("arrow_cast(NULL, 'Union(Dense)') IS NULL", "cannot cast Null to Union")]
#[case("arrow_cast(NULL, 'List(Dictionary(Utf8, Utf8))') IS NULL", "cannot cast Null to List")]
#[case("arrow_cast(NULL, 'FixedSizeBinary(65537)') IS NULL", "the limit is 65536")]
#[case("arrow_cast(NULL, 'FixedSizeList(2000000000 x Int64)') IS NULL", "16000000000 bytes")]
#[case(
    "arrow_cast(arrow_cast(NULL, 'List(FixedSizeBinary(65536))'), \
     'FixedSizeList(2 x FixedSizeBinary(65536))') IS NULL",
    "the limit is 65536"
)]
#[case("a = 1; DROP TABLE t", "Expected: EOF")]
#[case("a = 1 b", "Expected: EOF")]
#[case("", "Expected: an expression")]
#[case("s = 'open", "Unterminated")]
#[case("a IN (SELECT 1)", "a subquery is not supported")]
fn refuses(#[case] sql: &str, #[case] reason: &str) {
    let batch = rows();
    let outcome =
        parse(sql).and_then(|expr| Predicate::bind(&expr, &batch.schema())?.evaluate(&batch));
    let Err(Error::InvalidInput { message }) = outcome else { panic!("{outcome:?}") };
    assert!(message.contains(reason), "{message}");
}

#[rstest]
fn constants_of_every_type_print_back(
    #[values(
        ("Float16", "0.1"), ("Float32", "0.1"), ("Float64", "-inf"), ("Float64", "1e-7"),
        ("Decimal256(60, 30)", "-0.000000000000000000000000000001"), ("Utf8View", r"it's \"),
        ("LargeBinary", "'"), ("Date64", "2024-02-29"), ("Time32(ms)", "12:00:00.5"),
        ("Timestamp(ns)", "2024-02-29T12:00:00.000000001"),
        ("Timestamp(ms, \"Asia/Tokyo\")", "2024-02-29T12:00:00")
    )]
    constant: (&str, &str),
) {
    let array = column(constant.0, [constant.1; 3]);
    let batch = RecordBatch::try_from_iter([("odd `name`", array.clone())]).unwrap();
    let value = Literal::from_array(&array, 0).unwrap();
    let sql = col("odd `name`")
        .compare(pennon_expr::Comparison::Eq, NanOrder::Unordered, value)
        .to_string();
    let predicate = Predicate::bind(&parse(&sql).unwrap(), &batch.schema()).unwrap();
    assert_eq!(predicate.evaluate(&batch).unwrap().count_set_bits(), 3, "{sql}");
}

#[test]
fn no_text_overflows_the_stack() {
    let chain = (0..20_000).map(|n| format!("a = {n}")).collect::<Vec<_>>().join(" OR ");
    assert_eq!(values(&parse(&format!("({chain})")).unwrap()).unwrap(), "true|false|-");
    assert!(parse(&format!("{chain} OR")).is_err());
    let nested = |open: &str, close: &str, n| format!("{}a{}", open.repeat(n), close.repeat(n));
    assert_eq!(values(&parse(&nested("abs((", "))", 120)).unwrap()).unwrap(), "7|7|-");
    let shapes = [("(", ")"), ("NOT ", ""), ("- ", ""), ("abs(", ")"), ("[", "]"), ("", "+1")];
    for (open, close) in shapes.into_iter().chain([("", " IS NULL"), ("", "::int"), ("", "[1]")]) {
        let outcome = parse(&nested(open, close, 20_000)).and_then(|expr| values(&expr));
        assert!(outcome.is_err(), "{open}a{close}");
    }
}

#[test]
fn nested_mistakes_are_refused_without_endless_backtracking() {
    for open in
        ["CAST(", "NOT (", "CASE WHEN ", "trim(", "position(", "ceil(", "interval ", "a IN ("]
    {
        assert!(parse(&format!("{}=", open.repeat(60))).is_err(), "{open}");
    }
}

#[rstest]
#[case("ts = timestamp '2024-02-29 12:00:00.0000000001'")]
#[case("ts::time = time '12:00:00.0000000001'")]
fn a_time_that_no_type_holds_is_refused(#[case] sql: &str) {
    let error = parse(sql).unwrap_err().to_string();
    assert!(error.contains("finer than a nanosecond"), "{error}");
}
