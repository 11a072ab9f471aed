//! What a table, a fragment and a file have in common: rows to take and to scan.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::{DataType, SchemaRef};
use pennon::expr::NanOrder;
use pennon::{Expression, FragmentId, SortKey};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::arrow_filter;
use crate::error::OrRaise;
use crate::ffi::{Exporter, import_rows};
use crate::runtime::run;
use crate::scan::Scan;

pub(crate) enum Origin {
    Table(pennon::Dataset),
    Fragment(pennon::Fragment),
    File(pennon::file::Reader),
}

/// The schemas that were exported lately. A table and its fragments share them.
#[derive(Clone, Default)]
pub(crate) struct Exporters(Arc<Mutex<VecDeque<Arc<Exporter>>>>);

impl Exporters {
    const KEPT: usize = 8;

    pub(crate) fn get(&self, py: Python<'_>, schema: &SchemaRef) -> PyResult<Arc<Exporter>> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept().iter().find(|known| known.fits(schema)) {
            return Ok(known.clone());
        }
        // Making or dropping one runs Python code, which must not happen under the lock.
        let exporter = Arc::new(Exporter::new(py, schema.clone())?);
        kept().push_front(exporter.clone());
        let _oldest =
            Some(kept()).filter(|kept| kept.len() > Self::KEPT).map(|mut kept| kept.pop_back());
        Ok(exporter)
    }
}

enum Columns {
    All,
    Paths(Vec<String>),
    Computed(Vec<(String, String)>),
}

impl Columns {
    fn new(columns: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let Some(columns) = columns else { return Ok(Self::All) };
        if let Ok(computed) = columns.cast::<PyDict>() {
            return computed.items().extract().map(Self::Computed);
        }
        if columns.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err(
                "columns must be a list of names or a dict, not a str",
            ));
        }
        columns.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>().map(Self::Paths)
    }
}

#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Rows {
    pub(crate) origin: Origin,
    pub(crate) exporters: Exporters,
}

impl Rows {
    fn whole_scan(&self) -> pennon::Scan {
        match &self.origin {
            Origin::Table(table) => table.scan(),
            Origin::Fragment(fragment) => fragment.scan(),
            Origin::File(file) => file.scan(),
        }
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        take: pennon::Take,
        columns: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let take = match Columns::new(columns)? {
            Columns::All => take,
            Columns::Paths(paths) => take.nested_columns(paths),
            Columns::Computed(columns) => take.select(columns),
        };
        let batches = run(py, take.batches())?;
        self.exporters.get(py, batches[0].schema_ref())?.table(py, batches)
    }

    /// SQL text, or the bytes that a pyarrow expression pickles to.
    pub(crate) fn filter(&self, filter: &Bound<'_, PyAny>) -> PyResult<Expression> {
        self.filter_with(filter, NanOrder::Unordered)
    }

    /// `nan` is for the comparisons of a pyarrow expression.
    fn filter_with(&self, filter: &Bound<'_, PyAny>, nan: NanOrder) -> PyResult<Expression> {
        let Ok(pickled) = filter.cast::<PyBytes>() else {
            return Ok(filter.extract::<String>()?.into());
        };
        let float_type = |value: &pennon::expr::Expr| {
            let schema = self.whole_scan().select([("value", value.clone())]).schema();
            let values = match schema.ok()?.field(0).data_type().clone() {
                DataType::Dictionary(_, values) => *values,
                plain => plain,
            };
            values.is_floating().then_some(values)
        };
        arrow_filter::decode(pickled.as_bytes(), &float_type, nan).map(Expression::from).or_raise()
    }
}

#[pymethods]
impl Rows {
    fn take<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        columns: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, rows) = (rows.py(), import_rows(rows)?);
        let take = match &self.origin {
            Origin::Table(table) => table.take(rows),
            Origin::Fragment(fragment) => fragment.take(rows),
            Origin::File(file) => file.take(rows),
        };
        self.read(py, take, columns)
    }

    /// Ids that no row has are left out.
    fn take_by_id<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        columns: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Origin::Table(table) = &self.origin else {
            return Err(PyTypeError::new_err("only a table has rows by id"));
        };
        self.read(ids.py(), table.take_by_id(import_rows(ids)?).skip_missing(true), columns)
    }

    /// Only a table has `deleted` rows to give.
    #[pyo3(signature = (
        *, columns = None, filter = None, offset = 0, limit = None, batch_size = None,
        with_row_id = false, with_row_address = false, use_stats = true, use_indices = true,
        nested = false, fragments = None, order_by = Vec::new(), deleted = false,
        nan_is_greatest = false
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn scan(
        &self,
        columns: Option<&Bound<'_, PyAny>>,
        filter: Option<&Bound<'_, PyAny>>,
        offset: u64,
        limit: Option<u64>,
        batch_size: Option<usize>,
        with_row_id: bool,
        with_row_address: bool,
        use_stats: bool,
        use_indices: bool,
        nested: bool,
        fragments: Option<Vec<u32>>,
        order_by: Vec<(String, bool, bool)>,
        deleted: bool,
        nan_is_greatest: bool,
    ) -> PyResult<Scan> {
        let whole = match &self.origin {
            Origin::Table(table) if deleted => table.scan_with_deleted_rows(),
            _ => self.whole_scan(),
        };
        let mut scan = match Columns::new(columns)? {
            Columns::All => whole,
            Columns::Paths(paths) if nested => whole.nested_columns(paths),
            Columns::Paths(paths) => whole.columns(paths),
            Columns::Computed(columns) => whole.select(columns),
        };
        scan = scan.offset(offset).limit(limit.unwrap_or(u64::MAX)).use_stats(use_stats);
        scan = scan.with_row_id(with_row_id).with_row_address(with_row_address);
        let key = |(path, ascending, nulls_first): (String, bool, bool)| {
            SortKey::new(path).descending(!ascending).nulls_first(nulls_first)
        };
        scan = scan.use_indices(use_indices).order_by(order_by.into_iter().map(key));
        if let Some(ids) = fragments {
            scan = scan.fragments(ids.into_iter().map(FragmentId));
        }
        if let Some(filter) = filter {
            let nan = if nan_is_greatest { NanOrder::Greatest } else { NanOrder::Unordered };
            scan = scan.filter(self.filter_with(filter, nan)?);
        }
        if let Some(rows) = batch_size {
            scan = scan.batch_size(rows);
        }
        Ok(Scan { scan, exporters: self.exporters.clone() })
    }
}
