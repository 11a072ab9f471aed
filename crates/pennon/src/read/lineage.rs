//! Gets a fragment's lineage sequences: an inline one from the snapshot, a spilled one through the
//! session's cache, where its carrier and column name it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_schema::DataType;
use pennon_file::FieldPlan;
use pennon_format::{Field, Schema};
use pennon_io::IoCounters;
use pennon_table::layout::Location;
use pennon_table::{DataFile, LineageColumn, Placement, Sequence, SpilledRowLineage};

use crate::loading::Loading;
use crate::session::Key;
use crate::{Dataset, Error, Result};

/// The values of a carrier that are decoded at a time.
const STEP: u64 = 1 << 20;

pub(super) enum LineageSlot {
    Inline(Arc<Sequence>),
    Spilled { file: usize, number: u32, key: Arc<Key>, loading: Loading },
}

/// The hidden column that holds a spilled sequence.
pub(crate) fn lineage_field(column: LineageColumn) -> Field {
    let arrow = vec![arrow_schema::Field::new(column.name(), DataType::UInt64, true)];
    let schema = Schema::from_arrow(&arrow_schema::Schema::new(arrow));
    let mut field = schema.expect("the format has this type").fields.remove(0);
    field.id = column.field_id();
    field
}

impl Dataset {
    /// A sequence of the fragment at `index`, with a value for each physical row.
    pub(crate) async fn lineage(
        &self,
        index: usize,
        column: LineageColumn,
        counters: Option<&IoCounters>,
    ) -> Result<Arc<Sequence>> {
        let cell = &self.files_of(index)?.lineage[column as usize];
        let slot = match cell.get() {
            Some(slot) => slot,
            None => self.lineage_slot(index, column).map(|slot| cell.get_or_init(|| slot))?,
        };
        let (file, number, key, loading) = match slot {
            LineageSlot::Inline(sequence) => return Ok(sequence.clone()),
            LineageSlot::Spilled { file, number, key, loading } => (*file, *number, key, loading),
        };
        let rows = self.manifest().fragments()[index].physical_rows();
        let cached = || self.session().lineage(key).filter(|cached| cached.len() == rows);
        if let Some(sequence) = cached() {
            return Ok(sequence);
        }
        let load = async {
            let _loading = loading.begin_or_wait().await;
            if let Some(sequence) = cached() {
                return Ok(sequence);
            }
            let open = self.open_file(index, file, counters).await?;
            let plan =
                FieldPlan::new(&lineage_field(column), open.reader.version(), &|_| Some(number))?;
            let mut sequence = Sequence::default();
            for start in (0..u64::from(rows)).step_by(STEP as usize) {
                let step = start..(start + STEP).min(rows.into());
                let read = open.reader.read(&plan, std::slice::from_ref(&step));
                let values = open.file.run(read, counters).await?;
                if values.null_count() > 0 {
                    let message = format!("its {} has nulls", column.name());
                    return Err(Error::corrupt(open.file.path(), message));
                }
                sequence.extend_from_slice(values.as_primitive::<UInt64Type>().values());
            }
            let sequence = Arc::new(sequence);
            self.session().keep_file(&open);
            self.session().keep_lineage(key.clone(), sequence.clone());
            Ok(sequence)
        };
        Box::pin(load).await
    }

    fn lineage_slot(&self, index: usize, column: LineageColumn) -> Result<LineageSlot> {
        let fragment = &self.manifest().fragments()[index];
        let blame = |error: pennon_format::Error| error.within(self.0.version.path(self.store()));
        if fragment.lineage(column) != Placement::Spilled {
            let sequence = SpilledRowLineage::default().sequence(fragment, column);
            return Ok(LineageSlot::Inline(sequence.map_err(blame)?));
        }
        let (carrier, number) = fragment.carrier(column).map_err(blame)?;
        let file = fragment.files().iter().take_while(|file| *file != carrier).count();
        let key = self.lineage_key(carrier, number)?;
        Ok(LineageSlot::Spilled { file, number, key, loading: Loading::default() })
    }

    /// What the session's cache calls column `number` of `carrier`.
    pub(crate) fn lineage_key(&self, carrier: &DataFile, number: u32) -> Result<Arc<Key>> {
        let Location { base, path } = self.manifest().locate(carrier)?;
        Ok(Arc::new(Key { store: self.store_at(base)?, path, owner: number.to_string() }))
    }

    #[cold]
    pub(crate) fn needs_stable_row_ids(&self, what: &str) -> Error {
        Error::invalid(format_args!(
            "{}: {what} needs stable row ids, which version {} does not have; they are chosen \
             when a table is created",
            self.store(),
            self.version()
        ))
    }
}
