//! Adds columns, and members to structs.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use pennon_format::{Field, Schema};
use pennon_io::unblock;
use pennon_table::{Fragment, Operation};

use super::feed::Feed;
use super::files::{Batches, ColumnFiles, batches};
use super::join::Join;
use super::{ColumnsChanged, tree};
use crate::commit::{Change, Retries};
use crate::names;
use crate::write::Shape;
use crate::{Dataset, Error, Expression, Result, Scan, Source, setters};

type Function = Arc<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

/// Columns to add, and where their values come from.
///
/// In file version 2.2, a column with the name of an existing struct, or list of structs, adds its
/// members to that.
pub struct NewColumns(Values);

enum Values {
    Computed(Vec<(String, Expression)>),
    Data(Source),
    Function(SchemaRef, Function),
    Null(SchemaRef),
}

impl NewColumns {
    /// Each is a name and an expression over the row, such as `("km", "miles * 1.609")`.
    pub fn computed(
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expression>)>,
    ) -> Self {
        Self(Values::Computed(columns.into_iter().map(|(n, e)| (n.into(), e.into())).collect()))
    }

    /// One row for each row of the table, in the order of a scan.
    pub fn data(rows: impl Into<Source>) -> Self {
        Self(Values::Data(rows.into()))
    }

    /// `function` turns each batch of [`AddColumns::read_columns`] into as many rows of `schema`.
    /// It may block, and is called for several fragments at once.
    pub fn function<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        schema: SchemaRef,
        function: impl Fn(RecordBatch) -> Result<RecordBatch, E> + Send + Sync + 'static,
    ) -> Self {
        let call = move |batch| function(batch).map_err(|e| Error::Input { source: e.into() });
        Self(Values::Function(schema, Arc::new(call)))
    }

    /// Columns that are null in every row. No data is written.
    pub fn nulls(schema: SchemaRef) -> Self {
        Self(Values::Null(schema))
    }
}

impl fmt::Debug for NewColumns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Values::Computed(columns) => f.debug_tuple("Computed").field(columns).finish(),
            Values::Data(source) => f.debug_tuple("Data").field(source).finish(),
            Values::Function(schema, _) => f.debug_tuple("Function").field(schema).finish(),
            Values::Null(schema) => f.debug_tuple("Null").field(schema).finish(),
        }
    }
}

/// Writes and commits when awaited. Made by [`Dataset::add_columns`].
#[derive(Debug)]
#[must_use = "nothing is added until this is awaited"]
pub struct AddColumns {
    dataset: Dataset,
    columns: NewColumns,
    settings: Settings,
}

#[derive(Clone, Debug, Default)]
struct Settings {
    read_columns: Option<Vec<String>>,
    batch_size: Option<usize>,
    message: Option<String>,
}

impl Dataset {
    /// Adds columns after the existing ones, whose files stay as they are.
    ///
    /// If others change the rows meanwhile, computed and null columns start again on the latest
    /// version. Those from data or a function fail with a retryable [`Error::Conflict`].
    pub fn add_columns(&self, columns: NewColumns) -> AddColumns {
        AddColumns { dataset: self.clone(), columns, settings: Settings::default() }
    }
}

impl AddColumns {
    /// The columns that a [function](NewColumns::function) gets, as in [`Scan::columns`]. By
    /// default it gets all.
    pub fn read_columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.read_columns = Some(paths.into_iter().map(Into::into).collect());
        self
    }

    /// The most rows that are read, and given to a function, at once.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.settings.batch_size = Some(rows);
        self
    }

    setters::commit_message!(settings.message);
}

impl IntoFuture for AddColumns {
    type Output = Result<ColumnsChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (base, settings, retries) = (&self.dataset, &self.settings, Retries::default());
            match self.columns.0 {
                Values::Computed(columns) => {
                    Change::redo(base, retries, |change| settings.computed(change, &columns)).await
                }
                Values::Null(schema) => {
                    Change::redo(base, retries, |change| settings.nulls(change, &schema)).await
                }
                Values::Data(rows) => {
                    Change::once(base, |change| settings.data(change, rows)).await
                }
                Values::Function(schema, call) => {
                    Change::once(base, |change| settings.function(change, &schema, call)).await
                }
            }
        })
    }
}

impl Settings {
    fn sized(&self, scan: Scan) -> Scan {
        self.batch_size.into_iter().fold(scan, Scan::batch_size)
    }

