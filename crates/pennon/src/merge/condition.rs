//! The condition of an update, which sees a source row and the table's row side by side.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, Schema};
use pennon_expr::Predicate;

use super::join::Pair;
use super::key::quoted;
use super::rows::{sources, targets};
use super::spool::{Pieces, Spool};
use crate::read::{batch_of, scope};
use crate::{Dataset, Error, Expression, Result};

const SOURCE: &str = "source";
const TARGET: &str = "target";

pub(super) struct Condition {
    table: Dataset,
    predicate: Predicate,
    /// The table's columns that it reads.
    columns: Vec<String>,
}

impl Condition {
    /// A column that only the table has may also be named without `target.`.
    pub(super) fn new(
        table: &Dataset,
        given: &pennon_format::Schema,
        condition: &Expression,
    ) -> Result<Self> {
        let (source, target) = (given.to_arrow()?.fields, scope(table).fields);
        let bare = target.iter().filter(|field| {
            source.find(field.name()).is_none() && ![SOURCE, TARGET].contains(&&**field.name())
        });
        let side = |name, fields| Arc::new(Field::new(name, DataType::Struct(fields), false));
        let sides = [side(SOURCE, source.clone()), side(TARGET, target.clone())];
        let scope = Schema::new(sides.into_iter().chain(bare.cloned()).collect::<Vec<_>>());
        let predicate = Predicate::bind(&condition.to_tree()?, &scope).map_err(|error| {
            error.within("the condition, which names columns as source.x and target.x")
        })?;
        let mut columns = Vec::new();
        for path in predicate.columns() {
            match path.names() {
                [side, ..] if side == SOURCE => {}
                [side] if side == TARGET => columns.extend(target.iter().map(|f| f.name().clone())),
                [side, path @ ..] if side == TARGET => columns.push(quoted(path)),
                path => columns.push(quoted(path)),
            }
        }
        Ok(Self { table: table.clone(), predicate, columns })
    }

    /// The pairs for which it is true.
    pub(super) async fn filter(&self, spool: &Spool, pairs: &[Pair]) -> Result<Vec<Pair>> {
        let (mut pieces, mut kept) = (Pieces::new(pairs.len()), Vec::new());
        while let Some((piece, rows)) = pieces.next(|piece| self.read(spool, &pairs[piece])).await?
        {
            let passing = self.predicate.evaluate(&rows)?;
            kept.extend(passing.set_indices().map(|at| pairs[piece.start + at]));
        }
        Ok(kept)
    }

    async fn read(&self, spool: &Spool, pairs: &[Pair]) -> Result<RecordBatch> {
        let source = sources(spool, pairs).await?;
        let target = targets(&self.table, pairs, &self.columns).await?;
        let side = |name: &str, rows: &RecordBatch| {
            let rows: ArrayRef = Arc::new(StructArray::from(rows.clone()));
            (Arc::new(Field::new(name, rows.data_type().clone(), false)), rows)
        };
        let bare = target.schema_ref().fields().iter().cloned().zip(target.columns().to_vec());
        let bare = bare.filter(|(field, _)| ![SOURCE, TARGET].contains(&&**field.name()));
        let (fields, columns): (Vec<_>, _) =
            [side(SOURCE, &source), side(TARGET, &target)].into_iter().chain(bare).unzip();
        batch_of(&Arc::new(Schema::new(fields)), columns, pairs.len()).map_err(Error::invalid)
    }
}
