//! The task that reads some rows of one field, in a file of any version.

use std::ops::Range;

use arrow_array::ArrayRef;
use pennon_format::{Error, Fetched, Result, Step, Task, ensure_intact};

use crate::field_plan::Columns;
use crate::field_read::LeavesRead;
use crate::{FieldPlan, FileReader, storable, v20};

/// The task that [`FileReader::read`] returns.
pub struct FieldRead<'a> {
    reader: &'a FileReader,
    plan: &'a FieldPlan,
    rows: &'a [Range<u64>],
    /// The rows that the field's columns have.
    length: u64,
    state: State<'a>,
}

enum State<'a> {
    Start,
    Arrays(Box<v20::Read<'a>>),
    Leaves(LeavesRead<'a>),
}

impl<'a> FieldRead<'a> {
    pub(crate) fn new(reader: &'a FileReader, plan: &'a FieldPlan, rows: &'a [Range<u64>]) -> Self {
        Self { reader, plan, rows, length: reader.num_rows(), state: State::Start }
    }

    /// Expects the field to have `length` rows, not the file's number. The fields of an overlay
    /// file may differ in length.
    #[must_use]
    pub fn of_length(self, length: u64) -> Self {
        Self { length, ..self }
    }

    fn check_request(&self) -> Result<()> {
        let (version, total) = (self.reader.version(), self.length);
        ensure_intact!(
            self.plan.version == version,
            "it is of version {version}, where {} was expected",
            self.plan.version
        );
        let mut reached = 0;
        for rows in self.rows {
            if rows.start < reached || rows.end < rows.start || rows.end > total {
                return Err(Error::invalid(format_args!(
                    "rows {rows:?} are out of order or beyond the file's {total} rows"
                )));
            }
            reached = rows.end;
        }
        Ok(())
    }

    /// A read that fails starts again if it is advanced.
    fn advance_pages(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<ArrayRef>> {
        let arrays = |(read, step)| (State::Arrays(Box::new(read)), step);
        let leaves = |mut read: LeavesRead<'a>| {
            read.advance(fetched).map(|step| (State::Leaves(read), step))
        };
        let step;
        (self.state, step) = match std::mem::replace(&mut self.state, State::Start) {
            State::Start => {
                self.check_request()?;
                match &self.plan.columns {
                    Columns::Arrays(plan) => {
                        arrays(v20::Read::start(self.reader, plan, self.rows, self.length)?)
                    }
                    Columns::Leaves(plan) => {
                        leaves(LeavesRead::new(self.reader, plan, self.rows, self.length))?
                    }
                }
            }
            State::Arrays(read) => arrays(read.resume(self.reader, fetched)?),
            State::Leaves(read) => leaves(read)?,
        };
        Ok(step)
    }
}

impl Task for FieldRead<'_> {
    type Output = ArrayRef;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<ArrayRef>> {
        match (self.advance_pages(fetched)?, &self.plan.json) {
            (Step::Done(array), Some(field)) => storable::convert(&array, field).map(Step::Done),
            (step, _) => Ok(step),
        }
    }
}
