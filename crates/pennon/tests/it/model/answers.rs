//! Asks questions that indexes serve, and compares the answers with the map's.

use std::collections::HashSet;

use fastrand::Rng;
use pennon::IndexKind::{self, *};
use pennon::{Dataset, IndexInfo, IndexSpec};

use super::state::{Row, State, word};
use crate::ids;

/// The questions for each index after each step.
const QUESTIONS: usize = 4;

type Test = Box<dyn Fn(&Row) -> bool>;

pub struct Answers {
    rng: Rng,
    /// The indexes that the history may have, each with its column.
    pub wanted: Vec<(&'static str, IndexSpec)>,
    served: HashSet<IndexKind>,
}

impl Answers {
    /// A filter uses one index of a column, so the kinds for numbers take turns, by seed.
    pub fn new(seed: u64) -> Self {
        let mut kinds = [BTree, Bitmap, ZoneMap];
        kinds.rotate_left((seed / 2 % 3) as usize);
        let number = |column, kind| match IndexSpec::new(kind, column) {
            spec if kind == ZoneMap => (column, spec.zone_rows(4)),
            spec if kind == BTree => (column, spec.zone_rows(16).addresses(seed % 2 == 1)),
            spec => (column, spec.addresses(seed % 4 == 1)),
        };
        let wanted = vec![
            number("id", kinds[0]),
            number("n", kinds[1]),
            number("extra", kinds[2]),
            ("s", IndexSpec::new(kinds[2], "s").name("s_keys")),
            ("s", IndexSpec::inverted("s")),
            ("tags", IndexSpec::label_list("tags").addresses(seed % 3 == 1)),
        ];
        Self { rng: Rng::with_seed(seed), wanted, served: HashSet::new() }
    }

    pub async fn check(&mut self, table: &Dataset, state: &State) {
        for index in table.indexes().await.unwrap() {
            assert_eq!(index.unusable, None, "{}", index.name);
            for round in 0..QUESTIONS {
                let (question, test) = self.question(&index, state, round);
                let expected =
                    Vec::from_iter(state.rows.values().filter(|r| test(r)).map(|r| r.id));
                let scan = match index.kind {
                    Some(Inverted) => table.scan().search(&*question),
                    _ => table.scan().filter(&*question),
                };
                let mut found = ids(scan.clone()).await;
                found.sort_unstable();
                assert_eq!(found, expected, "version {}: {question}: {index:?}", table.version());
                if index.kind != Some(Inverted) {
                    assert_eq!(
                        scan.clone().count().await.unwrap(),
                        found.len() as u64,
                        "{question}"
                    );
                }
                let kind = index.kind.unwrap();
                if !self.served.contains(&kind)
                    && scan.explain().await.unwrap().indices.contains(&index.name)
                {
                    self.served.insert(kind);
                }
            }
        }
    }

    /// No answer may have been right only because nothing was looked up.
    pub fn assert_every_kind_served(&self) {
        assert_eq!(self.served, HashSet::from([BTree, Bitmap, LabelList, ZoneMap, Inverted]));
    }

    /// Most are narrow enough for the index to be preferred, and about what some row has.
    fn question(&mut self, index: &IndexInfo, state: &State, round: usize) -> (String, Test) {
        let (rng, column) = (&mut self.rng, index.columns[0].clone());
        let row = rng.choice(state.rows.values()).cloned().unwrap_or_default();
        let (a, b) = (word(rng), word(rng));
        match (&*column, index.kind, round) {
            (_, Some(Inverted), _) => {
                let words = Vec::from_iter(
                    [a, b]
                        .into_iter()
                        .chain(row.s)
                        .flat_map(|text| Vec::from_iter(text.split(' ').map(String::from))),
                );
                let question = words.join(" ");
                let has = move |s: &String| s.split(' ').any(|own| words.iter().any(|w| w == own));
                (question, Box::new(move |row| row.s.as_ref().is_some_and(&has)))
            }
            ("tags", _, 0) => (
                format!("NOT array_has_any(tags, ['{a}'])"),
                Box::new(move |row| row.tags.as_ref().is_some_and(|tags| !tags.contains(&a))),
            ),
            ("tags", ..) => (
                format!("array_has_any(tags, ['{a}', '{b}'])"),
                Box::new(move |row| row.tags.iter().flatten().any(|tag| *tag == a || *tag == b)),
            ),
            ("s", _, 0) => ("s IS NULL".into(), Box::new(|row| row.s.is_none())),
            ("s", ..) => {
                let own = row.s.unwrap_or(b);
                let question = format!("s IN ('{a}', '{own}')");
                (
                    question,
                    Box::new(move |row| row.s.as_ref().is_some_and(|s| *s == a || *s == own)),
                )
            }
            _ => {
                let value: fn(&Row) -> Option<i64> = match &*column {
                    "id" => |row| Some(row.id),
                    "n" => |row| row.n,
                    _ => |row| row.extra,
                };
                let low = value(&row).filter(|_| round > 1).unwrap_or_else(|| rng.i64(0..130)) - 4;
                let (high, is_null) = (low + 8, rng.bool());
                let within = move |row: &Row| value(row).map(|it| (low..=high).contains(&it));
                let range = format!("{column} BETWEEN {low} AND {high}");
                match round {
                    0 if is_null => {
                        (format!("{column} IS NULL"), Box::new(move |row| value(row).is_none()))
                    }
                    0 => {
                        (format!("NOT ({range})"), Box::new(move |row| within(row) == Some(false)))
                    }
                    _ => (range, Box::new(move |row| within(row) == Some(true))),
                }
            }
        }
    }
}
