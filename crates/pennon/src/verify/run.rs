//! Goes through the versions, newest first, and on to older ones until one is intact.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use pennon_io::Store;
use pennon_table::Committed;
use pennon_table::layout::{self, HINT_PATH, Naming};

use super::fragments::Fragments;
use super::indexes::Indexes;
use super::inspector::{Inspector, Subject};
use super::report::Findings;
use super::{Damage, FileKind, Verification, Verify};
use crate::history::{History, Version, no_table, no_version, read_if_present};
use crate::versions::{CONCURRENT_FILES, Survey, Tag};
use crate::{Dataset, Error, Result, Session};

/// The manifests that are read ahead.
const READ_AHEAD: usize = 4;
/// What may be kept of reuse histories.
const HISTORY_BYTES: u64 = 64 << 20;

struct Run {
    store: Store,
    /// One of its own, which keeps no file.
    session: Session,
    inspector: Arc<Inspector>,
    naming: Naming,
}

/// What became of a manifest and its transaction.
enum Loaded {
    Absent,
    Present { table: Option<Dataset>, found: Vec<Damage> },
}

pub(super) async fn run(options: Verify) -> Result<Verification> {
    let (store, mut missed) = (options.location.clone().into_store()?, None);
    loop {
        let survey = Survey::take(&store).await?;
        let newest = survey.newest().ok_or_else(|| no_table(&store))?;
        let wanted = options.version.filter(|_| !options.all_versions);
        match check(store.clone(), &options, &survey, wanted.unwrap_or(newest)).await? {
            Some(report) => return Ok(report),
            // Others have committed and cleaned up meanwhile.
            None if wanted.is_none() && missed.replace(newest) != Some(newest) => {}
            None => return Err(no_version(&store, wanted.unwrap_or(newest), newest)),
        }
    }
}

/// Checks all versions, or else `only` one. `None` if none of them is there any more.
async fn check(
    store: Store,
    options: &Verify,
    survey: &Survey,
    only: u64,
) -> Result<Option<Verification>> {
    let History { naming, versions } = &survey.history;
    let run = Run {
        session: Session::new(0).with_index_cache(HISTORY_BYTES),
        inspector: Inspector::new(&store, options.reporter.clone()),
        naming: *naming,
        store,
    };
    let mut findings = Findings::default();
    findings.add(None, Vec::from_iter(run.hint(survey).await?));
    let (tags, damage) = run.tags().await?;
    findings.add(None, damage);

    let wanted = match options.all_versions {
        true => {
            let tagged = tags.iter().map(|tag| tag.version);
            BTreeSet::from_iter(versions.iter().copied().chain(survey.lost).chain(tagged))
        }
        false => BTreeSet::from([only]),
    };
    let mut fragments = Fragments::new(run.inspector.clone(), options.all_versions);
    let mut indexes = Indexes::new(run.inspector.clone());
    let (mut checked, mut intact) = (Vec::new(), None);
    let newest_first = Vec::from_iter(wanted.iter().rev().copied());
    let mut loaded = stream::iter(newest_first).map(|it| run.load(it)).buffered(READ_AHEAD);
    while let Some((number, loaded)) = loaded.try_next().await? {
        let (is_readable, found) = match loaded {
            Loaded::Present { table: None, found } => (false, found),
            Loaded::Present { table: Some(table), mut found } => {
                let all = Vec::from_iter(0..table.manifest().fragments().len());
                found.extend(fragments.check(&table, &all).await?);
                found.extend(indexes.check(&table).await?);
                if found.iter().any(|damage| damage.missing) && run.is_gone(number).await? {
                    continue;
                }
                (true, found)
            }
            Loaded::Absent => match run.absence(number, survey, &tags).await? {
                Some(damage) => (false, vec![damage]),
                None => continue,
            },
        };
        if is_readable && !found.iter().any(Damage::harms_rows) {
            intact.get_or_insert(number);
        }
        findings.add(Some(number), found);
        checked.push(number);
    }
    checked.reverse();
    let Some(&oldest) = checked.first() else { return Ok(None) };

    let mut report = run.inspector.report();
    if intact.is_none() && !layout::is_detached(oldest) {
        let older = &versions[..versions.partition_point(|&number| number < oldest)];
        intact = run.find_intact(older, &mut fragments, &findings).await?;
    }
    (report.versions, report.newest_intact_version) = (checked, intact);
    Ok(Some(Verification { damaged: findings.into_vec(), ..report }))
}

impl Run {
    fn manifest(&self, number: u64) -> Subject {
        Subject::new(&self.store, self.naming.manifest_path(number), FileKind::Manifest)
    }

    async fn load(&self, number: u64) -> Result<(u64, Loaded)> {
        let file = self.manifest(number);
        let Some(bytes) = read_if_present(&self.store, &file.path).await? else {
            return Ok((number, Loaded::Absent));
        };
        let size = bytes.len() as u64;
        let version = Version::decode(&self.store, self.naming, number, bytes);
        let has_checksum = version.as_ref().map_or(true, |it| it.manifest.has_checksum());
        self.inspector.count(&file, size, has_checksum);
        let (table, damage) = match version {
            Ok(version) => {
                let table = Dataset::new(&self.store, &self.session, version);
                let damage = self.transaction(&table).await?;
                (Some(table), damage)
            }
            Err(error) => (None, self.inspector.judge(&file, error)?),
        };
        Ok((number, Loaded::Present { table, found: Vec::from_iter(damage) }))
    }

