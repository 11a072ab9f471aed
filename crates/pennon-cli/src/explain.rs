//! `explain`.

use std::io::{self, Write};

use pennon::FragmentId;
use serde_json::json;

use crate::error::Result;
use crate::query::open;
use crate::report::print_json;
use crate::{args, terminal};

pub(crate) async fn run(args: args::Explain) -> Result {
    let scan = open(&args.table).await?.scan();
    let told = args.filter.condition.into_iter().fold(scan, pennon::Scan::filter).explain().await?;
    if args.json {
        let ids = |ids: &[FragmentId]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
        return print_json(&json!({
            "steps": told.steps,
            "indices": told.indices,
            "fragments_served": ids(&told.fragments_served),
            "fragments_scanned": ids(&told.fragments_scanned),
        }));
    }
    let mut out = io::stdout().lock();
    Ok(told.steps.iter().try_for_each(|step| writeln!(out, "{}", terminal::escape(step)))?)
}
