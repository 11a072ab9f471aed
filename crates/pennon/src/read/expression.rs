//! Expressions as callers give them, and what they may refer to.

use arrow_schema::{DataType, Field, Schema};
use pennon_expr::Expr;

use super::SYSTEM_COLUMNS;
use crate::{Dataset, Result};

/// A filter or a computed column: SQL text or an [`Expr`]. Made by `into()`.
#[derive(Clone, Debug)]
pub struct Expression(Form);

#[derive(Clone, Debug)]
enum Form {
    Sql(String),
    Tree(Expr),
}

impl Expression {
    pub(crate) fn to_sql(&self) -> String {
        match &self.0 {
            Form::Sql(sql) => sql.clone(),
            Form::Tree(tree) => tree.to_string(),
        }
    }

    pub(crate) fn to_tree(&self) -> Result<Expr> {
        Ok(match &self.0 {
            Form::Sql(sql) => pennon_sql::parse(sql)?,
            Form::Tree(tree) => tree.clone(),
        })
    }
}

impl From<Expr> for Expression {
    fn from(tree: Expr) -> Self {
        Self(Form::Tree(tree))
    }
}

impl From<String> for Expression {
    fn from(sql: String) -> Self {
        Self(Form::Sql(sql))
    }
}

impl From<&String> for Expression {
    fn from(sql: &String) -> Self {
        sql.clone().into()
    }
}

impl From<&str> for Expression {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

/// The columns that an expression may name. One of an unknown type is there with the null type,
/// so that naming it fails for the true reason when it is to be read.
pub(crate) fn scope(dataset: &Dataset) -> Schema {
    let table = dataset.manifest().schema();
    let unknown = |name| Field::new(name, DataType::Null, true);
    let stored = table.fields.iter().map(|f| f.to_arrow().unwrap_or_else(|_| unknown(&f.name)));
    let special = SYSTEM_COLUMNS.into_iter().filter(|name| table.field(name).is_none());
    let special = special.map(|name| Field::new(name, DataType::UInt64, true));
    Schema::new(stored.chain(special).collect::<Vec<_>>())
}
