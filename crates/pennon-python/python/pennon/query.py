"""Full-text queries, to pass to a scan as `full_text_query`.

>>> import pennon
>>> from pennon.query import MatchQuery
>>> table = pennon.write_dataset({"text": ["red fox", "red hen"]}, "memory://animals")
>>> query = MatchQuery("red", "text") & MatchQuery("hen", "text")
>>> table.to_table(full_text_query=query)["text"].to_pylist()
['red hen']
"""

from __future__ import annotations

import abc
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any

from . import _native
from ._arguments import at_least

__all__ = [
    "BooleanQuery",
    "BoostQuery",
    "DocumentGranularity",
    "FullTextOperator",
    "FullTextQuery",
    "FullTextQueryType",
    "MatchQuery",
    "MultiMatchQuery",
    "Occur",
    "PhraseQuery",
]


class FullTextQueryType(Enum):
    """The kinds of query."""

    MATCH = "match"
    MATCH_PHRASE = "match_phrase"
    BOOST = "boost"
    MULTI_MATCH = "multi_match"
    BOOLEAN = "boolean"


class FullTextOperator(Enum):
    """Whether a row needs every word of a query, or any."""

    AND = "AND"
    OR = "OR"


class Occur(Enum):
    """The part that a clause plays in a `BooleanQuery`."""

    SHOULD = "SHOULD"
    MUST = "MUST"
    MUST_NOT = "MUST_NOT"


class DocumentGranularity(str, Enum):
    """What a document is. pennon has only `ROW`."""

    ROW = "row"
    LIST_ELEMENT = "list_element"


class FullTextQuery(abc.ABC):
    """A query. `a & b` needs both to match, and `a | b` either."""

    @abc.abstractmethod
    def query_type(self) -> FullTextQueryType:
        """Its kind."""

    @abc.abstractmethod
    def _compile(self) -> _native.Query: ...

    def __and__(self, other: FullTextQuery) -> FullTextQuery:
        return self._join(Occur.MUST, other)

    def __or__(self, other: FullTextQuery) -> FullTextQuery:
        return self._join(Occur.SHOULD, other)

    def _join(self, occur: Occur, other: FullTextQuery) -> FullTextQuery:
        clauses = [(occur, self)]
        # A chain of one operator stays flat, however long it is.
        if isinstance(self, BooleanQuery) and {each for each, _ in self.queries} == {occur}:
            clauses = list(self.queries)
        return BooleanQuery([*clauses, (occur, other)])


@dataclass
class MatchQuery(FullTextQuery):
    """The rows whose `column` has any of the words, or with `operator` AND all of them.

    With `fuzziness`, a word stands for those within that many edits that share its first
    `prefix_length` characters, up to `max_expansions` for the whole query.
    """

    query: str
    column: str
    _: KW_ONLY
    boost: float = 1.0
    fuzziness: int | None = 0
    max_expansions: int = 50
    operator: FullTextOperator = FullTextOperator.OR
    prefix_length: int = 0
    document_granularity: DocumentGranularity | None = None

    def query_type(self) -> FullTextQueryType:
        return FullTextQueryType.MATCH

    def _compile(self) -> _native.Query:
        _check_granularity(self.document_granularity)
        every = FullTextOperator(self.operator) is FullTextOperator.AND
        fuzziness = (
            at_least(0, "fuzziness", self.fuzziness or 0, bits=32),
            at_least(0, "prefix_length", self.prefix_length, bits=32),
            at_least(0, "max_expansions", self.max_expansions),
        )
        return _native.Query.words(self.query, self.column, self.boost, every, fuzziness)


@dataclass
class PhraseQuery(FullTextQuery):
    """The rows whose `column` has the words in order, with up to `slop` others in each gap."""

    query: str
    column: str
    _: KW_ONLY
    slop: int = 0
    document_granularity: DocumentGranularity | None = None

    def query_type(self) -> FullTextQueryType:
        return FullTextQueryType.MATCH_PHRASE

    def _compile(self) -> _native.Query:
        _check_granularity(self.document_granularity)
        return _native.Query.phrase(
            self.query, self.column, at_least(0, "slop", self.slop, bits=32)
        )


@dataclass
class BoostQuery(FullTextQuery):
    """The rows of `positive`, less `negative_boost` times their score for `negative`."""

    positive: FullTextQuery
    negative: FullTextQuery
    _: KW_ONLY
    negative_boost: float = 0.5

    def query_type(self) -> FullTextQueryType:
        return FullTextQueryType.BOOST

    def _compile(self) -> _native.Query:
        return _clause(self.positive).demote(_clause(self.negative), self.negative_boost)


@dataclass
class MultiMatchQuery(FullTextQuery):
    """A `MatchQuery` in each of `columns`, with its own boost. The best gives a row's score."""

    query: str
    columns: list[str]
    _: KW_ONLY
    boosts: list[float] | None = None
    operator: FullTextOperator = FullTextOperator.OR

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):
            raise TypeError("columns must be a list of names, not a str")
        if not self.columns:
            raise ValueError("a MultiMatchQuery needs at least one column")
        if self.boosts is not None and len(self.boosts) != len(self.columns):
            raise ValueError(f"there are {len(self.boosts)} boosts for {len(self.columns)} columns")

    def query_type(self) -> FullTextQueryType:
        return FullTextQueryType.MULTI_MATCH

    def _compile(self) -> _native.Query:
        boosts = [1.0] * len(self.columns) if self.boosts is None else self.boosts
        return _native.Query.best_of(
            [
                MatchQuery(self.query, column, boost=boost, operator=self.operator)._compile()
                for column, boost in zip(self.columns, boosts, strict=True)
            ]
        )


@dataclass
class BooleanQuery(FullTextQuery):
    """The rows that match every MUST and no MUST_NOT, and without a MUST at least one SHOULD."""

    queries: list[tuple[Occur, FullTextQuery]]

    def query_type(self) -> FullTextQueryType:
        return FullTextQueryType.BOOLEAN

    def _compile(self) -> _native.Query:
        by: dict[Occur, list[_native.Query]] = {occur: [] for occur in Occur}
        for occur, query in self.queries:
            by[Occur(occur)].append(_clause(query))
        return _native.Query.boolean(by[Occur.MUST], by[Occur.SHOULD], by[Occur.MUST_NOT])


def _check_granularity(granularity: DocumentGranularity | None) -> None:
    if DocumentGranularity(granularity or "row") is not DocumentGranularity.ROW:
        raise NotImplementedError("pennon supports document_granularity only as ROW")


def _clause(query: object) -> _native.Query:
    if not isinstance(query, FullTextQuery):
        kind = f"{type(query).__module__}.{type(query).__name__}"
        raise TypeError(f"expected a query of pennon.query, not {kind}")
    return query._compile()


def _native_query(query: str | Mapping[str, Any] | FullTextQuery) -> _native.Query:
    """Any form that `full_text_query` takes."""
    if isinstance(query, str):
        return _native.Query.parse(query, [])
    if not isinstance(query, Mapping):
        return _clause(query)
    if "query" not in query or not set(query) <= {"query", "columns"}:
        raise ValueError(f"full_text_query takes the keys query and columns, not {list(query)}")
    return _native.Query.parse(query["query"], query.get("columns") or [])
