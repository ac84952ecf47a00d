"""Datasets from the Hugging Face hub."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icl.data.local import read_files
from icl.data.readers.arrow import dataset_rows
from icl.data.rows.examples import to_examples
from icl.data.source import Source, Splits, full_path
from icl.errors import UserError, require
from icl.types import Example, Normalization

# The branch of the hub's own conversion. It declares no configs, but has a folder for each.
_PARQUET_COPY = "refs/convert/parquet"
# By name, because a preset and dataset=hub with the same settings are one cell.
_PRESETS: dict[str, Normalization] = {
    "mandarjoshi/trivia_qa": "trivia_qa",
    "trivia_qa": "trivia_qa",
    "rajpurkar/squad": "squad",
    "rajpurkar/squad_v2": "squad",
    "google/xquad": "squad",
    "google-research-datasets/nq_open": "squad",
    "stanfordnlp/web_questions": "squad",
    "nyu-mll/glue": "squad",
    "CogComp/trec": "squad",
    "google-research-datasets/poem_sentiment": "squad",
    "allenai/ai2_arc": "squad",
    "openai/gsm8k": "squad",
    "allenai/scitldr": "squad",
}


@dataclass(frozen=True, kw_only=True)
class Hub(Source):
    name: str | None = None
    config: str | None = None  # "{language}" in it stands for the language's code
    revision: str | None = None
    train_split: str | None = "train"
    eval_split: str = "validation"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.name), "dataset=hub needs a name, as in dataset.name=rajpurkar/squad.")

    def real_name(self) -> str:
        return f"{self.name}/{self._config()}" if self.config else str(self.name)

    def official_normalization(self) -> Normalization | None:
        return _PRESETS.get(str(self.name))

    def origin(self) -> str:
        if self.files():
            return super().origin()
        return self.real_name() + (f"@{self.revision}" if self.revision else "")

    def read(self) -> Splits:
        questions = self._examples(self.eval_split)
        labelled = replace(self, needs_answers=True)
        return labelled._examples(self.train_split) if self.train_split else None, questions

    def _config(self) -> str | None:
        return self.config and self.config.replace("{language}", self.language)

    def _examples(self, split: str) -> list[Example]:
        table, name = self._download(split), f"{self.real_name()} ({split})"
        is_csv = table.info.builder_name == "csv"
        if is_csv:
            table = self._as_text(split, table)
        rows = dataset_rows(table, name, self)
        return to_examples(rows, name, self, need_passages=self.use_context, is_table=is_csv)

    def _as_text(self, split: str, guessed: Any) -> Any:
        """A CSV again, without the guessed types that turn 0028 into 28 and NA into a blank."""
        from datasets import BuilderConfig, Features, Value

        kinds = guessed.features
        texts = {name: Value("string") for name in kinds if isinstance(kinds[name], Value)}
        features, reading = Features(kinds | texts), {"na_filter": False}
        # Offline, `datasets` looks for this id, but online it would store the table under another.
        stored_as = BuilderConfig(self._config() or "default").create_config_id(reading, features)
        try:
            return self._download(split, features=features, config_id=stored_as, **reading)
        except UserError:  # and offline it takes no id
            return self._download(split, features=features, **reading)

    def _download(self, split: str, **reading: Any) -> Any:
        import datasets

        datasets.disable_progress_bars()
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # a line for every retry
        name, config = str(self.name), self._config()
        try:
            if self.revision == _PARQUET_COPY and config and config != "default":
                return datasets.load_dataset(_folder(name, config), split=split)
            return datasets.load_dataset(
                name, config, split=split, revision=self.revision, **reading
            )
        except Exception as error:  # the library has no one type for what can go wrong
            cause = " ".join(str(error).split())[:400] or type(error).__name__
            message = f"Cannot load the dataset {self.name}: {cause.rstrip('.')}. {_fix(error)}"
            raise UserError(message) from error


@dataclass(frozen=True, kw_only=True)
class HubOrFolder(Hub):
    """Read from `<data_dir>/<folder>/{train,eval}.*` where `data_dir` is set."""

    data_dir: str | None = None
    folder: str

    def files(self) -> list[Path]:
        if self.data_dir is None:
            return []
        folder = full_path(self.data_dir) / self.folder
        return [_only_file(folder, "eval"), _only_file(folder, "train")]

    def read(self) -> Splits:
        return super().read() if self.data_dir is None else read_files(self)

    def settings(self) -> dict[str, Any]:
        local = {} if self.data_dir is None else {"data_dir": str(full_path(self.data_dir))}
        return super().settings() | local


def _folder(name: str, config: str) -> str:
    """One config of the Parquet copy, on disk.

    `datasets` can fetch such a folder by itself, but cannot find it in its cache when offline.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not os.path.isdir(name):  # as in `datasets`, a folder of this name outranks the hub
        disable_progress_bars()
        name = snapshot_download(
            name, repo_type="dataset", revision=_PARQUET_COPY, allow_patterns=f"{config}/*"
        )
    folder = os.path.join(name, config)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"It has no config {config!r}, or that was never downloaded")
    return folder


def _only_file(folder: Path, stem: str) -> Path:
    found = sorted(folder.glob(f"{stem}.*")) or list(folder.glob(stem))
    require(
        len(found) == 1,
        f"data_dir needs exactly one file {folder / stem}.*, and there are "
        f"{[path.name for path in found] or 'none'}. Without data_dir the hub is used.",
    )
    return found[0]


def _fix(error: Exception) -> str:
    said = str(error).lower()
    if "save_to_disk" in said:
        return "Read such a folder with dataset=file dataset.eval=FOLDER."
    if "gated" in said:
        return "Accept its terms on the hub, then log in with `hf auth login` or set HF_TOKEN."
    if isinstance(error, ConnectionError) or "connect" in said:
        return "Check the network, HF_ENDPOINT and HF_HUB_OFFLINE, or use data_dir or dataset=file."
    if "unknown split" in said:
        return "Set dataset.eval_split and dataset.train_split (null holds out a share)."
    if "config" in said:
        return "Choose one with dataset.config."
    if "scripts" in said:
        return f"Remote code is never run. Try its Parquet copy: dataset.revision={_PARQUET_COPY}."
    return "Check dataset.name and dataset.revision; for a private dataset, set HF_TOKEN."
