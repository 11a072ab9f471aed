//! The steps of one cleanup.

use std::collections::BTreeSet;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use pennon_io::{Listed, Store};
use pennon_table::layout::{self, HINT_PATH, VERSIONS_DIR};

use super::files::{self, FOLDERS, Named};
use super::keep::{Held, Needed};
use super::pace::Pace;
use super::{Cleanup, CleanupPlan, RemovedFile, row_maps, thin};
use crate::history::{History, Version, read_if_present};
use crate::versions::{CONCURRENT_FILES, Pin};
use crate::{Error, FileKind, Result};

/// A file that no manifest names may belong to a write in progress until it is this old.
const WRITE_TIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// A transaction file that no manifest names is a commit in progress until it is this old.
const COMMIT_TIME: Duration = Duration::from_secs(600);
/// The manifests that are removed, and held in memory to be put back, between two looks at tags.
const ROUND_BYTES: u64 = 64 << 20;
/// Under a rate limit a round takes no longer than this, so that its pin does not seem abandoned.
const ROUND_SECONDS: u64 = 60;

struct Run<'a> {
    rules: &'a Cleanup,
    store: &'a Store,
    now: SystemTime,
    history: History,
    /// Listed after the history, and before the last look for new manifests.
    files: Vec<Listed>,
    needed: Needed,
    /// What the versions to remove name.
    expired: Named,
    /// The versions that are not the one of their interval.
    surplus: BTreeSet<u64>,
    /// The versions that would go but for a tag.
    tagged: Vec<u64>,
    pace: Pace,
}

/// A version to remove.
struct Old {
    number: u64,
    path: String,
    size: u64,
}

pub(super) async fn run(rules: &Cleanup) -> Result<CleanupPlan> {
    let (store, now) = (rules.dataset.store(), SystemTime::now());
    let history = History::require(store).await?;
    let files = try_join_all(FOLDERS.map(|folder| store.walk(folder))).await?.concat();
    let (needed, expired, mut surplus, tagged) = Default::default();
    if !rules.bands.is_empty() {
        let mut versions = rules.dataset.versions().await?;
        versions.retain(|it| rules.before_version.is_none_or(|first| it.version < first));
        let times = versions.into_iter().map(|it| (it.timestamp, it.version));
        surplus = thin::surplus(&rules.bands, now.min(rules.dataset.timestamp()), times);
    }
    let pace = Pace::new(rules.delete_rate_limit.filter(|_| !rules.dry_run));
    let mut run = Run { rules, store, now, history, files, needed, expired, surplus, tagged, pace };

    let mut old = run.choose().await?;
    run.needed.catch_up(&rules.dataset).await?;
    let mut is_alone = true;
    if !rules.dry_run {
        if !old.is_empty() {
            run.raise_hint().await?;
            old = run.remove_versions(old).await?;
        }
        // In this order: a pin goes only once its manifests are back.
        is_alone = run.is_alone().await?;
        run.needed.catch_up(&rules.dataset).await?;
    }
    let (unneeded, mut done) = (run.unneeded_files(), CleanupPlan::default());
    if is_alone {
        done = run.remove_files(unneeded).await;
    } else {
        done.stats.files_deferred = unneeded.len() as u64;
    }
    for Old { number, path, size } in old {
        done.versions.push(number);
        done.add(RemovedFile { path, kind: FileKind::Manifest, size, unverified: false });
    }
    done.tagged_versions = run.tagged;
    Ok(done)
}

