//! Arrow data to and from pyarrow, through the C data interface. Only tiny batches are copied.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray, make_array};
use arrow_schema::{DataType, Schema, SchemaRef};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyList, PyString};

use crate::error::OrRaise;
use crate::packed::pack;

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";

/// What each take needs of Python, looked up once.
pub(crate) struct Handles {
    import_batch: Py<PyAny>,
    table_from_batches: Py<PyAny>,
    array_protocol: Py<PyString>,
}

impl Handles {
    pub(crate) fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static HANDLES: PyOnceLock<Handles> = PyOnceLock::new();
        HANDLES.get_or_try_init(py, || {
            let method = |class, name| py.import("pyarrow")?.getattr(class)?.getattr(name);
            Ok(Self {
                import_batch: method("RecordBatch", "_import_from_c")?.unbind(),
                table_from_batches: method("Table", "from_batches")?.unbind(),
                array_protocol: PyString::intern(py, "__arrow_c_array__").unbind(),
            })
        })
    }
}

fn pointer<T>(capsule: &Bound<'_, PyAny>, name: &CStr) -> PyResult<NonNull<T>> {
    Ok(capsule.cast::<PyCapsule>()?.pointer_checked(Some(name))?.cast())
}

pub(crate) fn import_schema(schema: &Bound<'_, PyAny>) -> PyResult<Schema> {
    let capsule = schema.call_method0("__arrow_c_schema__")?;
    // SAFETY: a capsule of this name holds an `ArrowSchema`, and it outlives the reference.
    Schema::try_from(unsafe { pointer::<FFI_ArrowSchema>(&capsule, SCHEMA)?.as_ref() }).or_raise()
}

fn import_array(array: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    let capsules = array.call_method0(&Handles::get(array.py())?.array_protocol)?;
    let (schema, array): (Bound<'_, PyAny>, Bound<'_, PyAny>) = capsules.extract()?;
    let schema_pointer = pointer::<FFI_ArrowSchema>(&schema, SCHEMA)?;
    let array_pointer = pointer::<FFI_ArrowArray>(&array, ARRAY)?;
    // SAFETY: capsules of these names hold an array and its schema. The array is moved out, as
    // the protocol asks, and the schema's capsule outlives the reference.
    let data = unsafe {
        from_ffi(FFI_ArrowArray::from_raw(array_pointer.as_ptr()), schema_pointer.as_ref())
    };
    data.map(make_array).or_raise()
}

/// A batch whose columns have the types of `schema`.
pub(crate) fn import_batch(batch: &Bound<'_, PyAny>, schema: &SchemaRef) -> PyResult<RecordBatch> {
    let array = import_array(batch)?;
    let columns =
        array.as_struct_opt().ok_or_else(|| PyTypeError::new_err("expected a record batch"))?;
    let options =
        RecordBatchOptions::new().with_row_count(Some(array.len())).with_match_field_names(false);
    RecordBatch::try_new_with_options(schema.clone(), columns.columns().to_vec(), &options)
        .or_raise()
}

/// Row numbers from an Arrow array, or from anything else that yields integers.
pub(crate) fn import_rows(rows: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let py = rows.py();
    let is_list = rows.is_instance_of::<PyList>();
    let array = if !is_list && rows.hasattr(&Handles::get(py)?.array_protocol)? {
        import_array(rows)?
    } else if !is_list && rows.hasattr("__array__")? {
        let numpy = rows.call_method0("__array__")?;
        import_array(&py.import("pyarrow")?.call_method1("array", (numpy,))?)?
    } else {
        return rows.try_iter()?.map(|row| row?.extract::<u64>()).collect();
    };
    match array.data_type() {
        _ if array.is_empty() => Ok(Vec::new()),
        _ if array.logical_null_count() > 0 => Err(PyTypeError::new_err("a row number is null")),
        DataType::UInt64 => Ok(array.as_primitive::<UInt64Type>().values().to_vec()),
        other if other.is_integer() => {
            let signed = arrow_cast::cast(&array, &DataType::Int64).or_raise()?;
            let negative =
                |row| PyOverflowError::new_err(format!("the row number {row} is negative"));
            let signed = signed.as_primitive::<Int64Type>().values().iter();
            signed.map(|&row| u64::try_from(row).map_err(|_| negative(row))).collect()
        }
        other => Err(PyTypeError::new_err(format!("row numbers must be integers, not {other}"))),
    }
}

/// A schema with its pyarrow twin, which spares each batch the conversion of its types.
pub(crate) struct Exporter {
    schema: SchemaRef,
    pub(crate) twin: Py<PyAny>,
}

impl Exporter {
    pub(crate) fn new(py: Python<'_>, schema: SchemaRef) -> PyResult<Self> {
        let exported = FFI_ArrowSchema::try_from(&*schema).or_raise()?;
        let capsule = PyCapsule::new_with_value(py, exported, SCHEMA)?;
        let class = py.import("pyarrow")?.getattr("Schema")?;
        let twin = class.call_method1("_import_from_c_capsule", (capsule,))?.unbind();
        Ok(Self { schema, twin })
    }

    pub(crate) fn fits(&self, schema: &SchemaRef) -> bool {
        Arc::ptr_eq(&self.schema, schema) || self.schema == *schema
    }

    pub(crate) fn batch<'py>(
        &self,
        py: Python<'py>,
        batch: RecordBatch,
    ) -> PyResult<Bound<'py, PyAny>> {
        // pyarrow reads the buffers as the twin describes them.
        let same_types = || {
            let (ours, theirs) = (self.schema.fields(), batch.schema_ref().fields());
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs)
                    .all(|(a, b)| a.data_type().equals_datatype(b.data_type()))
        };
        assert!(
            self.fits(batch.schema_ref()) || same_types(),
            "a batch differs from its stream's schema"
        );
        let shared = |batch| FFI_ArrowArray::new(&StructArray::from(batch).into());
        let mut array = pack(&batch).unwrap_or_else(|| shared(batch));
        let address = (&raw mut array).expose_provenance();
        Handles::get(py)?.import_batch.bind(py).call1((address, &self.twin))
    }

    pub(crate) fn table<'py>(
        &self,
        py: Python<'py>,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let list = PyList::empty(py);
        for batch in batches {
            list.append(self.batch(py, batch)?)?;
        }
        Handles::get(py)?.table_from_batches.bind(py).call1((list, &self.twin))
    }
}
