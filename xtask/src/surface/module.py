"""Prints the Python module's public names, and each parameter with its place and default."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

import pennon


def parameters(name: str, function: Any) -> Iterator[str]:
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for place, each in enumerate(it for it in found if it.name != "self"):
        if each.name.startswith("_"):
            continue
        star = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        where = "" if star or each.kind == each.KEYWORD_ONLY else f"#{place + 1} "
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name}({where}{star}{each.name}{'=…' if ' at 0x' in default else default})"


def members(name: str, kind: type) -> Iterator[str]:
    """Those that pennon defines, and not what a class inherits from another library."""
    ours = [it for it in kind.__mro__ if it.__module__.startswith("pennon")]
    fields = {key for it in ours for key in getattr(it, "__annotations__", {})}
    for key in sorted(fields | {key for it in ours for key in vars(it)}):
        if not key.startswith("_"):
            member = getattr(kind, key, None)
            is_field = dataclasses.is_dataclass(kind) and key in fields
            yield from describe(f"{name}.{key}", None if is_field else member)


def describe(name: str, value: Any) -> Iterator[str]:
    yield name
    if callable(value):
        yield from parameters(name, value)
    if inspect.isclass(value):
        yield from members(name, value)


def lines() -> Iterator[str]:
    below = [f"pennon.{it.name}" for it in pkgutil.iter_modules(pennon.__path__)]
    first_names: dict[int, str] = {}
    for path in ["pennon", *(it for it in below if "._" not in it)]:
        module = importlib.import_module(path)
        own = [key for key, it in vars(module).items() if getattr(it, "__module__", "") == path]
        for key in getattr(module, "__all__", own):
            name, value = f"{path}.{key}", getattr(module, key)
            if key.startswith("_"):
                continue
            if first_names.setdefault(id(value), name) == name:
                yield from describe(name, value)
            else:
                yield name


if __name__ == "__main__":
    print("\n".join(lines()))
