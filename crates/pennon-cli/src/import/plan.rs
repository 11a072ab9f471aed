//! Settles the one schema in which all the files of an import are read, from what is known of them.
//!
//! Columns are matched by name. A column's type is the one given with `--type`, or else the one
//! in the table that takes the rows, or else in the first Parquet or Arrow file that has it, or
//! else the one that holds all its values in the text files.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::file::{File, Layout};
use super::types::{Habits, Members, Reading, Spelling, Witness, has_short_year, is_text};
use crate::args::TextOptions;
use crate::cast;
use crate::error::{Error, Result, Within, fail};

pub(super) struct Plan {
    pub schema: SchemaRef,
    /// What the files call each column of the schema.
    pub names: Vec<String>,
    /// For each column of each delimited file. The default if the column is text.
    pub spellings: Vec<Vec<Spelling>>,
    /// For the same, whether nothing that is yet to be read can change that it is text.
    pub stays_text: Vec<Vec<bool>>,
    /// The names of the columns whose type comes from their values.
    pub inferred: Vec<String>,
    /// What the files call the columns whose type comes from `--type`.
    pub given: HashSet<String>,
    pub notes: Vec<String>,
}

/// The name that a table can have for a column.
fn storable(name: &str) -> Cow<'_, str> {
    const BANNED: [char; 2] = ['.', '`'];
    if name.contains(BANNED) { name.replace(BANNED, "_").into() } else { name.into() }
}

impl Plan {
    /// `found` has the columns of each file, and `table` those of the table that takes the rows.
    pub fn new(
        files: &[File],
        found: &[Members],
        options: &TextOptions,
        table: Option<&Schema>,
    ) -> Result<Self> {
        let given = |name: &str| {
            let given =
                options.types.iter().rfind(|(column, _)| storable(column) == storable(name));
            given.map(|(_, data_type)| data_type)
        };
        let in_table =
            |name: &str| table.and_then(|table| table.field_with_name(&storable(name)).ok());
        let mut fields = typed_fields(files)?;
        for field in &mut fields {
            let stored = in_table(field.name()).map(Field::data_type);
            // What is not alike is left for the table to take or refuse.
            let stored = stored.filter(|stored| cast::alike(field.data_type(), stored));
            if let Some(data_type) = given(field.name()).or(stored) {
                field.set_data_type(data_type.clone());
            }
        }
        let typed: HashMap<_, _> = fields.iter().map(|f| (f.name().clone(), f.clone())).collect();
        let declared = |name: &str| match (typed.get(name), given(name), in_table(name)) {
            (Some(field), ..) => Some(field.clone()),
            (_, Some(data_type), _) => Some(Field::new(name, data_type.clone(), true)),
            (.., stored) => stored.map(|field| field.clone().with_name(name).with_nullable(true)),
        };
        let is_declared_text = |name: &str| declared(name).is_some_and(|f| is_text(f.data_type()));

        let (mut all, mut readings) = (Members::default(), Vec::new());
        for (place, (file, columns)) in files.iter().zip(found).enumerate() {
            let telling = columns.iter().filter(|(name, _)| !is_declared_text(name));
            let habits = (file.dialect()).map(|dialect| {
                Habits::new(
                    options,
                    dialect.syntax.delimiter,
                    telling.map(|(_, shape)| &shape.guess),
                )
            });
            let mut own = Vec::new();
            for (name, shape) in columns.iter() {
                let reading = habits.as_ref().map(|habits| habits.reading(&shape.guess));
                let mut shape = shape.clone();
                shape.settle(
                    reading.clone().and_then(Result::ok).unwrap_or(Reading::BOTH[0]),
                    place,
                );
                all.named(name)?.merge(shape)?;
                own.extend(reading);
            }
            readings.push(own);
        }

        let (mut notes, mut inferred) = (Vec::new(), Vec::new());
        for (name, shape) in all.iter().filter(|(name, _)| !typed.contains_key(*name)) {
            fields.push(declared(name).unwrap_or_else(|| {
                inferred.push(storable(name).into_owned());
                shape.field(name, name, &mut |path, witness| {
                    let (line, file) = (witness.line, &files[witness.file].source.name);
                    let why = format!("line {line} of {file} has {}", witness.text);
                    let advice = advice(witness, &files[witness.file], options);
                    notes.push(format!("column {path:?} is kept as text: {why}{advice}"));
                })
            }));
        }
        if fields.is_empty() {
            fail!("{}: the file is empty: it has no columns", files[0].source.name);
        }
        let is_known =
            |name: &str| fields.iter().any(|field| storable(field.name()) == storable(name));
        if let Some((name, _)) = options.types.iter().find(|(name, _)| !is_known(name)) {
            return Err(Error::Usage(format!("--type names {name:?}, which no file has")));
        }

        let texts = fields.iter().filter(|field| is_text(field.data_type()));
        let texts: HashSet<&str> = texts.map(|field| field.name().as_str()).collect();
        let (mut spellings, mut stays_text) = (Vec::new(), Vec::new());
        for ((file, columns), readings) in files.iter().zip(found).zip(readings) {
            let (mut own, mut stays) = (Vec::new(), Vec::new());
            for ((name, shape), reading) in columns.iter().zip(readings) {
                let is_text = texts.contains(name);
                own.push(match reading {
                    _ if is_text => Spelling::default(),
                    reading => reading
                        .within(format_args!("{}: column {name:?}", file.source.name))?
                        .spelling(),
                });
                stays.push(is_text && (shape.guess.is_text() || is_declared_text(name)));
            }
            spellings.push(own);
            stays_text.push(stays);
        }

        let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        let given = names.iter().filter(|name| given(name).is_some()).cloned().collect();
        notes.extend(rename(&mut fields)?);
        let mut schema = Schema::new(fields);
        if let Layout::Columnar(first) = &files[0].layout {
            schema = schema.with_metadata(first.metadata().clone());
        }
        Ok(Self { schema: Arc::new(schema), names, spellings, stays_text, inferred, given, notes })
    }

