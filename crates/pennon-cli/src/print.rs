//! Prints rows on standard output.

use std::io::{self, BufWriter, IsTerminal};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use futures::{Stream, StreamExt, TryStreamExt};

use crate::args::{Print, PrintFormat};
use crate::error::Result;
use crate::output::{Delimited, Json, Sink, Stdout, Table, drain};
use crate::progress::Meter;
use crate::terminal::{counted, say};

/// The lines of a screen that are not rows: the command, the header, two notes and a prompt.
const OTHER_LINES: u64 = 8;

/// The rows that a terminal gets when nobody has said how many: what its screen holds.
pub(crate) fn screenful() -> Option<u64> {
    let lines = u64::from(console::Term::stdout().size().0);
    io::stdout().is_terminal().then(|| lines.saturating_sub(OTHER_LINES).clamp(10, 40))
}

/// How many rows there are to print.
#[derive(Default)]
pub(crate) struct Amount {
    /// All of them, if that is known beforehand.
    pub total: Option<u64>,
    /// The most to print. A note says so if there are more.
    pub cap: Option<u64>,
}

pub(crate) async fn rows(
    schema: &Schema,
    rows: impl Stream<Item = pennon::Result<RecordBatch>> + Unpin,
    print: &Print,
    Amount { total, cap }: Amount,
) -> Result {
    let meter = Meter::rows("reading", total.filter(|_| cap.is_none()));
    let (counter, on_terminal) = (meter.counter(), io::stdout().is_terminal());
    let out = BufWriter::with_capacity(1 << 16, Stdout::new(meter));
    let usual = if on_terminal || print.wide { PrintFormat::Table } else { PrintFormat::Csv };
    let sink: Box<dyn Sink> = match print.format.unwrap_or(usual) {
        PrintFormat::Table => Box::new(Table::new(out, schema, print.wide)),
        PrintFormat::Csv => Box::new(Delimited::new(out, schema, b',', print.raw, on_terminal)?),
        PrintFormat::Jsonl => Box::new(Json::lines(out)),
    };

    // Nothing is read past the batch that shows that there are more.
    let most = cap.unwrap_or(u64::MAX);
    let mut seen = 0;
    let capped = futures::stream::try_unfold((rows, 0), async |(mut rows, before)| {
        let batch = if before > most { None } else { rows.try_next().await? };
        Ok(batch.map(|batch| {
            let after = before + batch.num_rows() as u64;
            ((batch.slice(0, (after.min(most) - before) as usize), after), (rows, after))
        }))
    });
    let capped = capped.map_ok(|(batch, after)| {
        seen = after;
        batch
    });
    let printed = drain(sink, capped.boxed_local(), &counter).await?;
    if seen > printed {
        let which = match total {
            Some(total) => format!("{printed} of {}", counted(total, "row")),
            None => format!("{printed} rows, of more"),
        };
        say(format_args!("note: the first {which}; --all prints them all"));
    }
    Ok(())
}
