//! Turns a filter into lookups, and combines their answers. Reads nothing.
//!
//! A [`Query`] stands for the rows that match, as a set. Nulls are dealt with while it is made, so
//! its unions, intersections and complements are the plain ones.

mod outcome;
mod ranges;
mod translate;

use arrow_array::ArrayRef;
use pennon_expr::{ColumnPath, Predicate};

pub use self::outcome::Outcome;
use self::translate::{Term, Test, all, term};
use crate::IndexKind;
use crate::scalar::Lookup;

/// The rows in a BTREE page, unless it was built with another size.
const PAGE_ROWS: u64 = 4096;
/// What a BTREE pays for a row of a page that it searches, and for a hit, in rows of a scan.
const SEARCHED_COST: u64 = 2;
const HIT_COST: u64 = 16;

/// A filter, split into what indexes can look up and what they cannot.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Includes every row that matches.
    pub query: Query,
    /// What the rows of an exact [`Outcome`] must still pass. Others must pass the whole filter.
    pub residual: Option<Predicate>,
}

/// A set of rows. A caller may take any variant for [`Unknown`](Self::Unknown).
#[derive(Debug)]
#[non_exhaustive]
pub enum Query {
    /// All rows, or none.
    Constant(bool),
    /// Rows that no index can name.
    Unknown,
    /// The rows that one lookup decides.
    Probe(Probe),
    /// The rows that are not in the operand.
    Complement(Box<Query>),
    /// The rows that are in every operand. Those that are likely to be small come first.
    And(Vec<Query>),
    /// The rows that are in any operand.
    Or(Vec<Query>),
}

/// A lookup in any index on a column.
#[derive(Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The column.
    pub column: ColumnPath,
    /// What to look up.
    pub lookup: Lookup,
    /// Whether the wanted rows are those that are neither hits nor null.
    pub negated: bool,
}

impl Plan {
    /// The plan for `predicate`, if it has anything to look up in the columns that are `indexed`.
    pub fn new(predicate: &Predicate, indexed: &dyn Fn(&ColumnPath) -> bool) -> Option<Self> {
        let (mut terms, mut residual) = (Vec::new(), Vec::new());
        for conjunct in predicate.conjuncts() {
            let term = term(conjunct.as_bound(), true, indexed);
            residual.extend((!term.is_complete()).then_some(conjunct));
            match term {
                Term::And(parts) => terms.extend(parts),
                term => terms.push(term),
            }
        }
        terms.retain(|term| !matches!(term, Term::Unknown));
        let query = Query::new(all(terms.into_iter()));
        let residual = (!residual.is_empty()).then(|| Predicate::all(residual));
        (!query.probes().is_empty()).then_some(Self { query, residual })
    }
}

impl Query {
    fn new(term: Term) -> Self {
        let each = |terms: Vec<Term>| terms.into_iter().map(Self::new).collect();
        let probe = |column, lookup, negated| Self::Probe(Probe { column, lookup, negated });
        match term {
            Term::Constant(value) => Self::Constant(value),
            Term::Unknown => Self::Unknown,
            Term::Test(column, test, truth) => {
                let lookup = match test {
                    Test::IsNull => Some(Lookup::IsNull),
                    Test::In(keys) => joined(&keys).map(Lookup::In),
                    Test::HasAny(keys) => joined(&keys).map(Lookup::HasAny),
                };
                lookup.map_or(Self::Unknown, |lookup| probe(column, lookup, !truth))
            }
            Term::Ranges(column, ranges) => {
                probe(column, Lookup::Ranges(ranges.bounds().collect()), false)
            }
            Term::Complement(term) => Self::Complement(Box::new(Self::new(*term))),
            Term::And(terms) => Self::And(each(terms)),
            Term::Or(terms) => Self::Or(each(terms)),
        }
    }

    /// Its lookups, in order.
    pub fn probes(&self) -> Vec<&Probe> {
        match self {
            Self::Constant(_) | Self::Unknown => Vec::new(),
            Self::Probe(probe) => vec![probe],
            Self::Complement(query) => query.probes(),
            Self::And(queries) | Self::Or(queries) => {
                queries.iter().flat_map(Self::probes).collect()
            }
        }
    }
}

fn joined(keys: &[ArrayRef]) -> Option<ArrayRef> {
    arrow_select::concat::concat(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok()
}

impl Probe {
    /// The kinds of index that can serve it, the best first.
    pub fn kinds(&self) -> &'static [IndexKind] {
        use IndexKind::*;
        match (&self.lookup, self.negated) {
            (Lookup::IsNull, _) => &[Bitmap, LabelList, ZoneMap, BTree],
            (Lookup::In(_), false) => &[Bitmap, BTree, ZoneMap],
            (Lookup::In(_), true) => &[Bitmap, BTree],
            (Lookup::Ranges(_), _) => &[BTree, Bitmap, ZoneMap],
            (Lookup::HasAny(_) | Lookup::HasAll(_), _) => &[LabelList],
        }
    }

    /// The work of a BTREE whose [estimate](crate::scalar::estimate) is `rows`, in rows of a scan.
    pub fn cost(&self, rows: u64) -> u64 {
        // The pages in which a key or a range begins and ends may hold next to no hits.
        let ends = match &self.lookup {
            Lookup::In(keys) => 2 * keys.len(),
            Lookup::Ranges(ranges) => 2 * ranges.len(),
            _ => 1,
        };
        let searched = rows.min(ends as u64 * PAGE_ROWS);
        (rows - searched).saturating_mul(HIT_COST).saturating_add(searched * SEARCHED_COST)
    }
}
