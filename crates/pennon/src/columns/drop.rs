//! Drops columns from the schema. Their values stay in the files until a compaction.

use futures::future::BoxFuture;
use pennon_format::{Field, FieldId, Schema};
use pennon_table::Operation;

use super::{ColumnsChanged, find, tree};
use crate::commit::{Change, Retries};
use crate::{Dataset, Error, Result, setters};

/// Commits when awaited. Made by [`Dataset::drop_columns`].
#[derive(Debug)]
#[must_use = "nothing is dropped until this is awaited"]
pub struct DropColumns {
    dataset: Dataset,
    paths: Vec<String>,
    dry_run: bool,
    message: Option<String>,
}

impl Dataset {
    /// Drops columns, or with dotted paths members of structs, and the indexes on them. A struct
    /// or a list that has nothing left in it goes too. At least one column must stay.
    pub fn drop_columns(&self, paths: impl IntoIterator<Item: Into<String>>) -> DropColumns {
        let paths = paths.into_iter().map(Into::into).collect();
        DropColumns { dataset: self.clone(), paths, dry_run: false, message: None }
    }
}

impl DropColumns {
    /// Only checks the request, and gives the schema that it would leave.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    setters::commit_message!(message);

    async fn run(&self, change: Change) -> Result<ColumnsChanged> {
        let base = change.base();
        let mut dropped = Vec::new();
        for path in &self.paths {
            let (above, field) = find(base, path)?;
            tree::check_separable(path, &above)?;
            dropped.push(field.id);
        }
        let mut schema = Schema::clone(base.manifest().schema());
        remove(&mut schema.fields, &dropped)?;
        if dropped.is_empty() {
            return Err(Error::invalid("no column to drop was named"));
        } else if schema.fields.is_empty() {
            return Err(Error::invalid("a table cannot lose all its columns"));
        }
        let planned = ColumnsChanged::planned(base, &schema, 0)?;
        if self.dry_run {
            return planned.rehearsed(Operation::project(schema, true));
        }
        let commit = change.commit(Operation::project(schema, true));
        Ok(planned.committed(commit.message(self.message.clone()).await?))
    }
}

fn remove(fields: &mut Vec<Field>, dropped: &[FieldId]) -> Result<()> {
    for mut field in std::mem::take(fields).into_iter().filter(|f| !dropped.contains(&f.id)) {
        let had_children = !field.children.is_empty();
        remove(&mut field.children, dropped)?;
        if field.logical_type == "map"
            && field.children.first().is_none_or(|e| e.children.len() < 2)
        {
            let name = &field.name;
            return Err(Error::invalid(format_args!(
                "the map {name:?} needs its keys and its values"
            )));
        }
        fields.extend((!had_children || !field.children.is_empty()).then_some(field));
    }
    Ok(())
}

impl IntoFuture for DropColumns {
    type Output = Result<ColumnsChanged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Change::redo(&self.dataset, Retries::default(), |change| self.run(change)).await
        })
    }
}
