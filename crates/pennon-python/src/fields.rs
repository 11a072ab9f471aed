//! Structs that mirror Python objects.
//!
//! pyo3's derives intern each name on first use, which [`fork`](crate::fork) cannot allow.

/// Declares a struct that is read from a dict (`get_item`) or from an object (`getattr`), and that
/// becomes a dict.
macro_rules! fields {
    ($read:ident, $(#[$doc:meta])* $vis:vis struct $name:ident { $($field:ident: $kind:ty,)+ }) => {
        $(#[$doc])*
        $vis struct $name {
            $($field: $kind,)+
        }

        impl<'py> FromPyObject<'_, 'py> for $name {
            type Error = PyErr;

            fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                Ok(Self { $($field: given.$read(stringify!($field))?.extract()?,)+ })
            }
        }

        impl<'py> IntoPyObject<'py> for $name {
            type Target = pyo3::types::PyDict;
            type Output = Bound<'py, Self::Target>;
            type Error = PyErr;

            fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
                let dict = pyo3::types::PyDict::new(py);
                $(dict.set_item(stringify!($field), self.$field)?;)+
                Ok(dict)
            }
        }
    };
}
pub(crate) use fields;