impl Run<'_> {
    fn ago(&self, age: Duration) -> SystemTime {
        self.now.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// What no manifest names is abandoned if it is no newer than this.
    fn abandoned(&self, after: Duration) -> SystemTime {
        if self.rules.delete_unverified { self.now } else { self.ago(after) }
    }

    async fn held(&self) -> Result<Held> {
        Held::read(&self.rules.dataset, self.abandoned(WRITE_TIME)).await
    }

    fn meets_rules(&self, number: u64, committed: SystemTime) -> bool {
        let (rules, all) = (self.rules, &self.history.versions);
        let newer = (all.len() - all.partition_point(|&other| other <= number)) as u64;
        let is_old = match rules.older_than {
            Some(age) => committed < self.ago(age),
            None => rules.bands.is_empty(),
        };
        number < rules.dataset.version()
            && rules.before_version.is_none_or(|first_kept| number < first_kept)
            && newer >= rules.retain_versions.unwrap_or(1)
            && (is_old || self.surplus.contains(&number))
            && rules.versions.as_ref().is_none_or(|listed| listed.contains(&number))
    }

    /// Reads the history, notes the files of each version, and gives those to remove, ascending.
    async fn choose(&mut self) -> Result<Vec<Old>> {
        let (store, naming, held) = (self.store, self.history.naming, self.held().await?);
        let listed: HashMap<_, _> = self.files.iter().map(|file| (&*file.path, file)).collect();
        let load = |number| async move { (number, Version::load(store, naming, number).await) };
        let mut loaded =
            stream::iter(self.history.versions.clone()).map(load).buffered(CONCURRENT_FILES);
        let (mut old, mut tagged) = (Vec::new(), Vec::new());
        while let Some((number, version)) = loaded.next().await {
            let path = naming.manifest_path(number);
            let Some(file) = listed.get(&*path) else { continue };
            let committed = match &version {
                Ok(Some(version)) => version.manifest.timestamp(),
                Ok(None) => continue,
                Err(_) => file.modified,
            };
            let mut goes = self.meets_rules(number, committed);
            if goes && held.versions.contains(&number) {
                tagged.extend(held.tags.iter().filter(|tag| *tag.1 == number));
                goes = false;
            }
            match version {
                // Its files go once they are old enough.
                Err(Error::Corrupt { .. }) if goes => {}
                version => {
                    let named = if goes { &mut self.expired } else { &mut self.needed.files };
                    if let Some(Version { manifest, .. }) = version? {
                        let added = named.add(&self.rules.dataset, &path, &manifest).await;
                        added.map_err(|error| error.within(store.locate(&path)))?;
                    }
                }
            }
            self.needed.seen.insert(path.clone());
            old.extend(goes.then_some(Old { number, path, size: file.size }));
        }
        if self.rules.error_if_tagged && !tagged.is_empty() {
            let names = Vec::from_iter(tagged.iter().map(|tag| tag.0));
            return Err(Error::invalid(format_args!(
                "{store}: nothing was removed, since old versions are tagged {names:?}; \
                 delete those tags, or ask to keep tagged versions"
            )));
        }
        self.tagged = tagged.iter().map(|tag| *tag.1).collect();
        self.tagged.dedup();
        // A commit must find taken every number that it may try, or it would land in the gap.
        let spared = self.oldest_commit_in_progress().unwrap_or(u64::MAX);
        for spared in old.split_off(old.partition_point(|old| old.number < spared)) {
            self.needed.seen.remove(&spared.path);
        }
        Ok(old)
    }

    /// The lowest version that a commit in progress has read.
    fn oldest_commit_in_progress(&self) -> Option<u64> {
        let abandoned = self.abandoned(COMMIT_TIME);
        let pending = self.files.iter().filter(|file| {
            file.modified > abandoned
                && !self.expired.names(&file.path)
                && !self.needed.files.names(&file.path)
        });
        pending.filter_map(|file| files::read_version(&file.path)).min()
    }

    /// pylance's commits search upward from the hint, and stop at the first gap.
    async fn raise_hint(&self) -> Result<()> {
        let latest = History::require(self.store).await?.latest();
        let hint = read_if_present(self.store, HINT_PATH).await?;
        if hint.and_then(|hint| layout::decode_hint(&hint)) < Some(latest) {
            self.store.put(HINT_PATH, layout::encode_hint(latest).into()).await?;
        }
        Ok(())
    }

    /// Whether no other cleanup may be about to put a manifest back.
    async fn is_alone(&self) -> Result<bool> {
        let (files, abandoned) =
            (self.store.walk(VERSIONS_DIR).await?, self.abandoned(COMMIT_TIME));
        Ok(!files.iter().any(|file| file.modified > abandoned && Pin::is_for_cleanup(&file.path)))
    }

    /// Removes manifests in rounds. Gives those that stay away.
    async fn remove_versions(&mut self, mut rest: Vec<Old>) -> Result<Vec<Old>> {
        let most =
            self.rules.delete_rate_limit.map_or(u64::MAX, |it| it.saturating_mul(ROUND_SECONDS));
        let mut removed = Vec::new();
        while !rest.is_empty() {
            let mut bytes = 0;
            let full = rest.iter().zip(1..).position(|(old, count)| {
                bytes += old.size;
                bytes > ROUND_BYTES || count >= most
            });
            let round: Vec<_> = rest.drain(..full.map_or(rest.len(), |at| at + 1)).collect();
            let pin = match Pin::for_cleanup(self.store).await {
                // A full disk needs a cleanup most.
                Err(Error::Io { source, .. })
                    if matches!(source.kind(), StorageFull | QuotaExceeded) =>
                {
                    None
                }
                pin => Some(pin?),
            };
            let outcome = self.remove_round(round).await;
            if let Some(pin) = pin {
                pin.release().await;
            }
            removed.extend(outcome?);
        }
        self.store.sync_folder(VERSIONS_DIR).await?;
        Ok(removed)
    }

    /// Removes manifests, and puts back those that somebody has come to hold. Gives the others.
    async fn remove_round(&mut self, round: Vec<Old>) -> Result<Vec<Old>> {
        let (store, pace, mut removed) = (self.store, &self.pace, Vec::new());
        let remove = |old: Old| async move {
            let Some(content) = read_if_present(store, &old.path).await? else {
                return Result::<_>::Ok((old, None, Ok(())));
            };
            pace.wait().await;
            let deleted = store.delete(&old.path).await;
            Ok((old, Some(content), deleted))
        };
        let round: Vec<_> =
            stream::iter(round).map(remove).buffered(CONCURRENT_FILES).collect().await;
        let held = self.held().await;
        let mut failure = None;
        for outcome in round {
            let settle = async {
                let (old, content, deleted) = outcome?;
                // Its files stay if it is there again at the last look, whoever has put it back.
                self.needed.seen.remove(&old.path);
                // Without the answer, any of them may be held.
                if held.as_ref().is_ok_and(|held| !held.versions.contains(&old.number)) {
                    removed.extend(content.map(|_| old));
                    return Ok(deleted?);
                }
                match content {
                    Some(content) => Ok(store.put_durably(&old.path, content).await?),
                    None => Err(Error::conflict(store, "another cleanup is running", true)),
                }
            };
            failure = failure.or(settle.await.err());
        }
        held?;
        failure.map_or(Ok(removed), Err)
    }

    /// The files other than manifests that may go, by all that has been seen so far.
    fn unneeded_files(&self) -> Vec<(Listed, FileKind)> {
        let abandoned = self.abandoned(WRITE_TIME);
        // The folder of a row map goes whole, so it is as young as its newest file.
        let young = self.files.iter().filter(|file| file.modified > abandoned);
        let young: HashSet<_> = young.filter_map(|file| row_maps::folder_of(&file.path)).collect();
        let goes = |(file, kind): &(&Listed, FileKind)| {
            // A transaction file that stayed would pass for a commit in progress.
            if self.rules.history_only && *kind != FileKind::Transaction {
                return false;
            }
            let is_old = match row_maps::folder_of(&file.path) {
                Some(_) if self.expired.row_maps.has_unknown => return false,
                Some(folder) => !young.contains(&folder),
                None => file.modified <= abandoned,
            };
            !self.needed.files.may_name(&file.path) && (self.expired.names(&file.path) || is_old)
        };
        files::candidates(&self.files).filter(goes).map(|(f, kind)| (f.clone(), kind)).collect()
    }

    async fn remove_files(&self, unneeded: Vec<(Listed, FileKind)>) -> CleanupPlan {
        let (store, dry_run) = (self.store, self.rules.dry_run);
        let remove = |(file, kind): (Listed, FileKind)| async move {
            self.pace.wait().await;
            let deleted = if dry_run { Ok(()) } else { store.delete(&file.path).await };
            deleted.map(|()| (file, kind))
        };
        let mut removed = stream::iter(unneeded).map(remove).buffer_unordered(CONCURRENT_FILES);
        let (mut done, mut folders) = (CleanupPlan::default(), BTreeSet::new());
        while let Some(outcome) = removed.next().await {
            let (file, kind) = match outcome {
                Ok(removed) => removed,
                Err(error) => {
                    tracing::warn!(%error, "a file that nothing needs could not be removed");
                    done.stats.failed_deletes += 1;
                    continue;
                }
            };
            let of_map = || row_maps::folder_of(&file.path).map(|(folder, _)| folder);
            let folder = files::index_folder(&file.path).or_else(of_map);
            folders.extend(folder.filter(|_| !dry_run).map(String::from));
            let unverified = !self.expired.names(&file.path);
            done.add(RemovedFile { path: file.path, kind, size: file.size, unverified });
        }
        folders.iter().for_each(|folder| store.discard_folder(folder));
        done
    }
}
