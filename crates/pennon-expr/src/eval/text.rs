//! Functions of text. Positions and lengths count characters, from 1.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, LargeStringArray};
use arrow_schema::DataType;
use arrow_string::like;
use arrow_string::regexp::regexp_is_match_scalar;
use pennon_format::{Error, Result};

use super::{Value, cast};
use crate::{Function, invalid};

/// The arguments of a call, with all text in one layout.
struct Arguments(Vec<Value>);

impl Arguments {
    fn new(args: &[Value]) -> Result<Self> {
        let mut args = args.to_vec();
        for arg in args.iter_mut().filter(|arg| arg.array.data_type().is_string()) {
            arg.array = cast(&arg.array, &DataType::LargeUtf8, false)?;
        }
        Ok(Self(args))
    }

    fn texts(&self, position: usize) -> Option<&LargeStringArray> {
        self.0.get(position)?.array.as_string_opt()
    }

    fn text(&self, position: usize, row: usize) -> Option<&str> {
        Some(self.texts(position)?.value(self.0[position].index(row)))
    }

    fn integer(&self, position: usize, row: usize) -> Option<i64> {
        let arg = self.0.get(position)?;
        Some(arg.array.as_primitive::<Int64Type>().value(arg.index(row)))
    }

    /// The first argument of each row, unless any of its arguments is null.
    fn subjects(&self) -> impl Iterator<Item = (usize, Option<&str>)> {
        let complete = |row| self.0.iter().all(|arg| arg.array.is_valid(arg.index(row)));
        let subjects = self.texts(0).into_iter().flatten().enumerate();
        subjects.map(move |(row, text)| (row, text.filter(|_| complete(row))))
    }
}

pub(super) fn test(function: Function, args: &[Value]) -> Result<ArrayRef> {
    let kernel = match function {
        Function::Like => like::like,
        Function::ILike => like::ilike,
        Function::StartsWith => like::starts_with,
        Function::EndsWith => like::ends_with,
        Function::Contains => like::contains,
        _ => {
            let args = Arguments::new(args)?;
            let (Some(texts), Some(pattern)) = (args.texts(0), args.text(1, 0)) else {
                return Err(Error::invalid("regexp_like takes text and a pattern"));
            };
            let flags = args.text(2, 0).filter(|flags| !flags.is_empty());
            return Ok(Arc::new(regexp_is_match_scalar(texts, pattern, flags).map_err(invalid)?));
        }
    };
    Ok(Arc::new(kernel(&args[0], &args[1]).map_err(invalid)?))
}

pub(super) fn measure(function: Function, args: &[Value]) -> Result<ArrayRef> {
    let args = Arguments::new(args)?;
    let count = |text: &str| text.chars().count() as i64;
    let measures = args.subjects().map(|(row, text)| {
        let text = text?;
        Some(match function {
            Function::Length => count(text),
            _ => text.find(args.text(1, row)?).map_or(0, |at| count(&text[..at]) + 1),
        })
    });
    Ok(Arc::new(measures.collect::<Int64Array>()))
}

/// The characters from `start` up to `end`, counted from 0 and clipped to the text.
fn characters(text: &str, start: i64, end: i64) -> &str {
    let offset = |position: i64| {
        let position = usize::try_from(position.max(0)).unwrap_or(usize::MAX);
        text.char_indices().nth(position).map_or(text.len(), |(at, _)| at)
    };
    &text[offset(start)..offset(end.max(start))]
}

pub(super) fn transform(function: Function, args: &[Value]) -> Result<ArrayRef> {
    let to = args[0].array.data_type();
    let mut results = LargeStringBuilder::with_capacity(args[0].array.len(), 0);
    let args = Arguments::new(args)?;
    for (row, text) in args.subjects() {
        results
            .append_option(text.map(|text| transform_one(function, text, &args, row)).transpose()?);
    }
    cast(&(Arc::new(results.finish()) as ArrayRef), to, false)
}

fn transform_one<'a>(
    function: Function,
    text: &'a str,
    args: &'a Arguments,
    row: usize,
) -> Result<Cow<'a, str>> {
    let other = |position| args.text(position, row).unwrap_or(" ");
    let trimmed = |c: char| other(1).contains(c);
    let number = || args.integer(1, row).unwrap_or(0);
    let count = || text.chars().count() as i64;
    Ok(match function {
        Function::Lower => text.to_lowercase().into(),
        Function::Upper => text.to_uppercase().into(),
        Function::Trim => text.trim_matches(trimmed).into(),
        Function::LTrim => text.trim_start_matches(trimmed).into(),
        Function::RTrim => text.trim_end_matches(trimmed).into(),
        Function::Substr => {
            let start = number().saturating_sub(1);
            let end = match args.integer(2, row) {
                Some(..0) => return Err(Error::invalid("the length of a substring is negative")),
                Some(length) => start.saturating_add(length),
                None => i64::MAX,
            };
            characters(text, start, end).into()
        }
        Function::Left if number() < 0 => characters(text, 0, count() + number()).into(),
        Function::Left => characters(text, 0, number()).into(),
        Function::Right if number() < 0 => {
            characters(text, number().saturating_neg(), i64::MAX).into()
        }
        Function::Right => characters(text, count() - number(), i64::MAX).into(),
        Function::Replace if other(1).is_empty() => text.into(),
        Function::Replace => text.replace(other(1), other(2)).into(),
        _ => (0..args.0.len()).map(other).collect::<String>().into(),
    })
}