    /// Whether the two give the same rows.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.schema == other.schema && self.spellings == other.spellings
    }

    /// A batch from the columns that a file has, by its names for them, and nulls for the others.
    pub fn assemble(
        &self,
        rows: usize,
        mut column: impl FnMut(&str, &Field) -> Result<Option<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let mut arrays = Vec::with_capacity(self.names.len());
        for (name, field) in self.names.iter().zip(self.schema.fields()) {
            let array = column(name, field).within(format_args!("column {name:?}"))?;
            arrays.push(array.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

/// The flag that would make a date of the value that made a column text, as the end of a note.
fn advice(witness: &Witness, file: &File, options: &TextOptions) -> &'static str {
    let lacks_order = matches!(file.layout, Layout::Json) && options.date_order.is_none();
    if options.years_from.is_none() && has_short_year(witness.text.trim_matches('"')) {
        "; for dates, say --years-from"
    } else if lacks_order && witness.is_date(options.years_from) {
        "; for dates, say --date-order"
    } else {
        ""
    }
}

/// Gives the fields names that a table can have. Returns a note if any has changed.
fn rename(fields: &mut [Field]) -> Result<Option<String>> {
    let (mut owners, mut changes) = (HashMap::new(), Vec::new());
    for field in fields {
        let old = field.name().clone();
        let new = storable(&old).into_owned();
        if let Some(other) = owners.insert(new.clone(), old.clone()) {
            fail!(
                hint: "a table's columns have no dot or backtick in their names; rename one of them";
                "the columns {other:?} and {old:?} would both be named {new:?}"
            );
        }
        if new != old {
            changes.push(format!("{old:?} to {new:?}"));
            field.set_name(new);
        }
    }
    let note =
        || format!("a name cannot have a dot or a backtick, so renamed {}", changes.join(", "));
    Ok((!changes.is_empty()).then(note))
}

/// The columns of the Parquet and Arrow files. One is nullable unless every file says otherwise.
fn typed_fields(files: &[File]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for File { source, layout, .. } in files {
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
        let requires = |file: &File| match &file.layout {
            Layout::Columnar(schema) => {
                schema.field_with_name(field.name()).is_ok_and(|own| !own.is_nullable())
            }
            _ => false,
        };
        field.set_nullable(!files.iter().all(requires));
    }
    Ok(fields)
}
