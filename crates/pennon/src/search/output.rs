//! Reads a search's rows, which are positions among the physical rows, and sets `_score` beside them.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use pennon_expr::{Bound, ColumnPath, Predicate};
use pennon_index::text::Scored;

use crate::read::{Choice, Projection, Wanted, batch_of, quote_path, scope};
use crate::scan::Costs;
use crate::{Dataset, Error, Expression, Result, Take};

const SCORE: &str = "_score";
/// The most rows that are taken together, and the decoded bytes that they aim not to exceed.
const TAKE_ROWS: u64 = 1 << 16;
const TAKE_BYTES: u64 = 64 << 20;

/// Takes some columns, and puts the score after them.
struct Reader {
    dataset: Dataset,
    wanted: Wanted,
    projection: Arc<Projection>,
    schema: SchemaRef,
}

/// The columns that a search gives.
pub(crate) struct Output {
    pub(crate) schema: SchemaRef,
    reader: Reader,
    /// Reads what the expressions that use the score need.
    operands: Option<Reader>,
    sources: Vec<Source>,
}

enum Source {
    Read(usize),
    Computed(Bound),
}

/// A filter that is put to given rows.
pub(super) struct RowFilter {
    predicate: Predicate,
    reader: Reader,
}

fn score_field() -> FieldRef {
    Arc::new(Field::new(SCORE, DataType::Float32, true))
}

/// What an expression may name. The score hides a stored column of its name.
fn scope_with_score(dataset: &Dataset) -> Schema {
    let scope = scope(dataset);
    let others = scope.fields().iter().filter(|field| field.name() != SCORE).cloned();
    Schema::new(others.chain([score_field()]).collect::<Vec<_>>())
}

fn is_score(path: &ColumnPath) -> bool {
    path.names() == [SCORE]
}

impl Reader {
    fn new(dataset: &Dataset, wanted: Wanted) -> Result<Self> {
        let dataset = dataset.with_deleted_rows();
        let projection = Projection::of(&dataset, &wanted)?;
        let fields = projection.schema.fields().iter().cloned().chain([score_field()]);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { dataset, wanted, projection, schema })
    }

    fn of_paths<'a>(
        dataset: &Dataset,
        paths: impl Iterator<Item = &'a ColumnPath>,
    ) -> Result<Self> {
        let mut wanted = Wanted::default();
        wanted.paths(paths.map(|path| quote_path(path.names())), false);
        Self::new(dataset, wanted)
    }

    fn rows_at_once(&self) -> usize {
        let first = self.dataset.manifest().fragments().first();
        let row_bytes = first.map_or(1, |fragment| self.projection.columns.row_bytes(fragment));
        (TAKE_BYTES / row_bytes).clamp(1, TAKE_ROWS) as usize
    }

    async fn read(&self, rows: &[Scored], costs: &Arc<Costs>) -> Result<Vec<RecordBatch>> {
        let (dataset, positions) = (&self.dataset, rows.iter().map(|row| row.0).collect());
        let take = Take::new(dataset.clone(), 0..dataset.count_rows(), positions);
        let batches = take.wanted(self.wanted.clone()).counted(costs).batches().await?;
        let mut scores = rows.iter().map(|row| row.1);
        let scored = |batch: RecordBatch| {
            let (_, mut columns, rows) = batch.into_parts();
            columns.push(Arc::new(Float32Array::from_iter_values(scores.by_ref().take(rows))));
            batch_of(&self.schema, columns, rows).map_err(|e| Error::corrupt(dataset.store(), e))
        };
        batches.into_iter().map(scored).collect()
    }
}

