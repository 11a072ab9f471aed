//! The arguments of the verbs that show, name and tidy a table's versions.

use std::time::{Duration, SystemTime};

use clap::{ArgGroup, Args, Subcommand, value_parser};

use super::values::{age, assignment, share, time};
use super::{Change, Columns, Print};

/// At most one way to name a version.
#[derive(Debug, Default, Args)]
#[group(multiple = false)]
pub(crate) struct Version {
    /// The version with this number [default: the latest]
    #[arg(long, value_name = "N")]
    pub version: Option<u64>,
    /// The version with this tag
    #[arg(long, value_name = "NAME")]
    pub tag: Option<String>,
    /// The version at this time, such as 2025-03-01T12:00:00+01:00; without an offset it is UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub as_of: Option<SystemTime>,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("which").required(true).args(["version", "tag", "as_of"]))]
#[command(mut_arg("version", |arg| arg.help("The version with this number")))]
pub(crate) struct Restore {
    #[command(flatten)]
    pub version: Version,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Debug, Args)]
pub(crate) struct Listing {
    /// The table's path or URL
    pub table: String,
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Changes {
    /// The table's path or URL
    pub table: String,
    /// The number or tag of the version before the changes; 0 is the empty table [default: the
    /// one before --to]
    #[arg(long, value_name = "VERSION")]
    pub from: Option<String>,
    /// The number or tag of the version after them [default: the latest]
    #[arg(long, value_name = "VERSION")]
    pub to: Option<String>,
    #[command(flatten)]
    pub columns: Columns,
    /// Every row, also on a terminal [default there: a screenful]
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub print: Print,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Tag {
    /// Print the tags
    #[command(after_help = "Example:\n  pennon tag list flights.lance")]
    List(Listing),
    /// Name a version, which cleanup then keeps
    #[command(after_help = "Example:\n  pennon tag create flights.lance audited --version 3")]
    Create(PlaceTag),
    /// Give a tag to another version
    #[command(after_help = "Example:\n  pennon tag move flights.lance audited --version 7")]
    Move(MoveTag),
    /// Remove a tag; its version stays until a cleanup
    #[command(after_help = "Example:\n  pennon tag delete flights.lance audited")]
    Delete(DeleteTag),
}

#[derive(Debug, Args)]
pub(crate) struct NamedTag {
    /// The table's path or URL
    pub table: String,
    /// The tag's name
    pub name: String,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DeleteTag {
    #[command(flatten)]
    pub named: NamedTag,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub(crate) struct PlaceTag {
    #[command(flatten)]
    pub named: NamedTag,
    #[command(flatten)]
    pub version: Version,
}

#[derive(Debug, Args)]
pub(crate) struct MoveTag {
    #[command(flatten)]
    pub place: PlaceTag,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Config {
    /// Give a key a value; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, conflicts_with = "Version")]
    pub set: Vec<(String, String)>,
    /// Remove a key; may be repeated
    #[arg(long, value_name = "KEY", conflicts_with = "Version")]
    pub unset: Vec<String>,
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub version: Version,
}

#[derive(Debug, Args)]
pub(crate) struct Metadata {
    /// The schema's metadata, not the table's
    #[arg(long, conflicts_with = "column")]
    pub schema: bool,
    /// This column's metadata, not the table's
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    #[command(flatten)]
    pub entries: Config,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum CopyPages {
    Auto,
    Always,
    Never,
}

#[derive(Debug, Args)]
pub(crate) struct Compact {
    /// Merge fragments with fewer rows than this [default: the table's setting, or 1048576]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub target_rows: Option<u64>,
    /// Rewrite fragments in which more than this share of the rows is deleted [default: the
    /// table's setting, or 0.1]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub deleted_share: Option<f64>,
    /// Read at most this many fragments
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_fragments: Option<u64>,
    /// Leave index files as they are, and record the moves for queries to follow
    #[arg(long)]
    pub defer_remap: bool,
    /// Copy pages without decoding them: where possible, everywhere, or nowhere [default: the
    /// table's setting, or never]
    #[arg(long, value_name = "WHEN")]
    pub copy_pages: Option<CopyPages>,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Debug, Args)]
pub(crate) struct Cleanup {
    /// The table's path or URL
    pub table: String,
    /// Only versions of this age, such as 90s, 30m, 12h, 7d or 2w [default: 2w, without --keep]
    #[arg(long, value_name = "AGE", value_parser = age)]
    pub older_than: Option<Duration>,
    /// Keep at least this many of the newest versions
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub keep: Option<u64>,
    /// Also remove unused files of the last 7 days; safe only while nobody else writes
    #[arg(long)]
    pub delete_unverified: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}
