//! Addresses through whole histories, against a model that moves the rows themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use arrow_schema::{DataType, Field};
use pennon_format::{FieldId, FileVersion, FragmentId, Schema};
use pennon_index::mapping::{RowMapWriter, Translation};
use pennon_index::{DROPPED, Folder, IndexKind, Result, RowSet};
use pennon_table::*;
use pennon_testkit::Rng;
use prost::encoding::{bytes, uint64};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::row_maps::{Site, address};

fn message(number: u32, content: Vec<u8>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(number, &content, &mut field);
    field
}

fn number(number: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    uint64::encode(number, &value, &mut field);
    field
}

/// A table in which each row is the address that it had at first.
struct Table {
    site: Site,
    rng: Rng,
    live: BTreeMap<u32, Vec<u64>>,
    next_id: u32,
    history: Vec<u8>,
}

impl Table {
    fn new(seed: u64, fragments: u32, rows: u32) -> Self {
        let live = (0..fragments).map(|id| (id, (0..rows).map(|at| address(id, at)).collect()));
        let (site, rng) = (Site::new(), Rng::with_seed(seed));
        Self { site, rng, live: live.collect(), next_id: fragments, history: Vec::new() }
    }

    fn folder(&self, id: &str) -> Folder {
        Folder::new(self.site.folder.store().clone(), id, pennon_index::Cache::new(0))
    }

