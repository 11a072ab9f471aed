//! The work on one block of a file, which needs nothing from the other blocks.

use arrow_array::RecordBatch;

use super::columnar;
use super::file::File;
use super::plan::Plan;
use super::text::encoding::NotUtf8;
use super::text::objects::Objects;
use super::text::records::{Records, Tidied};
use super::text::{delimited, json};
use super::types::Members;
use crate::args::TextOptions;
use crate::error::{Error, Result};

pub(super) enum Block {
    Columnar(RecordBatch),
    Delimited(Records),
    Json(Objects),
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    /// The file's place among those of the import.
    pub file: usize,
    pub options: &'a TextOptions,
    pub plan: Option<&'a Plan>,
    /// Whether to find what the values show about their columns.
    pub surveys: bool,
    /// Whether to make a batch, which needs a plan.
    pub converts: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub found: Members,
    /// Its failure may be the plan's fault.
    pub batch: Option<Result<RecordBatch>>,
    pub tidied: Tidied,
    /// The line of the last row, and whether it looks like a row of totals.
    pub last_row: Option<(u64, bool)>,
}

/// A failure that no other plan would mend.
pub(super) enum Fault {
    Encoding(NotUtf8),
    Other(Error),
}

impl Block {
    pub fn read(self, file: &File, job: Job) -> Result<Outcome, Fault> {
        let outcome = match self {
            Self::Columnar(batch) => {
                let plan = job.plan.filter(|_| job.converts);
                let batch = plan.map(|plan| columnar::convert(&batch, plan));
                Ok(Outcome { batch, ..Outcome::default() })
            }
            Self::Delimited(mut records) => {
                let text = records.text().map_err(Fault::Encoding)?;
                let dialect = file.dialect().expect("only a delimited file has records");
                delimited::read(&text, records, dialect, job)
            }
            Self::Json(mut objects) => {
                json::read(&objects.text().map_err(Fault::Encoding)?, objects, job)
            }
        };
        outcome.map_err(Fault::Other)
    }
}
