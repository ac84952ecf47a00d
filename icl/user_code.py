"""A fingerprint of a user's class or function, which changes when what it runs is edited.

It covers the definition and all that it names, followed through the user's own modules. So a new
comment, or an edit of a perturbation in the same file, leaves a backend's answers standing.
"""

import ast
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from icl.hashing import fingerprint

_INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_INSTALLED.append(f"{Path(__file__).parent}{os.sep}")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def users_file(module: object) -> Path | None:
    """The module's source, unless it is icl's, Python's or an installed library's."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not (isinstance(file, str) and file.endswith(".py")):
        return None
    is_installed = file.startswith(tuple(_INSTALLED)) or "-packages" in file
    return None if is_installed else Path(file).absolute()


def users_modules_behind(modules: Iterable[ModuleType]) -> dict[str, Path]:
    """The files of these modules and of all the user's that they import, by module name."""
    found: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module.__name__ in (*found, "__main__") or not (path := users_file(module)):
            continue
        found[module.__name__] = path
        waiting += imported_by(module, path)
    return found


def imported_by(module: ModuleType, path: Path) -> Iterator[ModuleType]:
    """The user's modules that its file names, and then its package."""
    with suppress(OSError, SyntaxError):
        tree = ast.parse(path.read_bytes())
        names = _used_by(tree)
        yield from (m for node in ast.walk(tree) for m, _ in _imported(node, module, names))
    yield from filter(None, [sys.modules.get(module.__name__.rpartition(".")[0])])


def code_fingerprint(definition: Any) -> str | None:
    """None for icl's own code, whose changes the stored formats account for."""
    definition = inspect.unwrap(definition)
    if not hasattr(definition, "__qualname__"):  # an object that can be called
        definition = type(definition)
    return _of_definition(definition)


def binding_fingerprint(target: str, value: Any) -> str | None:
    """Of the statements that give a dotted name this value, which `code_fingerprint` cannot find.

    The value may be a lambda, an object, or what a decorator or a factory has returned. None for a
    function that is defined under its own name.
    """
    home = sys.modules.get(getattr(value, "__module__", ""))
    if getattr(home, getattr(value, "__qualname__", ""), None) is value:
        return None
    parts = target.replace(":", ".").split(".")
    for end in range(len(parts) - 1, 0, -1):
        if module := sys.modules.get(".".join(parts[:end])):
            return _of_binding(module, parts[end]) if _has_source(module) else None
    return None


@lru_cache(maxsize=256)  # here and below, since an edit does not change what was imported
def _of_binding(module: ModuleType, name: str) -> str:
    return _of_name(module, name)


@lru_cache(maxsize=256)
def _of_definition(definition: Any) -> str | None:
    home = str(definition.__module__)
    if home.partition(".")[0] == "icl":
        return None
    module, name = sys.modules.get(home), definition.__qualname__.partition(".")[0]
    if module and _has_source(module):
        return _of_name(module, name)
    return fingerprint(name, list(_sources_in_memory(definition)))


def _has_source(module: ModuleType) -> bool:
    return module.__name__ != "__main__" and str(getattr(module, "__file__", "")).endswith(".py")


def _of_name(module: ModuleType, name: str) -> str:
    return fingerprint(list(dict.fromkeys(_reached(module, {name}, set()))))


def _reached(module: ModuleType, names: set[str], seen: set[tuple[str, int]]) -> Iterator[str]:
    """The module's statements that make these names, and those that make what they use."""
    try:
        statements = list(enumerate(ast.parse(Path(str(module.__file__)).read_bytes()).body))
    except (OSError, SyntaxError):  # it is being edited, so it is not what was imported
        yield module.__name__
        return
    wanted, chosen = {*names, "*"}, dict[int, ast.stmt]()  # `import *` may make any name
    while new := {
        place: statement
        for place, statement in statements
        if place not in chosen and not wanted.isdisjoint(_made_by(statement))
    }:
        chosen |= new
        wanted.update(name for statement in new.values() for name in _used_by(statement))
    for place, statement in sorted(chosen.items()):
        if (module.__name__, place) not in seen and not _is_import(statement):
            seen.add((module.__name__, place))
            yield ast.unparse(_without_docstrings(statement))
    for node in (node for statement in chosen.values() for node in ast.walk(statement)):
        for other, taken in _imported(node, module, wanted):
            if (mark := (f"{other.__name__} {sorted(taken)}", -1)) not in seen:
                seen.add(mark)
                yield from _reached(other, taken, seen)


def _made_by(statement: ast.stmt) -> set[str]:
    """What it defines or imports. Any other statement may change whatever it names."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.If) and "__name__" in _used_by(statement.test):
        return set()  # it runs only where the module is a script
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {name for target in targets for name in _used_by(target)}
    return _used_by(statement)


def _used_by(node: ast.AST) -> set[str]:
    names = set()
    for each in ast.walk(node):
        match each:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                names.add(name)
            case ast.alias():
                names.add(each.asname or each.name.partition(".")[0])
            case ast.FunctionDef() | ast.ClassDef():
                names.add(each.name)
    return names


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _imported(
    node: ast.AST, module: ModuleType, wanted: set[str]
) -> Iterator[tuple[ModuleType, set[str]]]:
    """The user's modules that an import names, each with the names that may be used of it."""
    homes: list[tuple[str, set[str]]] = []
    if isinstance(node, ast.Import):
        homes = [(each.name, wanted) for each in node.names]
    elif isinstance(node, ast.ImportFrom):
        dotted = "." * node.level + (node.module or "")
        try:
            home = importlib.util.resolve_name(dotted, module.__package__)
        except ImportError:  # as it did for the module, which has another import to fall back on
            return
        used = {each.name for each in node.names if (each.asname or each.name) in wanted}
        used = wanted if "*" in used else used
        homes = [(home, used), *((f"{home}.{name}", wanted) for name in sorted(used))]
    for name, taken in homes:
        if (other := _users_module(name)) and taken:
            yield other, taken


def _users_module(name: str) -> ModuleType | None:
    """It need not have been imported yet, as where a method imports it on first use."""
    module = sys.modules.get(name)
    if module is None and (spec := _spec_of(name)):
        module = ModuleType(name)
        module.__file__ = spec.origin
        module.__package__ = name if spec.submodule_search_locations else name.rpartition(".")[0]
    return module if users_file(module) else None


def _spec_of(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, this imports none of the packages that the module lies in."""
    parent, _, own = name.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name)
    if parent in sys.modules:
        folders = getattr(sys.modules[parent], "__path__", None)
    else:
        folders = getattr(_spec_of(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(own, list(folders)) if folders else None


def _without_docstrings(statement: ast.stmt) -> ast.stmt:
    for node in ast.walk(statement):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return statement


def _sources_in_memory(definition: Any) -> Iterator[str]:
    """Of code in a notebook, only its functions' text can be had."""
    for part in vars(definition).values() if isinstance(definition, type) else [definition]:
        with suppress(OSError, TypeError):
            yield inspect.getsource(part)
