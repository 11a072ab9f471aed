//! Turns what the caller asked for into the columns to read, and those into the batch to return.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon_expr::Bound;

use super::assemble::member;
use super::{Columns, Expression, Leaves, SYSTEM_COLUMNS, batch_of, scope};
use crate::tasks::lock;
use crate::{Dataset, Error, Result};

/// Lists of names whose projections a snapshot remembers.
const REMEMBERED: usize = 8;

/// The columns that a caller asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    pub(crate) choice: Choice,
    /// Columns such as `_rowaddr` that follow the others, unless they are among them.
    extra: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Choice {
    #[default]
    All,
    /// A path gives a column of its own if `flat`, and else its top-level column cut down to it.
    Paths {
        paths: Vec<String>,
        flat: bool,
    },
    Computed(Vec<(String, Expression)>),
}

impl Wanted {
    pub(crate) fn paths(&mut self, paths: impl IntoIterator<Item: Into<String>>, flat: bool) {
        self.choice = Choice::Paths { paths: paths.into_iter().map(Into::into).collect(), flat };
    }

    pub(crate) fn computed(
        &mut self,
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expression>)>,
    ) {
        let columns = columns.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.choice = Choice::Computed(columns.collect());
    }

    pub(crate) fn extra(&mut self, name: &'static str, wanted: bool) {
        self.extra.retain(|known| *known != name);
        self.extra.extend(wanted.then_some(name));
        self.extra.sort_by_key(|name| SYSTEM_COLUMNS.iter().position(|known| known == name));
    }
}

/// The projections that a snapshot keeps, so that a small take plans nothing.
#[derive(Default)]
pub(crate) struct Projections {
    all: OnceLock<Arc<Projection>>,
    recent: Mutex<VecDeque<Remembered>>,
}

struct Remembered {
    paths: Vec<String>,
    flat: bool,
    projection: Arc<Projection>,
}

pub(crate) struct Projection {
    pub(crate) columns: Arc<Columns>,
    pub(crate) schema: SchemaRef,
    /// `None` if the columns that are read are the output.
    outputs: Option<Vec<Output>>,
}

enum Output {
    /// A column that is read, or the member at these places in its nested structs.
    Member(usize, Vec<usize>),
    Computed(Bound),
}

/// An output before the columns are known.
enum Request {
    Path(usize, Vec<String>),
    Computed(Bound),
}

impl Projection {
    pub(crate) fn of(dataset: &Dataset, wanted: &Wanted) -> Result<Arc<Self>> {
        let kept = &dataset.0.projections;
        let plan = || Self::plan(dataset, wanted).map(Arc::new);
        match &wanted.choice {
            _ if !wanted.extra.is_empty() => plan(),
            Choice::Computed(_) => plan(),
            Choice::All => match kept.all.get() {
                Some(projection) => Ok(projection.clone()),
                None => plan().map(|planned| kept.all.get_or_init(|| planned).clone()),
            },
            Choice::Paths { paths, flat } => {
                let mut recent = lock(&kept.recent);
                if let Some(known) = recent.iter().find(|k| k.flat == *flat && k.paths == *paths) {
                    return Ok(known.projection.clone());
                }
                let projection = plan()?;
                recent.truncate(REMEMBERED - 1);
                let (paths, flat) = (paths.clone(), *flat);
                recent.push_front(Remembered { paths, flat, projection: projection.clone() });
                Ok(projection)
            }
        }
    }

