//! Settles the one schema in which all the files of an import are read.
//!
//! Columns are matched by name. A column's type is the one given with `--type`, or else the one
//! in the table that takes the rows, or else in the first Parquet or Arrow file that has it, or
//! else the one that holds all its values in the text files.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::delimited::{self, Dialect};
use super::shape::Members;
use super::source::Source;
use super::{Batches, columnar, json};
use crate::error::{Error, Result, Within, fail};
use crate::format::FileFormat;
use crate::terminal::say;
use crate::{args, cast};

pub(super) struct Plan {
    pub schema: SchemaRef,
    inputs: Vec<(Source, Layout)>,
}

enum Layout {
    Columnar(SchemaRef),
    Delimited(Dialect),
    Json,
}

impl Plan {
    /// `table` is the schema of the table that takes the rows.
    pub fn new(
        files: &[PathBuf],
        format: Option<FileFormat>,
        text: &args::TextOptions,
        table: Option<&Schema>,
    ) -> Result<Self> {
        let (mut inputs, mut text_columns) = (Vec::new(), Members::default());
        for path in files {
            let mut survey = || -> Result<_> {
                let source = Source::new(path, format)?;
                let layout = match source.format {
                    FileFormat::Csv | FileFormat::Tsv => {
                        Layout::Delimited(delimited::survey(&source, text, &mut text_columns)?)
                    }
                    FileFormat::Jsonl | FileFormat::Json => {
                        json::survey(&source, &mut text_columns).map(|()| Layout::Json)?
                    }
                    _ => Layout::Columnar(columnar::schema(&source)?),
                };
                Ok((source, layout))
            };
            inputs.push(survey().within(Source::name_of(path))?);
        }

        let given = |name: &str| text.types.iter().rfind(|(column, _)| column == name);
        let in_table = |name: &str| table.and_then(|table| table.field_with_name(name).ok());
        let mut fields = typed_fields(&inputs)?;
        for field in &mut fields {
            let stored = in_table(field.name()).map(Field::data_type);
            // What is not alike is left for the table to take or refuse.
            let stored = stored.filter(|stored| cast::alike(field.data_type(), stored));
            if let Some(data_type) = given(field.name()).map(|(_, to)| to).or(stored) {
                field.set_data_type(data_type.clone());
            }
        }
        let typed: HashSet<String> = fields.iter().map(|field| field.name().clone()).collect();
        let mut notes = Vec::new();
        for (name, shape) in text_columns.iter().filter(|(name, _)| !typed.contains(*name)) {
            fields.push(match (given(name), in_table(name)) {
                (Some((_, data_type)), _) => Field::new(name, data_type.clone(), true),
                (None, Some(stored)) => stored.clone().with_nullable(true),
                (None, None) => shape.field(name, name, &mut notes),
            });
        }
        if fields.is_empty() {
            fail!("{}: the file is empty: it has no columns", inputs[0].0.name);
        }
        let is_known = |name: &String| fields.iter().any(|field| field.name() == name);
        if let Some((name, _)) = text.types.iter().find(|(name, _)| !is_known(name)) {
            return Err(Error::Usage(format!("--type names {name:?}, which no file has")));
        }
        notes.iter().for_each(|note| say(format_args!("note: {note}")));

        let mut schema = Schema::new(fields);
        if let Some((_, Layout::Columnar(first))) = inputs.first() {
            schema = schema.with_metadata(first.metadata().clone());
        }
        Ok(Self { schema: Arc::new(schema), inputs })
    }

    /// The rows of all the files, which are opened one at a time.
    pub fn batches(self) -> Batches {
        Box::new(self.inputs.into_iter().flat_map(move |(source, layout)| {
            let schema = self.schema.clone();
            let batches = match layout {
                Layout::Columnar(_) => columnar::read(&source, schema),
                Layout::Delimited(dialect) => delimited::read(&source, dialect, schema),
                Layout::Json => json::read(&source, schema),
            };
            let batches = batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            batches.map(move |batch| batch.within(&source.name))
        }))
    }
}

/// The columns of the Parquet and Arrow files. One is nullable unless every file says otherwise.
fn typed_fields(inputs: &[(Source, Layout)]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for (source, layout) in inputs {
        let Layout::Columnar(schema) = layout else { continue };
        let mut seen = HashSet::new();
        for field in schema.fields() {
            let (file, name, data_type) = (&source.name, field.name(), field.data_type());
            if !seen.insert(name) {
                fail!("{file}: two columns are named {name:?}");
            }
            match fields.iter_mut().find(|known| known.name() == name) {
                None => fields.push((**field).clone()),
                Some(known) if *known.data_type() == DataType::Null => {
                    *known = (**field).clone().with_nullable(true);
                }
                Some(known) if cast::alike(data_type, known.data_type()) => {}
                Some(known) => fail!(
                    "{file}: column {name:?} is {data_type}, and {} in an earlier file",
                    known.data_type()
                ),
            }
        }
    }
    for field in &mut fields {
        let requires = |(_, layout): &(Source, Layout)| match layout {
            Layout::Columnar(schema) => {
                schema.field_with_name(field.name()).is_ok_and(|own| !own.is_nullable())
            }
            _ => false,
        };
        field.set_nullable(!inputs.iter().all(requires));
    }
    Ok(fields)
}
