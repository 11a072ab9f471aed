//! Binding, evaluation and statistics, through the public interface.

mod assignments;
mod comparisons;
mod trees;
mod zones;

use arrow_array::{ArrayRef, RecordBatch};
use pennon_expr::{Expr, Predicate};

fn batch_of(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn matching(filter: &Expr, batch: &RecordBatch) -> Vec<usize> {
    let predicate = Predicate::bind(filter, &batch.schema()).unwrap();
    predicate.evaluate(batch).unwrap().set_indices().collect()
}

const COMPARISONS: [pennon_expr::Comparison; 6] = {
    use pennon_expr::Comparison::*;
    [Eq, NotEq, Lt, LtEq, Gt, GtEq]
};
