//! Reads an index into the session's cache ahead of its first use.

use pennon_index::text::SegmentReader;
use pennon_index::{Folder, IndexKind, scalar};

use super::Index;
use super::recipe::named;
use crate::{Dataset, Result};

impl Dataset {
    /// Reads an index into the session's cache, as far as the cache's budget holds it, so that the
    /// first queries are as quick as later ones. A text index's positions, which phrases need, are
    /// read only `with_positions`.
    pub async fn prewarm_index(&self, name: &str, with_positions: bool) -> Result<()> {
        let catalog = self.catalog().await?;
        let index = named(self, &catalog, name)?;
        let Some(kind) = index.kind.filter(|_| index.unusable.is_none()) else {
            let why = index.unusable.as_deref().unwrap_or_default();
            let what = format!("prewarming the index {name:?}, since {why}");
            return Err(pennon_format::Error::unsupported(what).into());
        };
        for segment in &index.segments {
            let read = prewarm(kind, &segment.folder, with_positions).await;
            read.map_err(|error| Index::blame(name, error))?;
        }
        Ok(())
    }
}

async fn prewarm(kind: IndexKind, folder: &Folder, with_positions: bool) -> Result<()> {
    if kind == IndexKind::Inverted {
        SegmentReader::open(folder.clone()).await?.prewarm(with_positions).await?;
    } else {
        scalar::prewarm(kind, folder).await?;
    }
    Ok(())
}
