//! The shape of bound trees, and what they need from a batch.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch, StructArray, record_batch};
use arrow_schema::{DataType, Field};
use pennon_expr::{Bound, Expr, Op, Predicate, col, lit};

use crate::{batch_of, matching};

fn people(members: &[&str]) -> RecordBatch {
    let fields = members.iter().map(|name| Field::new(*name, DataType::Int32, false)).collect();
    let ages: ArrayRef = Arc::new(Int32Array::from(vec![20, 45, 70]));
    let valid = vec![true, true, false];
    let person = StructArray::new(fields, vec![ages; members.len()], Some(valid.into()));
    batch_of([("person", Arc::new(person) as _)])
}

#[test]
fn reads_only_the_members_that_it_names() {
    let schema = people(&["height", "age"]).schema();
    let paths = |filter: &Expr| {
        let columns = Predicate::bind(filter, &schema).unwrap().columns();
        columns.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let older = col("person").field("age").gt(30);
    assert_eq!(paths(&older), ["person.age"]);
    assert_eq!(paths(&older.clone().or(col("person").is_null())), ["person"]);

    let predicate = Predicate::bind(&older, &schema).unwrap();
    let matches = predicate.evaluate(&people(&["age"])).unwrap();
    assert_eq!(matches.set_indices().collect::<Vec<_>>(), [1]);
    let error = predicate.evaluate(&people(&["height"])).unwrap_err();
    assert_eq!(error.to_string(), "the batch has no column person.age");
}

#[test]
fn constants_fold_and_need_no_column() {
    let batch = record_batch!(("a", Int32, [1, 2, 3])).unwrap();
    let filter = (lit(1) + 2).eq(3).or(col("a").gt(0));
    let predicate = Predicate::bind(&filter, &batch.schema()).unwrap();
    assert!(matches!(predicate.as_bound().op(), Op::Literal(_)));
    assert_eq!(predicate.evaluate(&batch.project(&[]).unwrap()).unwrap().count_set_bits(), 3);
}

#[test]
fn conjuncts_are_flat_and_in_order() {
    let batch = record_batch!(("a", Int32, [1, 2, 3]), ("b", Int32, [1, 2, 3])).unwrap();
    let filter = col("b").between(1, 2).and(true).and(col("a").gt(1).or(col("a").is_null()));
    let parts = Predicate::bind(&filter, &batch.schema()).unwrap().conjuncts();
    let counts = parts.iter().map(|part| part.evaluate(&batch).unwrap().count_set_bits());
    assert_eq!(counts.collect::<Vec<_>>(), [3, 2, 2]);
}

#[test]
fn long_chains_stay_flat() {
    let batch = record_batch!(("a", Int32, [-1, 19_999, 20_000])).unwrap();
    let any = (0..20_000).map(|n| col("a").eq(n)).reduce(Expr::or).unwrap();
    assert_eq!(matching(&any, &batch), [1]);
}

#[test]
fn deep_or_exploding_trees_are_refused() {
    let batch = record_batch!(("a", Int32, [1, 2])).unwrap();
    let sum = |terms| (0..terms).fold(col("a"), |sum, _| sum + 1);
    assert_eq!(matching(&sum(125).eq(127), &batch), [1]);
    let doubled = (0..100).fold(col("a"), |sum, _| sum.clone() + sum);
    let repeated = (0..100).fold(col("a"), |value, _| Expr::call("nullif", [value, lit(0)]));
    for expr in [sum(200_000), doubled, repeated] {
        let error = Bound::bind(&expr, &batch.schema()).unwrap_err();
        assert!(error.to_string().contains("too large"), "{error}");
    }
}
