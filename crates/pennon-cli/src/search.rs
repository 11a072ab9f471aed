//! `search`. The comments on its arguments are its help.

use clap::Args;
use pennon::{IndexKind, MatchQuery, PhraseQuery, TextQuery};

use crate::args::{Columns, Filter, Print, Table};
use crate::error::{Result, fail};
use crate::print::{self, Amount};
use crate::progress::Meter;
use crate::query::{columns, open};

#[derive(Debug, Args)]
pub(crate) struct Search {
    #[command(flatten)]
    table: Table,
    /// The words to look for; in double quotes they are a phrase
    #[arg(value_name = "TEXT")]
    text: String,
    /// The columns to search, with commas between them [default: those with a full-text index]
    #[arg(long = "in", value_name = "NAMES")]
    searched: Vec<String>,
    /// Only the rows that have every word
    #[arg(long, conflicts_with_all = ["phrase", "slop"])]
    all_words: bool,
    /// Let a word differ in this many characters
    #[arg(long, value_name = "N", conflicts_with_all = ["phrase", "slop"])]
    fuzziness: Option<u32>,
    /// Only the rows that have the words in order
    #[arg(long)]
    phrase: bool,
    /// A phrase with up to this many other words in each gap
    #[arg(long, value_name = "N")]
    slop: Option<u32>,
    /// Leave out the rows that the index does not cover yet
    #[arg(long)]
    indexed_only: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    columns: Columns,
    /// At most this many rows
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: u64,
    /// Leave out this many of the best rows first
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: u64,
    #[command(flatten)]
    print: Print,
}

pub(crate) async fn run(args: Search) -> Result {
    let table = open(&args.table).await?;
    if args.searched.is_empty()
        && !table.indexes().await?.iter().any(|index| index.kind == Some(IndexKind::Inverted))
    {
        fail!(
            hint: "name a column with --in, or run `pennon index create TABLE COLUMN --type inverted`";
            "{} has no full-text index", args.table.location
        );
    }
    let query = match columns(&table, &args.searched) {
        Some(paths) => TextQuery::best_of(paths.into_iter().map(|path| args.query(Some(path)))),
        None => args.query(None),
    };
    let mut scan = table.scan().search(query).indexed_only(args.indexed_only);
    if let Some(columns) = columns(&table, &args.columns.lists) {
        scan = scan.columns(columns);
    }
    if let Some(condition) = &args.filter.condition {
        scan = scan.filter(condition);
    }
    let meter = Meter::spinner("searching");
    let rows = scan.offset(args.offset).limit(args.limit).stream().await?;
    drop(meter);
    print::rows(&rows.schema(), rows, &args.print, Amount::default()).await
}

impl Search {
    fn query(&self, column: Option<&str>) -> TextQuery {
        let column = column.into_iter();
        if self.phrase || self.slop.is_some() {
            let phrase = PhraseQuery::new(&self.text).slop(self.slop.unwrap_or(0));
            column.fold(phrase, PhraseQuery::column).into()
        } else if self.all_words || self.fuzziness.is_some() {
            let words = MatchQuery::new(&self.text).all_words(self.all_words);
            column.fold(words.fuzziness(self.fuzziness.unwrap_or(0)), MatchQuery::column).into()
        } else {
            TextQuery::parse(&self.text, column)
        }
    }
}
