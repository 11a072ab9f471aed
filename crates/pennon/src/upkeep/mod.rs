//! Upkeep that changes no row: catching indexes up with rewrites, and forgetting those.
//!
//! A [`run`] is a series of [`step`]s, each planned on the version that the one before it made.
//! Every commit leaves a sound table, so a run may stop anywhere and the next takes up the rest.

mod history;
mod indexes;
mod remap;
mod run;
mod step;

use futures::future::BoxFuture;
use pennon_index::BuildOptions;

pub use self::history::{RecordedRewrite, RewriteHistory, RewriteKind};
pub use self::remap::{ExecuteRemap, RemapPlan, RemapTask};
use self::run::Run;
pub use self::step::{Maintained, UpkeepKind, UpkeepStep};
use crate::progress::Reporter;
use crate::{Dataset, Result, setters};

/// What all the builders here have in common.
#[derive(Debug, Default)]
struct Settings {
    options: BuildOptions,
    reporter: Reporter,
    dry_run: bool,
    message: Option<String>,
}

/// Does what upkeep a table needs when awaited. Made by [`Dataset::maintain`].
#[derive(Debug)]
#[must_use = "nothing is done until this is awaited"]
pub struct Maintain {
    dataset: Dataset,
    target_rows: Option<u64>,
    settings: Settings,
}

/// Commits when awaited. Made by [`Dataset::remap_indexes`].
#[derive(Debug)]
#[must_use = "nothing is remapped until this is awaited"]
pub struct RemapIndexes {
    dataset: Dataset,
    names: Option<Vec<String>>,
    settings: Settings,
}

/// Commits when awaited. Made by [`Dataset::trim_history`].
#[derive(Debug)]
#[must_use = "nothing is trimmed until this is awaited"]
pub struct TrimHistory {
    dataset: Dataset,
    settings: Settings,
}

impl Dataset {
    /// Backfills indexes, compacts, remaps and trims the latest version, each only as needed, so
    /// that a second call finds nothing to do. It removes no version and no file.
    ///
    /// It leaves alone, with a warning, what it could not preserve. A reuse history that pennon
    /// does not wholly understand is an error, before anything is written.
    pub fn maintain(&self) -> Maintain {
        Maintain { dataset: self.clone(), target_rows: None, settings: Settings::default() }
    }

    /// Writes again each segment of the latest version whose rows have moved, so that queries no
    /// longer translate its addresses. It makes one version, or none if there is nothing to do.
    ///
    /// The table is read only for a segment that cannot be remapped, such as a zone map.
    pub fn remap_indexes(&self) -> RemapIndexes {
        RemapIndexes { dataset: self.clone(), names: None, settings: Settings::default() }
    }

    /// Drops the segments of the latest version that answer for no fragment, and then the recorded
    /// rewrites that no index needs. Their files stay until a cleanup.
    pub fn trim_history(&self) -> TrimHistory {
        TrimHistory { dataset: self.clone(), settings: Settings::default() }
    }
}

/// The options of whatever commits.
macro_rules! committing {
    () => {
        /// Only plans, and reports the steps that it would take.
        pub fn dry_run(mut self, dry_run: bool) -> Self {
            self.settings.dry_run = dry_run;
            self
        }

        setters::commit_message!(
            /// If it makes several, each has the message.
            settings.message
        );
    };
}

impl Maintain {
    /// As [`Compact::target_rows_per_fragment`](crate::Compact::target_rows_per_fragment). The
    /// compaction takes its other options from the table's config.
    pub fn target_rows_per_fragment(mut self, rows: u64) -> Self {
        self.target_rows = Some(rows);
        self
    }

    setters::spilling!(settings.options);
    setters::progress!(settings.reporter);
    committing!();
}

impl RemapIndexes {
    /// Only these indexes. An unknown name, or one that pennon cannot build, is an error.
    pub fn names(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    setters::spilling!(settings.options);
    setters::progress!(settings.reporter);
    committing!();

    /// The work on the caller's version as independent tasks, to run anywhere and then commit with
    /// [`Dataset::commit_remap`].
    pub async fn plan(self) -> Result<RemapPlan> {
        RemapPlan::of(&self.dataset, self.names.as_deref()).await
    }
}

impl TrimHistory {
    committing!();
}

impl IntoFuture for Maintain {
    type Output = Result<Maintained>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut run = Run::start(&self.dataset, self.settings).await?;
            run.maintain(self.target_rows).await?;
            Ok(run.finish())
        })
    }
}

impl IntoFuture for RemapIndexes {
    type Output = Result<Maintained>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut run = Run::start(&self.dataset, self.settings).await?;
            run.remap(self.names.as_deref()).await?;
            Ok(run.finish())
        })
    }
}

impl IntoFuture for TrimHistory {
    type Output = Result<Maintained>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut run = Run::start(&self.dataset, self.settings).await?;
            run.trim().await?;
            Ok(run.finish())
        })
    }
}
