//! Random histories of one index, whose segments are plain maps from addresses to values. Whatever
//! a segment is said to answer for, the segments must give exactly the present values.

use std::collections::BTreeMap;

use fastrand::Rng;
use pennon_format::RowAddress;

use crate::table::{Table, written};
use crate::*;

type Rows = BTreeMap<RowAddress, u64>;

struct Model {
    table: Table,
    random: Rng,
    rows: Rows,
    files: BTreeMap<Uuid, Rows>,
    /// Every recorded move, which stands for the mappings.
    moves: BTreeMap<RowAddress, RowAddress>,
    /// Work on the index that is done and not committed, with the version that it read.
    pending: Vec<(u64, Operation)>,
}

impl Model {
    fn some(&mut self, from: RoaringBitmap) -> Vec<u32> {
        let mut ids = Vec::from_iter(from);
        self.random.shuffle(&mut ids);
        ids.truncate(self.random.usize(1..4));
        ids
    }

    fn fill(&mut self, id: u32) {
        for offset in 0..self.table.fragment(id).physical_rows() {
            self.rows.insert(RowAddress::new(FragmentId(id), offset), self.random.u64(..));
        }
    }

    fn highest(&self) -> u32 {
        self.table.latest().max_fragment_id().unwrap().0
    }

    /// What a segment gives, by the rule of [`SegmentCoverage`].
    fn read(&self, segment: &IndexEntry, coverage: &SegmentCoverage) -> Vec<(RowAddress, u64)> {
        let ledger = self.table.ledger();
        let follow = |(&start, &value): (&RowAddress, &u64)| {
            let mut at = Some(start).filter(|at| coverage.admits(at.fragment()))?;
            while self.table.latest().fragment(at.fragment()).is_none() {
                ledger.consumer(at.fragment())?;
                at = Some(self.moves[&at]).filter(|at| !coverage.cedes(at.fragment()))?;
            }
            assert!(at == start || coverage.lags);
            coverage.fragments.contains(at.fragment().0).then_some((at, value))
        };
        self.files[&segment.id()].iter().filter_map(follow).collect()
    }

    fn covered(&self) -> RoaringBitmap {
        self.table.covered().into_iter().flatten().collect()
    }

    fn new_segment(&mut self, fragments: &[u32], mut rows: Rows) -> IndexEntry {
        let segment = self.table.segment(fragments);
        rows.retain(|at, _| fragments.contains(&at.fragment().0));
        self.files.insert(segment.id(), rows);
        segment
    }

    /// One or two segments, with what they answer for and their rows.
    fn inputs(&mut self) -> (Vec<IndexEntry>, RoaringBitmap, Rows) {
        let mut all: Vec<_> =
            self.table.segments().into_iter().zip(self.table.coverage()).collect();
        self.random.shuffle(&mut all);
        all.truncate(self.random.usize(1..3));
        let fragments = all.iter().flat_map(|(_, coverage)| &coverage.fragments).collect();
        let rows = all.iter().flat_map(|(entry, coverage)| self.read(entry, coverage)).collect();
        (all.into_iter().map(|(entry, _)| entry).collect(), fragments, rows)
    }

