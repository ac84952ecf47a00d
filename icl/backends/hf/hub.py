"""A checkpoint's small files: its configuration and its revision. No weights are read."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from icl.errors import ModelError
from icl.hashing import fingerprint

_CHECKPOINT_SUFFIXES = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja", ".py"}


def resolve_revision(name: str, revision: str | None) -> str:
    """The commit that a hub name points to, or a fingerprint of a local folder's files."""
    folder = Path(name)
    if not folder.is_dir():
        return _commit(name, revision)
    files = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_SUFFIXES)
    return fingerprint([(path.name, _digest(path, path.stat().st_ctime_ns)) for path in files])


@cache
def load_config(name: str, revision: str, trust_remote_code: bool) -> Any:
    from transformers import AutoConfig

    with explained(name):
        return AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=trust_remote_code
        )


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Silence transformers' notes and bars, and turn its loading errors into one message."""
    from huggingface_hub import errors
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except errors.GatedRepoError as error:
        raise ModelError(
            f"The model {name} is gated. Accept its terms on the hub, then run: hf auth login"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"The model {name} has no such model.revision.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(
            f"model.name={name} is neither a folder nor a model on the Hugging Face hub. "
            "Check its spelling; a private model needs: hf auth login"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise ModelError(
            f"The model {name} is not downloaded, and the Hugging Face hub did not give it. "
            "Check the name and the network, or set model.name to a folder."
        ) from error
    except (OSError, ValueError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise ModelError(
                f"The model {name} needs code from its repository. "
                "If you trust that code, add model.trust_remote_code=true."
            ) from error
        raise ModelError(f"The model {name} cannot be loaded: {error}") from error


@cache
def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    with explained(name):
        # The hub's cache keeps each file under snapshots/<commit>/, and answers offline too.
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@cache
def _digest(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
