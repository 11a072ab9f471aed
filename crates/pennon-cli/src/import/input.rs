//! The rows of some files, as a source for a write.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, SchemaRef};

use super::source::Source;
use super::survey::Survey;
use super::{detected, folders};
use crate::args::TextOptions;
use crate::error::{Error, Result};
use crate::format::FileFormat;
use crate::interrupt;
use crate::terminal::say;

/// A block and the places of its cells should fit a core's cache: see `benches/import_csv.py`.
const BLOCK_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(crate) struct Input(Arc<Mutex<Survey>>);

/// The rows of one reading, which end in a failure if they turn out not to be the right ones.
pub(crate) struct Rows {
    pub schema: SchemaRef,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl From<Rows> for pennon::Source {
    fn from(Rows { schema, batches }: Rows) -> Self {
        let batches = batches.map(|batch| batch.map_err(|e| ArrowError::ExternalError(e.boxed())));
        Self::reader(RecordBatchIterator::new(batches, schema))
    }
}

impl Input {
    /// Columns that `table` has take its types.
    pub async fn open(
        paths: &[PathBuf],
        format: Option<FileFormat>,
        options: &TextOptions,
        table: Option<SchemaRef>,
    ) -> Result<Self> {
        let (paths, options) = (paths.to_vec(), options.clone());
        interrupt::blocking(move || {
            if paths.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
                return Err(Error::Usage("standard input can be read only once".into()));
            }
            let paths = folders::expand(&paths, format.is_some())?;
            let sources =
                paths.iter().map(|path| Source::new(path, format)).collect::<Result<_>>()?;
            Ok(Self::new(Survey::new(sources, options, table, BLOCK_BYTES)?))
        })
        .await
    }

    pub(super) fn new(survey: Survey) -> Self {
        Self(Arc::new(Mutex::new(survey)))
    }

    fn survey(&self) -> MutexGuard<'_, Survey> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the rows to `write`, which must leave nothing behind if they end in a failure. It is
    /// called again if a late value changes how they are read.
    pub async fn feed<T>(&self, write: impl AsyncFn(Rows) -> Result<T>) -> Result<T> {
        loop {
            let input = self.clone();
            let (schema, pass) = interrupt::blocking(move || input.survey().start()).await?;
            let (input, mut pass) = (self.clone(), Some(pass));
            let batches = std::iter::from_fn(move || {
                let batch = input.survey().next_batch(pass.as_mut()?).transpose();
                // Its threads must be gone before the files are read again.
                pass.take_if(|_| !matches!(batch, Some(Ok(_))));
                batch
            });
            match write(Rows { schema, batches: Box::new(batches) }).await {
                Err(_) if self.survey().may_do_better() => {}
                written => return written,
            }
        }
    }

    /// Says what was found out about the files. Returns how many rows and columns they have.
    pub fn report(&self) -> Result<(u64, usize)> {
        let survey = self.survey();
        let plan = survey.plan()?;
        detected::describe(&survey, &plan).into_iter().for_each(say);
        Ok((survey.tallies.iter().map(|tally| tally.rows).sum(), plan.names.len()))
    }

    /// Says which of the table's columns an append has left null.
    pub fn report_lacking(&self) -> Result {
        let survey = self.survey();
        detected::lacking(&survey, &survey.plan()?).into_iter().for_each(say);
        Ok(())
    }
}
