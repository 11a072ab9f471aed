//! The versions of the data file format that pennon reads and writes.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// A version of the data file format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FileVersion {
    /// Array encodings, with nesting spelled as extra columns.
    V2_0,
    /// Mini-block and full-zip layouts.
    V2_1,
    /// 2.1 with larger chunks, constant pages, maps and fixed-size lists of structs.
    #[default]
    V2_2,
}

impl FileVersion {
    /// The version that a file's footer, or its entry in a manifest, spells with these numbers.
    pub fn from_numbers(major: u32, minor: u32) -> Result<Self> {
        match (major, minor) {
            (0, 3) | (2, 0) => Ok(Self::V2_0),
            (2, 1) => Ok(Self::V2_1),
            (2, 2) => Ok(Self::V2_2),
            (0, 0..=2) => Err(Error::unsupported(
                "file version 0.1 is the legacy Lance format, which pennon does not support; to \
                 migrate a table, read it with pylance and write it again with \
                 data_storage_version=\"2.2\"",
            )),
            (2, 3) => Err(Error::unsupported(
                "file version 2.3 is unstable and pennon does not support it; write the table \
                 with data_storage_version=\"2.2\"",
            )),
            _ => Err(Error::unsupported(format_args!(
                "file version {major}.{minor} is unknown; pennon supports 2.0, 2.1 and 2.2"
            ))),
        }
    }

    /// The major and minor number, as a manifest spells them.
    pub fn numbers(self) -> (u32, u32) {
        match self {
            Self::V2_0 => (2, 0),
            Self::V2_1 => (2, 1),
            Self::V2_2 => (2, 2),
        }
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.numbers();
        write!(f, "{major}.{minor}")
    }
}

impl FromStr for FileVersion {
    type Err = Error;

    /// Reads `2.1` and the like, and the aliases `stable`, `next` and `legacy`.
    fn from_str(text: &str) -> Result<Self> {
        let (major, minor) = match text.to_ascii_lowercase().as_str() {
            "stable" => return Ok(Self::default()),
            "legacy" => (0, 1),
            "next" => (2, 3),
            other => other
                .split_once('.')
                .and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))
                .ok_or_else(|| {
                    Error::invalid(format_args!("{text:?} is no file version; use 2.0, 2.1 or 2.2"))
                })?,
        };
        Self::from_numbers(major, minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_name_the_version() {
        for (text, named) in [("legacy", "0.1"), ("0.1", "0.1"), ("next", "2.3"), ("3.0", "3.0")] {
            let error = text.parse::<FileVersion>().unwrap_err();
            assert!(matches!(&error, Error::Unsupported { message } if message.contains(named)));
        }
        assert_eq!("Stable".parse(), Ok(FileVersion::V2_2));
        assert_eq!(FileVersion::from_numbers(0, 3), Ok(FileVersion::V2_0));
    }
}
