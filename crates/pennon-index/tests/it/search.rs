//! Random queries against a model that scores every document from its words.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::DataType;
use fastrand::Rng;
use pennon_index::text::{
    BooleanQuery, MatchQuery, PhraseQuery, Ranking, Search, SegmentReader, TextQuery, TextSettings,
};
use pennon_index::{BuildOptions, Cache, Folder, Params, builder};
use pennon_io::Store;
use pennon_io::object_store::memory::InMemory;
use rstest::rstest;

/// More than two windows of the search.
const DOCUMENTS: usize = 9000;
const WORDS: usize = 200;

fn word(rng: &mut Rng) -> usize {
    (WORDS as f64).powf(rng.f64().powi(2)) as usize - 1
}

fn text(words: &[usize]) -> String {
    words.iter().map(|word| format!("é{word} ")).collect()
}

struct Corpus {
    documents: Vec<Vec<usize>>,
    texts: ArrayRef,
    idf: Vec<f64>,
    average: f64,
}

/// A query, and its score in each document.
type Case = (TextQuery, Vec<Option<f64>>);

impl Corpus {
    fn new(rng: &mut Rng) -> Self {
        let mut document = |_| (0..rng.usize(..14)).map(|_| word(rng)).collect::<Vec<_>>();
        let documents: Vec<_> = (0..DOCUMENTS).map(&mut document).collect();
        let count = documents.iter().filter(|words| !words.is_empty()).count() as f64;
        let mut holders = vec![0.0f64; WORDS];
        documents.iter().flat_map(BTreeSet::from_iter).for_each(|word| holders[*word] += 1.0);
        Self {
            texts: Arc::new(StringArray::from_iter_values(documents.iter().map(|it| text(it)))),
            idf: holders.iter().map(|df| (1.0 + (count - df + 0.5) / (df + 0.5)).ln()).collect(),
            average: documents.iter().map(Vec::len).sum::<usize>() as f64 / count,
            documents,
        }
    }

    fn scores(&self, words: &[usize], matches: impl Fn(&[usize]) -> bool) -> Vec<Option<f64>> {
        let score = |document: &Vec<usize>, word: usize| {
            let f = document.iter().filter(|own| **own == word).count() as f64;
            let length = document.len() as f64 / self.average;
            self.idf[word] * 2.2 * f / (f + 1.2 * (0.25 + 0.75 * length))
        };
        let sum = |document| words.iter().map(|word| score(document, *word)).sum();
        self.documents.iter().map(|it| matches(it).then(|| sum(it))).collect()
    }

    fn case(&self, rng: &mut Rng, depth: u32) -> Case {
        let words: Vec<_> = (0..rng.usize(1..4)).map(|_| word(rng)).collect();
        match rng.u32(..if depth == 0 { 4 } else { 8 }) {
            0 | 1 => {
                let boost = [1.0, 1.0, 0.0, 2.5][rng.usize(..4)];
                let scores = self.scores(&words, |it| words.iter().any(|word| it.contains(word)));
                let scores = scores.into_iter().map(|score| Some(score? * boost)).collect();
                (MatchQuery::new(text(&words)).boost(boost as f32).into(), scores)
            }
            2 => (
                MatchQuery::new(text(&words)).all_words(true).into(),
                self.scores(&words, |it| words.iter().all(|word| it.contains(word))),
            ),
            3 => {
                let slop = rng.usize(..3);
                let holds = |it: &[usize]| (0..it.len()).any(|at| starts(&it[at..], &words, slop));
                (
                    PhraseQuery::new(text(&words)).slop(slop as u32).into(),
                    self.scores(&words, holds),
                )
            }
            4 => {
                let (positive, negative) = (self.case(rng, depth - 1), self.case(rng, depth - 1));
                let both = positive.1.iter().zip(&negative.1);
                let scores = both.map(|(p, n)| Some((*p)? - 1.5 * n.unwrap_or(0.0))).collect();
                (positive.0.demote(negative.0, 1.5), scores)
            }
            _ => {
                let counts = [rng.usize(..3), rng.usize(1..3), rng.usize(..3) / 2];
                let [must, should, not] =
                    counts.map(|n| (0..n).map(|_| self.case(rng, depth - 1)).collect::<Vec<_>>());
                let score = |at: usize| {
                    let required = must.iter().map(|it| it.1[at]).sum::<Option<f64>>()?;
                    let optional = should.iter().filter_map(|it| it.1[at]).reduce(|a, b| a + b);
                    let optional = optional.or((!must.is_empty()).then_some(0.0))?;
                    not.iter().all(|it| it.1[at].is_none()).then_some(required + optional)
                };
                let query = must.iter().fold(BooleanQuery::new(), |q, it| q.must(it.0.clone()));
                let query = should.iter().fold(query, |q, it| q.should(it.0.clone()));
                let query = not.iter().fold(query, |q, it| q.must_not(it.0.clone()));
                (query.into(), (0..DOCUMENTS).map(score).collect())
            }
        }
    }

