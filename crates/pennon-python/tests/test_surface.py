"""docs/pylance.md lists every public name of the installed pylance, and says the truth of each.

Run this file as a program to write the page's tables anew.
"""

import enum
import importlib
import inspect
import pkgutil
from pathlib import Path

import lance
import pytest

pytestmark = pytest.mark.pennon_only

PAGE = Path(__file__).parents[3] / "docs" / "pylance.md"
START = "## Modules\n"
HEAD = ["| in | supported | not supported |", "| --- | --- | --- |"]
# pylance's native module and its test settings.
INTERNAL = {"lance", "conftest"}


def optional_module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return None


def public_names(module):
    """Its `__all__`, or else the classes and functions defined in it or in a private module."""
    if hasattr(module, "__all__"):
        return set(module.__all__)
    homes = (module.__name__, "lance._", "lance.lance", "builtins", "_lib")
    return {
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (inspect.isclass(value) or inspect.isroutine(value))
        and (value.__module__ or "").startswith(homes)
    }


def members(kind):
    """Attributes, fields and keys, less those of the built-in class that it extends."""
    names = {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}
    if issubclass(kind, dict):
        return set(kind.__annotations__)
    if issubclass(kind, enum.Enum):
        return set(kind.__members__)
    if issubclass(kind, BaseException):
        names -= set(dir(OSError))
    return {name for name in names if not name.startswith("_")}


def only_refuses(value):
    function = value.fget if isinstance(value, property) else value
    return inspect.isfunction(function) and function.__annotations__.get("return") == "NoReturn"


def row(title, names, offered):
    cells = [
        sorted(part, key=lambda n: (n.lower(), n)) for part in (names & offered, names - offered)
    ]
    listed = [", ".join(f"`{name}`" for name in cell) for cell in cells]
    return f"| `{title}` | {listed[0]} | {listed[1]} |"


def class_rows(title, theirs, ours):
    offered = {name for name in members(ours) if not only_refuses(getattr(ours, name, None))}
    if names := members(theirs):
        yield row(title, names, offered)
    for name in sorted(names & offered):
        if inspect.isclass(inner := getattr(theirs, name, None)):
            yield from class_rows(f"{title}.{name}", inner, getattr(ours, name))


def tables():
    found = sorted(each.name for each in pkgutil.iter_modules(lance.__path__))
    paths = ["", *(f".{name}" for name in found if name[0] != "_" and name not in INTERNAL)]
    modules, absent, classes = [], [], {}
    for path in paths:
        ours = optional_module(f"pennon{path}")
        if ours is None:
            absent.append(f"`lance{path}`")
            continue
        theirs = importlib.import_module(f"lance{path}")
        names = public_names(theirs)
        modules.append(row(f"lance{path}", names, set(dir(ours))))
        for name in names & set(dir(ours)):
            if inspect.isclass(kind := getattr(theirs, name)):
                classes[name] = list(class_rows(name, kind, getattr(ours, name)))
    lines = [START, *HEAD, *modules, "", "Nothing in these modules is supported:", ""]
    lines += [", ".join(absent) + ".", "", "## Classes", "", *HEAD]
    return "\n".join(lines + [line for name in sorted(classes) for line in classes[name]]) + "\n"


def test_the_page_is_true():
    stated = START + PAGE.read_text().partition(START)[2]
    assert stated.splitlines() == tables().splitlines(), f"run {__file__} to bring it up to date"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(START)[0] + tables())
