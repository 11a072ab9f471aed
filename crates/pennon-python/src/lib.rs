//! `pennon._native`, on which the Python package builds pylance's interface. It only translates.

mod arrow_filter;
mod cleanup;
mod columns;
mod compact;
mod delta;
mod engine;
mod error;
mod ffi;
mod fields;
mod file;
mod fork;
mod index;
mod metadata;
mod modify;
mod packed;
mod recluster;
mod rows;
mod runtime;
mod scan;
mod schema_json;
mod search;
mod table;
mod verify;
mod versions;
mod work;
mod write;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

macro_rules! add_functions {
    ($module:ident, $($function:path),+) => {
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)+
    };
}
use add_functions;

// The runtime's lock relies on the GIL.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<delta::DeltaBatches>()?;
    module.add_class::<file::FileReader>()?;
    module.add_class::<file::FileWriter>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<scan::Batches>()?;
    module.add_class::<scan::Scan>()?;
    module.add_class::<search::Query>()?;
    module.add_class::<table::Session>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<versions::Tags>()?;
    add_functions!(
        module,
        columns::add_data_columns,
        columns::add_null_columns,
        columns::add_sql_columns,
        columns::alter_columns,
        columns::drop_columns,
        columns::join_columns,
        metadata::update_config,
        metadata::update_field_metadata,
        metadata::update_metadata,
        metadata::update_schema_metadata,
        modify::delete,
        modify::merge_insert,
        modify::rehearse_merge,
        modify::stage_merge,
        modify::update,
        schema_json::json_to_schema,
        schema_json::schema_to_json,
        search::tokenize,
        table::settle,
        verify::verify,
        versions::restore,
        write::resolve_file_version,
        write::write
    );
    cleanup::register(module)?;
    compact::register(module)?;
    engine::register(module)?;
    index::register(module)?;
    recluster::register(module)?;
    fork::register(module)
}
