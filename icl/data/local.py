"""Datasets on this machine: the user's files, and the bundled sample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from icl.data.files import read_examples
from icl.data.source import Source, Splits, full_path
from icl.errors import require
from icl.types import Normalization


@dataclass(frozen=True, kw_only=True)
class Files(Source):
    eval: str | None = None
    train: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.eval), "dataset=file needs the file of questions: dataset.eval=PATH.")

    def files(self) -> list[Path]:
        return [full_path(name) for name in (self.eval, self.train) if name]

    def read(self) -> Splits:
        return read_files(self)

    def real_name(self) -> str:
        return Path(str(self.eval)).name

    def settings(self) -> dict[str, Any]:
        paths = zip(("eval", "train"), map(str, self.files()), strict=False)
        return super().settings() | dict(paths)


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
    questions, *pool = (read_examples(path, source, source.use_context) for path in source.files())
    return pool[0] if pool else None, questions
