//! `explain`.

use std::io::{self, Write};

use futures::TryStreamExt;
use pennon::{FragmentId, Scan, ScanStats};
use serde_json::json;

use crate::args;
use crate::error::Result;
use crate::query::open;
use crate::report::print_json;
use crate::terminal::{counted, escape, size};

pub(crate) async fn run(args: args::Explain) -> Result {
    let scan = open(&args.table).await?.scan();
    let scan = args.filter.condition.into_iter().fold(scan, Scan::filter);
    // First, since what explaining reads is cached and would not be counted.
    let costs = if args.analyze { Some(analyze(scan.clone()).await?) } else { None };
    let mut told = scan.explain().await?;
    if args.json {
        let ids = |ids: &[FragmentId]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
        let mut facts = json!({
            "steps": told.steps,
            "indices": told.indices,
            "fragments_served": ids(&told.fragments_served),
            "fragments_scanned": ids(&told.fragments_scanned),
        });
        if let Some((rows, stats)) = costs {
            facts["rows"] = rows.into();
            facts["data_bytes_read"] = stats.io.bytes_read.into();
            facts["index_bytes_read"] = stats.index_io.bytes_read.into();
        }
        return print_json(&facts);
    }
    told.steps.extend(costs.map(|(rows, stats)| {
        let (data, index) = (size(stats.io.bytes_read), size(stats.index_io.bytes_read));
        format!("Found {}, reading {data} of data and {index} of indexes.", counted(rows, "row"))
    }));
    let mut out = io::stdout().lock();
    Ok(told.steps.iter().try_for_each(|step| writeln!(out, "{}", escape(step)))?)
}

async fn analyze(scan: Scan) -> Result<(u64, ScanStats)> {
    let (mut batches, mut rows) = (scan.stream().await?, 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows() as u64;
    }
    Ok((rows, batches.stats()))
}