    async fn computed(
        &self,
        change: Change,
        columns: &[(String, Expression)],
    ) -> Result<ColumnsChanged> {
        let (settings, columns) = (self.clone(), columns.to_vec());
        let select = move |scan: Scan| settings.sized(scan).select(columns.clone());
        // A copy of a column is of its type, but is no key and takes nulls.
        let plain = |field: &arrow_schema::FieldRef| {
            let mut metadata = field.metadata().clone();
            metadata.retain(|key, _| !key.starts_with("lance-schema:"));
            field.as_ref().clone().with_nullable(true).with_metadata(metadata)
        };
        let fields: Vec<_> =
            select(change.base().scan()).schema()?.fields().iter().map(plain).collect();
        let plan = Plan::new(&change, &arrow_schema::Schema::new(fields))?;
        let fragments = plan.write(false, move |each| batches(select(each.scan()))).await?;
        plan.commit(Some(fragments), self).await
    }

    async fn function(
        &self,
        change: Change,
        schema: &SchemaRef,
        call: Function,
    ) -> Result<ColumnsChanged> {
        let settings = self.clone();
        let read =
            move |scan| settings.read_columns.iter().fold(settings.sized(scan), Scan::columns);
        read(change.base().scan()).schema()?;
        let plan = Plan::new(&change, schema)?;
        let values = move |each: crate::Fragment| {
            let call = call.clone();
            batches(read(each.scan())).and_then(move |batch| apply(call.clone(), batch)).boxed()
        };
        let fragments = plan.write(false, values).await?;
        plan.commit(Some(fragments), self).await
    }

    async fn data(&self, change: Change, rows: Source) -> Result<ColumnsChanged> {
        let plan = Plan::new(&change, rows.schema())?;
        let feed = Feed::new(rows, change.base().count_rows());
        let dealer = feed.clone();
        let fragments = plan.write(true, move |each| dealer.take(each.count_rows())).await?;
        feed.finish().await?;
        plan.commit(Some(fragments), self).await
    }

    async fn nulls(&self, change: Change, schema: &SchemaRef) -> Result<ColumnsChanged> {
        let plan = Plan::new(&change, schema)?;
        if let Some(field) = plan.required().filter(|_| change.base().count_rows() > 0) {
            return Err(Error::invalid(format_args!(
                "column {:?} is not nullable, so it cannot be added without values",
                field.name
            )));
        }
        ColumnFiles::new(&change, plan.shape.schema.fields.clone()).await?;
        plan.commit(None, self).await
    }
}

async fn apply(call: Function, batch: RecordBatch) -> Result<RecordBatch> {
    let given = batch.num_rows();
    let result = unblock(move || call(batch)).await?;
    match result.num_rows() {
        rows if rows == given => Ok(result),
        rows => Err(Error::invalid(format_args!("the function made {rows} rows out of {given}"))),
    }
}

struct Plan {
    change: Change,
    /// The new columns by themselves.
    shape: Arc<Shape>,
    /// The table's schema with them.
    schema: Schema,
    first_id: i32,
}

impl Plan {
    fn new(change: &Change, new: &arrow_schema::Schema) -> Result<Self> {
        let base = change.base().manifest();
        let shape = Arc::new(Shape::of_table(new, base.file_version(), 0)?);
        let (mut schema, first_id) = (Schema::clone(base.schema()), base.next_field_id());
        tree::graft(&mut schema, &shape.schema.fields, base.file_version(), &mut { first_id })?;
        Ok(Self { change: change.clone(), shape, schema, first_id })
    }

    /// A new column, or a new member of an old one, that takes no nulls.
    fn required(&self) -> Option<&Field> {
        let is_new = |field: &Field| field.id.0 >= self.first_id;
        let members = self.schema.walk().filter(|field| !is_new(field)).flat_map(|f| &f.children);
        self.schema.fields.iter().chain(members).find(|field| is_new(field) && !field.nullable)
    }

    async fn write(
        &self,
        in_order: bool,
        values: impl Fn(crate::Fragment) -> Batches + Send + Sync + 'static,
    ) -> Result<Vec<Fragment>> {
        let all = names::by_name(&self.schema.fields);
        let whole = |new: &Field| all.get(&*new.name).copied().cloned();
        let fields: Vec<_> = self.shape.schema.fields.iter().filter_map(whole).collect();
        let is_old = fields.iter().map(|field| field.id.0 < self.first_id).collect();
        let files = ColumnFiles::new(&self.change, fields).await?;
        let join =
            Arc::new(Join { shape: self.shape.clone(), schema: files.schema.clone(), is_old });
        files
            .write(in_order, move |each| Some(join.clone().apply(each.clone(), values(each))))
            .await
    }

    async fn commit(
        self,
        written: Option<Vec<Fragment>>,
        settings: &Settings,
    ) -> Result<ColumnsChanged> {
        let base = self.change.base();
        let planned =
            ColumnsChanged::planned(base, &self.schema, written.as_ref().map_or(0, Vec::len))?;
        let fragments = written.unwrap_or_else(|| base.manifest().fragments().to_vec());
        let preserves_nullability = self.required().is_none();
        let operation = Operation::merge(self.schema, fragments, preserves_nullability);
        Ok(planned
            .committed(self.change.commit(operation).message(settings.message.clone()).await?))
    }
}
