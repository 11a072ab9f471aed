//! Renames columns, changes whether they take nulls, and casts them.
//!
//! A cast field gets new ids, and its whole top-level column is written anew, so that no two files
//! can disagree about which of its structs are null or how long its lists are.

use arrow_array::{RecordBatch, new_empty_array};
use arrow_schema::{DataType, SchemaRef};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use pennon_expr::assign;
use pennon_format::{Field, FieldId, Schema};
use pennon_table::Operation;

use super::files::{Batches, ColumnFiles, batches};
use super::nulls::has_nulls;
use super::{ColumnsChanged, find, tree};
use crate::commit::{Change, Retries};
use crate::read::batch_of;
use crate::write::Shape;
use crate::{Dataset, Error, Fragment, Result, Scan, setters};

/// What is to change about one column or member.
#[derive(Clone, Debug)]
#[must_use]
pub struct Alteration {
    path: String,
    name: Option<String>,
    nullable: Option<bool>,
    data_type: Option<DataType>,
}

impl Alteration {
    /// Of the column at a dotted path, by the names from before any of the alterations.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), name: None, nullable: None, data_type: None }
    }

    /// Gives it another name. Its indexes stay.
    pub fn rename(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Whether it takes nulls. It can stop taking them only if it has none.
    pub fn nullable(mut self, nullable: bool) -> Self {
        self.nullable = Some(nullable);
        self
    }

    /// Stores it as another type, and drops its indexes. A value that this type cannot hold
    /// exactly is an error, except that a fraction becomes the nearest floating-point number.
    pub fn cast(mut self, data_type: DataType) -> Self {
        self.data_type = Some(data_type);
        self
    }
}

/// Commits when awaited. Made by [`Dataset::alter_columns`].
#[derive(Debug)]
#[must_use = "nothing is altered until this is awaited"]
pub struct AlterColumns {
    dataset: Dataset,
    alterations: Vec<Alteration>,
    dry_run: bool,
    message: Option<String>,
}

impl Dataset {
    /// Renames columns, changes whether they take nulls, or casts them, all in one version.
    pub fn alter_columns(&self, alterations: impl IntoIterator<Item = Alteration>) -> AlterColumns {
        let alterations = alterations.into_iter().collect();
        AlterColumns { dataset: self.clone(), alterations, dry_run: false, message: None }
    }
}

struct Plan<'a> {
    schema: Schema,
    /// The top-level columns in their new types, but with their old names.
    recast: Vec<Field>,
    /// The old names of those with a cast in them.
    rewritten: Vec<&'a str>,
    /// The ids that casts replace.
    retired: Vec<FieldId>,
    /// The paths that stop taking nulls.
    tightened: Vec<&'a str>,
}

impl AlterColumns {
    /// Checks the request against all the data, and writes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::commit_message!(message);

    fn plan<'a>(&'a self, base: &'a Dataset) -> Result<Plan<'a>> {
        if self.alterations.is_empty() {
            return Err(Error::invalid("no column to alter was named"));
        }
        let mut schema = Schema::clone(base.manifest().schema());
        let (mut next, mut retired, mut rewritten) =
            (base.manifest().next_field_id(), vec![], vec![]);
        let mut new_ids = Vec::new();
        for Alteration { path, data_type, .. } in &self.alterations {
            let (above, field) = find(base, path)?;
            let Some(data_type) = data_type else { continue };
            let Some(mut new) = cast_field(base, path, field, data_type)? else { continue };
            tree::check_separable(path, &above)?;
            if field.walk().any(|below| retired.contains(&below.id)) {
                return Err(Error::invalid(format_args!("column {path:?} is cast twice")));
            }
            tree::number(&mut new, &mut next)?;
            tree::edit(&mut schema.fields, field.id, &mut |old| *old = new.clone());
            retired.extend(field.walk().map(|below| below.id));
            new_ids.push((field.id, new.id));
            rewritten.push(&*above.first().unwrap_or(&field).name);
        }
        let mut recast = schema.fields.clone();

        let mut tightened = Vec::new();
        for Alteration { path, name, nullable, data_type } in &self.alterations {
            let (above, field) = find(base, path)?;
            let refuse = |why| Err(Error::invalid(format_args!("column {path:?} {why}")));
            let is_key = above.last().is_some_and(|entry| entry.children[0].id == field.id);
            if name.is_none() && nullable.is_none() && data_type.is_none() {
                return refuse("is given no new name, nullability or type");
            } else if above.iter().any(|parent| retired.contains(&parent.id)) {
                return refuse("lies inside one that is cast");
            } else if *nullable == Some(true) && is_key && tree::is_part_of_map(&above) {
                return refuse("is a map's entry or key, which is never null");
            }
            name.as_deref()
                .filter(|_| above.is_empty())
                .map(tree::check_column_name)
                .transpose()?;
            tightened.extend((field.nullable && *nullable == Some(false)).then_some(&**path));
            let id = new_ids.iter().find(|(old, _)| *old == field.id).map_or(field.id, |ids| ids.1);
            tree::edit(&mut schema.fields, id, &mut |field| {
                field.nullable = nullable.unwrap_or(field.nullable);
                name.iter().for_each(|name| field.name.clone_from(name));
            });
        }
        // Finds two fields of one name.
        Schema::from_arrow(&schema.to_arrow()?)?;
        // Deleted rows are filled with nulls only where the column goes on taking them.
        recast.iter_mut().zip(&schema.fields).for_each(|(old, new)| old.nullable = new.nullable);
        Ok(Plan { schema, recast, rewritten, retired, tightened })
    }

