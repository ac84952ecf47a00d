"""Turn rows of any format into examples, or say which row is wrong."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from icl.data.choices import Options, answer_form
from icl.data.options import RawRows, ReadOptions
from icl.data.row_reader import RowReader
from icl.errors import UserError, require
from icl.types import Example, Normalization

log = logging.getLogger(__name__)

_SKIP = "dataset.skip_bad_rows=true leaves such rows out."


class Examples(list[Example]):
    """A file's examples in its order, and what reading it has shown."""

    normalization: Normalization = "general"  # SQuAD's own layout brings SQuAD's rules
    notes: tuple[str, ...] = ()  # sentences on the columns that were read and the rows left out


def to_examples(
    rows: RawRows, name: str, options: ReadOptions, *, need_passages: bool, is_table: bool = False
) -> Examples:
    reader = RowReader(name, options, is_table, need_passages)
    examples: list[Example] = []
    offered: dict[str, tuple[str, Options]] = {}  # by id: where the row stands, and its options
    faults: list[str] = []
    first_without_passage = None
    for where, row in rows:
        try:
            example, choices = reader.read(row)
        except UserError as error:
            hint = f" {_SKIP}" if examples else ""
            require(options.skip_bad_rows, f"{where}: {error}{hint}")
            faults.append(f"{where}: {error}")
            continue
        examples.append(example)
        if choices:
            offered[example.id] = where, choices
        if example.context is None:
            first_without_passage = first_without_passage or where
    if offered:
        examples, more_faults = _with_choices(examples, offered, name, options)
        faults += more_faults
    require(bool(examples), faults[0] if faults else f"{name} holds no questions.")
    if faults:
        log.warning("Left out %d bad rows. The first is %s", len(faults), faults[0])
    if need_passages and first_without_passage:
        if reader.has_only_blank_passages():
            log.warning("%s: every passage is blank, so the questions are closed-book.", name)
        examples = _all_or_no_passages(examples, first_without_passage, options)
    found = Examples(examples)
    found.normalization = "squad" if reader.is_squad else "general"
    return found


def _with_choices(
    examples: Sequence[Example],
    offered: dict[str, tuple[str, Options]],
    name: str,
    options: ReadOptions,
) -> tuple[list[Example], list[str]]:
    """The examples with their answers as the texts of their choices, and the rows' faults."""
    asked = [(offered[each.id][1], each.answers) for each in examples if each.id in offered]
    form = options.answer_is or answer_form(asked, name)
    kept, faults = [], []
    for example in examples:
        where, choices = offered.get(example.id, (f"{name}, id {example.id}", None))
        try:
            if choices is None:
                raise UserError("it has no choices, and other rows have. Add them.")
            answers = choices.right(example.answers, form)
        except UserError as error:
            require(options.skip_bad_rows, f"{where}: {error} {_SKIP}")
            faults.append(f"{where}: {error}")
        else:
            texts = tuple(dict.fromkeys(filter(None, choices.texts)))
            listed = () if choices.texts == texts else choices.texts
            kept.append(replace(example, answers=answers, choices=texts, listed=listed))
    return kept, faults


def _all_or_no_passages(examples: list[Example], where: str, options: ReadOptions) -> list[Example]:
    kept = [example for example in examples if example.context is not None]
    if len(kept) in (0, len(examples)):
        return examples
    fault = f"{len(examples) - len(kept)} of {len(examples)} rows have no passage, first {where}."
    fix = f"Give each one, or ask all without: dataset.use_context=false. {_SKIP}"
    require(options.skip_bad_rows, f"{fault} {fix}")
    log.warning("%s They are left out.", fault)
    return kept
