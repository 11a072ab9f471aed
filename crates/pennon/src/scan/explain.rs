//! Says how a scan would find its rows.

use std::fmt;

use pennon_format::FragmentId;

use super::Scan;
use crate::{Error, Result};

/// How a scan finds its rows. Made by [`Scan::explain`]; it displays as its steps, one to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// Sentences for a person to read. Their wording may change.
    pub steps: Vec<String>,
    /// The names of the indexes that serve the scan.
    pub indices: Vec<String>,
    /// The fragments in which an index picks the rows, or finds that there are none.
    pub fragments_served: Vec<FragmentId>,
    /// The other fragments, in which only statistics spare any reading.
    pub fragments_scanned: Vec<FragmentId>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.join("\n"))
    }
}

impl Scan {
    pub(super) async fn explain_filter(&self) -> Result<Explanation> {
        Err(Error::unsupported("explain")) // PENDING
    }
}
