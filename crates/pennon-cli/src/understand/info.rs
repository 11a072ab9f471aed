//! `info`: what a table is and where its bytes go.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use chrono::{DateTime, SecondsFormat, Utc};
use pennon::{ColumnSize, Dataset, IndexInfo};
use serde_json::json;

use crate::error::Result;
use crate::index::list::type_name;
use crate::output::{Sink, Table};
use crate::report::print_json;
use crate::terminal::{counted, escape, size};
use crate::{args, query};

struct Report {
    table: Dataset,
    committed: String,
    deleted: u64,
    sizes: Vec<ColumnSize>,
    indexes: Vec<IndexInfo>,
}

pub(crate) async fn run(args: args::Info) -> Result {
    let table = query::open(&args.table).await?;
    let committed = DateTime::<Utc>::from(table.timestamp());
    let report = Report {
        committed: committed.to_rfc3339_opts(SecondsFormat::Secs, true),
        deleted: table.fragments().map(|fragment| fragment.deleted_rows()).sum(),
        sizes: table.column_sizes().await?,
        indexes: table.indexes().await?,
        table,
    };
    let out = &mut io::stdout().lock();
    if args.json { report.json() } else { report.text(out) }
}

impl Report {
    fn bytes(&self) -> u64 {
        self.sizes.iter().map(|column| column.bytes).fold(0, u64::saturating_add)
    }

    fn writer(&self) -> Option<String> {
        self.table.writer().map(|(library, version)| format!("{library} {version}"))
    }

    fn json(&self) -> Result {
        let (table, schema) = (&self.table, self.table.schema()?);
        let columns = schema.fields().iter().zip(&self.sizes).map(|(field, size)| {
            let (name, data_type) = (field.name(), field.data_type().to_string());
            json!({"name": name, "type": data_type, "nullable": field.is_nullable(), "bytes": size.bytes})
        });
        let indexes = self.indexes.iter().map(|index| {
            json!({
                "name": index.name,
                "type": type_name(index),
                "columns": index.columns,
                "fragments": index.fragments.len(),
            })
        });
        let report = json!({
            "location": table.store().to_string(),
            "version": table.version(),
            "committed": self.committed,
            "writer": self.writer(),
            "rows": table.count_rows(),
            "deleted_rows": self.deleted,
            "fragments": table.fragments().len(),
            "bytes": self.bytes(),
            "file_version": table.file_version().to_string(),
            "stable_row_ids": table.has_stable_row_ids(),
            "config": table.config(),
            "columns": columns.collect::<Vec<_>>(),
            "indexes": indexes.collect::<Vec<_>>(),
        });
        print_json(&report)
    }

    fn text(&self, out: &mut impl Write) -> Result {
        let (table, schema) = (&self.table, self.table.schema()?);
        let fragments = counted(table.fragments().len() as u64, "fragment");
        let mut line = |name: &str, value: String| writeln!(out, "{name:<9}{}", escape(&value));
        line("table", table.store().to_string())?;
        let by = self.writer().map_or(String::new(), |writer| format!(" by {writer}"));
        line("version", format!("{}, committed {}{by}", table.version(), self.committed))?;
        line("holds", format!("{} in {fragments}", counted(table.count_rows(), "row")))?;
        if self.deleted > 0 {
            line("deleted", format!("{}, still on disk", counted(self.deleted, "row")))?;
        }
        line("data", format!("{}, file version {}", size(self.bytes()), table.file_version()))?;
        if table.has_stable_row_ids() {
            line("row ids", "stable".into())?;
        }
        for index in &self.indexes {
            let what =
                format!("{}, {} on {}", index.name, type_name(index), index.columns.join(", "));
            let note = if index.unusable.is_some() { "; pennon does not use it" } else { "" };
            let covered = index.fragments.len();
            line("index", format!("{what}, covering {covered} of {fragments}{note}"))?;
        }
        for (key, value) in table.config() {
            line("config", format!("{key} = {value}"))?;
        }
        writeln!(out)?;

        let column = |texts: Vec<String>| Arc::new(StringArray::from(texts)) as ArrayRef;
        let types = schema.fields().iter().map(|field| {
            format!("{}{}", field.data_type(), if field.is_nullable() { "" } else { " not null" })
        });
        let columns = RecordBatch::try_from_iter([
            ("column", column(self.sizes.iter().map(|each| each.name.clone()).collect())),
            ("type", column(types.collect())),
            ("size", column(self.sizes.iter().map(|each| size(each.bytes)).collect())),
        ])?;
        let mut listing = Table::new(out, columns.schema_ref(), false);
        listing.write(&columns)?;
        listing.finish()
    }
}
