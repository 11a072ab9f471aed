//! From a condition to the lookups that find the rows where it is true, or where it is false.
//!
//! A row may be neither, so `NOT` is no complement. It asks its operand the other question.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use foldhash::HashMap;
use pennon_expr::{Bound, ColumnPath, Comparison, Function, Op};

use super::ranges::{Ranges, stored_keys};

/// More lookups than this under one `AND` or `OR` cost more than a scan is likely to.
const MOST_OPERANDS: usize = 256;

/// A set of rows, while its tests can still be merged.
pub(super) enum Term {
    Constant(bool),
    Unknown,
    /// Where the test is true, or with `false`, where it is false.
    Test(ColumnPath, Test, bool),
    Ranges(ColumnPath, Ranges),
    Complement(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
}

pub(super) enum Test {
    IsNull,
    In(Vec<ArrayRef>),
    HasAny(Vec<ArrayRef>),
}

/// The rows for which `condition` is `truth`.
pub(super) fn term(condition: &Bound, truth: bool, indexed: &dyn Fn(&ColumnPath) -> bool) -> Term {
    let args = condition.args();
    let operands = || args.iter().map(|arg| term(arg, truth, indexed));
    match (condition.op(), truth) {
        (Op::Literal(value), _) => {
            let value = value.as_array().as_boolean_opt().and_then(|value| value.iter().next()?);
            Term::Constant(value == Some(truth))
        }
        (Op::And, true) | (Op::Or, false) => all(operands()),
        (Op::And, false) | (Op::Or, true) => any(operands()),
        (Op::Not, _) => term(&args[0], !truth, indexed),
        (Op::IsTrue, true) => term(&args[0], true, indexed),
        (Op::IsTrue, false) => match term(&args[0], true, indexed) {
            term if term.is_complete() => Term::Complement(Box::new(term)),
            _ => Term::Unknown,
        },
        _ => leaf(condition, truth, indexed).unwrap_or(Term::Unknown),
    }
}

/// A test of one column against constants.
fn leaf(condition: &Bound, truth: bool, indexed: &dyn Fn(&ColumnPath) -> bool) -> Option<Term> {
    let column = condition.args().first().unwrap_or(condition);
    let (path, data_type) = (column.as_column().filter(|path| indexed(path))?, column.data_type());
    let constant = || match condition.args().get(1)?.op() {
        Op::Literal(value) => Some(value.as_array()),
        _ => None,
    };
    let text = || match condition.args().get(1)?.op() {
        Op::Literal(value) => value.as_str(),
        _ => None,
    };
    let within = |ranges: Ranges, truth: bool| {
        Term::Ranges(path.clone(), if truth { ranges } else { ranges.complement() })
    };
    let among = |values: &ArrayRef, truth: bool| {
        let (keys, has_nan) = stored_keys(values)?;
        let listed = Term::Test(path.clone(), Test::In(vec![keys]), truth);
        if !has_nan {
            return Some(listed);
        }
        let both = [listed, within(Ranges::numbers(data_type)?, !truth)].into_iter();
        Some(if truth { any(both) } else { all(both) })
    };
    Some(match condition.op() {
        Op::IsNull => Term::Test(path.clone(), Test::IsNull, truth),
        Op::Column(_) => among(&(Arc::new(BooleanArray::from(vec![truth])) as ArrayRef), true)?,
        Op::In(set) => among(set.values(), truth)?,
        // Binding leaves no unordered comparison with NaN.
        Op::Compare(Comparison::Eq, _) => among(constant()?, truth)?,
        Op::Compare(Comparison::NotEq, _) => among(constant()?, !truth)?,
        Op::Compare(comparison, nan) => {
            within(Ranges::compare(*comparison, *nan, constant()?)?, truth)
        }
        Op::Call(Function::IsNan) if data_type.is_floating() => {
            within(Ranges::numbers(data_type)?, !truth)
        }
        Op::Call(Function::StartsWith) => within(Ranges::prefixed(text()?, data_type)?, truth),
        Op::Call(Function::Like) => {
            let pattern = text()?;
            match pattern.find(['%', '_', '\\']).map(|at| pattern.split_at(at)) {
                None => among(constant()?, truth)?,
                Some((prefix, "%")) => within(Ranges::prefixed(prefix, data_type)?, truth),
                Some((prefix, _)) if truth && !prefix.is_empty() => Term::And(vec![
                    within(Ranges::prefixed(prefix, data_type)?, true),
                    Term::Unknown,
                ]),
                Some(_) => return None,
            }
        }
        Op::HasAny(set) => match stored_keys(set.values())? {
            (keys, false) => Term::Test(path.clone(), Test::HasAny(vec![keys]), truth),
            // There are too many NaNs to list.
            (_, true) => return None,
        },
        _ => return None,
    })
}

impl Term {
    /// Whether lookups say everything about it.
    pub(super) fn is_complete(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::And(terms) | Self::Or(terms) => terms.iter().all(Self::is_complete),
            _ => true,
        }
    }
}

pub(super) fn all(terms: impl Iterator<Item = Term>) -> Term {
    junction(terms, true)
}

fn any(terms: impl Iterator<Item = Term>) -> Term {
    junction(terms, false)
}

/// An `AND` or `OR` in which each column's tests are merged as far as one lookup can serve them.
fn junction(terms: impl Iterator<Item = Term>, is_and: bool) -> Term {
    let flat = terms.flat_map(|term| match (term, is_and) {
        (Term::And(terms), true) | (Term::Or(terms), false) => terms,
        (term, _) => vec![term],
    });
    let (mut kept, mut places, mut is_open) = (Vec::new(), HashMap::default(), false);
    for term in flat {
        let group = match &term {
            Term::Constant(value) if *value == is_and => continue,
            Term::Constant(_) => return term,
            Term::Unknown if is_and => {
                is_open = true;
                continue;
            }
            Term::Unknown => return term,
            Term::Test(path, test, truth) if *truth != is_and => {
                Some((path.clone(), Some(std::mem::discriminant(test))))
            }
            Term::Ranges(path, _) if is_and => Some((path.clone(), None)),
            _ => None,
        };
        let place = group.map_or(kept.len(), |group| *places.entry(group).or_insert(kept.len()));
        match (kept.get_mut(place), term) {
            (Some(Term::Ranges(_, known)), Term::Ranges(_, more)) => *known = known.and(&more),
            (
                Some(Term::Test(_, Test::In(known) | Test::HasAny(known), _)),
                Term::Test(_, Test::In(more) | Test::HasAny(more), _),
            ) => known.extend(more),
            (Some(_), _) => {}
            (None, term) => kept.push(term),
        }
    }
    if kept.len() > MOST_OPERANDS {
        kept.truncate(if is_and { MOST_OPERANDS } else { 0 });
        is_open = true;
    }
    // Keys that are named tend to have the fewest rows, and may make further lookups needless.
    kept.sort_by_key(|term| !matches!(term, Term::Test(_, Test::In(_) | Test::HasAny(_), true)));
    kept.extend(is_open.then_some(Term::Unknown));
    match (kept.len(), is_and) {
        (0 | 1, _) => kept.pop().unwrap_or(Term::Constant(is_and)),
        (_, true) => Term::And(kept),
        (_, false) => Term::Or(kept),
    }
}
