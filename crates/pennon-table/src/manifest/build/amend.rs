//! Moves lineage out of a manifest that is built and not yet published.

use foldhash::HashMap;
use pennon_format::{Error, Result};

use crate::{Fragment, Manifest, Operation, Transaction};

/// Puts `fragments` in the place of those with the same ids in a manifest that was just built
/// from `transaction`, and in the transaction too, so that it stays true.
///
/// They may differ only in where their lineage is. This is how a commit spills what
/// [`build_manifest`](crate::build_manifest) left inline. After an error, discard both.
pub fn amend_manifest(
    manifest: &mut Manifest,
    transaction: &mut Transaction,
    fragments: Vec<Fragment>,
) -> Result<()> {
    // The transaction lists a new fragment without its id, so files tell which is which.
    let mut by_file = HashMap::default();
    for fragment in &fragments {
        fragment.check_carriers().map_err(Error::invalid)?;
        let place = manifest.place_of(fragment.id())?;
        manifest.fragments[place] = fragment.clone();
        for file in fragment.files() {
            manifest.admit(file)?;
            by_file.insert((file.path(), file.base_id()), fragment);
        }
    }
    let amend = |listed: &mut Fragment| {
        let mut files = listed.files().iter();
        if let Some(amended) = files.find_map(|f| by_file.get(&(f.path(), f.base_id())).copied()) {
            *listed = amended.with_id(listed.id());
        }
    };
    match &mut transaction.operation {
        Operation::Update(update) => {
            update.updated_fragments.iter_mut().chain(&mut update.new_fragments).for_each(amend);
        }
        Operation::Rewrite { groups, .. } => {
            groups.iter_mut().flat_map(|group| &mut group.new_fragments).for_each(amend);
        }
        Operation::Append { fragments }
        | Operation::Overwrite { fragments, .. }
        | Operation::Delete { updated_fragments: fragments, .. }
        | Operation::Merge { fragments, .. } => fragments.iter_mut().for_each(amend),
        _ => {}
    }
    manifest.seal(transaction)
}
