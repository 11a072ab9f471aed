//! A table in memory, with the commit loop of a writer that needs no files.

use bytes::Bytes;

use crate::*;

pub struct Table {
    versions: Vec<Manifest>,
    /// The file of the latest history that needed one.
    pub external: Option<Bytes>,
}

impl Table {
    /// `count` fragments of 10 rows, with the columns `a` (0) and `b` (1).
    pub fn new(count: usize, stable_row_ids: bool) -> Self {
        let fragments = (0..count).map(|_| written(10)).collect();
        let create = Transaction::new(0, Operation::overwrite(columns(&[0, 1]), fragments));
        let mut config = config();
        config.stable_row_ids = stable_row_ids;
        Self { versions: vec![build_manifest(None, &create, &config).unwrap()], external: None }
    }

    pub fn latest(&self) -> &Manifest {
        self.versions.last().unwrap()
    }

    pub fn version(&self) -> u64 {
        self.latest().version()
    }

    pub fn fragment(&self, id: u32) -> Fragment {
        self.latest().fragment(FragmentId(id)).unwrap().clone()
    }

    pub fn ledger(&self) -> FragReuseLedger {
        FragReuseLedger::of(self.latest(), self.external.as_ref()).unwrap()
    }

    pub fn segments(&self) -> Vec<IndexEntry> {
        self.latest().indices().unwrap().into_iter().filter(|each| !each.is_system()).collect()
    }

    pub fn coverage(&self) -> Vec<SegmentCoverage> {
        self.ledger().coverage(self.latest(), &self.segments()).unwrap()
    }

    /// The fragments that each segment answers for.
    pub fn covered(&self) -> Vec<Vec<u32>> {
        self.coverage().iter().map(|each| each.fragments.iter().collect()).collect()
    }

    /// A B-tree segment of the index `i` on `a`, built from the latest version.
    pub fn segment(&self, fragments: &[u32]) -> IndexEntry {
        IndexEntry::new(Uuid::new_v4(), "i", FieldId(0), self.version())
            .with_details(IndexKind::BTree.type_url(), &[], 0)
            .with_fragments(&fragments.iter().collect())
    }

    pub fn index(&mut self, groups: &[&[u32]]) {
        self.apply(Operation::add_segments(groups.iter().map(|ids| self.segment(ids)).collect()));
    }

    /// Fragments without deleted rows become `outputs` of equal size.
    pub fn group(&self, sources: &[u32], outputs: u64) -> RewriteGroup {
        let old: Vec<_> = sources.iter().map(|&id| self.fragment(id)).collect();
        let rows: u64 = old.iter().map(|each| u64::from(each.live_rows())).sum();
        RewriteGroup::new(old, (0..outputs).map(|_| written(rows / outputs)).collect())
    }

    pub fn compacting(&self, sources: &[u32], outputs: u64) -> Operation {
        let moves = RowMoves::InOrder(Vec::new());
        Operation::rewrite(vec![self.group(sources, outputs).with_moves(moves, true)])
    }

    pub fn partitioning(&self, sources: &[u32], outputs: u64) -> Operation {
        let moves = RowMoves::Partitioned(RowMap::new(Uuid::new_v4(), 100));
        Operation::rewrite(vec![self.group(sources, outputs).with_moves(moves, true)])
    }

    /// Gives one column of a fragment a new file.
    pub fn replacing(&self, id: u32, field: i32) -> Operation {
        let new = file(&Uuid::new_v4().to_string(), &[field]);
        Operation::data_replacement(vec![(FragmentId(id), new)])
    }

    #[track_caller]
    pub fn apply(&mut self, operation: Operation) {
        self.land(self.version(), operation).unwrap();
    }

    /// Commits work that was based on version `read`, or says why not.
    pub fn land(&mut self, read: u64, operation: Operation) -> Result<(), String> {
        let ours = Transaction::new(read, operation);
        let (mut conflicts, mut indexes) = (ConflictCheck::new(&ours), IndexCheck::new(&ours));
        let first = indexes.as_ref().map_or(read, IndexCheck::examined) as usize;
        for pair in self.versions[first - 1..].windows(2) {
            let theirs = pair[1].transaction().unwrap().unwrap();
            conflicts.examine(pair[1].version(), Some(&theirs)).map_err(text)?;
            let step = Some((&pair[0], &pair[1], &theirs));
            indexes.iter_mut().try_for_each(|check| check.examine(step)).map_err(text)?;
        }
        let (base, mut config) = (self.latest(), config());
        config.external_history.clone_from(&self.external);
        let mut ours = conflicts.rebase(base, &Default::default()).map_err(text)?.transaction;
        if let Some(check) = &indexes {
            ours.operation = check.fit(base, &config).map_err(text)?.map_err(text)?;
        }
        let mut next = build_manifest(Some(base), &ours, &config).map_err(text)?;
        self.external = next.take_new_file().map(|(_, content)| content).or(self.external.take());
        self.versions.push(Manifest::decode(next.encode().into()).unwrap());
        Ok(())
    }

    #[track_caller]
    pub fn refuses(&mut self, read: u64, operation: Operation, expected: &str) {
        let error = self.land(read, operation).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

pub fn written(rows: u64) -> Fragment {
    Fragment::new(vec![file(&Uuid::new_v4().to_string(), &[0, 1])], rows).unwrap()
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
