//! From `sqlparser`'s tree to ours.

use pennon_expr::{Expr, Literal, Spelling, lit};
use pennon_format::{Error, Result};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr as Sql,
    FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget, Subscript, TrimWhereField,
    UnaryOperator, Value,
};

use crate::values::{data_type, interval, literal, text_of, with_backslashes};
use crate::{MAX_NESTING, too_deep};

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("{what} is not supported"))
}

fn spelling(name: &Ident) -> Spelling {
    match name.quote_style {
        None => Spelling::Bare,
        Some('"') => Spelling::DoubleQuoted,
        Some(_) => Spelling::Exact,
    }
}

fn member(parent: Expr, name: &Ident) -> Expr {
    parent.member(&name.value, spelling(name))
}

fn negated_if(negated: bool, condition: Expr) -> Expr {
    if negated { !condition } else { condition }
}

pub(crate) fn expression(tree: &Sql, depth: usize) -> Result<Expr> {
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let sub = |tree: &Sql| expression(tree, depth + 1);
    let call = |name: &str, args: &[Option<&Sql>]| {
        Ok(Expr::call(name, args.iter().flatten().map(|arg| sub(arg)).collect::<Result<Vec<_>>>()?))
    };
    Ok(match tree {
        Sql::Identifier(name) => Expr::column(&name.value, spelling(name)),
        Sql::CompoundIdentifier(names) => {
            names[1..].iter().fold(Expr::column(&names[0].value, spelling(&names[0])), member)
        }
        Sql::CompoundFieldAccess { root, access_chain } => {
            access_chain.iter().try_fold(sub(root)?, |parent, step| access(parent, step, depth))?
        }
        Sql::Value(value) => literal(&value.value)?,
        Sql::TypedString(typed) => {
            let text = typed.value.value.clone().into_string();
            literal(&typed.value.value)?.cast(data_type(&typed.data_type, text.as_deref())?)
        }
        Sql::Interval(written) => interval(written)?,
        Sql::Array(array) => call("make_array", &array.elem.iter().map(Some).collect::<Vec<_>>())?,
        Sql::Nested(inner) => sub(inner)?,
        Sql::BinaryOp { .. } => chain(tree, depth)?,
        Sql::UnaryOp { op, expr } => match (op, &**expr) {
            (
                UnaryOperator::Minus,
                Sql::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }),
            ) => lit(Literal::number(&format!("-{digits}"))?),
            (UnaryOperator::Minus, _) => -sub(expr)?,
            (UnaryOperator::Plus, _) => sub(expr)?,
            (UnaryOperator::Not, _) => !sub(expr)?,
            _ => return Err(unsupported(format_args!("the operator {op}"))),
        },
        Sql::IsNull(value) | Sql::IsUnknown(value) => sub(value)?.is_null(),
        Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => sub(value)?.is_not_null(),
        Sql::IsTrue(value) => sub(value)?.is_true(),
        Sql::IsNotTrue(value) => !sub(value)?.is_true(),
        Sql::IsFalse(value) => (!sub(value)?).is_true(),
        Sql::IsNotFalse(value) => !(!sub(value)?).is_true(),
        Sql::IsDistinctFrom(left, right) => !sub(left)?.not_distinct_from(sub(right)?),
        Sql::IsNotDistinctFrom(left, right) => sub(left)?.not_distinct_from(sub(right)?),
        Sql::In { expr, target: InTarget::List(list), negated, .. } => negated_if(
            *negated,
            sub(expr)?.is_in(list.iter().map(sub).collect::<Result<Vec<_>>>()?),
        ),
        Sql::Between { expr, negated, low, high } => {
            negated_if(*negated, sub(expr)?.between(sub(low)?, sub(high)?))
        }
        Sql::Like { negated, any: false, expr, pattern, escape_char }
        | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
            let pattern =
                match escape_char.as_deref().map(|escape| (text_of(pattern), text_of(escape))) {
                    None => sub(pattern)?,
                    Some((Some(pattern), Some(escape))) => lit(with_backslashes(pattern, escape)?),
                    Some(_) => return Err(unsupported("ESCAPE without a constant pattern")),
                };
            let matches = if let Sql::Like { .. } = tree { Expr::like } else { Expr::ilike };
            negated_if(*negated, matches(sub(expr)?, pattern))
        }
        Sql::RLike { negated, expr, pattern, .. } => {
            negated_if(*negated, call("regexp_like", &[Some(expr), Some(pattern)])?)
        }
        Sql::Cast { kind, expr, data_type: to, format: None } => {
            let to = data_type(to, text_of(expr))?;
            match kind {
                CastKind::TryCast | CastKind::SafeCast => sub(expr)?.try_cast(to),
                CastKind::Cast | CastKind::DoubleColon => sub(expr)?.cast(to),
            }
        }
        Sql::Case { operand, conditions, else_result, .. } => {
            let operand = operand.as_deref().map(sub).transpose()?;
            let mut branches = Vec::with_capacity(conditions.len());
            for branch in conditions {
                let when = sub(&branch.condition)?;
                let when =
                    if let Some(operand) = &operand { operand.clone().eq(when) } else { when };
                branches.push((when, sub(&branch.result)?));
            }
            Expr::case(branches, else_result.as_deref().map_or(Ok(lit(Literal::null())), sub)?)
        }
        Sql::Extract { field, expr, .. } => {
            Expr::call("date_part", [lit(field.to_string()), sub(expr)?])
        }
        Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
            call("ceil", &[Some(expr)])?
        }
        Sql::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
            call("floor", &[Some(expr)])?
        }
        Sql::Position { expr, r#in } => call("strpos", &[Some(r#in), Some(expr)])?,
        Sql::Substring { expr, substring_from, substring_for, .. } => {
            let start = substring_from.as_deref().map_or(Ok(lit(1_i64)), sub)?;
            let length = substring_for.as_deref().map(sub).transpose()?;
            Expr::call("substr", [sub(expr)?, start].into_iter().chain(length))
        }
        Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let mut args = vec![Some(&**expr), trim_what.as_deref()];
            args.extend(trim_characters.iter().flatten().map(Some));
            call(name, &args)?
        }
        Sql::Function(written) => function(written, depth)?,
        Sql::In { .. } | Sql::Subquery(_) | Sql::Exists { .. } => {
            return Err(unsupported("a subquery"));
        }
        Sql::Tuple(_) => return Err(unsupported("a row of several values")),
        _ => return Err(unsupported("this kind of expression")),
    })
}

