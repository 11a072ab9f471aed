//! SQL text to [`Expr`].
//!
//! ```
//! use pennon_expr::col;
//!
//! let filter = pennon_sql::parse("`dest` = 'SFO' AND `Dep Delay` IS NULL")?;
//! assert_eq!(filter, col("dest").eq("SFO").and(col("Dep Delay").is_null()));
//! # Ok::<(), pennon_format::Error>(())
//! ```

mod convert;
mod dialect;
mod values;

use pennon_expr::Expr;
use pennon_format::{Error, Result};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::dialect::Filters;

/// Room for the deepest [`Expr`], which takes two levels here for each of its own.
const MAX_NESTING: usize = 300;
/// A text takes up to a hundred times its size while it is parsed.
const MAX_BYTES: usize = 64 << 20;

/// Parses one expression: a filter, or the value of a computed column.
///
/// Names and types are checked later, when the expression is bound to a schema.
pub fn parse(sql: &str) -> Result<Expr> {
    let place = || match sql.char_indices().nth(200) {
        Some((end, _)) => format!("in {:?}...", &sql[..end]),
        None => format!("in {sql:?}"),
    };
    if sql.len() > MAX_BYTES {
        let why = format!("the expression has {} bytes; the limit is {MAX_BYTES}", sql.len());
        return Err(Error::invalid(why).within(place()));
    }
    let tokens = Tokenizer::new(&Filters, sql).tokenize_with_location().map_err(Error::invalid);
    tokens.and_then(parse_with_room).map_err(|error| error.within(place()))
}

/// `sqlparser` recurses with large frames, and its tree for a chain of operators is as deep as
/// the chain is long. All but short texts therefore get a stack of their own, sized to fit.
fn parse_with_room(tokens: Vec<TokenWithSpan>) -> Result<Expr> {
    const SHORT: usize = if cfg!(debug_assertions) { 8 } else { 24 };
    const STACK_PER_LEVEL: usize = 256 << 10;
    const STACK_PER_LINK: usize = 512;
    let is_leaf = |token: &Token| {
        use Token::*;
        matches!(token, Whitespace(_) | Comma | RParen | Number(..) | SingleQuotedString(_))
    };
    let links = tokens.iter().filter(|token| !is_leaf(&token.token)).count();
    if links <= SHORT {
        return parse_tokens(tokens);
    }
    let stack = links.min(MAX_NESTING) * STACK_PER_LEVEL + links * STACK_PER_LINK;
    let parser = std::thread::Builder::new().stack_size(stack).spawn(|| parse_tokens(tokens));
    let parser =
        parser.map_err(|error| Error::invalid(format_args!("no room to parse: {error}")))?;
    parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn parse_tokens(tokens: Vec<TokenWithSpan>) -> Result<Expr> {
    let mut parser =
        Parser::new(&Filters).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    let tree = parser.parse_expr().and_then(|tree| parser.expect_token(&Token::EOF).map(|_| tree));
    match tree {
        Ok(tree) => convert::expression(&tree, 0),
        Err(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => {
            Err(Error::invalid(message))
        }
        Err(_) => Err(too_deep()),
    }
}

fn too_deep() -> Error {
    Error::invalid("the expression is nested too deeply")
}