    fn rewrite(&mut self, sources: &[u32], way: u32) {
        let (mut group, first) =
            (self.table.group(sources, self.random.u64(1..3)), self.highest() + 1);
        if group.new_fragments[0].physical_rows() % 2 == 1 {
            group = self.table.group(sources, 1);
        }
        let of = |&id| self.rows.keys().filter(move |at| at.fragment().0 == id).copied();
        let mut old: Vec<_> = sources.iter().flat_map(of).collect();
        if way == 0 {
            self.random.shuffle(&mut old);
        }
        let size = group.new_fragments[0].physical_rows();
        let new = (0..).map(|n| RowAddress::new(FragmentId(first + n / size), n % size));
        let moves: BTreeMap<_, _> = old.into_iter().zip(new).collect();
        let moved =
            |rows: Rows| rows.into_iter().map(|(at, v)| (*moves.get(&at).unwrap_or(&at), v));

        let mut remapped = Vec::new();
        match way {
            0 => {
                group =
                    group.with_moves(RowMoves::Partitioned(RowMap::new(Uuid::new_v4(), 1)), true)
            }
            1 => group = group.with_moves(RowMoves::InOrder(Vec::new()), true),
            _ => {
                let count = group.new_fragments.len() as u32;
                self.table.apply(Operation::reserve_fragments(count));
                for (new, id) in group.new_fragments.iter_mut().zip(first..) {
                    *new = new.with_id(FragmentId(id));
                }
                // It claims the outputs whatever it holds, for the commit to sort out.
                let (old, fragments, rows) = self.inputs();
                let kept = fragments.iter().filter(|id| !sources.contains(id));
                let claimed = Vec::from_iter(kept.chain(first..first + count));
                let new = self.new_segment(&claimed, moved(rows).collect());
                remapped.push(Remapped::new(old.iter().map(IndexEntry::id).collect(), new));
            }
        }
        self.table.apply(Operation::rewrite_remapping(vec![group], remapped));
        self.rows = moved(std::mem::take(&mut self.rows)).collect();
        self.moves.extend(moves);
    }

    fn step(&mut self, partitions: bool) {
        let (live, version) = (self.table.latest().fragment_ids(), self.table.version());
        let ids = self.some(live.clone());
        match self.random.u32(0..13) {
            0 => {
                self.table.apply(Operation::append(vec![written(8)]));
                self.fill(self.highest());
            }
            1 if live.len() > 2 => {
                self.table.apply(Operation::delete(Vec::new(), vec![FragmentId(ids[0])], ""));
                self.rows.retain(|at, _| at.fragment().0 != ids[0]);
            }
            2 => {
                self.table.apply(self.table.replacing(ids[0], 0));
                self.fill(ids[0]);
            }
            way @ 3..=5 => self.rewrite(&ids, (way - 3).max((!partitions).into())),
            6 | 7 => {
                let ids = self.some(live - self.covered());
                let segment = self.new_segment(&ids, self.rows.clone());
                self.pending.push((version, Operation::add_segments(vec![segment])));
            }
            8 => {
                let (old, fragments, rows) = self.inputs();
                let merged = self.new_segment(&Vec::from_iter(fragments), rows);
                self.pending.push((version, Operation::replace_segments(old, vec![merged])));
            }
            9 => {
                let (before, idle) =
                    (self.covered(), self.table.ledger().superseded(self.table.latest()));
                if let Some(idle) = Some(idle.unwrap()).filter(|idle| !idle.is_empty()) {
                    self.table.apply(Operation::replace_segments(idle, Vec::new()));
                }
                self.table.apply(Operation::trim_history());
                assert_eq!(self.covered(), before);
            }
            _ => {
                if let Some((read, operation)) = self.pending.pop() {
                    drop(self.table.land(read, operation));
                }
            }
        }
    }
}

#[test]
fn segments_give_the_present_rows_of_what_they_cover() {
    let mut translated = 0;
    for seed in 0..60 {
        let (rows, files, moves, pending) = Default::default();
        let (table, random) = (Table::new(6, false), Rng::with_seed(seed));
        let mut model = Model { table, random, rows, files, moves, pending };
        (0..6).for_each(|id| model.fill(id));
        let first = [&[0, 1, 2][..], &[3, 4]].map(|ids| model.new_segment(ids, model.rows.clone()));
        model.table.apply(Operation::add_segments(first.into()));
        for step in 0..40 {
            model.step(step >= seed % 30);
            let (segments, coverage) = (model.table.segments(), model.table.coverage());
            let mut found: Vec<_> =
                segments.iter().zip(&coverage).flat_map(|(s, c)| model.read(s, c)).collect();
            found.sort_unstable();
            let covered = model.covered();
            let expected = model.rows.iter().filter(|(at, _)| covered.contains(at.fragment().0));
            assert!(
                found.iter().map(|(at, value)| (at, value)).eq(expected),
                "seed {seed}, step {step}"
            );
            translated += coverage.iter().filter(|c| c.lags && !c.fragments.is_empty()).count();
        }
    }
    assert!(translated > 400, "{translated}");
}