    async fn transaction(&self, table: &Dataset) -> Result<Option<Damage>> {
        let (inspector, manifest) = (&self.inspector, table.manifest());
        let (inline, path) = match (manifest.transaction(), manifest.transaction_path()) {
            (Ok(inline), Ok(Some(path))) => (inline, path),
            (Ok(_), Ok(None)) => return Ok(None),
            (Err(error), _) | (_, Err(error)) => {
                return inspector.judge(&Subject::manifest_of(table), error.into());
            }
        };
        let file = Subject::new(&self.store, path, FileKind::Transaction);
        let content = self.store.read(&file.path).await.map_err(Error::from);
        let stored = content.and_then(|content| {
            let stored = Committed::decode(&content);
            let has_checksum = stored.as_ref().map_or(true, Committed::has_checksum);
            inspector.count(&file, content.len() as u64, has_checksum);
            Ok(stored?)
        });
        match stored {
            Ok(stored) if inline.as_ref().is_none_or(|it| it.uuid() == stored.uuid()) => Ok(None),
            Ok(_) => Ok(Some(file.damage("it is not the transaction that its manifest holds"))),
            Err(error) => inspector.judge(&file, error),
        }
    }

    /// Whether a cleanup has removed the version meanwhile, and so may have removed its files.
    async fn is_gone(&self, number: u64) -> Result<bool> {
        match self.manifest(number).size(None).await {
            Err(Error::NotFound { .. }) => Ok(true),
            size => size.map(|_| false),
        }
    }

    /// The damage, if the table should have this version that it lacks.
    async fn absence(&self, number: u64, survey: &Survey, tags: &[Tag]) -> Result<Option<Damage>> {
        let mut witness = (survey.lost == Some(number)).then(|| "the hint".to_owned());
        if let (None, Some(tag)) = (&witness, tags.iter().find(|tag| tag.version == number)) {
            // The tag may have gone too since it was read.
            let now = Tag::read_if_present(&self.store, &tag.name).await?;
            witness = now.filter(|now| now.0 == *tag).map(|_| format!("tag {:?}", tag.name));
        }
        let cause = |witness| format!("it is missing, though {witness} names version {number}");
        Ok(witness.map(|witness| self.manifest(number).missing(cause(witness))))
    }

    async fn hint(&self, survey: &Survey) -> Result<Option<Damage>> {
        // A hint is not synced, so a power cut may leave it empty.
        let content = read_if_present(&self.store, HINT_PATH).await?.filter(|it| !it.is_empty());
        let cause = match content.map(|content| layout::decode_hint(&content)) {
            Some(None) => "it names no version".into(),
            Some(Some(number)) if survey.stray == Some(number) => {
                format!("it names version {number}, which this table never had")
            }
            _ => return Ok(None),
        };
        Ok(Some(Subject::new(&self.store, HINT_PATH, FileKind::Hint).damage(cause)))
    }

    /// The tags on the main branch that can be read, and the damage to any.
    async fn tags(&self) -> Result<(Vec<Tag>, Vec<Damage>)> {
        let read = |name: String| async move {
            (Tag::path(&name), Tag::read_if_present(&self.store, &name).await)
        };
        let names = Tag::names(&self.store).await?;
        let mut read = stream::iter(names).map(read).buffered(CONCURRENT_FILES);
        let (mut tags, mut found) = (Vec::new(), Vec::new());
        while let Some((path, tag)) = read.next().await {
            let file = Subject::new(&self.store, path, FileKind::Tag);
            match tag {
                Ok(Some((tag, size, has_checksum))) => {
                    self.inspector.count(&file, size, has_checksum);
                    tags.extend(tag.branch.is_none().then_some(tag));
                }
                Ok(None) => {}
                Err(error) => found.extend(self.inspector.judge(&file, error)?),
            }
        }
        Ok((tags, found))
    }

    /// The last of `versions` that is intact.
    async fn find_intact(
        &self,
        versions: &[u64],
        fragments: &mut Fragments,
        known: &Findings,
    ) -> Result<Option<u64>> {
        let newest_first = Vec::from_iter(versions.iter().rev().copied());
        let mut loaded = stream::iter(newest_first).map(|it| self.load(it)).buffered(READ_AHEAD);
        while let Some((number, loaded)) = loaded.try_next().await? {
            let Loaded::Present { table: Some(table), found } = loaded else { continue };
            let (manifest, is_sound) =
                (table.manifest(), |found: &[Damage]| !found.iter().any(Damage::harms_rows));
            // What has a file that is known to be damaged comes first, as it mostly decides.
            let is_suspect = |at: &usize| {
                let files = manifest.fragments()[*at].all_files();
                files.filter_map(|file| manifest.locate(file).ok()).any(|it| known.has(&it.path))
            };
            let all = Vec::from_iter(0..manifest.fragments().len());
            let suspects = Vec::from_iter(all.iter().copied().filter(is_suspect));
            if is_sound(&found)
                && is_sound(&fragments.check(&table, &suspects).await?)
                && is_sound(&fragments.check(&table, &all).await?)
            {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }
}
