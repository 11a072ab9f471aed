//! `--storage-option`, which every command takes.

use std::sync::OnceLock;

use clap::{Arg, ArgAction, ArgMatches};
use pennon::{Dataset, StorageOptions, Store};

use crate::error::{Error, Result};

const FLAG: &str = "storage-option";

static OPTIONS: OnceLock<StorageOptions> = OnceLock::new();

pub(crate) fn flag() -> Arg {
    (Arg::new(FLAG).long(FLAG).global(true).action(ArgAction::Append))
        .value_name("NAME=VALUE")
        .display_order(900)
        .help("A setting for an s3://, gs:// or az:// table, such as aws_region=eu-west-1")
}

/// clap does not split the values, since its errors would repeat a credential.
pub(crate) fn configure(matches: &ArgMatches) -> Result {
    let pairs = matches.get_many::<String>(FLAG).into_iter().flatten();
    let options: Option<_> = pairs.map(|pair| pair.split_once('=')).collect();
    let options = options.ok_or_else(|| Error::Usage(format!("--{FLAG} takes NAME=VALUE")))?;
    OPTIONS.get_or_init(|| options);
    Ok(())
}

pub(crate) fn at(location: &str) -> pennon::Result<Store> {
    Ok(Store::from_uri_with(location, OPTIONS.get_or_init(StorageOptions::default))?)
}

/// The latest version.
pub(crate) async fn open(location: &str) -> pennon::Result<Dataset> {
    Dataset::open(at(location)?).await
}
