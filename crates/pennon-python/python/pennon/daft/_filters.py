"""Finds a filter for the scan that keeps every row that a Daft predicate keeps.

It may keep more, since Daft tests the rows again. So whatever is not plainly the same on both
sides, such as a cast, a function or a constant that the column cannot hold, is left out.
"""

from __future__ import annotations

import datetime as dt
import decimal
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import daft
import pyarrow as pa
import pyarrow.compute as pc
from daft.expressions import Expression, ExpressionVisitor
from daft.expressions.testing import expr_structurally_equal

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less_than": operator.lt,
    "less_than_or_equal": operator.le,
    "greater_than": operator.gt,
    "greater_than_or_equal": operator.ge,
}
HOLDERS: dict[type, tuple[Callable[[pa.DataType], bool], ...]] = {
    bool: (pa.types.is_boolean,),
    int: (pa.types.is_integer, pa.types.is_float64),
    float: (pa.types.is_float32, pa.types.is_float64),
    str: (pa.types.is_string, pa.types.is_large_string),
    bytes: (pa.types.is_binary, pa.types.is_large_binary),
    decimal.Decimal: (pa.types.is_decimal128,),
    dt.date: (pa.types.is_date32,),
    dt.datetime: (pa.types.is_timestamp,),
}


@dataclass(frozen=True)
class Node:
    """The top of an expression: a call, a column ("col"), a constant ("lit") or another thing."""

    name: str
    args: tuple[Any, ...] = ()


def implied_by(
    predicate: Expression, schema: pa.Schema, holds: bool = True
) -> pc.Expression | None:
    """True for each row in which `predicate` has the value `holds`. None stands for any row."""
    match node := _top(predicate):
        case Node("not", (inner,)):
            return implied_by(inner, schema, not holds)
        case Node("between", (value, low, high)) if holds:
            return implied_by((value >= low) & (value <= high), schema)
        case Node("and" | "or", sides):
            left, right = (implied_by(side, schema, holds) for side in sides)
            if (node.name == "and") != holds:
                return None if left is None or right is None else left | right
            return right if left is None else left if right is None else left & right
        case Node("col"):
            return implied_by(predicate == daft.lit(holds), schema)
    return _test(node, schema, holds)


def _test(node: Node, schema: pa.Schema, holds: bool) -> pc.Expression | None:
    """For a call on one column and some constants."""
    operands = [arg for arg in node.args if isinstance(arg, Expression)]
    tops = [_top(operand) for operand in operands]
    places = [at for at, top in enumerate(tops) if top.name == "col"]
    if len(places) != 1:
        return None
    at, name = places[0], tops[places[0]].args[0]
    column, kind = pc.field(name), schema.field(name).type
    constants: list[Any] = [_constant(each, kind) for each in operands[:at] + operands[at + 1 :]]
    if any(constant is None for constant in constants):
        return None
    if node.name in ("is_null", "not_null"):
        return column.is_null() if (node.name == "is_null") == holds else column.is_valid()
    # Daft compares a uint64 with a signed constant as floats.
    if pa.types.is_uint64(kind) and any(each.as_py() >= 2**53 for each in constants):
        return None
    in_nanoseconds = pa.types.is_timestamp(kind) and kind.unit == "ns"
    if node.name in COMPARISONS:
        sides = (column, constants[0]) if at == 0 else (constants[0], column)
        test = COMPARISONS[node.name](*sides)
    elif node.name == "is_in" and at == 0 and not (pa.types.is_floating(kind) or in_nanoseconds):
        test = column.isin(pa.array([constant.as_py() for constant in constants], kind))
    else:
        return None
    test = test if holds else ~test
    if pa.types.is_floating(kind):
        # Daft orders NaN, and tells -0.0 from 0.0.
        test |= column.is_nan()
        if constants[0].as_py() == 0:
            test |= column == constants[0]
    elif in_nanoseconds:
        # Daft cuts the column down to the constant's microseconds.
        low, high = (
            max(constants[0].value - 999, -(2**63)),
            min(constants[0].value + 999, 2**63 - 1),
        )
        test |= (column >= pa.scalar(low, kind)) & (column <= pa.scalar(high, kind))
    return test


def _constant(expression: Expression, kind: pa.DataType) -> pa.Scalar | None:
    """The expression's value, if it is a constant that a column of this type holds exactly."""
    top = _top(expression)
    value = top.args[0] if top.name == "lit" else None
    if not any(holds(kind) for holds in HOLDERS.get(type(value), ())):
        return None
    # Python's times end at microseconds, and Daft's do not.
    if isinstance(value, dt.datetime) and not expr_structurally_equal(expression, daft.lit(value)):
        return None
    try:
        scalar = pa.scalar(value, kind)
        return scalar if scalar.as_py() == value else None
    except (pa.ArrowException, OverflowError):
        return None


def _top(expression: Expression) -> Node:
    try:
        return _Top().visit(expression)
    except ValueError:  # Daft shows a visitor only some kinds of expression.
        return Node("other")


class _Top(ExpressionVisitor[Node]):
    def visit_col(self, name: str) -> Node:
        return Node("col", (name,))

    def visit_lit(self, value: Any) -> Node:
        return Node("lit", (value,))

    def visit_alias(self, expr: Expression, alias: str) -> Node:
        return self.visit(expr)

    def visit_cast(self, expr: Expression, dtype: daft.DataType) -> Node:
        return Node("other")

    def visit_coalesce(self, args: list[Expression]) -> Node:
        return Node("other")

    def visit_is_in(self, expr: Expression, items: list[Expression]) -> Node:
        return Node("is_in", (expr, *items))

    def visit_function(self, name: str, args: list[Expression]) -> Node:
        return Node(name, tuple(args))
