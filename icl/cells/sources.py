"""A study's copy of the user's own modules and options, from which it can be run afresh."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from icl.cells.trust import foreign_targets
from icl.credentials import hidden, placeholders
from icl.storage.files import write_bytes
from icl.storage.manifest import Grid
from icl.user_code import users_modules_behind

SOURCES = "sources"  # a folder of the study, which can stand for --config-dir
# A name and the text that it is given, in Python or in YAML. Unquoted, Python's would be code.
_QUOTED = re.compile(r"""([\w-]+)["'\]]*\s*(?::\s*str\s*=|[:=,])\s*["']([^"'\n]+)["']""")
_UNQUOTED = re.compile(r"([\w-]+): +([^\s\"'#][^#\n]*)")


def keep_sources(grid: Grid) -> None:
    folder = grid.specs[0].output_dir / SOURCES
    for name, path in {**dict(_options(grid)), **dict(_modules(grid))}.items():
        copy = folder / name
        if not (copy.exists() and copy.samefile(path)):
            text = path.read_bytes().decode(errors="surrogateescape")
            text = _without_keys(text, is_yaml=path.suffix != ".py")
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


def _without_keys(text: str, is_yaml: bool) -> str:
    for name, value in (*_QUOTED.findall(text), *(_UNQUOTED.findall(text) if is_yaml else ())):
        for key, placeholder in placeholders(value.strip(), name).items():
            text = text.replace(key, placeholder)
    return hidden(text)
