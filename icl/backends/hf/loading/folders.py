"""The files of a checkpoint: which can change an answer, and whether they are whole."""

import hashlib
import json
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any, NamedTuple

from icl.backends.hf.loading.kept import keep, recall
from icl.errors import ModelError
from icl.hashing import fingerprint

WEIGHTS = re.compile(r"(?!adapter_|optimizer)(.*\.safetensors|pytorch_model.*\.bin)")
ADAPTER_WEIGHTS = re.compile(r"adapter_model\.(safetensors|bin)")
TOKENIZER = re.compile(r"(tokenizer.*|tekken|.*vocab.*|.*merges.*)\.(json|txt)|.*\.model")
_SETTINGS = re.compile(
    r"(config|generation_config|adapter_config|special_tokens_map|added_tokens|chat_template"
    r"|.*\.index)\.json|.*\.jinja"
)
# What torch.compile, DistributedDataParallel, FSDP and activation checkpointing add to a key.
WRAPPERS = (
    r"_orig_mod\.",
    r"_fsdp_wrapped_module\.",
    r"_checkpoint_wrapped_module\.",
    r"^module\.",
)
WRAPPER = re.compile("|".join(WRAPPERS))
_SUFFIXES_OF_V1 = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja", ".py"}
_MOST_GUESSES = 4096
_WORTH_KEEPING = 2**24  # bytes
_SETTLED = 5 * 10**9  # nanoseconds


class _Stamp(NamedTuple):
    """It changes whenever the file does, and so ends what is remembered of the file."""

    changed: int
    status_changed: int
    size: int
    inode: int


def can_change_answers(name: str, runs_code: bool = True) -> bool:
    kinds = (WEIGHTS, ADAPTER_WEIGHTS, TOKENIZER, _SETTINGS)
    return any(kind.fullmatch(name) for kind in kinds) or (runs_code and name.endswith(".py"))


def deciding_files(folder: Path) -> list[Path]:
    """Python files count only if a configuration names code of its own."""
    configs = (folder / name for name in ("config.json", "tokenizer_config.json"))
    runs_code = any(path.is_file() and b'"auto_map"' in path.read_bytes() for path in configs)
    files = (path for path in folder.iterdir() if not path.name.startswith("._"))  # macOS's notes
    return sorted(path for path in files if can_change_answers(path.name, runs_code))


def folder_revision(folder: Path) -> str:
    return _fingerprint(deciding_files(folder))


def former_revisions(folder: Path) -> Iterator[str]:
    """What version 0.1 may have stored for these same weights, configuration and tokenizer.

    It fingerprinted notes and training logs too, and some of today's may have come since.
    """
    deciding = deciding_files(folder)
    others = [p for p in folder.iterdir() if p.suffix in _SUFFIXES_OF_V1 and p not in deciding]
    subsets = chain.from_iterable(combinations(others, n) for n in range(len(others), 0, -1))
    return (_fingerprint([*deciding, *subset]) for subset in islice(subsets, _MOST_GUESSES))


def require_whole(folder: Path) -> None:
    """Refuse a folder whose copying has not finished, before it is taken for a new model."""
    files = deciding_files(folder)
    for path in files:
        if not _is_whole(path, _stamp(path)):
            raise ModelError(
                f"{path} is cut short or damaged. If it is still being copied, wait; "
                "else copy it again (in a git clone: git lfs pull)."
            )
    indexes = [path for path in files if path.name.endswith(".index.json")]
    shards = [set(json.loads(path.read_bytes()).get("weight_map", {}).values()) for path in indexes]
    missing = [sorted(name for name in each if not (folder / name).exists()) for each in shards]
    is_single = any(path.name in ("model.safetensors", "pytorch_model.bin") for path in files)
    if missing and all(missing) and not is_single:
        raise ModelError(f"{folder} lacks {missing[0][0]}, which its index names. Copy it there.")


def has_wrapped_keys(folder: Path) -> bool:
    weights = (path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin"))
    files = set(deciding_files(folder)).intersection(weights)
    return any(_has_wrapped_keys(path, _stamp(path)) for path in files)


def _fingerprint(files: Iterable[Path]) -> str:
    return fingerprint([(path.name, _digest(path, _stamp(path))) for path in sorted(files)])


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    # On Windows, st_ctime is when the file was made.
    changed = max(status.st_ctime_ns, status.st_mtime_ns)
    return _Stamp(changed, status.st_ctime_ns, status.st_size, status.st_ino)


@cache
def _digest(path: Path, stamp: _Stamp) -> str:
    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return _read_once("digests", path, stamp, read)


def _read_once(kind: str, path: Path, stamp: _Stamp, read: Callable[[], str]) -> str:
    """Weights take seconds to read. A file that is new may still change within its clock's tick."""
    if stamp.size < _WORTH_KEEPING or time.time_ns() - stamp.changed < _SETTLED:
        return read()
    key = str(path.resolve()), stamp
    if (found := recall(kind, key)) is None:
        found = read()
        if _stamp(path) == stamp:
            keep(kind, key, found)
    return found


@cache
def _is_whole(path: Path, stamp: object) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")  # checks the header against the file's size
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".bin":
            with path.open("rb") as file:  # torch.save writes a zip file, and once wrote a pickle
                return file.read(1) == b"\x80" or zipfile.is_zipfile(file)
    except (SafetensorError, ValueError):
        return False
    return True


@cache
def _has_wrapped_keys(path: Path, stamp: _Stamp) -> bool:
    names = _read_once("weight-names", path, stamp, lambda: "\n".join(_weight_names(path)))
    return any(map(WRAPPER.search, names.splitlines()))


def _weight_names(path: Path) -> Iterable[str]:
    if path.suffix == ".safetensors":
        from safetensors import safe_open

        file: Any = safe_open(path, "numpy")
        return list(file.keys())
    import torch

    return list(torch.load(path, map_location="meta", weights_only=True))
