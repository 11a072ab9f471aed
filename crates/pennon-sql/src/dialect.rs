//! The spelling of Lance filters.

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;

/// Backticks and double quotes enclose names, and hardly any word is reserved.
#[derive(Debug)]
pub(crate) struct Filters;

impl Dialect for Filters {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || c == '"'
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::NOT | Keyword::CASE)
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }
}