    async fn run(&self, change: Change) -> Result<ColumnsChanged> {
        let base = change.base();
        let Plan { schema, mut recast, mut rewritten, retired, tightened } = self.plan(base)?;
        let casts = !rewritten.is_empty();
        for path in &tightened {
            if !has_nulls(&base.with_deleted_rows(), path).await? {
                continue;
            } else if has_nulls(base, path).await? {
                return Err(Error::invalid(format_args!(
                    "column {path:?} has nulls, so it cannot be made non-nullable"
                )));
            }
            // Readers decode deleted rows too, so their nulls have to go.
            let (above, field) = find(base, path)?;
            rewritten.push(&above.first().unwrap_or(&field).name);
        }
        recast.retain(|field| rewritten.contains(&&*field.name));
        let is_due = move |each: &Fragment| casts || each.deleted_rows() > 0;
        let files = base.fragments().filter(|each| !recast.is_empty() && is_due(each)).count();
        let planned = ColumnsChanged::planned(base, &schema, files)?;
        let operation = if recast.is_empty() {
            Operation::project(schema, tightened.is_empty())
        } else {
            let files = ColumnFiles::new(&change, recast).await?;
            let target = files.schema.clone();
            if self.dry_run {
                cast(base.scan(), &target).try_for_each(|_| std::future::ready(Ok(()))).await?;
                return Ok(planned);
            }
            let values = move |each| is_due(&each).then(|| cast(each.scan(), &target));
            let fragments = files.write(false, values).await?;
            let fragments = fragments.iter().map(|each| each.without_fields(&retired)).collect();
            // Rows written meanwhile for the old schema would lack the new ids, and read as null.
            Operation::merge(schema, fragments, false)
        };
        if self.dry_run {
            return planned.rehearsed(operation);
        }
        Ok(planned.committed(change.commit(operation).message(self.message.clone()).await?))
    }
}

/// `field` as it is stored with the type `to`, unless it has that type already.
fn cast_field(base: &Dataset, path: &str, field: &Field, to: &DataType) -> Result<Option<Field>> {
    let old = field.to_arrow()?;
    let mut metadata = old.metadata().clone();
    // An extension type belongs to the type that stores it.
    metadata.retain(|key, _| !key.starts_with("ARROW:extension:"));
    let new = old.clone().with_name("cast").with_data_type(to.clone()).with_metadata(metadata);
    let refuse = |error: &dyn std::fmt::Display| {
        Error::invalid(format_args!("column {path:?} cannot be cast to {to}: {error}"))
    };
    let stored = Shape::of_file(&arrow_schema::Schema::new(vec![new]), base.file_version());
    let mut new = stored.map_err(|error| refuse(&error))?.schema.fields.remove(0);
    new.name.clone_from(&field.name);
    let stored = new.data_type()?;
    assign(&new_empty_array(old.data_type()), &stored).map_err(|error| refuse(&error))?;
    Ok((stored != *old.data_type()).then_some(new))
}

/// The columns of `target`, read by their names and converted to its types.
fn cast(scan: Scan, target: &SchemaRef) -> Batches {
    let (scan, target) = (scan.columns(target.fields().iter().map(|f| f.name())), target.clone());
    let convert = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let columns = batch.columns().iter().zip(target.fields()).map(|(values, field)| {
            let within = format!("column {:?}", field.name());
            assign(values, field.data_type()).map_err(|error| error.within(within))
        });
        batch_of(&target, columns.collect::<Result<_, _>>()?, batch.num_rows())
            .map_err(Error::invalid)
    };
    batches(scan).map(convert).boxed()
}

impl IntoFuture for AlterColumns {
    type Output = Result<ColumnsChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Change::redo(&self.dataset, Retries::default(), |change| self.run(change)).await
        })
    }
}
