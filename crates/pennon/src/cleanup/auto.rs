//! The cleanup that a table's `lance.auto_cleanup.*` settings ask of every writer.
//!
//! In doubt it removes nothing, and it never fails the commit that it follows.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU64;
use std::time::Duration;

use super::Cleanup;
use crate::{Dataset, Error, Result};

const PREFIX: &str = "lance.auto_cleanup.";

/// What the settings say.
#[derive(Default)]
struct Settings {
    interval: Option<u64>,
    older_than: Option<Duration>,
    retain_versions: Option<NonZeroU64>,
    delete_rate_limit: Option<NonZeroU64>,
    /// One that may keep versions which the others would remove.
    unknown: Option<String>,
}

impl Settings {
    fn read(&mut self, key: &str, value: &str) -> Result<()> {
        let refuse = |why: &dyn Display| {
            Error::invalid(format_args!("the setting {key} cannot be {value:?}: {why}"))
        };
        let count = || value.parse::<NonZeroU64>().map(Some).map_err(|why| refuse(&why));
        match key.strip_prefix(PREFIX) {
            Some("interval") => self.interval = Some(value.parse().map_err(|why| refuse(&why))?),
            Some("older_than") => {
                let age = humantime::parse_duration(value);
                self.older_than = Some(age.map_err(|why| refuse(&why))?);
            }
            Some("retain_versions") => self.retain_versions = count()?,
            Some("delete_rate_limit") => self.delete_rate_limit = count()?,
            None | Some("delete_concurrency" | "referenced_branch") => {}
            Some(_) => self.unknown = Some(key.into()),
        }
        Ok(())
    }
}

/// Refuses a value that would turn the automatic cleanup off without a word.
pub(crate) fn check_setting(key: &str, value: &str) -> Result<()> {
    Settings::default().read(key, value)
}

/// The settings for a cleanup after every `interval` versions.
pub(crate) fn settings(interval: u64, older_than: Duration) -> BTreeMap<String, String> {
    let age = humantime::format_duration(older_than).to_string();
    [(format!("{PREFIX}interval"), interval.to_string()), (format!("{PREFIX}older_than"), age)]
        .into()
}

/// Cleans up if that is due at the version that was just committed.
pub(crate) async fn after_commit(table: &Dataset) {
    let clean = async {
        match due(table)? {
            Some(cleanup) => cleanup.await.map(drop),
            None => Ok(()),
        }
    };
    if let Err(error) = clean.await {
        tracing::warn!(%error, "the commit stands, but the automatic cleanup after it failed");
    }
}

fn due(table: &Dataset) -> Result<Option<Cleanup>> {
    let mut settings = Settings::default();
    table.config().iter().try_for_each(|(key, value)| settings.read(key, value))?;
    if !settings.interval.is_some_and(|every| table.version().is_multiple_of(every.max(1))) {
        return Ok(None);
    } else if let Some(key) = settings.unknown {
        return Err(Error::unsupported(format_args!("pennon does not know the setting {key}")));
    }
    let mut cleanup = table.cleanup().error_if_tagged_old_versions(false);
    cleanup.retain_versions = settings.retain_versions.map(u64::from);
    cleanup.delete_rate_limit = settings.delete_rate_limit.map(u64::from);
    let default_age = cleanup.retain_versions.is_none().then_some(super::DEFAULT_AGE);
    cleanup.older_than = settings.older_than.or(default_age);
    // Whoever opened the table just before this commit is reading the version before it.
    Ok(Some(cleanup.before_version(table.version() - 1)))
}
