//! Edits a table's config, and the metadata of the table, its schema and its fields.

use futures::future::BoxFuture;
use pennon_table::{ConfigUpdate, Operation};

use crate::cleanup::check_setting;
use crate::columns::find;
use crate::commit::{Change, Retries};
use crate::{Dataset, Result, setters};

/// Commits when awaited, and gives the new version. Made by [`Dataset::update_config`] and the
/// three like it.
///
/// An entry is a key with `Some(value)` to set it, or with `None` to remove it.
#[derive(Debug)]
#[must_use = "nothing is changed until this is awaited"]
pub struct UpdateMetadata {
    dataset: Dataset,
    edits: Vec<(Target, Entries)>,
    replace: bool,
    message: Option<String>,
}

type Entries = Vec<(String, Option<String>)>;

#[derive(Debug)]
enum Target {
    Config,
    Table,
    Schema,
    Field(String),
}

fn collect(
    entries: impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
) -> Entries {
    entries.into_iter().map(|(key, value)| (key.into(), value.map(Into::into))).collect()
}

impl Dataset {
    /// Edits the table's [settings](Self::config).
    pub fn update_config(
        &self,
        entries: impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
    ) -> UpdateMetadata {
        self.edit(vec![(Target::Config, collect(entries))])
    }

    /// Edits the table's own [metadata](Self::metadata).
    pub fn update_metadata(
        &self,
        entries: impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
    ) -> UpdateMetadata {
        self.edit(vec![(Target::Table, collect(entries))])
    }

    /// Edits the metadata of the [schema](Self::schema).
    pub fn update_schema_metadata(
        &self,
        entries: impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
    ) -> UpdateMetadata {
        self.edit(vec![(Target::Schema, collect(entries))])
    }

    /// Edits the metadata of fields: each item is a dotted path and its entries.
    ///
    /// `lance-schema:unenforced-primary-key` set to `true` declares a primary key, on columns
    /// that are not nullable. It cannot be changed afterwards.
    pub fn update_field_metadata(
        &self,
        fields: impl IntoIterator<
            Item = (
                impl Into<String>,
                impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
            ),
        >,
    ) -> UpdateMetadata {
        let edits =
            fields.into_iter().map(|(path, each)| (Target::Field(path.into()), collect(each)));
        self.edit(edits.collect())
    }

    fn edit(&self, edits: Vec<(Target, Entries)>) -> UpdateMetadata {
        UpdateMetadata { dataset: self.clone(), edits, replace: false, message: None }
    }
}

impl UpdateMetadata {
    /// Whether all other keys are removed.
    pub fn replace(mut self, replace: bool) -> Self {
        self.replace = replace;
        self
    }

    setters::commit_message!(message);

    async fn run(&self, change: Change) -> Result<Dataset> {
        let mut update = ConfigUpdate::default();
        for (target, entries) in &self.edits {
            let map = match target {
                Target::Config => {
                    let mut set = entries.iter().filter_map(|(k, v)| Some((k, v.as_ref()?)));
                    set.try_for_each(|(key, value)| check_setting(key, value))?;
                    &mut update.config
                }
                Target::Table => &mut update.table_metadata,
                Target::Schema => &mut update.schema_metadata,
                Target::Field(path) => {
                    let (_, field) = find(change.base(), path)?;
                    update.field_metadata.entry(field.id).or_default()
                }
            };
            map.entries.extend(entries.iter().cloned());
            map.replace = self.replace;
        }
        change.commit(Operation::UpdateConfig(update)).message(self.message.clone()).await
    }
}

impl IntoFuture for UpdateMetadata {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Change::redo(&self.dataset, Retries::default(), |change| self.run(change)).await
        })
    }
}
