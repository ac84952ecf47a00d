"""`icl-score DATA PREDICTIONS`: the scores of any system's answers."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from icl.data.readers.encoding import decode
from icl.data.readers.files import read_bytes, read_examples
from icl.data.readers.json_files import json_values
from icl.data.rows.conventions import USUAL_NAMES
from icl.data.rows.examples import Examples
from icl.data.rows.options import ReadOptions
from icl.data.source import language_code
from icl.errors import UserError, require
from icl.reporting.console import printable
from icl.tasks.catalogue import TASKS
from icl.tasks.measure import Answer, Measure
from icl.tasks.task import Task
from icl.types import AnswerForm, Completion, Dataset, Normalization, Shape

log = logging.getLogger(__name__)

_PREDICTION = ("prediction", "prediction_text")  # the second is Hugging Face's, for SQuAD
_TABLES = {".csv", ".tsv", ".xlsx", ".parquet"}


def read_predictions(path: Path, examples: Examples) -> dict[str, str | None]:
    """Answers by id, from `{id: answer}`, rows with `id` and `prediction`, or a list of answers."""
    predictions: dict[str, str | None] = {}
    is_table = not _TABLES.isdisjoint(map(str.lower, path.suffixes))
    text = "" if is_table else decode(read_bytes(path), str(path))
    for where, value in _table_rows(path) if is_table else json_values(text, str(path)):
        for key, answer in _pairs(where, value, examples):
            require(key not in predictions, f"{where}: the id {key!r} is used twice. Keep one.")
            require(isinstance(answer, str | None), f"{where}: the answer to {key!r} is not text.")
            predictions[key] = answer
    unlabelled = set(examples.all_ids).difference(example.id for example in examples)
    return {key: answer for key, answer in predictions.items() if key not in unlabelled}


def _table_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """A blank cell is an empty answer."""
    needs = f"A table of predictions needs the columns id and {_PREDICTION[0]}."
    try:
        rows = read_examples(path, ReadOptions(question_column="id", needs_answers=False))
    except UserError as error:
        raise UserError(f"{str(error).partition('. ')[0].rstrip('.')}. {needs}") from None
    columns = {name.strip().lower(): name for name in rows[0].columns}
    column = next((columns[name] for name in (*_PREDICTION, "answer") if name in columns), None)
    require(column is not None, f"{path} has the columns {', '.join(columns.values())}. {needs}")
    for row in rows:
        yield str(path), {row.question: row.fields.get(str(column), "")}


def _pairs(where: str, value: Any, examples: Examples) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
        # Rows with no label are left out of the data, and the list may or may not cover them.
        ids = examples.all_ids if len(value) > len(examples) else [each.id for each in examples]
        require(
            len(value) == len(ids),
            f"{where}: a list needs one answer for each of the data's {len(examples)} questions, "
            f"in their order, and this has {len(value)}. For some of them, write {{id: answer}}.",
        )
        yield from zip(ids, value, strict=True)
        return
    for row in value if isinstance(value, list) else [value]:
        require(
            isinstance(row, dict),
            f"{where}: expected {{id: answer}}, a list of answers, or predictions.jsonl.",
        )
        if "id" in row and (name := next(filter(row.__contains__, _PREDICTION), None)):
            yield str(row["id"]), row[name]
        else:
            yield from row.items()


def score_predictions(
    task: Task, dataset: Dataset, predictions: Mapping[str, str | None], only_answered: bool = False
) -> dict[str, float]:
    """A question with no prediction, or a null one, is wrong unless `only_answered` is set."""
    by_id = {example.id: example for example in dataset.questions}
    if unknown := [key for key in predictions if key not in by_id]:
        raise UserError(
            f"{len(unknown)} of {len(predictions)} predictions have ids that the data lacks, such "
            f"as {unknown[0]!r}; the data's are like {dataset.questions[0].id!r}. Give the data "
            "file and the column options that the predictions were made with."
        )
    answers = [
        task.answer_given(text, by_id[key], dataset)
        for key, text in predictions.items()
        if text is not None
    ]
    require(bool(answers), "There are no predictions to score.")
    unanswered = [each for each in dataset.questions if predictions.get(each.id) is None]
    if unanswered:
        log.warning(
            "%d of %d questions have no prediction and %s.",
            *(len(unanswered), len(by_id)),
            "are not scored" if only_answered else "count as wrong. --only-answered skips them",
        )
    if lost := [each for each in answers if each.completion.text.strip() and not each.prediction]:
        log.warning(
            "%d of %d replies %s, such as that to %r. They count as wrong.",
            *(len(lost), len(answers)),
            "name no choice" if task.shape is Shape.CHOICE else "hold no answer",
            lost[0].example.id,
        )
    wrong = [] if only_answered else [Answer(q, dataset, "", Completion("")) for q in unanswered]
    excluded = len(predictions) - len(answers) if only_answered else 0
    return {
        **{measure.name: _mean(measure, answers, wrong) for measure in task.measures(dataset)},
        "n": len(answers) + len(wrong),
        "missing": len(unanswered) - excluded,
        "excluded": excluded,
    }


def _mean(measure: Measure, answers: Sequence[Answer], wrong: Sequence[Answer]) -> float:
    """The `wrong` are not scored, since an empty prediction is right where there is no answer."""
    if measure.pooled:
        return measure.mean([*answers, *wrong])
    return measure.mean(answers) * (len(answers) / (len(answers) + len(wrong)))


def _names(text: str) -> list[str]:
    """`a,b`, with or without the brackets of an override."""
    return text.strip("[]{}").split(",")


def _labels(text: str) -> list[str] | dict[str, str]:
    """`negative,positive` or `neg:bad,pos:good`."""
    items = _names(text)
    if not all(":" in item for item in items):
        return items
    return {label: word for label, _, word in (item.partition(":") for item in items)}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-score", description="Print a task's scores as JSON.")
    parser.add_argument("data", type=Path, help="any file that dataset=file reads")
    parser.add_argument(
        "predictions",
        type=Path,
        help="{id: text}, a list in the data's order, or rows of id and prediction (JSON or CSV)",
    )
    parser.add_argument("--task", choices=TASKS, default=Shape.SHORT_ANSWER.value)
    parser.add_argument("--language", default="en", help="whose rules score (default: en)")
    parser.add_argument(
        "--normalization",
        choices=get_args(Normalization),
        help="default: squad for SQuAD's layout, else general",
    )
    parser.add_argument(
        "--only-answered", action="store_true", help="do not count a missing prediction as wrong"
    )
    parser.add_argument("--no-answer", default="unanswerable", help="the text that abstains")
    for role in USUAL_NAMES:
        parser.add_argument(f"--{role}-column", metavar="NAME", help="default: its usual name")
    parser.add_argument("--labels", type=_labels, help="such as negative,positive for 0 and 1")
    parser.add_argument("--answer-is", choices=get_args(AnswerForm), help="how data names a choice")
    parser.add_argument("--list-separator", help="between the choices or answers in one cell")
    parser.add_argument("--columns", type=_names, help="their names, if the data has no header")
    parser.add_argument("--eval-answers", type=Path, metavar="FILE", help="one gold answer a line")
    parser.add_argument("--encoding", help="of the data, such as cp1251")
    parser.add_argument("--sheet", help="of a workbook")
    parser.add_argument("--skip-bad-rows", action="store_true", help="leave them out, and warn")
    return parser


class _AsFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _with_flags(record.getMessage())


def _with_flags(message: str) -> str:
    """The readers name their settings as `dataset.id_column`, which here is `--id-column`."""
    for name in ("language", "normalization", "eval_answers", *vars(ReadOptions())):
        message = message.replace(f"dataset.{name}", f"--{name.replace('_', '-')}")
    message = message.replace("task=", "--task=")
    return printable("icl-score: " + message.replace("--skip-bad-rows=true", "--skip-bad-rows"))


def _run(
    data: Path,
    predictions: Path,
    task: str,
    language: str,
    normalization: Normalization | None,
    no_answer: str,
    only_answered: bool,
    eval_answers: Path | None,
    **reading: Any,
) -> dict[str, float]:
    language, chosen = language_code(language), TASKS[task](name=task, budget=sys.maxsize)
    options = ReadOptions(shape=chosen.shape, **reading)
    examples = read_examples(data, options, answers=eval_answers)
    for note in examples.notes:
        print(_with_flags(note), file=sys.stderr)
    open_book, rules = examples[0].context is not None, normalization or examples.normalization
    dataset = Dataset(str(data), examples, examples, "", open_book, language, no_answer, rules)
    if chosen.shape is not Shape.REASONING:  # whose check is about demonstrations
        chosen.check(dataset)
    replies = read_predictions(predictions, examples)
    if isinstance(words := options.labels, Mapping):  # a reply may spell a label as the data does
        replies = {key: text and words.get(text, text) for key, text in replies.items()}
    return score_predictions(chosen, dataset, replies, only_answered)


def main(argv: Sequence[str] | None = None) -> None:
    given = vars(_parser().parse_args(argv))
    handler = logging.StreamHandler()
    handler.setFormatter(_AsFlags())
    logging.basicConfig(handlers=[handler])
    try:
        print(json.dumps(_run(**given)))
    except UserError as error:
        sys.exit(_with_flags(str(error)))


if __name__ == "__main__":
    main()
