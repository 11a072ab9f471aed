//! Names for versions. A tag is one file; changing it makes no version.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use pennon_io::Store;
use serde_json::{Map, Value};

use super::Pin;
use super::refs::{Ref, encode};
use crate::history::{History, Version, read_if_present};
use crate::{Dataset, Error, Result};

const FOLDER: &str = "_refs/tags";
/// With `.json`, the longest name that common file systems take.
const LONGEST_NAME: usize = 250;

/// A name for a version, which cleanup then keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tag {
    /// Its name.
    pub name: String,
    /// The version that it names.
    pub version: u64,
    /// The branch of that version, if not the main one.
    pub branch: Option<String>,
    /// The length of that version's manifest file.
    pub manifest_size: u64,
    /// When it was made, if that was recorded.
    pub created_at: Option<SystemTime>,
    /// When it was made or last moved, if that was recorded.
    pub updated_at: Option<SystemTime>,
    /// What its users have noted on it.
    pub metadata: BTreeMap<String, String>,
}

impl Tag {
    pub(super) async fn read(store: &Store, name: &str) -> Result<Self> {
        Self::parse(&require(store, name).await?)
    }

    /// The names of all tags, readable or not.
    pub(crate) async fn names(store: &Store) -> Result<Vec<String>> {
        Ref::names(store, FOLDER).await
    }

    pub(crate) fn path(name: &str) -> String {
        format!("{FOLDER}/{name}.json")
    }

    /// One of [`Self::names`], with the size of its file and whether that has a checksum.
    pub(crate) async fn read_if_present(
        store: &Store,
        name: &str,
    ) -> Result<Option<(Self, u64, bool)>> {
        let parse = |stored: Ref| Ok((Self::parse(&stored)?, stored.size, stored.has_checksum));
        Ref::read(store, FOLDER, name.into()).await?.map(parse).transpose()
    }

    fn parse(stored: &Ref) -> Result<Self> {
        let time = |key| {
            let text = stored.entries.get(key)?.as_str()?;
            DateTime::parse_from_rfc3339(text).ok().map(SystemTime::from)
        };
        let notes = stored.entries.get("metadata").and_then(Value::as_object).into_iter().flatten();
        Ok(Self {
            name: stored.name.clone(),
            version: stored.number("version")?,
            branch: stored.branch("branch")?,
            manifest_size: stored.number("manifestSize")?,
            created_at: time("createdAt"),
            updated_at: time("updatedAt"),
            metadata: notes.filter_map(|(k, v)| Some((k.clone(), v.as_str()?.into()))).collect(),
        })
    }
}

/// A table's tags, as they are at each call. Made by [`Dataset::tags`].
#[derive(Clone, Debug)]
pub struct Tags {
    dataset: Dataset,
}

impl Dataset {
    /// The table's tags.
    pub fn tags(&self) -> Tags {
        Tags { dataset: self.clone() }
    }
}

impl Tags {
    /// All tags, by name.
    pub async fn list(&self) -> Result<Vec<Tag>> {
        Ref::list(self.store()?, FOLDER).await?.iter().map(Tag::parse).collect()
    }

    /// The tag of this name.
    pub async fn get(&self, name: &str) -> Result<Tag> {
        Tag::read(self.store()?, name).await
    }

    /// Names a version, unless the name is taken.
    ///
    /// A name has ASCII letters, digits, `.`, `-` and `_`. It has no dot at either end or next to
    /// another, and does not end in `.lock`.
    pub async fn create(&self, name: &str, version: u64) -> Result<()> {
        let (store, path) = (self.store()?, path_of(name, "")?);
        let create = |target: Version| async move {
            let mut entries = pointing_at(&target);
            entries.insert("createdAt".into(), entries["updatedAt"].clone());
            entries.insert("metadata".into(), Map::new().into());
            let content = encode(entries);
            match store.put_if_absent(&path, content.clone()).await {
                // A request that was sent twice meets itself.
                Err(pennon_io::Error::AlreadyExists { .. }) => {
                    let message = format!("{store}: tag {name:?} already exists");
                    let is_ours = read_if_present(store, &path).await? == Some(content);
                    is_ours.then_some(()).ok_or(Error::AlreadyExists { message })
                }
                put => Ok(put?),
            }
        };
        Pin::hold(store, version, create).await
    }

    /// Moves a tag to another version.
    pub async fn update(&self, name: &str, version: u64) -> Result<()> {
        Pin::hold(self.store()?, version, |target| self.edit(name, pointing_at(&target))).await
    }

    /// Replaces all of a tag's metadata.
    pub async fn replace_metadata(
        &self,
        name: &str,
        metadata: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<()> {
        let notes = metadata.into_iter().map(|(key, value)| (key.into(), value.into().into()));
        self.edit(name, Map::from_iter([("metadata".into(), Value::Object(notes.collect()))])).await
    }

    /// Removes a tag. Its version stays until a cleanup.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let (store, path) = (self.store()?, path_of(name, ESCAPE)?);
        // Not parsed, so that a damaged tag can be removed.
        read_if_present(store, &path).await?.ok_or_else(|| no_tag(store, name))?;
        store.delete(&path).await?;
        Ok(store.sync_folder(FOLDER).await?)
    }

    async fn edit(&self, name: &str, changes: Map<String, Value>) -> Result<()> {
        let store = self.store()?;
        let mut entries = require(store, name).await?.entries;
        entries.extend(changes);
        Ok(store.put_durably(&path_of(name, ESCAPE)?, encode(entries)).await?)
    }

    fn store(&self) -> Result<&Store> {
        match self.dataset.manifest().branch() {
            None => Ok(self.dataset.store()),
            Some(branch) => Err(Error::unsupported(format_args!(
                "{}: this is branch {branch:?}, whose tags and versions only pylance manages",
                self.dataset.store()
            ))),
        }
    }
}

/// pylance escapes letters outside ASCII in file names. Such a tag goes by its file's name.
const ESCAPE: &str = "%";

/// The file of a tag, if its name is valid with the characters in `also`.
fn path_of(name: &str, also: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c) || also.contains(c);
    let fault = if name.is_empty() || name.len() > LONGEST_NAME {
        &*format!("it must have 1 to {LONGEST_NAME} characters")
    } else if !name.chars().all(allowed) {
        "it may have only ASCII letters, digits, '.', '-' and '_'"
    } else if name.split('.').any(str::is_empty) {
        "it may have no dot at either end or next to another"
    } else if name.ends_with(".lock") {
        "it may not end in \".lock\""
    } else {
        return Ok(Tag::path(name));
    };
    Err(Error::invalid(format_args!("{name:?} is no valid tag name: {fault}")))
}

async fn require(store: &Store, name: &str) -> Result<Ref> {
    path_of(name, ESCAPE)?;
    match Ref::read(store, FOLDER, name.into()).await? {
        Some(stored) => Ok(stored),
        None => History::require(store).await.and_then(|_| Err(no_tag(store, name))),
    }
}

fn no_tag(store: &Store, name: &str) -> Error {
    Error::NotFound { message: format!("{store}: tag {name:?} does not exist") }
}

fn pointing_at(target: &Version) -> Map<String, Value> {
    Map::from_iter([
        ("branch".into(), Value::Null),
        ("version".into(), target.manifest.version().into()),
        ("manifestSize".into(), target.bytes.len().into()),
        ("updatedAt".into(), Utc::now().to_rfc3339_opts(SecondsFormat::Nanos, true).into()),
    ])
}
