//! The JSON files under `_refs`, which name versions from outside the commit protocol.
//!
//! The last entry of one that pennon writes is the checksum of all the bytes before that entry.
//! Its key and the start of its value each announce it, so damage to one does not turn it off.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::crc32c;
use pennon_io::Store;
use serde_json::{Map, Value};

use super::CONCURRENT_FILES;
use crate::history::read_if_present;
use crate::{Error, Result};

const CHECKSUM_KEY: &str = "pennonChecksum";
const CHECKSUM_START: &str = "pennon-crc32c:";

/// The end of the file that starts with `covered`.
fn trailer(covered: &[u8]) -> String {
    format!("\"{CHECKSUM_KEY}\": \"{CHECKSUM_START}{:08x}\"\n}}", crc32c(covered))
}

/// The file with these entries, of which there is at least one.
pub(super) fn encode(entries: Map<String, Value>) -> Bytes {
    let whole = format!("{:#}", Value::Object(entries));
    let covered = format!("{},\n  ", whole.strip_suffix("\n}").unwrap_or(&whole));
    format!("{covered}{}", trailer(covered.as_bytes())).into()
}

/// A tag's or a branch's file, with any keys that pennon does not know.
pub(super) struct Ref {
    pub(super) name: String,
    pub(super) entries: Map<String, Value>,
    pub(super) size: u64,
    pub(super) has_checksum: bool,
    /// Where it is, for messages.
    place: String,
}

impl Ref {
    pub(super) async fn read(store: &Store, folder: &str, name: String) -> Result<Option<Self>> {
        let path = format!("{folder}/{name}.json");
        let Some(bytes) = read_if_present(store, &path).await? else { return Ok(None) };
        let place = store.locate(&path);
        let mut entries: Map<String, Value> =
            serde_json::from_slice(&bytes).map_err(|e| Error::corrupt(&place, e))?;
        let is_checksum =
            |value: &Value| value.as_str().is_some_and(|it| it.starts_with(CHECKSUM_START));
        let has_checksum =
            entries.remove(CHECKSUM_KEY).is_some() || entries.values().any(is_checksum);
        let (covered, end) = bytes.split_at(bytes.len().saturating_sub(trailer(&[]).len()));
        if has_checksum && end != trailer(covered).as_bytes() {
            return Err(Error::corrupt(place, "the checksum does not match"));
        }
        Ok(Some(Self { name, entries, size: bytes.len() as u64, has_checksum, place }))
    }

    /// The names in a folder, in order.
    pub(super) async fn names(store: &Store, folder: &str) -> Result<Vec<String>> {
        let files = store.list(folder).await?;
        let mut names: Vec<String> =
            files.iter().filter_map(|file| file.strip_suffix(".json").map(Into::into)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// All of a folder, by name.
    pub(super) async fn list(store: &Store, folder: &str) -> Result<Vec<Self>> {
        let names = Self::names(store, folder).await?;
        let read = stream::iter(names).map(|name| Self::read(store, folder, name));
        let refs: Vec<_> = read.buffered(CONCURRENT_FILES).try_collect().await?;
        Ok(refs.into_iter().flatten().collect())
    }

    pub(super) fn number(&self, key: &str) -> Result<u64> {
        let number = self.entries.get(key).and_then(Value::as_u64);
        number.ok_or_else(|| Error::corrupt(&self.place, format_args!("it has no number {key:?}")))
    }

    /// The branch under `key`, or `None` for the main one.
    pub(super) fn branch(&self, key: &str) -> Result<Option<String>> {
        match self.entries.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(name)) => Ok((name != "main").then(|| name.clone())),
            Some(_) => Err(Error::corrupt(&self.place, format_args!("its {key:?} is no name"))),
        }
    }
}

/// A branch that another library has made.
pub(crate) struct Branch {
    /// Its own root, from the table's.
    pub(crate) root: String,
    /// The version that it started from, if that is on the main branch.
    pub(crate) fork: Option<u64>,
}

impl Branch {
    /// The folder of all branches' roots.
    pub(crate) const TREE: &str = "tree";

    pub(crate) async fn list(store: &Store) -> Result<Vec<Self>> {
        let parse = |stored: &Ref| {
            let fork = stored.number("parentVersion")?;
            Ok(Self {
                root: format!("{}/{}", Self::TREE, stored.name.replace("%2F", "/")),
                fork: stored.branch("parentBranch")?.is_none().then_some(fork),
            })
        };
        Ref::list(store, "_refs/branches").await?.iter().map(parse).collect()
    }
}
