"""Where a checkpoint's files are, in a folder or on the hub, and in which version."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

from icl.backends.hf.loading import folders
from icl.errors import ModelError

ADAPTER_CONFIG = "adapter_config.json"
_CONFIGS = ("config.json", ADAPTER_CONFIG)


class Source(NamedTuple):
    name: str
    revision: str  # a commit on the hub, or the fingerprint of a folder's files

    @property
    def folder(self) -> Path | None:
        return Path(self.name) if Path(self.name).is_dir() else None

    def file(self, name: str) -> Path | None:
        """A small file, if there is one of that name."""
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        return _hub_file(self.name, name, self.revision)

    def holds(self, kind: re.Pattern[str]) -> bool:
        """Whether the folder has a file of this kind. Not for a source on the hub."""
        return any(kind.fullmatch(path.name) for path in folders.deciding_files(Path(self.name)))

    def has_tokenizer(self) -> bool:
        if self.folder:
            return self.holds(folders.TOKENIZER)
        names = ("tokenizer_config.json", "tokenizer.json", "vocab.json", "tokenizer.model")
        return any(self.file(name) for name in (*names, "spiece.model", "tekken.json"))

    def has_all(self, names: Iterable[str]) -> bool:
        """Whether each of these files is at hand, or known not to exist."""
        from huggingface_hub import errors

        try:
            for name in () if self.folder else names:
                _download(self.name, name, self.revision)
        except (errors.EntryNotFoundError, OSError):
            return False
        return True

    def answers_as(self, revision: object) -> bool:
        """Whether another revision differs only in files that cannot change an answer."""
        if revision == self.revision:
            return True
        if self.folder:
            return str(revision) in folders.former_revisions(self.folder)
        is_commit = re.fullmatch("[0-9a-f]{40}", str(revision))
        return bool(is_commit) and _commits_agree(self.name, self.revision, str(revision))


def locate(name: str, revision: str | None = None) -> Source:
    if not (folder := Path(name)).is_dir():
        return Source(name, _commit(name, revision))
    folders.require_whole(folder)
    return Source(name, folders.folder_revision(folder))


@cache
def load_config(source: Source, trust_remote_code: bool) -> Any:
    from transformers import AutoConfig

    silence_transformers()
    with explained(source.name):
        return AutoConfig.from_pretrained(
            source.name, revision=source.revision, trust_remote_code=trust_remote_code
        )


def silence_transformers() -> None:
    """Its notes and bars would stand between ours."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the errors of loading into one message."""
    from huggingface_hub import errors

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
            f"{name} is neither a folder nor a model on the Hugging Face hub. "
            "Check its spelling; a private model needs: hf auth login"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise ModelError(
            f"The model {name} is not downloaded, and the Hugging Face hub did not give it. "
            "Check the name and the network, or set model.name to a folder."
        ) from error
    except (OSError, ValueError, ImportError, UnpicklingError) as error:
        if "trust_remote_code" in str(error):
            raise ModelError(
                f"The model {name} needs code from its repository. "
                "If you trust that code, add model.trust_remote_code=true."
            ) from error
        raise ModelError(f"The model {name} cannot be loaded: {error}") from error


@cache
def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    with explained(name):
        for first in (*_CONFIGS, "tokenizer_config.json"):
            try:
                # The hub's cache keeps each file under snapshots/<commit>/, and answers offline.
                return Path(hf_hub_download(name, first, revision=revision)).parent.name
            except errors.EntryNotFoundError as error:
                missing = error
        raise missing


@cache
def _hub_file(name: str, file: str, commit: str) -> Path | None:
    from huggingface_hub import errors

    with explained(name), suppress(errors.EntryNotFoundError):
        return _download(name, file, commit)
    return None


def _download(name: str, file: str, commit: str) -> Path | None:
    """None if the commit lacks the file. Raises if the hub does not say."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    # A download would ask the hub again for a file that this commit is known to lack.
    if try_to_load_from_cache(name, file, revision=commit) is _CACHED_NO_EXIST:
        return None
    try:
        return Path(hf_hub_download(name, file, revision=commit))
    except (errors.EntryNotFoundError, OSError) as error:
        # A mirror's plain 404 arrives as the cause of another error.
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(each is not None and each.status_code == 404 for each in responses):
            return None
        raise


@cache
def _commits_agree(name: str, first: str, second: str) -> bool:
    """By the hub's lists of content hashes; without the hub, by the two downloaded copies."""
    from huggingface_hub import HfApi, try_to_load_from_cache

    def hashes(commit: str) -> dict[str, str | None]:
        files = HfApi().list_repo_tree(name, revision=commit)
        deciding = (file for file in files if folders.can_change_answers(file.path))
        return {file.path: getattr(file, "blob_id", None) for file in deciding}

    def downloaded(commit: str) -> str | None:
        found = (try_to_load_from_cache(name, f, revision=commit) for f in _CONFIGS)
        folder = next((Path(path).parent for path in found if isinstance(path, str)), None)
        if folder and any(path.suffix in (".safetensors", ".bin") for path in folder.iterdir()):
            return folders.folder_revision(folder)
        return None

    try:
        return hashes(first) == hashes(second)
    except Exception:  # the hub's client passes on the errors of whichever HTTP library it uses
        return (ours := downloaded(first)) is not None and ours == downloaded(second)