    /// Moves the rows of `sources` to `count` new fragments, but for a tenth. `extra` goes into the
    /// transition's message.
    fn rewrite(&mut self, sources: &[u32], count: usize, partition: bool, extra: &[u8]) {
        let digest = |list, id: u32, rows: usize, deleted| {
            let fields = [number(1, id.into()), number(2, rows as u64), number(3, deleted)];
            message(list, fields.concat())
        };
        let (mut record, mut read, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        let mut survivors = RoaringTreemap::new();
        for &id in sources {
            let old = self.live.remove(&id).unwrap();
            let (gone, kept): (Vec<u32>, Vec<u32>) =
                (0..old.len() as u32).partition(|&at| at > 0 && self.rng.u8(..10) == 0);
            survivors.extend(kept.iter().map(|&at| address(id, at)));
            rows.extend(kept.iter().map(|&at| old[at as usize]));
            record.extend(digest(1, id, old.len(), gone.len() as u64));
            read.push((old.len() as u32, RoaringBitmap::from_iter(gone)));
        }
        let count = count.min(rows.len());
        let mut labels: Vec<_> =
            (0..rows.len()).map(|at| (at * count / rows.len()) as u16).collect();
        let mapping = if partition {
            self.rng.shuffle(&mut labels);
            let id = Uuid::from_u128(self.next_id.into()).to_string();
            let mut writer = RowMapWriter::new(&self.folder(&id), read, count).unwrap();
            writer.write(&labels).unwrap();
            message(4, [message(1, id.into()), number(2, writer.finish().unwrap().size)].concat())
        } else {
            let mut stored = Vec::new();
            survivors.serialize_into(&mut stored).unwrap();
            message(3, message(1, stored))
        };
        for (label, row) in labels.into_iter().zip(rows) {
            self.live.entry(self.next_id + u32::from(label)).or_default().push(row);
        }
        for (&id, rows) in self.live.range(self.next_id..) {
            record.extend(digest(2, id, rows.len(), 0));
        }
        self.next_id += count as u32;
        // The order of records means nothing.
        self.history.splice(..0, message(2, [&record, &mapping, extra].concat()));
    }

    fn manifest(&self) -> Manifest {
        let columns = Arc::new(FileColumns::in_order(FileVersion::V2_2, &[FieldId(0)]));
        let fragment = |id| {
            let rows = self.live.get(&id).map_or(1, Vec::len) as u64;
            Fragment::new(vec![DataFile::new("file", columns.clone(), 1)], rows).unwrap()
        };
        let schema = arrow_schema::Schema::new(vec![Field::new("n", DataType::Int64, true)]);
        let all = (0..self.next_id).map(fragment).collect();
        let create = Operation::overwrite(Schema::from_arrow(&schema).unwrap(), all);
        let config = ManifestBuildConfig::new(SystemTime::UNIX_EPOCH);
        let first = build_manifest(None, &Transaction::new(0, create), &config).unwrap();
        let retired = (0..self.next_id).filter(|id| !self.live.contains_key(id)).map(FragmentId);
        let delete = Transaction::new(1, Operation::delete(Vec::new(), retired.collect(), ""));
        build_manifest(Some(&first), &delete, &config).unwrap()
    }

    /// What becomes of `stored`, the addresses in the first of segments with these `bitmaps`.
    async fn translate(&self, bitmaps: &[&[u32]], stored: &[u64]) -> Result<Vec<u64>> {
        let entry = || IndexEntry::new(Uuid::nil(), "", FieldId(0), 1);
        let details = message(1, self.history.clone());
        let history = entry().with_details("/lance.table.FragmentReuseIndexDetails", &details, 1);
        let (ledger, manifest) = (FragReuseLedger::decode(&history, None)?, self.manifest());
        let segment = |ids: &&[u32]| {
            let entry = entry().with_details(IndexKind::BTree.type_url(), &[], 0);
            entry.with_fragments(&ids.iter().collect())
        };
        let coverage = ledger.coverage(&manifest, &Vec::from_iter(bitmaps.iter().map(segment)))?;
        let folder_of = |map: &RowMap| Ok(self.folder(&map.id));
        let translation = Translation::new(&manifest, &ledger, &coverage[0], folder_of);

        let mut each = stored.to_vec();
        translation.each(&mut each).await?;
        let set = translation.set(stored.to_vec().into()).await?;
        assert!(set == RowSet::from_iter(each.iter().copied().filter(|&it| it != DROPPED)));
        Ok(each)
    }

    /// Where the rows that had these addresses at first are now, if they `count`.
    fn places(&self, rows: &[u64], count: impl Fn(u64) -> bool) -> Vec<u64> {
        let all = self.live.iter().flat_map(|(&id, rows)| {
            rows.iter().zip(0..).map(move |(&row, offset)| (row, address(id, offset)))
        });
        let places: BTreeMap<_, _> = all.filter(|&(row, _)| count(row)).collect();
        rows.iter().map(|row| places.get(row).copied().unwrap_or(DROPPED)).collect()
    }

    fn rows(&self) -> Vec<u64> {
        self.live.values().flatten().copied().collect()
    }
}

#[tokio::test]
async fn rows_are_followed_through_paths_that_split_and_meet() {
    for seed in 0..12 {
        let mut table = Table::new(seed, 6, 60);
        let mut stored = table.rows();
        // Repeats, an offset past its fragment and a fragment that never was.
        stored.extend([stored[0], address(1, 60), address(500, 0), DROPPED]);
        table.rng.shuffle(&mut stored);
        for step in 0..7 {
            let mut ids: Vec<_> = table.live.keys().copied().collect();
            table.rng.shuffle(&mut ids);
            if step == 4 && ids.len() > 1 {
                table.live.remove(&ids.pop().unwrap());
            }
            ids.truncate(table.rng.usize(1..4));
            let (count, partition) = (table.rng.usize(1..4), table.rng.bool());
            table.rewrite(&ids, count, partition, &[]);
            let found = table.translate(&[&[0, 1, 2, 3, 4, 5]], &stored).await.unwrap();
            assert_eq!(found, table.places(&stored, |_| true), "seed {seed}, step {step}");
        }
    }
}

#[tokio::test]
async fn a_set_longer_than_a_batch_is_translated() {
    let mut table = Table::new(0, 2, 140_000);
    let stored = table.rows();
    table.rewrite(&[1, 0], 3, true, &[]);
    let found = table.translate(&[&[0, 1]], &stored).await.unwrap();
    assert_eq!(found.iter().filter(|&&it| it != DROPPED).count(), table.rows().len());
}

#[tokio::test]
async fn entries_from_before_a_column_rewrite_do_not_come_back() {
    let mut table = Table::new(0, 4, 50);
    let stored = table.rows();
    table.rewrite(&[0, 1, 2, 3], 3, true, &[]);
    // The first segment's files still hold fragment 1, for which the second now answers.
    let found = table.translate(&[&[0, 2, 3], &[1]], &stored).await.unwrap();
    assert_eq!(found, table.places(&stored, |row| row >> 32 != 1));
    let found = table.translate(&[&[1], &[0, 2, 3]], &stored).await.unwrap();
    assert_eq!(found, table.places(&stored, |row| row >> 32 == 1));
    // With nothing to answer for it, no destination is covered.
    assert_eq!(table.translate(&[&[0, 2, 3]], &stored).await.unwrap(), [DROPPED; 200]);
}

#[tokio::test]
async fn rows_that_pass_through_a_sibling_s_fragment_are_left_to_it() {
    let mut table = Table::new(0, 2, 50);
    let stored = table.rows();
    table.rewrite(&[0, 1], 2, true, &[]);
    let ceded = BTreeSet::from_iter(table.live[&2].clone());
    table.rewrite(&[2, 3], 1, false, &[]);
    let found = table.translate(&[&[0, 1], &[2]], &stored).await.unwrap();
    assert_eq!(found, table.places(&stored, |row| !ceded.contains(&row)));
}

#[tokio::test]
async fn files_may_be_newer_than_their_bitmap() {
    let mut table = Table::new(0, 2, 50);
    table.rewrite(&[0, 1], 2, true, &[]);
    let rows = table.rows();
    let stored = table.places(&rows, |_| true);
    table.rewrite(&[3], 2, true, &[]);
    assert_eq!(table.translate(&[&[0, 1]], &stored).await.unwrap(), table.places(&rows, |_| true));
}

#[tokio::test]
async fn nothing_is_followed_through_an_unknown_transition() {
    let mut table = Table::new(0, 2, 50);
    let stored = table.rows();
    table.rewrite(&[0], 2, true, &[]);
    table.rewrite(&[1], 2, false, &number(9, 1));
    let found = table.translate(&[&[0, 1]], &stored).await.unwrap();
    assert_eq!(found, table.places(&stored, |row| row >> 32 == 0));
}

#[tokio::test]
async fn a_history_that_leads_past_a_fragment_is_corrupt() {
    let mut table = Table::new(0, 1, 50);
    let stored = table.rows();
    table.rewrite(&[0], 1, false, &[]);
    table.live.get_mut(&1).unwrap().truncate(5);
    let error = table.translate(&[&[0]], &stored).await.unwrap_err().to_string();
    assert!(error.contains("leads to row 5 of fragment 1, which has 5 rows"), "{error}");
}
