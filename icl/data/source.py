"""What every option of the `dataset` group shares."""

import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from icl.data.encoding import decode
from icl.data.examples import Examples
from icl.data.files import file_stamp, read_bytes
from icl.data.labels import Labels
from icl.data.options import ReadOptions, Shape
from icl.data.splits import hold_out, passages_in_order, without_overlap
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.text import is_unspaced, unspaced_share
from icl.types import Dataset, Example, Normalization, added_setting, defining_fields

log = logging.getLogger(__name__)

Splits = tuple[list[Example] | None, list[Example]]


@dataclass(frozen=True, kw_only=True)
class Source(ReadOptions, ABC):
    """Where a dataset comes from. A new kind needs only `read` and `real_name`."""

    label: str | None = field(default=None, compare=False)
    language: str = "en"
    use_context: bool = True
    exclude: tuple[str | int, ...] | str = ()
    no_answer: str = "unanswerable"
    holdout: float = 0.2
    normalization: Normalization | None = added_setting(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "language", language_code(self.language))
        if not isinstance(self.exclude, str):
            object.__setattr__(self, "exclude", tuple(self.exclude))
        require(0 < self.holdout < 1, f"dataset.holdout is {self.holdout}. Give a share like 0.2.")
        is_one_line = self.no_answer.strip().splitlines() == [self.no_answer]
        require(is_one_line, "dataset.no_answer must be one line of text, such as unanswerable.")

    @abstractmethod
    def read(self) -> Splits:
        """The training examples (None to hold some out) and the evaluation examples."""

    @abstractmethod
    def real_name(self) -> str:
        """The name that tables show where there is no label."""

    def files(self) -> list[Path]:
        """The local files that `read` opens."""
        return []

    def official_normalization(self) -> Normalization | None:
        """The rules of a known dataset's own script. None leaves it to the layout of the rows."""
        return None

    def origin(self) -> str:
        """Where the data is really read from, whatever its label."""
        return ", ".join(map(str, self.files())) or self.real_name()

    def load(self, shape: Shape = Shape.SHORT_ANSWER) -> Dataset:
        """The dataset. It is read once per process, and again if one of its files changes."""
        stamps = tuple((path, file_stamp(path)) for path in self.files())
        return _load(replace(self, shape=shape), self.label, self._excluded(), stamps)

    def settings(self) -> dict[str, Any]:
        """What defines the cell, as plain JSON values. Options left unset are left out."""
        settings = defining_fields(self) | {"exclude": list(self._excluded())}
        del settings["shape"]  # it follows from the task, which is part of the cell
        if isinstance(self.labels, Labels):
            settings["labels"] = [f"{value}={word}" for value, word in self.labels.items()]
        return {key: value for key, value in settings.items() if value is not None}

    def _excluded(self) -> tuple[str, ...]:
        ids: Sequence[str | int] = self.exclude
        if isinstance(self.exclude, str):
            path = full_path(self.exclude)
            require(
                os.path.isfile(path),
                f"dataset.exclude names no file: {path}. For ids, write dataset.exclude=[ID,ID].",
            )
            ids = decode(read_bytes(path), str(path)).splitlines()
        return tuple(sorted({str(each).strip() for each in ids} - {""}))


def language_code(language: object) -> str:
    """`zh-CN`, `ZH` and `zh_Hans` are all `zh`."""
    found = re.fullmatch(r"([a-z]{2,3})([-_][\w-]+)?", str(language).strip().lower())
    if found is None:
        raise UserError(
            f"The language {language!r} is not a code such as en, de or zh-CN. "
            "In YAML, put quotes around Norwegian's 'no'."
        )
    return found[1]


def full_path(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))


@lru_cache(maxsize=16)
def _load(source: Source, label: str | None, excluded: tuple[str, ...], _stamps: object) -> Dataset:
    name = label or source.real_name()
    pool, questions = source.read()
    by_layout = questions.normalization if isinstance(questions, Examples) else "general"
    if pool is None:
        pool, questions = hold_out(questions, source.holdout)
    questions = [question for passage in passages_in_order(questions) for question in passage]
    if not source.use_context:
        require(
            all(question.question for question in questions),
            f"{name} has documents and no questions, so dataset.use_context=false leaves nothing "
            "to ask. Remove that setting.",
        )
        pool, questions = _closed_book(pool), _closed_book(questions)
    # Before `exclude`, so that leaving a question out does not change the demonstrations.
    pool = without_overlap(pool, questions, source.language)
    has_unanswerable = not all(each.answers for part in (pool, questions) for each in part)
    questions = _without(excluded, questions, name)
    open_book = questions[0].context is not None
    require(
        not pool or (pool[0].context is not None) == open_book,
        f"In {name}, only the {'evaluation' if open_book else 'training'} data has passages. "
        "Give them to both, or ask without: dataset.use_context=false.",
    )
    warn_if_unspaced(questions, name, source.language)
    return Dataset(
        name=name,
        pool=pool,
        questions=questions,
        fingerprint=fingerprint(_content(pool), _content(questions)),
        open_book=open_book,
        language=source.language,
        no_answer=source.no_answer if has_unanswerable else None,
        normalization=source.normalization or source.official_normalization() or by_layout,
    )


def _without(excluded: tuple[str, ...], questions: list[Example], name: str) -> list[Example]:
    ids = set(excluded)
    if unknown := sorted(ids.difference(question.id for question in questions)):
        log.warning("dataset.exclude: %s has no evaluation question %.200s", name, unknown)
    kept = [question for question in questions if question.id not in ids]
    require(bool(kept), f"dataset.exclude leaves {name} no questions. Exclude fewer.")
    return kept


def _closed_book(examples: list[Example]) -> list[Example]:
    return [each if each.context is None else replace(each, context=None) for each in examples]


def warn_if_unspaced(questions: list[Example], name: str, language: str) -> None:
    sample = "".join(each.question + "".join(each.answers) for each in questions[:500])
    if not is_unspaced(language) and unspaced_share(sample) > 0.2:
        log.warning(
            "%s is written without spaces, so the rules for '%s' take a whole phrase for one "
            "word, in F1 and in perturbations. Set dataset.language to zh, ja or th.",
            *(name, language),
        )


def _content(examples: list[Example]) -> list[str]:
    """Fingerprints of a thousand examples each, so that a large pool is never copied whole."""
    chunks = (examples[start : start + 1000] for start in range(0, len(examples), 1000))
    return [fingerprint(list(map(_parts, chunk))) for chunk in chunks]


def _parts(example: Example) -> tuple[object, ...]:
    """Choices and a rationale count only where present, so short answers keep their fingerprint."""
    parts = example.id, example.question, example.answers, example.context
    extras = example.choices, example.rationale
    return parts + extras if any(extras) else parts