/// A run of binary operators, whose tree leans left and may be of any depth.
fn chain(tree: &Sql, depth: usize) -> Result<Expr> {
    let (mut first, mut links) = (tree, Vec::new());
    while let Sql::BinaryOp { left, op, right } = first {
        links.push((op, right));
        first = left;
    }
    links.into_iter().rev().try_fold(expression(first, depth + 1)?, |left, (op, right)| {
        binary(left, op, expression(right, depth + 1)?)
    })
}

fn binary(left: Expr, op: &BinaryOperator, right: Expr) -> Result<Expr> {
    use BinaryOperator::*;
    Ok(match op {
        And => left.and(right),
        Or => left.or(right),
        Eq => left.eq(right),
        NotEq => left.not_eq(right),
        Lt => left.lt(right),
        LtEq => left.lt_eq(right),
        Gt => left.gt(right),
        GtEq => left.gt_eq(right),
        Spaceship => left.not_distinct_from(right),
        Plus => left + right,
        Minus => left - right,
        Multiply => left * right,
        Divide => left / right,
        Modulo => left % right,
        StringConcat => Expr::call("||", [left, right]),
        PGRegexMatch | PGRegexNotMatch => {
            negated_if(*op == PGRegexNotMatch, Expr::call("regexp_like", [left, right]))
        }
        PGRegexIMatch | PGRegexNotIMatch => {
            negated_if(*op == PGRegexNotIMatch, Expr::call("regexp_like", [left, right, lit("i")]))
        }
        _ => return Err(unsupported(format_args!("the operator {op}"))),
    })
}

/// `.member`, `['member']` or `[position]`.
fn access(parent: Expr, step: &AccessExpr, depth: usize) -> Result<Expr> {
    match step {
        AccessExpr::Dot(Sql::Identifier(name)) => Ok(member(parent, name)),
        AccessExpr::Dot(Sql::CompoundIdentifier(names)) => Ok(names.iter().fold(parent, member)),
        AccessExpr::Subscript(Subscript::Index { index }) => Ok(match text_of(index) {
            Some(name) => parent.field(name),
            None => Expr::call("array_element", [parent, expression(index, depth + 1)?]),
        }),
        _ => Err(unsupported("this kind of subscript")),
    }
}

fn function(written: &ast::Function, depth: usize) -> Result<Expr> {
    let name = match &written.name.0[..] {
        [part] => part.as_ident().map(|name| name.value.to_lowercase()),
        _ => None,
    };
    let refusal = || unsupported(format_args!("this form of {}()", written.name));
    let name = name.ok_or_else(refusal)?;
    let is_scalar = written.filter.is_none()
        && written.over.is_none()
        && written.null_treatment.is_none()
        && written.within_group.is_empty();
    let args = match &written.args {
        FunctionArguments::None if is_scalar => &[][..],
        FunctionArguments::List(list)
            if is_scalar && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            &list.args
        }
        _ => return Err(refusal()),
    };
    let args = args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
        _ => Err(refusal()),
    });
    let args = args.collect::<Result<Vec<_>>>()?;
    if let ("arrow_cast" | "arrow_try_cast", [value, to]) = (name.as_str(), &args[..]) {
        let to = text_of(to).ok_or_else(refusal)?;
        // Arrow's parser recurses once for each parenthesis.
        if to.matches('(').count() > 32 {
            return Err(too_deep());
        }
        let (value, to) = (expression(value, depth + 1)?, to.parse().map_err(Error::invalid)?);
        return Ok(if name == "arrow_cast" { value.cast(to) } else { value.try_cast(to) });
    }
    let args = args.into_iter().map(|arg| expression(arg, depth + 1));
    Ok(Expr::call(&name, args.collect::<Result<Vec<_>>>()?))
}