    fn plan(dataset: &Dataset, wanted: &Wanted) -> Result<Self> {
        let mut leaves = Leaves::new(dataset);
        // Stays `None` while the output is what is read.
        let mut requests: Option<Vec<(String, Request)>> = None;
        match &wanted.choice {
            Choice::All => leaves.add_all(),
            Choice::Paths { paths, flat } => {
                requests = flat.then(Vec::new);
                for name in paths {
                    let path = parse_path(dataset, name)?;
                    let request = Request::Path(leaves.add(&path)?, path[1..].into());
                    if let Some(requests) = &mut requests {
                        requests.push((name.clone(), request));
                    }
                }
            }
            Choice::Computed(columns) => {
                let (requests, scope) = (requests.insert(Vec::new()), scope(dataset));
                for (name, expression) in columns {
                    let tree = expression.to_tree()?;
                    // An update keeps most columns as they are, and binding searches for each.
                    if let Some(kept) = tree.as_column().filter(|it| dataset.column(it).is_some()) {
                        let place = leaves.add(&[kept.into()])?;
                        requests.push((name.clone(), Request::Path(place, Vec::new())));
                        continue;
                    }
                    let value = Bound::bind(&tree, &scope)?;
                    for path in value.columns() {
                        leaves.add(path.names())?;
                    }
                    let request = match value.as_column().map(|path| path.names()) {
                        Some(path) => Request::Path(leaves.add(path)?, path[1..].into()),
                        None => Request::Computed(value),
                    };
                    requests.push((name.clone(), request));
                }
            }
        }
        for &name in &wanted.extra {
            let request = Request::Path(leaves.add(&[name.into()])?, Vec::new());
            if let Some(requests) = requests.as_mut().filter(|r| r.iter().all(|(n, _)| n != name)) {
                requests.push((name.into(), request));
            }
        }
        let columns = Arc::new(leaves.finish()?);
        let Some(requests) = requests else {
            return Ok(Self { schema: columns.schema.clone(), columns, outputs: None });
        };

        let (mut fields, mut outputs, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (name, request) in requests {
            if !names.insert(name.clone()) {
                return Err(Error::invalid(format_args!("column {name:?} is asked for twice")));
            }
            let (field, output) = match request {
                Request::Path(column, members) => flatten(&columns.schema, column, &members, name)?,
                Request::Computed(value) => {
                    (Field::new(name, value.data_type().clone(), true), Output::Computed(value))
                }
            };
            fields.push(field);
            outputs.push(output);
        }
        let schema = Schema::new_with_metadata(fields, columns.schema.metadata().clone());
        Ok(Self { columns, schema: Arc::new(schema), outputs: Some(outputs) })
    }

    /// The output, given an array of `rows` rows for each of `self.columns`.
    pub(crate) fn apply(
        &self,
        dataset: &Dataset,
        arrays: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<RecordBatch> {
        // Arrow finds here what the files lack or should not have, such as a null.
        let corrupt = |error| Error::corrupt(dataset.store(), error);
        let read = batch_of(&self.columns.schema, arrays, rows).map_err(corrupt)?;
        let Some(outputs) = &self.outputs else { return Ok(read) };
        let output = |output: &Output| match output {
            Output::Member(column, path) => member(read.column(*column), path).map_err(corrupt),
            Output::Computed(value) => Ok(value.evaluate(&read)?),
        };
        batch_of(&self.schema, outputs.iter().map(output).collect::<Result<_>>()?, rows)
            .map_err(corrupt)
    }
}

/// A member of nested structs as a column of its own.
fn flatten(read: &Schema, column: usize, path: &[String], name: String) -> Result<(Field, Output)> {
    let mut field = read.field(column);
    let (mut places, mut nullable) = (Vec::new(), field.is_nullable());
    for part in path {
        let found = match field.data_type() {
            DataType::Struct(members) => members.find(part),
            _ => None,
        };
        let Some((place, member)) = found else {
            return Err(Error::invalid(format_args!(
                "column {name:?} lies inside {:?}, which is no struct; ask for all of that",
                field.name()
            )));
        };
        places.push(place);
        (field, nullable) = (member, nullable || member.is_nullable());
    }
    Ok((field.clone().with_name(name).with_nullable(nullable), Output::Member(column, places)))
}

/// A name in backticks, which [`parse_path`] reads as one part whatever it has in it.
pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// What [`parse_path`] reads as `names`.
pub(crate) fn quote_path(names: &[String]) -> String {
    names.iter().map(|name| quote(name)).collect::<Vec<_>>().join(".")
}

/// Splits a name at the dots that are outside backticks. A top-level column's own name wins.
pub(crate) fn parse_path(dataset: &Dataset, name: &str) -> Result<Vec<String>> {
    if dataset.column(name).is_some() {
        return Ok(vec![name.into()]);
    }
    let (mut path, mut part, mut quoted) = (Vec::new(), String::new(), false);
    let mut chars = name.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '`' if quoted && chars.next_if_eq(&'`').is_some() => part.push('`'),
            '`' => quoted = !quoted,
            '.' if !quoted => path.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    if quoted {
        return Err(Error::invalid(format_args!("column {name:?} has an unclosed backtick")));
    }
    path.push(part);
    Ok(path)
}
