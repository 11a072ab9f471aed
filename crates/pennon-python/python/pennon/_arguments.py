"""Checks of arguments, above all of those that pylance has and pennon does not act on."""

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any


def check_others(
    given: Mapping[str, Any], *, hints: Collection[str], unsupported: Mapping[str, Any]
) -> None:
    """Lets `hints` pass, and `unsupported` arguments only as None or with their default."""
    for name, value in given.items():
        if name in unsupported:
            default = unsupported[name]
            if value is not None and not (type(value) is type(default) and value == default):
                raise NotImplementedError(f"pennon does not support the argument {name}")
        elif name not in hints:
            raise TypeError(f"unexpected keyword argument {name!r}")


def at_least(lowest: int, name: str, value: int, *, bits: int = 64) -> int:
    """`value` as a plain integer, which has to fit the native module's `bits`."""
    value = operator.index(value)
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    if value >> bits > 0:
        raise ValueError(f"{name} must be below 2**{bits}, not {value}")
    return value


def optional(lowest: int, name: str, value: int | None) -> int | None:
    """Like `at_least`, for an argument that may be None."""
    return None if value is None else at_least(lowest, name, value)


def fragment_id(value: int) -> int:
    """`value`, if a fragment could have it as its id."""
    return at_least(0, "a fragment id", value, bits=32)


def name_list(name: str, values: Iterable[str]) -> list[str]:
    """`values` as a list. One str is refused, since each letter would count as a value."""
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list, not a str")
    return list(values)
