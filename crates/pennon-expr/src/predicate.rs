//! A condition on rows.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_schema::Schema;
use pennon_format::{Result, ZoneStatistics};

use crate::eval::{Rows, true_rows};
use crate::{Bound, ColumnPath, Expr, Op, Verdict, bind, zones};

/// A boolean expression bound to a schema. A row matches where it is true, not false or null.
#[derive(Clone, Debug)]
pub struct Predicate(Bound);

impl Predicate {
    /// Like [`Bound::bind`], and checks that the result is a condition.
    pub fn bind(expr: &Expr, schema: &Schema) -> Result<Self> {
        bind::condition(expr, schema).map(Self)
    }

    /// The `AND` of `conjuncts`, in their order. They must be bound to the same schema.
    pub fn all(conjuncts: impl IntoIterator<Item = Self>) -> Self {
        Self(bind::all(conjuncts.into_iter().map(|conjunct| conjunct.0).collect()))
    }

    /// The typed tree.
    pub fn as_bound(&self) -> &Bound {
        &self.0
    }

    /// What must be read to evaluate this, sorted. No path lies inside another.
    pub fn columns(&self) -> Vec<ColumnPath> {
        self.0.columns()
    }

    /// The rows that match. The batch needs only [`columns`](Self::columns), in any order.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        Ok(true_rows(&Rows::all(batch).condition(&self.0)?))
    }

    /// The operands of the outermost `AND`, as written. A row matches if it matches them all.
    ///
    /// An earlier one may guard a later one that [can fail](Bound::can_fail), which should
    /// therefore see only the rows that are left.
    pub fn conjuncts(&self) -> Vec<Predicate> {
        match self.0.op() {
            Op::And => self.0.args().iter().cloned().map(Self).collect(),
            _ => vec![self.clone()],
        }
    }

    /// What statistics say about the rows `0..rows`: runs that cover them all, in order, with no
    /// two neighbours of the same verdict.
    ///
    /// Zones may differ in length between columns. Statistics for another number of rows, or of
    /// another type than the column's, are ignored.
    pub fn zones<'a>(
        &self,
        rows: u64,
        statistics: impl Fn(&ColumnPath) -> Option<&'a ZoneStatistics>,
    ) -> Vec<(Range<u64>, Verdict)> {
        let known = self.0.paths().into_iter().filter_map(|path| Some((path, statistics(path)?)));
        zones::verdicts(&self.0, rows, known.collect())
    }
}
