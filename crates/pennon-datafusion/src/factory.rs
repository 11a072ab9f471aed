//! Opens or creates the table that a `CREATE EXTERNAL TABLE` names.

use std::str::FromStr;
use std::sync::Arc;

use datafusion_common::arrow::datatypes::{FieldRef, Schema};
use datafusion_common::{DFSchema, Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion_expr::CreateExternalTable;
use datafusion_session::{Session, TableProvider, TableProviderFactory};
use futures::future::BoxFuture;
use pennon::{Dataset, Error, Source, Store};

use crate::{LanceTable, external};

/// Serves `CREATE EXTERNAL TABLE name STORED AS LANCE LOCATION '...'`. Register it with
/// `SessionStateBuilder::with_table_factory` under the key `LANCE`.
///
/// With a list of columns, the statement creates a table that is not there. These are its `OPTIONS`:
///
/// | Option | Meaning |
/// | --- | --- |
/// | `version`, `tag` | Opens that version, for reading only. |
/// | `row_id`, `row_address` | If `true`, adds the column `_rowid` or `_rowaddr`. |
/// | `storage.NAME` | One of the [`StorageOptions`](pennon::StorageOptions). |
#[derive(Debug, Default)]
pub struct LanceTableFactory {
    session: pennon::Session,
}

impl LanceTableFactory {
    /// A factory whose tables use the cache of `session`. By default they share a new one.
    pub fn new(session: &pennon::Session) -> Self {
        Self { session: session.clone() }
    }

    async fn open(&self, store: Store, options: &Options, columns: &Schema) -> Result<Dataset> {
        let open = Dataset::open(&store).session(&self.session);
        let opened = match (options.version, &options.tag) {
            (Some(_), Some(_)) => return plan_err!("give a version or a tag, not both"),
            (Some(version), None) => open.version(version).await,
            (None, Some(tag)) => open.tag(tag).await,
            (None, None) => match open.await {
                Err(Error::NotFound { .. }) if !columns.fields().is_empty() => {
                    let no_rows = Source::batches(Arc::new(columns.clone()), []);
                    let create = Dataset::write(store, no_rows).session(&self.session);
                    return create.await.map_err(external);
                }
                opened => opened,
            },
        };
        let dataset = opened.map_err(external)?;
        let stored = dataset.schema().map_err(external)?;
        let (listed, stored) = (columns.fields(), stored.fields());
        let is_same = |(a, b): (&FieldRef, &FieldRef)| {
            a.name() == b.name()
                && DFSchema::datatype_is_logically_equal(a.data_type(), b.data_type())
        };
        if listed.is_empty()
            || (listed.len() == stored.len() && listed.iter().zip(stored).all(is_same))
        {
            return Ok(dataset);
        }
        let stored: Vec<_> =
            stored.iter().map(|f| format!("{} {}", f.name(), f.data_type())).collect();
        plan_err!("{store}: the table has other columns than those listed: {}", stored.join(", "))
    }

    fn table<'a>(
        &'a self,
        command: &'a CreateExternalTable,
    ) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
        Box::pin(self.provide(command))
    }

    async fn provide(&self, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        let clauses = [
            ("PARTITIONED BY", !command.table_partition_cols.is_empty()),
            ("WITH ORDER", !command.order_exprs.is_empty()),
            ("UNBOUNDED", command.unbounded),
            ("a constraint", !command.constraints.is_empty()),
            ("DEFAULT", !command.column_defaults.is_empty()),
        ];
        if let Some((clause, _)) = clauses.iter().find(|(_, is_given)| *is_given) {
            return not_impl_err!("{clause} for a Lance table");
        }
        let [location] = &command.locations[..] else {
            return plan_err!("a Lance table has one location");
        };
        let options = Options::of(command)?;
        let storage = options.storage.iter().cloned().collect();
        let store = Store::from_uri_with(location, &storage).map_err(external)?;
        let dataset = self.open(store, &options, command.schema.as_arrow()).await?;

        let mut table = LanceTable::try_new(dataset)?;
        if options.row_id {
            table = table.with_row_id();
        }
        if options.row_address {
            table = table.with_row_address();
        }
        if options.version.is_some() || options.tag.is_some() {
            table = table.read_only();
        }
        Ok(Arc::new(table))
    }
}

impl TableProviderFactory for LanceTableFactory {
    // The future is boxed where lifetimes have no bounds, which compiles much sooner.
    fn create<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        _: &'b dyn Session,
        command: &'c CreateExternalTable,
    ) -> BoxFuture<'f, Result<Arc<dyn TableProvider>>> {
        self.table(command)
    }
}

#[derive(Default)]
struct Options {
    version: Option<u64>,
    tag: Option<String>,
    row_id: bool,
    row_address: bool,
    storage: Vec<(String, String)>,
}

impl Options {
    fn of(command: &CreateExternalTable) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in &command.options {
            // DataFusion puts this before every key that has no dot.
            match key.strip_prefix("format.").unwrap_or(key) {
                "version" => options.version = Some(parse("version", value, "a number")?),
                "tag" => options.tag = Some(value.clone()),
                "row_id" => options.row_id = parse("row_id", value, "true or false")?,
                "row_address" => {
                    options.row_address = parse("row_address", value, "true or false")?
                }
                key if let Some(name) = key.strip_prefix("storage.") => {
                    options.storage.push((name.into(), value.clone()));
                }
                key => {
                    return plan_err!(
                        "a Lance table has no option {key:?}, only version, tag, row_id, \
                         row_address and storage.NAME"
                    );
                }
            }
        }
        Ok(options)
    }
}

fn parse<T: FromStr>(key: &str, value: &str, wanted: &str) -> Result<T> {
    let refusal = |_| plan_datafusion_err!("the option {key} must be {wanted}, not {value:?}");
    value.to_lowercase().parse().map_err(refusal)
}
