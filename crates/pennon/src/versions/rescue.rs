//! Restores a version when the newest manifest is damaged or missing, so that no commit can build
//! on it. The new version takes the number after the lost one.

use std::sync::Arc;
use std::time::SystemTime;

use pennon_table::layout::{self, HINT_PATH};
use pennon_table::{Manifest, ManifestBuildConfig, Operation, Transaction, build_manifest};

use super::Survey;
use crate::commit::{COMMIT_MESSAGE, publish};
use crate::history::Version;
use crate::{Dataset, Error, Result};

/// Commits `restored`, the manifest of `target`. `None` if the newest version can be read after
/// all, or if another writer was first.
pub(super) async fn rescue(
    target: &Dataset,
    restored: &Arc<Manifest>,
    message: Option<String>,
) -> Result<Option<Dataset>> {
    let store = target.store();
    let survey = Survey::take(store).await?;
    let (naming, mut readable) = (survey.history.naming, None);
    for &number in survey.history.versions.iter().rev() {
        match Version::load(store, naming, number).await {
            Err(Error::Corrupt { .. }) | Ok(None) => continue,
            version => readable = version?,
        }
        break;
    }
    // The newest readable version has the highest ids that are known to be taken.
    let (Some(Version { manifest: base, .. }), Some(lost)) = (readable, survey.newest()) else {
        return Ok(None);
    };
    if base.version() == lost {
        return Ok(None);
    }
    let mut transaction = Transaction::new(lost, Operation::restore(target.version()));
    transaction.properties.extend(message.map(|message| (COMMIT_MESSAGE.into(), message)));
    let mut config = ManifestBuildConfig::new(SystemTime::now());
    config.restored = Some(restored.clone());
    let manifest = build_manifest(Some(&base.standing_in_for(lost)), &transaction, &config)
        .map_err(|error| error.within(store))?;
    let next = Version { bytes: manifest.encode().into(), manifest, naming };

    store.put_durably(&transaction.path(), transaction.encode().into()).await?;
    let published = publish(store, &next).await;
    if !matches!(published, Ok(true) | Err(Error::CommitUnknown { .. })) {
        store.discard(&transaction.path());
    }
    if !published? {
        return Ok(None);
    }
    if let Err(error) = store.put(HINT_PATH, layout::encode_hint(lost + 1).into()).await {
        tracing::warn!(%error, "the commit stands, but its hint was not written");
    }
    Ok(Some(Dataset::new(store, target.session(), next)))
}
