//! The table provider: which version queries see, and how a request becomes a plan.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion_common::arrow::datatypes::{DataType, Field, SchemaBuilder, SchemaRef};
use datafusion_common::{Result, Statistics, not_impl_err, plan_err};
use datafusion_expr::dml::InsertOp;
use datafusion_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion_physical_plan::ExecutionPlan;
use datafusion_session::{ScanArgs, ScanResult, Session, TableProvider};
use futures::future::{BoxFuture, ready};
use pennon::Dataset;

use crate::external;
use crate::filter::{Pushed, translate};
use crate::insert::InsertExec;
use crate::scan::{ScanExec, statistics};

/// A Lance table for DataFusion to query and insert into.
///
/// Queries see the version that it was made with, until an `INSERT` through it or a
/// [`refresh`](Self::refresh) moves it on. A query keeps the version at which it was planned.
#[derive(Debug)]
pub struct LanceTable {
    current: Current,
    /// The table's columns when this was made.
    stored: SchemaRef,
    /// Those, and then `_rowid` and `_rowaddr` if they were asked for.
    schema: SchemaRef,
    read_only: bool,
}

/// The version that the next query sees. It never goes back.
#[derive(Clone, Debug)]
pub(crate) struct Current(Arc<Mutex<Dataset>>);

impl Current {
    pub(crate) fn get(&self) -> Dataset {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn advance(&self, next: Dataset) {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if next.version() > current.version() {
            *current = next;
        }
    }
}

impl LanceTable {
    /// This reads nothing, and fails only if a column has a type that pennon does not know.
    pub fn try_new(dataset: Dataset) -> Result<Self> {
        let schema = dataset.schema().map_err(external)?;
        let current = Current(Arc::new(Mutex::new(dataset)));
        Ok(Self { current, stored: schema.clone(), schema, read_only: false })
    }

    /// Adds the column `_rowid`: each row's stable id, or its address in a table without those.
    /// An `INSERT` ignores values for it.
    pub fn with_row_id(self) -> Self {
        self.with_computed("_rowid")
    }

    /// Adds the column `_rowaddr`: each row's [`RowAddress`](pennon::RowAddress). An `INSERT`
    /// ignores values for it.
    pub fn with_row_address(self) -> Self {
        self.with_computed("_rowaddr")
    }

    fn with_computed(mut self, name: &str) -> Self {
        if self.schema.fields().find(name).is_none() {
            let mut schema = SchemaBuilder::from(&*self.schema);
            schema.push(Field::new(name, DataType::UInt64, true));
            self.schema = Arc::new(schema.finish());
        }
        self
    }

    /// Refuses every `INSERT`.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// The version that the next query sees.
    pub fn dataset(&self) -> Dataset {
        self.current.get()
    }

    /// Moves on to the table's newest version. The columns stay as they were: new ones are not
    /// shown, and queries fail if one has been dropped or has changed its type.
    pub async fn refresh(&self) -> Result<()> {
        self.current.advance(self.dataset().checkout_latest().await.map_err(external)?);
        Ok(())
    }

    /// The current version, if it still has the columns that DataFusion has planned with.
    fn checked(&self) -> Result<Dataset> {
        let dataset = self.dataset();
        let now = dataset.schema().map_err(external)?;
        if now.fields() == self.stored.fields() {
            return Ok(dataset);
        }
        for then in self.stored.fields() {
            let is_same = now.fields().find(then.name()).is_some_and(|(_, now)| {
                now.data_type() == then.data_type() && (then.is_nullable() || !now.is_nullable())
            });
            if !is_same {
                let (table, name) = (dataset.store(), then.name());
                return plan_err!(
                    "{table}: column {name:?} has been changed or dropped; register the table again"
                );
            }
        }
        Ok(dataset)
    }

    fn plan_scan(
        &self,
        state: &dyn Session,
        args: &ScanArgs<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(ScanExec::try_new(self.checked()?, &self.schema, args, state.config())?))
    }

    fn plan_insert(
        &self,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let dataset = self.checked()?;
        if self.read_only {
            return plan_err!("{}: the table is registered for reading only", dataset.store());
        }
        let overwrite = match operation {
            InsertOp::Append => false,
            InsertOp::Overwrite => true,
            InsertOp::Replace => return not_impl_err!("REPLACE INTO a Lance table"),
        };
        let given = input.schema();
        for (at, field) in given.fields().iter().enumerate() {
            let (table, name) = (dataset.store(), field.name());
            if self.schema.fields().find(name).is_none() {
                return plan_err!("{table}: the table has no column {name:?}");
            } else if given.index_of(name)? != at {
                return plan_err!("{table}: column {name:?} is given twice");
            }
        }
        Ok(Arc::new(InsertExec::try_new(self.current.clone(), input, overwrite)?))
    }
}

// Planning waits for nothing. With `async_trait`, the compiler would take most of a minute to prove
// that the futures which hold an `Expr` are `Send`.
impl TableProvider for LanceTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(statistics(&self.dataset().scan().split(1).ok()?, &self.schema, false))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match translate(filter, &self.schema) {
            Some(Pushed { exact: true, .. }) => TableProviderFilterPushDown::Exact,
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    fn supports_skip_pushdown(&self) -> bool {
        true
    }

    fn scan<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        state: &'b dyn Session,
        projection: Option<&'c [usize]>,
        filters: &'d [Expr],
        limit: Option<usize>,
    ) -> BoxFuture<'f, Result<Arc<dyn ExecutionPlan>>> {
        let args = ScanArgs::default().with_projection(projection).with_filters(Some(filters));
        Box::pin(ready(self.plan_scan(state, &args.with_limit(limit))))
    }

    fn scan_with_args<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'b self,
        state: &'c dyn Session,
        args: ScanArgs<'a>,
    ) -> BoxFuture<'f, Result<ScanResult>> {
        Box::pin(ready(self.plan_scan(state, &args).map(ScanResult::new)))
    }

    fn insert_into<'a: 'f, 'b: 'f, 'f>(
        &'a self,
        _: &'b dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> BoxFuture<'f, Result<Arc<dyn ExecutionPlan>>> {
        Box::pin(ready(self.plan_insert(input, operation)))
    }
}