impl Output {
    /// With `add_score`, the score follows the columns that are asked for unless it is among them.
    pub(super) fn new(dataset: &Dataset, wanted: &Wanted, add_score: bool) -> Result<Self> {
        // What is not read as it stands, each with its place in the output.
        let mut scored: Vec<(usize, FieldRef, Option<Bound>)> = Vec::new();
        let mut plain = wanted.clone();
        match (&wanted.choice, &mut plain.choice) {
            (Choice::Paths { paths: all, .. }, Choice::Paths { paths, .. }) => {
                let places = all.iter().enumerate().filter(|(_, path)| *path == SCORE);
                scored.extend(places.map(|(at, _)| (at, score_field(), None)));
                paths.retain(|path| path != SCORE);
            }
            (Choice::Computed(all), Choice::Computed(columns)) => {
                let scope = scope_with_score(dataset);
                columns.clear();
                for (at, (name, expression)) in all.iter().enumerate() {
                    let value = Bound::bind(&expression.to_tree()?, &scope)?;
                    if value.columns().iter().any(is_score) {
                        let field = Field::new(name, value.data_type().clone(), true);
                        scored.push((at, Arc::new(field), Some(value)));
                    } else {
                        columns.push((name.clone(), expression.clone()));
                    }
                }
            }
            _ => {}
        }
        let paths: Vec<_> = scored.iter().flat_map(|it| &it.2).flat_map(Bound::columns).collect();
        let stored = || paths.iter().filter(|path| !is_score(path));
        let operands = stored().next().map(|_| Reader::of_paths(dataset, stored())).transpose()?;

        let reader = Reader::new(dataset, plain)?;
        let read = &reader.projection.schema;
        if add_score && scored.iter().all(|(_, field, _)| field.name() != SCORE) {
            let asked = match &wanted.choice {
                Choice::All => dataset.manifest().schema().fields.len(),
                Choice::Paths { paths, .. } => paths.len(),
                Choice::Computed(columns) => columns.len(),
            };
            scored.push((asked, score_field(), None));
        }
        let mut fields = read.fields().to_vec();
        let mut sources: Vec<_> = (0..fields.len()).map(Source::Read).collect();
        for (at, field, value) in scored {
            if fields.iter().any(|known| known.name() == field.name()) {
                let name = field.name();
                return Err(Error::invalid(format_args!("the result has two columns {name:?}")));
            }
            let at = at.min(fields.len());
            fields.insert(at, field);
            sources.insert(at, value.map_or(Source::Read(read.fields().len()), Source::Computed));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, read.metadata().clone()));
        Ok(Self { schema, reader, operands, sources })
    }

    pub(super) fn rows_at_once(&self) -> usize {
        self.operands.iter().map(Reader::rows_at_once).fold(self.reader.rows_at_once(), usize::min)
    }

    pub(super) async fn read(
        &self,
        rows: &[Scored],
        costs: &Arc<Costs>,
    ) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut done) = (Vec::new(), 0);
        for read in self.reader.read(rows, costs).await? {
            let pieces = match &self.operands {
                Some(reader) => reader.read(&rows[done..done + read.num_rows()], costs).await?,
                None => vec![read.project(&[read.num_columns() - 1]).map_err(Error::invalid)?],
            };
            let mut start = 0;
            for operands in pieces {
                let count = operands.num_rows();
                let column = |source: &Source| match source {
                    Source::Read(at) => Ok(read.column(*at).slice(start, count)),
                    Source::Computed(value) => Ok(value.evaluate(&operands)?),
                };
                let columns = self.sources.iter().map(column).collect::<Result<Vec<ArrayRef>>>()?;
                batches.push(batch_of(&self.schema, columns, count).map_err(Error::invalid)?);
                start += count;
            }
            done += start;
        }
        Ok(batches)
    }
}

impl RowFilter {
    pub(super) fn new(dataset: &Dataset, filter: &Expression, sees_score: bool) -> Result<Self> {
        let predicate = Predicate::bind(&filter.to_tree()?, &scope_with_score(dataset))?;
        let paths = predicate.columns();
        if !sees_score && paths.iter().any(is_score) {
            return Err(Error::invalid("only a filter that runs after the search can use _score"));
        }
        let reader = Reader::of_paths(dataset, paths.iter().filter(|path| !is_score(path)))?;
        Ok(Self { predicate, reader })
    }

    /// Those of `rows` that match.
    pub(super) async fn keep(&self, rows: &[Scored], costs: &Arc<Costs>) -> Result<Vec<Scored>> {
        let (mut kept, mut done) = (Vec::new(), 0);
        for chunk in rows.chunks(self.reader.rows_at_once()) {
            for batch in self.reader.read(chunk, costs).await? {
                let matches = self.predicate.evaluate(&batch)?;
                kept.extend(matches.set_indices().map(|at| rows[done + at]));
                done += batch.num_rows();
            }
        }
        Ok(kept)
    }
}
