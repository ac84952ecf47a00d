"""A study's copy of the user's own modules and options, from which it can be run afresh."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from icl.cells.trust import foreign_targets
from icl.credentials import hidden_in_source
from icl.storage.files import write_bytes
from icl.storage.manifest import Grid
from icl.user_code import users_modules_behind

SOURCES = "sources"  # a folder of the study, which can stand for --config-dir
_IN_YAML = re.compile(r"""([\w-]+)["']?: +["']?([^\n"',}#]+)""")  # also in a comment


def keep_sources(grid: Grid) -> None:
    folder = grid.specs[0].output_dir / SOURCES
    for name, path in {**dict(_options(grid)), **dict(_modules(grid))}.items():
        copy = folder / name
        if not (copy.exists() and copy.samefile(path)):
            text = path.read_bytes().decode(errors="surrogateescape")
            named = _named_texts(text) if path.suffix == ".py" else _IN_YAML.findall(text)
            text = hidden_in_source(text, named)
            write_bytes(copy, [text.encode(errors="surrogateescape")])


def _modules(grid: Grid) -> Iterator[tuple[Path, Path]]:
    """Each by its place among the imports, and on the disk."""
    targets = {target for spec in grid.specs for target in foreign_targets(spec.config)}
    named = tuple(f"{target.replace(':', '.')}." for target in targets)
    loaded = dict(sys.modules)
    homes = (loaded[name] for name in loaded if any(x.startswith(f"{name}.") for x in named))
    for name, path in users_modules_behind(homes).items():
        packages = name.split(".")[: None if path.stem == "__init__" else -1]
        yield Path(*packages, path.name), path


def _options(grid: Grid) -> Iterator[tuple[Path, Path]]:
    """The YAML files in the groups' folders. A folder of options may hold much else."""
    typed = (text.lstrip("+~").partition("=")[0] for s in grid.specs for text in s.overrides)
    groups = {*grid.specs[0].config, "experiment", *typed}
    for folder in map(Path, reversed(grid.invocation.config_dirs)):
        for group in sorted(name for name in groups if name.replace("/", "").isidentifier()):
            paths = (folder / group).rglob("*.yaml")
            yield from ((path.relative_to(folder), path) for path in paths if path.is_file())


def _named_texts(source: str) -> Iterator[tuple[str, str]]:
    """Each string of a module, with every name that it is assigned or passed to."""
    for node in ast.walk(ast.parse(source.encode(errors="surrogateescape"))):
        for name, value in _bindings(node):
            texts = (each.value for each in ast.walk(value) if isinstance(each, ast.Constant))
            plain = ast.unparse(name).strip("'\"[]") if isinstance(name, ast.AST) else name
            yield from ((plain, text) for text in texts if isinstance(text, str))


def _bindings(node: ast.AST) -> list[tuple[ast.AST | str, ast.AST]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            return [(target, value) for target in targets]
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return [(target, value)]
        case ast.keyword(arg=str(name), value=value):
            return [(name, value)]
        case ast.Dict(keys=keys, values=values):
            return [(key, value) for key, value in zip(keys, values, strict=True) if key]
        case ast.Call(args=[ast.Constant() as name, value]):  # such as getenv(NAME, DEFAULT)
            return [(name, value)]
        case ast.arguments():
            pairs = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
            named = [*pairs, *zip(node.kwonlyargs, node.kw_defaults, strict=True)]
            return [(argument.arg, default) for argument, default in named if default]
    return []
