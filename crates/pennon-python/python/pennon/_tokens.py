"""The words that a full-text index makes of a text."""

from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import check_others
from ._index_arguments import UNSUPPORTED, text_settings


@dataclass(frozen=True)
class FtsToken:
    """A word as it is indexed. Positions start at 0, and skip the words that were left out."""

    text: str
    position: int


def tokenize(query: str, **settings: Any) -> list[FtsToken]:
    """`settings` are those of an INVERTED index."""
    text = text_settings(settings)
    check_others(settings, hints=(), unsupported=UNSUPPORTED)
    tokens = _native.tokenize(query, text or "{}")
    return [FtsToken(word, position - tokens[0][1]) for word, position in tokens]
