//! Writes the rows of an `INSERT` into new files, a writer for each stream, and commits them once.
//!
//! A file that no commit can name is removed: after a failure before the error is returned, and
//! after a cancellation as soon as its writer has stopped.

use datafusion_common::arrow::array::{Array, RecordBatch, new_null_array};
use datafusion_common::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion_common::{
    DataFusionError, Result, exec_datafusion_err, exec_err, internal_datafusion_err,
};
use datafusion_common_runtime::SpawnedTask;
use datafusion_execution::SendableRecordBatchStream;
use futures::future::{AbortHandle, ready};
use futures::stream::{self, FuturesUnordered, StreamExt};
use pennon::engine::{FragmentRecord, Operation, Schema};
use pennon::expr::assign;
use pennon::{Dataset, Error, Source, Store};

use crate::external;

/// Fragments whose files go when this is dropped.
pub(crate) struct Uncommitted {
    store: Store,
    schema: Schema,
    fragments: Vec<FragmentRecord>,
}

impl Drop for Uncommitted {
    fn drop(&mut self) {
        for file in self.fragments.iter().flat_map(FragmentRecord::files) {
            self.store.discard(&format!("data/{}", file.path()));
        }
    }
}

impl Uncommitted {
    /// Writes `inputs` side by side. The fragments are in their order.
    pub(crate) async fn write(
        base: &Dataset,
        inputs: Vec<SendableRecordBatchStream>,
        overwrite: bool,
    ) -> Result<Self> {
        let schema = base.schema().map_err(external)?;
        let (mut writers, mut stops) = (FuturesUnordered::new(), Vec::new());
        for (place, input) in inputs.into_iter().enumerate() {
            let (source, stop) = source(input, schema.clone());
            let write = if overwrite { base.overwrite(source) } else { base.append(source) };
            let store = base.store().clone();
            let writer = SpawnedTask::spawn(async move {
                let staged = write.stage().await.map_err(external)?;
                Result::<_>::Ok((
                    place,
                    Self { store, schema: staged.schema, fragments: staged.fragments },
                ))
            });
            writers.push(writer.join_unwind());
            stops.push(stop);
        }

        let (mut written, mut failure) = (Vec::new(), None);
        while let Some(joined) = writers.next().await {
            match joined.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error))).flatten()
            {
                Ok(part) => written.push(part),
                Err(error) => {
                    stops.iter().for_each(AbortHandle::abort);
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(()), Err)?;
        written.sort_by_key(|(place, _)| *place);
        let all = written.into_iter().map(|(_, part)| part).reduce(|mut all, mut next| {
            all.fragments.append(&mut next.fragments);
            all
        });
        all.ok_or_else(|| internal_datafusion_err!("the input of an INSERT has no partition"))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.fragments.iter().map(|fragment| u64::from(fragment.physical_rows())).sum()
    }

    pub(crate) fn fragments(&self) -> usize {
        self.fragments.len()
    }

    pub(crate) async fn commit(mut self, base: &Dataset, overwrite: bool) -> Result<Dataset> {
        // From here on a manifest may name the files, even if this future is dropped.
        let fragments = std::mem::take(&mut self.fragments);
        let operation = match overwrite {
            true => Operation::overwrite(self.schema.clone(), fragments.clone()),
            false => Operation::append(fragments.clone()),
        };
        let commit = Dataset::commit(base.store(), operation).session(base.session());
        let committed = commit.read_version(base.version()).await;
        if !matches!(committed, Ok(_) | Err(Error::CommitUnknown { .. })) {
            self.fragments = fragments;
        }
        committed.map_err(external)
    }
}

/// The rows of `input` in the table's schema, and a handle that makes them end in an error.
fn source(input: SendableRecordBatchStream, schema: SchemaRef) -> (Source, AbortHandle) {
    let (input, stop) = stream::abortable(input);
    let (table, stopped) = (schema.clone(), stop.clone());
    let end = stream::iter([()]).filter(move |()| ready(stopped.is_aborted()));
    let end = end.map(|()| Err(exec_datafusion_err!("another partition of the INSERT has failed")));
    (Source::stream(schema, input.map(move |batch| conform(&batch?, &table)).chain(end)), stop)
}

/// Columns are matched by name, and one that is missing is null.
fn conform(batch: &RecordBatch, table: &SchemaRef) -> Result<RecordBatch> {
    let column = |(at, field): (usize, &FieldRef)| {
        let is_in_place =
            batch.schema_ref().fields().get(at).is_some_and(|f| f.name() == field.name());
        let given =
            if is_in_place { Some(batch.column(at)) } else { batch.column_by_name(field.name()) };
        let (name, to) = (field.name(), field.data_type());
        let given = given.cloned().unwrap_or_else(|| new_null_array(to, batch.num_rows()));
        if !field.is_nullable() && given.logical_null_count() > 0 {
            return exec_err!("column {name:?} is not nullable, but a row has no value for it");
        }
        assign(&given, to).map_err(|error| external(error.within(format_args!("column {name:?}"))))
    };
    let columns = table.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(table.clone(), columns)?)
}
