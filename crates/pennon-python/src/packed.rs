//! Exports a tiny batch as one copy of all its buffers.
//!
//! Arrow's own export keeps six or more allocations alive for each column. Where a caller collects
//! many small results, they outweigh the values, and each is a miss in the processor's cache
//! (`take_1_lineitem` in `benches/compare`).

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::ffi::FFI_ArrowArray;
use arrow_buffer::MutableBuffer;
use arrow_schema::DataType;

const MOST_ROWS: usize = 16;
const MOST_BUFFER_BYTES: usize = 1024;
/// Enough for every Arrow type.
const ALIGNMENT: usize = 16;
static NO_VALIDITY: [usize; 1] = [0];

/// The C data interface's `ArrowArray`. [`FFI_ArrowArray`] is the same, with private members.
#[repr(C)]
struct CArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const usize,
    children: *const usize,
    dictionary: *mut CArray,
    release: Option<unsafe extern "C" fn(*mut CArray)>,
    private_data: *const c_void,
}

struct Column {
    nulls: usize,
    offset: usize,
    buffers: usize,
    /// Of the validity, which is 0 if there is none, and of one or two more buffers.
    addresses: [usize; 3],
}

/// `None` unless the batch is tiny, and its columns are flat.
pub(crate) fn pack(batch: &RecordBatch) -> Option<FFI_ArrowArray> {
    let (rows, width) = (batch.num_rows(), batch.num_columns());
    if rows > MOST_ROWS || !batch.columns().iter().all(|column| is_flat(column.data_type())) {
        return None;
    }
    // Until the bytes have stopped moving, an address counts from their start, which is left free.
    let mut bytes = MutableBuffer::with_capacity(2 * ALIGNMENT * (width + 1));
    bytes.resize(ALIGNMENT, 0);
    let mut columns = Vec::with_capacity(width);
    for column in batch.columns() {
        let (data, mut addresses) = (column.to_data(), [0; 3]);
        if data.nulls().is_some_and(|nulls| nulls.offset() != data.offset()) {
            return None;
        }
        let validity = data.nulls().map(|nulls| nulls.buffer());
        let buffers = [validity, data.buffers().first(), data.buffers().get(1)];
        for (address, buffer) in addresses.iter_mut().zip(buffers) {
            let Some(buffer) = buffer else { continue };
            if buffer.len() > MOST_BUFFER_BYTES {
                return None;
            }
            *address = bytes.len();
            bytes.extend_from_slice(buffer.as_slice());
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        }
        let (nulls, offset, buffers) = (data.null_count(), data.offset(), 1 + data.buffers().len());
        columns.push(Column { nulls, offset, buffers, addresses });
    }
    let start = bytes.as_ptr().expose_provenance();
    let addresses = columns.iter_mut().flat_map(|column| &mut column.addresses);
    addresses.filter(|address| **address > 0).for_each(|address| *address += start);

    // A consumer may keep one column and release the others, so each counts as an owner.
    let copy = Arc::new((columns, bytes));
    let child = |Column { nulls, offset, buffers, addresses }: &Column| {
        let (null_count, offset) = (*nulls as i64, *offset as i64);
        CArray { null_count, offset, ..CArray::new(rows, &addresses[..*buffers], copy.clone()) }
    };
    // SAFETY: a child describes its column as the original did, in bytes that it keeps alive.
    let export = |column| unsafe { child(column).export() };
    let mut children: Vec<_> = copy.0.iter().map(export).collect();
    let first = children.as_mut_ptr();
    let pointers = Vec::from_iter((0..width).map(|at| first.wrapping_add(at).expose_provenance()));
    let (n_children, list) = (width as i64, pointers.as_ptr());
    let parent = CArray::new(rows, &NO_VALIDITY, Arc::new((children, pointers)));
    // SAFETY: it is a struct without nulls, which keeps its children and the list of them alive.
    Some(unsafe { CArray { n_children, children: list, ..parent }.export() })
}

fn is_flat(data_type: &DataType) -> bool {
    use DataType::{Binary, Boolean, FixedSizeBinary, LargeBinary, LargeUtf8, Utf8};
    data_type.is_primitive()
        || matches!(data_type, Boolean | FixedSizeBinary(_))
        || matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary)
}

impl CArray {
    /// An array without nulls or children, which holds `owner` until it is released.
    fn new<T: Send + Sync + 'static>(rows: usize, buffers: &[usize], owner: Arc<T>) -> Self {
        unsafe extern "C" fn release<T>(array: *mut CArray) {
            // SAFETY: the interface has this called once, on the array that `new` made for a `T`.
            unsafe {
                drop(Arc::from_raw((*array).private_data.cast::<T>()));
                (*array).release = None;
            }
        }
        Self {
            length: rows as i64,
            null_count: 0,
            offset: 0,
            n_buffers: buffers.len() as i64,
            n_children: 0,
            buffers: buffers.as_ptr(),
            children: null(),
            dictionary: null_mut(),
            release: Some(release::<T>),
            private_data: Arc::into_raw(owner).cast(),
        }
    }

    /// # Safety
    ///
    /// All that it points to must be as the interface demands, and must last until its release.
    unsafe fn export(self) -> FFI_ArrowArray {
        // SAFETY: both types have the layout that the interface fixes.
        unsafe { std::mem::transmute(self) }
    }
}