    /// A segment up to each of `ends`. The documents after the last have none.
    async fn index(&self, settings: &TextSettings, ends: &[usize]) -> Index {
        let (store, cache) =
            (Store::from_object_store(Arc::new(InMemory::new()), "t"), Cache::new(1 << 26));
        let (mut segments, mut start) = (Vec::new(), 0);
        for &end in ends {
            let folder = Folder::new(store.clone(), end.to_string(), cache.clone());
            let (params, target) = (Params::Text(settings.clone()), folder.clone());
            let (values, ids) = (self.texts.slice(start, end - start), ids(start, end));
            let build = move || {
                let mut builder =
                    builder(&params, &DataType::Utf8, target, &BuildOptions::default())?;
                builder.push(&values, &ids)?;
                builder.finish()
            };
            tokio::task::spawn_blocking(build).await.unwrap().unwrap();
            segments.push(SegmentReader::open(folder).await.unwrap());
            start = end;
        }
        Index { segments, rest: self.texts.slice(start, DOCUMENTS - start) }
    }
}

fn ids(start: usize, end: usize) -> Vec<u64> {
    (start as u64..end as u64).collect()
}

/// Whether `document` starts with the phrase.
fn starts(document: &[usize], phrase: &[usize], slop: usize) -> bool {
    let goes_on = |at| document.get(at..).is_some_and(|rest| starts(rest, &phrase[1..], slop));
    document.first() == phrase.first() && (phrase.len() == 1 || (1..slop + 2).any(goes_on))
}

struct Index {
    segments: Vec<SegmentReader>,
    rest: ArrayRef,
}

impl Index {
    async fn rank(&self, query: &TextQuery) -> Ranking {
        let search = Search::new(query, self.segments.first()).unwrap();
        let mut rest = search.unindexed();
        rest.push(&self.rest, &ids(DOCUMENTS - self.rest.len(), DOCUMENTS)).unwrap();
        search.rank(&self.segments, vec![rest.finish()]).await.unwrap()
    }

    async fn all(&self, query: &TextQuery) -> Vec<(u64, f32)> {
        let all = self.rank(query).await.top(usize::MAX).unwrap();
        let mut all: Vec<_> = all.iter().map(|each| (each.id, each.score)).collect();
        all.sort_by_key(|each| each.0);
        all
    }
}

fn settings(block_size: u32, format_version: Option<u32>) -> TextSettings {
    let mut settings = TextSettings::default();
    (settings.with_position, settings.ascii_folding) = (true, false);
    (settings.block_size, settings.format_version) = (block_size, format_version);
    settings
}

#[rstest]
#[case(1, settings(128, None))]
#[case(2, settings(128, Some(1)))]
// Lengths below 16 are not rounded, so the model holds here too.
#[case(3, settings(256, None))]
#[tokio::test(flavor = "multi_thread")]
async fn the_pruned_best_are_those_of_all_scores(
    #[case] seed: u64,
    #[case] settings: TextSettings,
) {
    let mut rng = Rng::with_seed(seed);
    let corpus = Corpus::new(&mut rng);
    let (index, mut matched) = (corpus.index(&settings, &[200, DOCUMENTS]).await, 0);
    for round in 0..45 {
        let (query, expected) = corpus.case(&mut rng, round % 3);
        let ranking = index.rank(&query).await;
        let all = ranking.top(usize::MAX).unwrap();
        assert_eq!(all.len(), expected.iter().flatten().count(), "{query:?}");
        for found in &all {
            let error = expected[found.id as usize].map(|it| (it - f64::from(found.score)).abs());
            assert!(error.is_some_and(|error| error < 1e-4), "{found:?} of {query:?}");
        }
        assert!(all.is_sorted_by(|a, b| a.score >= b.score));
        for count in [0, 1, 10, 150] {
            let best = ranking.top(count).unwrap();
            assert_eq!(best, all[..count.min(all.len())], "{count} of {query:?}");
        }
        matched += usize::from(all.len() > 150);
    }
    assert!(matched > 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn scores_do_not_depend_on_the_split() {
    let mut rng = Rng::with_seed(4);
    let (corpus, settings) = (Corpus::new(&mut rng), settings(128, None));
    let whole = corpus.index(&settings, &[DOCUMENTS]).await;
    let split = corpus.index(&settings, &[1, 130, 5000, 8200]).await;
    let mut queries: Vec<_> = (0..24).map(|round| corpus.case(&mut rng, round % 3).0).collect();
    queries.push(MatchQuery::new("é17 e5").fuzziness(1).max_expansions(9).into());
    for query in queries {
        assert_eq!(split.all(&query).await, whole.all(&query).await, "{query:?}");
    }
}

#[rstest]
#[case("e15", 1, 0, 50, &[15])]
#[case("e15", 1, 1, 50, &[])]
#[case("é1555", 1, 0, 50, &[155])]
#[case("é2155", 2, 0, 4, &[105, 115, 125, 135])]
#[case("é215", 1, 3, 50, &[21])]
#[case("é215", 1, 0, 50, &[15, 21, 25, 115])]
#[tokio::test(flavor = "multi_thread")]
async fn a_fuzzy_word_stands_for_its_neighbours(
    #[case] typed: &str,
    #[case] edits: u32,
    #[case] prefix: u32,
    #[case] most: usize,
    #[case] meant: &[usize],
) {
    let corpus = Corpus::new(&mut Rng::with_seed(5));
    let index = corpus.index(&settings(128, None), &[4000]).await;
    let query = MatchQuery::new(typed).fuzziness(edits).prefix_length(prefix).max_expansions(most);
    assert_eq!(index.all(&query.into()).await, index.all(&text(meant).into()).await);
}
