//! The reuse history. An input is its entry in the index section.

use std::sync::LazyLock;

use bytes::Bytes;
use pennon_format::{Result, RowAddress};
use pennon_table::{FragReuseLedger, IndexEntry, Manifest, Mapping};

use crate::Target;
use crate::tables::TABLES;

pub(crate) const TARGET: Target = Target {
    name: "ledger",
    seeds: || MANIFESTS.iter().filter_map(history).map(|entry| entry.to_bytes().to_vec()).collect(),
    mutate: |mutator, input| mutator.message(input),
    run: |input| run(input).is_ok(),
};

static MANIFESTS: LazyLock<Vec<Manifest>> = LazyLock::new(|| {
    let all = TABLES.iter().map(|table| Manifest::decode(table.manifest().1.clone()).unwrap());
    all.filter(|manifest| history(manifest).is_some()).collect()
});

fn history(manifest: &Manifest) -> Option<IndexEntry> {
    manifest.indices().unwrap().into_iter().find(IndexEntry::is_fragment_reuse)
}

fn run(input: &[u8]) -> Result<()> {
    let input = Bytes::copy_from_slice(input);
    let ledger = FragReuseLedger::decode(&IndexEntry::from_bytes(input.clone())?, Some(&input))?;
    for (place, transition) in ledger.transitions().iter().enumerate().take(20) {
        for source in transition.sources().iter().take(20) {
            assert!(ledger.producer(source.id).is_none_or(|earlier| earlier < place));
            let Mapping::OrderedCompaction(remap) = transition.mapping() else { continue };
            let rows = source.physical_rows;
            for offset in [0, 1, rows / 2, rows.saturating_sub(1), rows] {
                let address = RowAddress::new(source.id, offset);
                drop(remap.map_all(&mut [address.0; 2]));
                let Ok(Some(new)) = remap.map(address) else { continue };
                let mut destinations = transition.destinations().iter();
                assert!(
                    destinations
                        .any(|to| to.id == new.fragment() && new.offset() < to.physical_rows)
                );
            }
        }
    }
    for manifest in &*MANIFESTS {
        let indices = manifest.indices()?;
        drop(ledger.coverage(manifest, indices.iter().filter(|entry| !entry.is_system())));
        drop((ledger.obsolete(manifest), ledger.superseded(manifest)));
    }
    Ok(())
}
