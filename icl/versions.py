"""The versions of what ran a study."""

import platform
import subprocess
import tomllib
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("icl", "torch", "transformers", "tokenizers", "openai", "datasets", "sentencex")
_CHECKOUT = Path(__file__).parent.parent


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    # A checkout need not be installed, and what is installed may be another icl.
    with suppress(OSError, KeyError, tomllib.TOMLDecodeError, subprocess.SubprocessError):
        project = tomllib.loads((_CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
        if project["name"] == "icl":
            found["icl"] = project["version"]
            found |= {"icl_commit": _commit()} if (_CHECKOUT / ".git").exists() else {}
    return found


def _commit() -> str:
    """With "-dirty" after it if a file has changed since."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    done = subprocess.run(command, cwd=_CHECKOUT, capture_output=True, text=True, check=True)
    return done.stdout.strip()
