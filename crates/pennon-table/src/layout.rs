//! What a table's files are called. Paths are relative, with `/` between their parts.

use pennon_format::{Error, Result};
use uuid::Uuid;

/// The directory of manifests.
pub const VERSIONS_DIR: &str = "_versions";
/// The directory of data files.
pub const DATA_DIR: &str = "data";
/// The directory of `.txn` files.
pub const TRANSACTIONS_DIR: &str = "_transactions";
/// The directory of deletion files.
pub const DELETIONS_DIR: &str = "_deletions";
/// The directory of index segments, each of which has a folder.
pub const INDICES_DIR: &str = "_indices";
/// The directory of row maps, each of which has a folder.
pub const ROW_MAPS_DIR: &str = "_fri";
/// The file in the folder of a row map.
pub(crate) const ROW_MAP: &str = "stable_partition.lance";
/// The file that names a recent version. Write it after each commit: pylance's commits rely on it.
pub const HINT_PATH: &str = "_versions/latest_version_hint.json";

/// How a table names its manifests. A table keeps the scheme that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Naming {
    /// The version in decimal.
    V1,
    /// Twenty digits that count down, so that the newest sorts first.
    #[default]
    V2,
}

impl Naming {
    /// The path of a version's manifest. A detached version has one name under both schemes.
    pub fn manifest_path(self, version: u64) -> String {
        match self {
            _ if is_detached(version) => format!("{VERSIONS_DIR}/d{version}.manifest"),
            Self::V1 => format!("{VERSIONS_DIR}/{version}.manifest"),
            Self::V2 => format!("{VERSIONS_DIR}/{:020}.manifest", u64::MAX - version),
        }
    }

    /// The scheme and version of a name in [`VERSIONS_DIR`], if it is part of the history.
    /// Detached manifests, temporary files and the hint are not.
    pub fn parse(name: &str) -> Option<(Self, u64)> {
        let digits = name.strip_suffix(".manifest")?;
        let number: u64 = digits.parse().ok().filter(|_| !digits.starts_with(['+', '0']))?;
        let (naming, version) =
            if digits.len() == 20 { (Self::V2, u64::MAX - number) } else { (Self::V1, number) };
        (!is_detached(version)).then_some((naming, version))
    }

    /// The scheme and the newest version among the names in [`VERSIONS_DIR`].
    pub fn latest<S: AsRef<str>>(
        names: impl IntoIterator<Item = S>,
    ) -> Result<Option<(Self, u64)>> {
        let mut latest: Option<(Self, u64)> = None;
        for (naming, version) in names.into_iter().filter_map(|name| Self::parse(name.as_ref())) {
            let (first, newest) = latest.get_or_insert((naming, version));
            if *first != naming {
                return Err(Error::corrupt("the manifests are named under two different schemes"));
            }
            *newest = version.max(*newest);
        }
        Ok(latest)
    }
}

/// Whether a version stands outside the history, to be opened by its number only.
pub fn is_detached(version: u64) -> bool {
    version >> 63 == 1
}

/// The content of [`HINT_PATH`].
pub fn encode_hint(version: u64) -> Vec<u8> {
    format!("{{\"version\":{version}}}").into_bytes()
}

/// The version in a hint. A hint is only advice, so one that is malformed is no error.
pub fn decode_hint(bytes: &[u8]) -> Option<u64> {
    let object = str::from_utf8(bytes).ok()?.trim().strip_prefix('{')?.strip_suffix('}')?;
    let (key, value) = object.split_once(':')?;
    value.trim().parse().ok().filter(|&v| key.trim() == "\"version\"" && !is_detached(v))
}

/// A name in [`DATA_DIR`] that no other file has. It starts with 24 random binary digits, which
/// spreads the files over an object store's key ranges.
pub fn new_data_file_name() -> String {
    let random = Uuid::new_v4().as_u128();
    format!("{:024b}{:026x}.lance", random >> 104, random & ((1 << 104) - 1))
}

/// The folder of a new index segment.
pub fn index_folder(id: Uuid) -> String {
    format!("{INDICES_DIR}/{id}")
}

/// The file of a new row map.
pub fn row_map_path(id: Uuid) -> String {
    format!("{ROW_MAPS_DIR}/{id}/{ROW_MAP}")
}

/// Where a file that a manifest names is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location<'a> {
    /// A base path that the manifest declares, or `None` for the table's root.
    pub base: Option<&'a str>,
    /// A path that stays below it.
    pub path: String,
}

/// `directory/stored`, unless the stored path could lead out of the directory.
pub(crate) fn below(directory: &str, stored: &str) -> Result<String> {
    let leaves = |part: &str| {
        let is_drive = part.as_bytes().get(1) == Some(&b':');
        matches!(part, "" | "." | "..") || is_drive || part.contains(['\\', '\0'])
    };
    if stored.split('/').any(leaves) {
        return Err(Error::corrupt(format_args!(
            "the stored path {stored:?} could lead outside the table"
        )));
    }
    Ok(if directory.is_empty() { stored.into() } else { format!("{directory}/{stored}") })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("18446744073709551614.manifest", Some((Naming::V2, 1)))]
    #[case("12.manifest", Some((Naming::V1, 12)))]
    #[case("d9223372036854775809.manifest", None)]
    #[case("+1.manifest", None)]
    #[case("1.manifest#2", None)]
    #[case("latest_version_hint.json", None)]
    fn names(#[case] name: &str, #[case] expected: Option<(Naming, u64)>) {
        assert_eq!(Naming::parse(name), expected);
        if let Some((naming, version)) = expected {
            assert_eq!(naming.manifest_path(version), format!("_versions/{name}"));
        }
    }

    #[test]
    fn the_latest_version_is_found_by_number_under_one_scheme() {
        assert_eq!(Naming::latest(["9.manifest", "10.manifest", "x"]), Ok(Some((Naming::V1, 10))));
        assert!(Naming::latest(["2.manifest", "18446744073709551614.manifest"]).is_err());
        assert_eq!(Naming::V2.manifest_path(1 << 63), "_versions/d9223372036854775808.manifest");
    }

    #[test]
    fn hints() {
        assert_eq!(decode_hint(&encode_hint(7)), Some(7));
        assert_eq!(decode_hint(b"{ \"version\": 7 }\n"), Some(7));
        assert_eq!(decode_hint(b"{\"version\":7"), None);
    }

    #[test]
    fn paths_stay_below_their_directory() {
        for path in ["", "/etc/x", "../x", "a/../../x", "a\\..\\x", "C:x", "s3://b/x", "a\0"] {
            assert!(below("data", path).is_err(), "{path:?}");
        }
        assert_eq!(below("data", "a/b..lance").unwrap(), "data/a/b..lance");
    }
}
