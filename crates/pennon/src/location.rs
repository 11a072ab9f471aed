//! The ways to say where a table or a file is.

use std::path::{Path, PathBuf};

use pennon_io::Store;

use crate::Result;

/// Where a table or a file is: a path, a URL that [`Store::from_uri`] takes, or a [`Store`]. Made
/// by `into()`.
#[derive(Clone, Debug)]
pub struct Location(Place);

#[derive(Clone, Debug)]
enum Place {
    Uri(String),
    Path(PathBuf),
    Store(Store),
}

impl Location {
    pub(crate) fn into_store(self) -> Result<Store> {
        Ok(match self.0 {
            Place::Uri(uri) => Store::from_uri(&uri)?,
            Place::Path(path) => Store::local(path)?,
            Place::Store(store) => store,
        })
    }
}

macro_rules! location_from {
    ($($place:ident: $($from:ty),+;)+) => {$($(
        impl From<$from> for Location {
            fn from(from: $from) -> Self {
                Self(Place::$place(from.to_owned()))
            }
        }
    )+)+};
}

location_from! {
    Uri: &str, &String, String;
    Path: &Path, &PathBuf, PathBuf;
    Store: &Store, Store;
}
