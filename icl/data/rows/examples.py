"""Turn rows of any format into examples, or say which row is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from icl.data.rows.choices import Options, answer_form, as_chosen, as_lettered
from icl.data.rows.labels import Labels, no_label_marks
from icl.data.rows.options import RawRows, ReadOptions
from icl.data.rows.row_reader import RowReader
from icl.errors import UserError, require
from icl.types import Example, Normalization, Shape, Variables

_SKIP = "dataset.skip_bad_rows=true leaves such rows out."


class Examples(list[Example]):
    """A file's examples in its order, and what reading it has shown."""

    name = ""  # with which each note begins
    normalization: Normalization = "general"  # SQuAD's own layout brings SQuAD's rules
    notes: tuple[str, ...] = ()  # sentences on the columns that were read and the rows left out
    all_ids: Sequence[str] = ()  # in the file's order, with those of the rows that have no label
    variables = Variables()
    is_labelled = True


def to_examples(
    rows: RawRows, name: str, options: ReadOptions, *, need_passages: bool, is_table: bool = False
) -> Examples:
    reader = RowReader(options, is_table, need_passages)
    file = _File(name, options)
    for where, row in rows:
        try:
            file.add(where, *reader.read(row))
        except UserError as error:
            file.refuse(where, error)
    all_ids = [example.id for example in file.examples]
    if reader.unlabelled:
        file.forget_answers()
    elif options.shape is Shape.CHOICE:
        file.leave_out_unlabelled()
    file.name_labels()
    file.choose()
    require(bool(file.examples), file.faults[0] if file.faults else f"{name} holds no questions.")
    if file.faults:
        file.notes.append(f"left out {len(file.faults)} bad rows. The first is {file.faults[0]}")
    if need_passages:
        file.require_all_or_no_passages()
    found = Examples(file.examples)
    found.name = PurePath(name).name if PurePath(name).is_absolute() else name
    found.normalization = "squad" if reader.is_squad else "general"
    found.notes = tuple(f"{found.name}: {note}" for note in [*reader.notes(), *file.notes])
    found.all_ids = all_ids
    found.variables = reader.variables()
    found.is_labelled = not reader.unlabelled
    return found


class _File:
    """The steps that one row cannot decide, such as whether its answer 2 is a text or a place."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._labels = Labels(options.labels) if options.labels else None
        self._places: dict[str, str] = {}  # by id, where a later step may find a fault
        self._offered: dict[str, Options] = {}  # by id
        self._first_without_passage = ""
        self.examples: list[Example] = []
        self.faults: list[str] = []
        self.notes: list[str] = []

    def add(self, where: str, example: Example, options: Options | None) -> None:
        self.examples.append(example)
        if options:
            self._offered[example.id] = options
        if options or self._labels or self._options.shape is Shape.CHOICE:
            self._places[example.id] = where
        if example.context is None:
            self._first_without_passage = self._first_without_passage or where

    def refuse(self, where: str, error: UserError) -> None:
        hint = f" {_SKIP}" if self.examples else ""
        require(self._options.skip_bad_rows, f"{where}: {error}{hint}")
        self.faults.append(f"{where}: {error}")

    def forget_answers(self) -> None:
        """A score on the rows that happen to have an answer would pass for a score on all."""
        if labelled := sum(bool(example.answers) for example in self.examples):
            self.notes.append(
                f"only {labelled} of {len(self.examples)} rows have an answer, so all are asked "
                "and none is scored against its answer. To ask and score those alone, set "
                "dataset.skip_bad_rows=true."
            )
        self.examples = [replace(example, answers=()) for example in self.examples]

    def leave_out_unlabelled(self) -> None:
        marks = no_label_marks(self.examples, self._labels, has_options=bool(self._offered))

        def has_label(example: Example) -> bool:
            own = self._offered.get(example.id)
            return not (marks.difference(own.texts) if own else marks).issuperset(example.answers)

        if unlabelled := [each for each in self.examples if not has_label(each)]:
            self.examples = list(filter(has_label, self.examples))
            require(
                bool(self.examples),
                f"No row of {self._name} has a label, as in a test set whose labels are hidden. "
                "Use a part that has them, or give them with dataset.eval_answers=FILE.",
            )
            self.notes.append(unlabelled_note(unlabelled))

    def name_labels(self) -> None:
        if labels := self._labels:
            choices = labels.choices if self._options.shape is Shape.CHOICE else ()
            self._change(lambda each: replace(each, answers=labels.words(each), choices=choices))

    def choose(self) -> None:
        """Turn each answer into the option that it names."""
        if not self._offered:
            return
        own = ((self._offered.get(each.id), each.answers) for each in self.examples)
        asked = [(options, answers) for options, answers in own if options and not options.form]
        form = self._options.answer_is or answer_form(asked, self._name)
        is_reasoning = self._options.shape is Shape.REASONING

        def chosen(example: Example) -> Example:
            if (options := self._offered.get(example.id)) is None:
                require(is_reasoning, "it has no choices, and other rows have. Add them.")
                return example
            read = as_lettered if is_reasoning else as_chosen
            return read(example, options, options.form or form)

        self._change(chosen)

    def require_all_or_no_passages(self) -> None:
        kept = [example for example in self.examples if example.context is not None]
        if len(kept) in (0, len(self.examples)):
            return
        fault = (
            f"{len(self.examples) - len(kept)} of {len(self.examples)} rows have no passage, "
            f"first {self._first_without_passage}."
        )
        fix = f"Give each one, or ask all without: dataset.use_context=false. {_SKIP}"
        require(self._options.skip_bad_rows, f"{fault} {fix}")
        self.notes.append(f"{fault} They are left out.")
        self.examples = kept

    def _change(self, change: Callable[[Example], Example]) -> None:
        kept = []
        for example in self.examples:
            try:
                kept.append(change(example))
            except UserError as error:
                self.refuse(self._places.get(example.id, f"{self._name}, id {example.id}"), error)
        self.examples = kept


def unlabelled_note(unlabelled: Sequence[Example]) -> str:
    marks = sorted({repr(each.answers[0]) if each.answers else "blank" for each in unlabelled})
    rows = "1 row that has" if len(unlabelled) == 1 else f"{len(unlabelled)} rows that have"
    return f"left out {rows} no label ({', '.join(marks)})."
