//! `pennon._native`, on which the Python package builds pylance's interface. It only translates.

mod arrow_filter;
mod error;
mod ffi;
mod file;
mod fork;
mod rows;
mod runtime;
mod scan;
mod table;
mod write;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The runtime's lock relies on the GIL.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<file::FileReader>()?;
    module.add_class::<file::FileWriter>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<scan::Batches>()?;
    module.add_class::<scan::Scan>()?;
    module.add_class::<table::Session>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(write::write, module)?)?;
    fork::register(module)
}
