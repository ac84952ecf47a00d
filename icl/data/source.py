"""What every option of the `dataset` group shares."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from icl.data.readers.encoding import decode
from icl.data.readers.files import file_stamp, read_bytes
from icl.data.rows.examples import Examples, unlabelled_note
from icl.data.rows.labels import Labels, no_label_marks
from icl.data.rows.options import ReadOptions
from icl.data.splits import hold_out, overlap, passages_in_order
from icl.data.variables import no_such_variable
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.types import (
    Dataset,
    Example,
    Normalization,
    Shape,
    Variables,
    added_setting,
    defining_fields,
)

Splits = tuple[list[Example] | None, list[Example]]
USUAL_HOLDOUT = 0.2


@dataclass(frozen=True, kw_only=True)
class Source(ReadOptions, ABC):
    """Where a dataset comes from. A new kind needs only `read` and `real_name`."""

    label: str | None = field(default=None, compare=False)
    language: str = "en"
    use_context: bool = True
    exclude: tuple[str | int, ...] | str = ()
    no_answer: str = "unanswerable"
    holdout: float | None = USUAL_HOLDOUT  # None leaves it to the plan, for a prompt file
    normalization: Normalization | None = added_setting(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "language", language_code(self.language))
        if not isinstance(self.exclude, str):
            object.__setattr__(self, "exclude", tuple(self.exclude))
        is_share = self.holdout is None or 0 <= self.holdout < 1
        require(is_share, f"dataset.holdout is {self.holdout}. Give a share like 0.2.")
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

    def load(self, shape: Shape = Shape.SHORT_ANSWER, needs_answers: bool = True) -> Dataset:
        """The dataset. It is read once per process, and again if one of its files changes."""
        stamps = tuple((path, file_stamp(path)) for path in self.files())
        source = replace(self, shape=shape, needs_answers=needs_answers)
        return _load(source, self.label, self._excluded(), stamps)

    def settings(self) -> dict[str, Any]:
        """What defines the cell, as plain JSON values. Options left unset are left out."""
        settings = defining_fields(self) | {"exclude": list(self._excluded())}
        del settings["shape"]  # it follows from the task, which is part of the cell
        # What counts is what the data makes of these.
        for key in ("variables", "possible_variables", "needs_answers"):
            settings.pop(key, None)
        if self.columns:
            settings["columns"] = list(self.columns)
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
            ids = decode(read_bytes(path), str(path), fix="Save it as UTF-8.").splitlines()
        return tuple(sorted({str(each).strip() for each in ids} - {""}))


def require_known_exclusions(loaded: Iterable[tuple[Source, Dataset]]) -> None:
    """Refuse a mistyped id. One list may serve several datasets, so it takes the whole grid."""
    pairs = {(source._excluded(), dataset) for source, dataset in loaded}
    unknown = {name for _, dataset in pairs for name in dataset.unknown_exclusions}
    for excluded, dataset in pairs:
        unknown -= set(excluded).difference(dataset.unknown_exclusions)
    for _, dataset in pairs:
        if wrong := sorted(unknown.intersection(dataset.unknown_exclusions)):
            ids = [question.id for question in dataset.questions]
            [like] = get_close_matches(wrong[0], ids[:10_000], n=1) or ids[:1]
            raise UserError(
                f"dataset.exclude: {dataset.name} has no evaluation question {wrong!r:.200}. "
                f"Its ids are like {like!r}. Correct the list, or remove what it lacks."
            )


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
    notes = _notes(questions, pool)
    variables = _variables(source, questions, pool, name)
    ids = questions.all_ids if isinstance(questions, Examples) else [q.id for q in questions]
    unknown = sorted(set(excluded).difference(ids))
    has_labels = source.shape is Shape.CHOICE and not any(each.choices for each in questions)
    is_labelled = not isinstance(questions, Examples) or questions.is_labelled
    if not is_labelled:
        pool = pool or []  # a row without an answer cannot be a demonstration
    elif has_labels:
        pool, questions = _labelled(pool, questions, name, notes)
    if pool is None:
        share = USUAL_HOLDOUT if source.holdout is None else source.holdout
        pool, questions = hold_out(questions, share, has_labels) if share else ([], questions)
    questions = [question for passage in passages_in_order(questions) for question in passage]
    if not source.use_context:
        require(
            all(question.question for question in questions),
            f"{name} has documents and no questions, so dataset.use_context=false leaves nothing "
            "to ask. Remove that setting.",
        )
        pool, questions = _closed_book(pool), _closed_book(questions)
    # Before `exclude`, so that leaving a question out does not change the demonstrations.
    has_choices = source.shape is Shape.CHOICE or any(each.choices for each in questions)
    if leaks := overlap(pool, questions, source.language, has_choices):
        notes.append(
            f"{name}: {len(leaks)} of the pool's {len(pool)} examples are also evaluation "
            f"questions, such as {(leaks[0].question or leaks[0].context or '')[:80]!r}. "
            "They are never used as demonstrations."
        )
        leaked = {leak.id for leak in leaks}
        pool = [example for example in pool if example.id not in leaked]
    labelled = (pool, questions) if is_labelled else (pool,)
    has_unanswerable = not all(each.answers for part in labelled for each in part)
    if held := sorted(set(excluded).difference(unknown, (each.id for each in questions))):
        notes.append(
            f"{name}: dataset.exclude names {held!r:.200}, which are not evaluated anyway."
        )
    questions = _without(excluded, questions, name)
    open_book = questions[0].context is not None
    require(
        not pool or (pool[0].context is not None) == open_book,
        f"In {name}, only the {'evaluation' if open_book else 'training'} data has passages. "
        "Give them to both, or ask without: dataset.use_context=false.",
    )
    return Dataset(
        name=name,
        pool=pool,
        questions=questions,
        fingerprint=fingerprint(_content(pool), _content(questions)),
        open_book=open_book,
        language=source.language,
        no_answer=source.no_answer if has_unanswerable else None,
        normalization=source.normalization or source.official_normalization() or by_layout,
        notes=tuple(notes),
        unknown_exclusions=tuple(unknown),
        variables=variables,
        is_labelled=is_labelled,
    )


def _variables(
    source: Source, questions: list[Example], pool: list[Example] | None, name: str
) -> Variables:
    if not isinstance(questions, Examples):  # a user's own source, whose examples have no row
        for unknown in sorted(set(source.variables) - {"question", "context", "choices"}):
            raise UserError(f"{name}: {no_such_variable(unknown, ['question', 'context'])}")
        return Variables()
    require(
        not isinstance(pool, Examples) or pool.variables.roles == questions.variables.roles,
        f"In {name}, the prompt's variables are other columns in the training data than in the "
        "evaluation data. Give both the same columns.",
    )
    return questions.variables


def _notes(questions: list[Example], pool: list[Example] | None) -> list[str]:
    """What reading has shown. Columns that both files share are listed once."""
    files = [part for part in (questions, pool) if isinstance(part, Examples)]
    notes = [note for file in files for note in file.notes]
    columns = {file.notes[0].removeprefix(file.name) for file in files}
    if len(files) == 2 and len(columns) == 1:
        names = " and ".join(dict.fromkeys(file.name for file in files))
        notes = [names + columns.pop(), *files[0].notes[1:], *files[1].notes[1:]]
    return notes


def _labelled(
    pool: list[Example] | None, questions: list[Example], name: str, notes: list[str]
) -> Splits:
    """One file alone may not show that -1 is no label: beside 0 and 1 it could be one."""
    examples = [*(pool or ()), *questions]
    marks = no_label_marks(examples) if pool else set()
    if pool and (unlabelled := [each for each in examples if marks.intersection(each.answers)]):
        notes.append(f"{name}: {unlabelled_note(unlabelled)}")
        pool, questions = (
            [each for each in part if marks.isdisjoint(each.answers)] for part in (pool, questions)
        )
    elif {answer for each in examples for answer in each.answers} == {"-1", "0", "1"}:
        notes.append(
            f"{name}: -1 is read as a label, beside 0 and 1. If it marks rows that have none, name "
            "the other two, as in dataset.labels=[no,yes]."
        )
    return pool, questions


def _without(excluded: tuple[str, ...], questions: list[Example], name: str) -> list[Example]:
    ids = set(excluded)
    kept = [question for question in questions if question.id not in ids]
    require(bool(kept), f"dataset.exclude leaves {name} no questions. Exclude fewer.")
    return kept


def _closed_book(examples: list[Example]) -> list[Example]:
    return [each if each.context is None else replace(each, context=None) for each in examples]


def _content(examples: list[Example]) -> list[str]:
    """Fingerprints of a thousand examples each, so that a large pool is never copied whole."""
    chunks = (examples[start : start + 1000] for start in range(0, len(examples), 1000))
    return [fingerprint(list(map(_parts, chunk))) for chunk in chunks]


def _parts(example: Example) -> tuple[object, ...]:
    """Choices and a rationale count only where present, so short answers keep their fingerprint."""
    parts = example.id, example.question, example.answers, example.context
    extras = example.choices, example.rationale
    return parts + extras if any(extras) else parts
