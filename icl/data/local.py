"""Datasets on this machine: the user's files, and the bundled sample."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from icl.data.readers.files import read_examples, training_sheet
from icl.data.source import Source, Splits, full_path
from icl.errors import require
from icl.types import Normalization, added_setting

_PATHS = ("eval", "train", "eval_answers", "train_answers")


@dataclass(frozen=True, kw_only=True)
class Files(Source):
    eval: str | None = None
    train: str | None = None
    eval_answers: str | None = added_setting(None)
    train_answers: str | None = added_setting(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.eval), "dataset=file needs the file of questions: dataset.eval=PATH.")
        require(
            bool(self.train) or not self.train_answers,
            "dataset.train_answers needs the file of their questions: dataset.train=PATH.",
        )

    def files(self) -> list[Path]:
        return list(self._paths().values())

    def read(self) -> Splits:
        paths = self._paths()
        questions = read_examples(paths["eval"], self, self.use_context, paths.get("eval_answers"))
        path, answers = paths.get("train", paths["eval"]), paths.get("train_answers")
        # `sheet` names the evaluated sheet, and that of a training file too if this is another.
        is_free = self.sheet is None or paths.get("train") == paths["eval"]
        options = replace(self, answers_apart=bool(answers), needs_answers=True)
        sheet = training_sheet(path, options) if is_free else None
        if sheet is None and not self.train:
            return None, questions
        options = replace(options, sheet=sheet or self.sheet)
        pool = read_examples(path, options, self.use_context, answers)
        if sheet:
            pool.notes += (f"{pool.name}: the demonstrations are those of sheet {sheet!r}.",)
        return pool, questions

    def real_name(self) -> str:
        return Path(str(self.eval)).name

    def settings(self) -> dict[str, Any]:
        return super().settings() | {key: str(path) for key, path in self._paths().items()}

    def _paths(self) -> dict[str, Path]:
        return {key: full_path(name) for key in _PATHS if (name := getattr(self, key))}


@dataclass(frozen=True, kw_only=True)
class Sample(Source):
    """Small, model-written, and easy enough for GPT-2."""

    kind: Literal["open_book", "closed_book", "large", "choice", "reasoning", "long_answer"] = (
        "open_book"
    )

    def files(self) -> list[Path]:
        folder = Path(__file__).parent.parent / "assets" / "sample" / self.kind
        return [folder / "eval.jsonl", folder / "train.jsonl"]

    def read(self) -> Splits:
        return read_files(self)

    def official_normalization(self) -> Normalization:
        return "squad"

    def real_name(self) -> str:
        return f"sample_{self.kind}"

    def origin(self) -> str:
        return f"icl/assets/sample/{self.kind}"


def read_files(source: Source) -> Splits:
    """Read a source's evaluation file, and then its training file if it has one."""
    path, *training = source.files()
    questions = read_examples(path, source, source.use_context)
    labelled = replace(source, needs_answers=True)
    return read_examples(training[0], labelled, source.use_context) if training else None, questions
