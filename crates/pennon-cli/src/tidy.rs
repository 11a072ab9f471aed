//! `compact` and `cleanup`.

use pennon::{Compact, CompactionMode};
use serde_json::json;

use crate::args::{self, CopyPages};
use crate::error::{Result, fail};
use crate::progress::Meter;
use crate::report::tell;
use crate::terminal::{counted, say, size};
use crate::{interrupt, query};

pub(crate) async fn compact(args: args::Compact) -> Result {
    let attempt = args.change.start().await?;
    let mut compact =
        attempt.table.compact().dry_run(attempt.dry_run).progress(attempt.meter.reporter());
    if let Some(rows) = args.target_rows {
        compact = compact.target_rows_per_fragment(rows);
    }
    if let Some(share) = args.deleted_share {
        compact = compact.materialize_deletions(true).materialize_deletions_threshold(share);
    }
    if let Some(fragments) = args.max_fragments {
        compact = compact.max_source_fragments(fragments);
    }
    if args.defer_remap {
        compact = compact.defer_index_remap(true);
    }
    if let Some(when) = args.copy_pages {
        compact = compact.mode(match when {
            CopyPages::Auto => CompactionMode::TryBinaryCopy,
            CopyPages::Always => CompactionMode::ForceBinaryCopy,
            CopyPages::Never => CompactionMode::Reencode,
        });
    }
    let done = attempt.signed(compact, Compact::commit_message).await?;
    done.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    let verb = attempt.verb("rewrite", "rewrote");
    let sentence = match done.fragments_removed {
        0 => format!("{verb} nothing"),
        old => format!("{verb} {} as {}", counted(old, "fragment"), done.fragments_added),
    };
    let facts = json!({
        "fragments_removed": done.fragments_removed,
        "fragments_added": done.fragments_added,
        "files_removed": done.files_removed,
        "files_added": done.files_added,
        "indexes_remapped": done.indexes_remapped,
        "recorded": done.recorded,
    });
    attempt.finish(&done.dataset, facts, sentence)
}

pub(crate) async fn cleanup(args: args::Cleanup) -> Result {
    let _meter = Meter::spinner("cleaning up");
    let cleanup = query::latest(&args.table).await?.cleanup().error_if_tagged_old_versions(false);
    let mut cleanup = cleanup.delete_unverified(args.delete_unverified).dry_run(args.dry_run);
    if let Some(age) = args.older_than {
        cleanup = cleanup.older_than(age);
    }
    if let Some(versions) = args.keep {
        cleanup = cleanup.retain_versions(versions);
    }
    if !args.dry_run {
        interrupt::leaves(format!("{} may be partly cleaned up; run cleanup again", args.table));
    }
    let done = cleanup.await?;
    let sentence = format!(
        "{}: {} {} and {}, {} in all",
        args.table,
        if args.dry_run { "would remove" } else { "removed" },
        counted(done.old_versions, "version"),
        counted(done.data_files_removed, "data file"),
        size(done.bytes_removed),
    );
    let facts = json!({
        "versions_removed": done.old_versions,
        "bytes_removed": done.bytes_removed,
        "data_files_removed": done.data_files_removed,
        "deletion_files_removed": done.deletion_files_removed,
        "index_files_removed": done.index_files_removed,
        "transaction_files_removed": done.transaction_files_removed,
        "failed_deletes": done.failed_deletes,
        "files_deferred": done.files_deferred,
        "dry_run": args.dry_run,
    });
    tell(args.json, facts, sentence)?;
    if done.files_deferred > 0 {
        let files = counted(done.files_deferred, "file");
        say(format_args!("warning: left {files} for later, since another cleanup is running"));
    }
    if done.failed_deletes > 0 {
        fail!("{} could not be removed", counted(done.failed_deletes, "file"));
    }
    Ok(())
}
