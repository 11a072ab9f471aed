//! Finds a version by its number, by a tag or by a time.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat};
use futures::{StreamExt, TryStreamExt, stream};
use pennon_io::Store;

use super::{CONCURRENT_FILES, Tag};
use crate::history::{History, Version, no_table};
use crate::{Error, Result};

/// How far the clocks of a table's writers are taken to disagree at most.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) enum Wanted {
    Latest,
    Number(u64),
    Tag(String),
    AsOf(SystemTime),
}

impl Wanted {
    pub(crate) async fn find(&self, store: &Store) -> Result<Version> {
        match self {
            Self::Latest => Version::latest(store).await?.ok_or_else(|| no_table(store)),
            Self::Number(number) => Version::numbered(store, *number).await,
            Self::Tag(name) => match Tag::read(store, name).await? {
                Tag { branch: None, version, .. } => tagged(store, name, version).await,
                Tag { branch: Some(branch), .. } => Err(Error::unsupported(format_args!(
                    "{store}: tag {name:?} is on branch {branch:?}; branches are not supported"
                ))),
            },
            Self::AsOf(time) => as_of(store, *time).await,
        }
    }
}

/// A cleanup keeps a tagged version, so one that is not there has been lost.
async fn tagged(store: &Store, name: &str, number: u64) -> Result<Version> {
    match Version::numbered(store, number).await {
        Err(Error::NotFound { .. }) => {
            let path = store.locate(&History::require(store).await?.naming.manifest_path(number));
            let message =
                format!("{path}: it is missing, though tag {name:?} names version {number}");
            Err(Error::NotFound { message })
        }
        found => found,
    }
}

/// Timestamps need not ascend, so the search goes on a little for one that is exactly `time`.
async fn as_of(store: &Store, time: SystemTime) -> Result<Version> {
    let History { naming, versions } = History::require(store).await?;
    let load = |number| Version::load(store, naming, number);
    let mut newest_first =
        stream::iter(versions.into_iter().rev()).map(load).buffered(CONCURRENT_FILES);
    let (wanted, mut found, mut earliest) = (micros(time), None, i128::MAX);
    while let Some(version) = newest_first.try_next().await? {
        let Some(version) = version else { continue };
        let committed = micros(version.manifest.timestamp());
        earliest = earliest.min(committed);
        if committed == wanted {
            return Ok(version);
        } else if committed < wanted {
            found.get_or_insert(version);
            if wanted - committed > CLOCK_SKEW.as_micros() as i128 {
                break;
            }
        }
    }
    found.ok_or_else(|| {
        let (wanted, earliest) = (spell(wanted), spell(earliest));
        let message = format!("{store}: {wanted} is earlier than the first version, of {earliest}");
        Error::NotFound { message }
    })
}

fn micros(time: SystemTime) -> i128 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_micros() as i128,
        Err(before) => -(before.duration().as_micros() as i128),
    }
}

fn spell(micros: i128) -> String {
    match i64::try_from(micros).ok().and_then(DateTime::from_timestamp_micros) {
        Some(time) => time.to_rfc3339_opts(SecondsFormat::Micros, true),
        None => "a time out of range".into(),
    }
}
