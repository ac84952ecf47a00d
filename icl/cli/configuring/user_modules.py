"""Finding the modules that a user's `_target_` names, as they are now."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from omegaconf import DictConfig

from icl.cells.trust import is_guarded
from icl.hashing import fingerprint
from icl.user_code import imported_by, users_file

_SEEN = "__icl_source__"  # on a user's module: a fingerprint of its file, when icl last used it


def config_dirs(hydra_config: DictConfig) -> list[Path]:
    sources = hydra_config.runtime.config_sources
    own = (Path(s.path) for s in sources if s.schema == "file" and s.provider != "main")
    return list(dict.fromkeys(own))


def allow_imports(folders: Iterable[Path]) -> None:
    """Let a `_target_` name a module in these folders."""
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


@contextmanager
def importing_from(folders: Sequence[Path]) -> Iterator[None]:
    """In a process that outlives a sweep, such as a notebook, edited modules are imported anew."""
    places = [folder.absolute() for folder in folders if not is_guarded.get()]
    _forget_outdated(places)
    before = list(sys.path)
    allow_imports(places)
    try:
        yield
    finally:
        for module, path in _users_modules():
            if module.__name__ not in ("__main__", "__mp_main__"):
                vars(module).setdefault(_SEEN, _source(path))
        sys.path[:] = before


def _forget_outdated(places: Sequence[Path]) -> None:
    seen = [(module, path) for module, path in _users_modules() if _SEEN in vars(module)]
    outdated = set()
    for module, path in seen:
        namesakes = (place / f"{module.__name__}.py" for place in places)
        is_shadowed = next((other for other in namesakes if other.exists()), path) != path
        if is_shadowed or vars(module)[_SEEN] != _source(path):
            outdated.add(path.parent)
            # Python trusts its compiled copy after an edit of the same size in the same second.
            Path(getattr(module, "__cached__", None) or path.with_suffix(".pyc")).unlink(True)
    # Its neighbours may hold names from it, and so may whatever imports one of these.
    new, gone = {module.__name__ for module, path in seen if path.parent in outdated}, set[str]()
    while new:
        gone |= new
        new = {m.__name__ for m, path in seen if m.__name__ not in gone and _imports(m, path, new)}
    for name in gone:
        package, _, own = name.rpartition(".")
        # `from package import own` would find it there.
        if package not in gone and package in sys.modules:
            vars(sys.modules[package]).pop(own, None)
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def _imports(module: ModuleType, path: Path, names: Set[str]) -> bool:
    """Most files need not be parsed to tell."""
    text = module.__name__.encode() + (path.read_bytes() if path.exists() else b"")
    is_named = any(name.rpartition(".")[2].encode() in text for name in names)
    return is_named and any(other.__name__ in names for other in imported_by(module, path))


def _users_modules() -> Iterator[tuple[ModuleType, Path]]:
    for module in list(sys.modules.values()):
        if path := users_file(module):
            yield module, path


def _source(path: Path) -> str:
    return fingerprint(path.read_bytes().hex() if path.exists() else None)
