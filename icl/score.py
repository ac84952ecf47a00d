"""`icl-score DATA PREDICTIONS`: exact match and F1 of any system's answers."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from icl.data import ReadOptions, language_code, read_examples
from icl.data.encoding import decode
from icl.data.files import read_bytes
from icl.data.json_files import json_values
from icl.data.options import USUAL_NAMES
from icl.data.source import warn_if_unspaced
from icl.errors import UserError, require
from icl.tasks.short_answer import score
from icl.types import Example

log = logging.getLogger(__name__)


def read_predictions(path: Path) -> dict[str, str | None]:
    """Answers by id, from `{id: answer}` or from rows with `id` and `prediction`."""
    predictions: dict[str, str | None] = {}
    for where, value in json_values(decode(read_bytes(path), str(path)), str(path)):
        for key, answer in _pairs(where, value):
            require(key not in predictions, f"{where}: the id {key!r} is used twice. Keep one.")
            require(isinstance(answer, str | None), f"{where}: the answer to {key!r} is not text.")
            predictions[key] = answer
    return predictions


def _pairs(where: str, value: Any) -> Iterator[tuple[str, Any]]:
    for row in value if isinstance(value, list) else [value]:
        require(isinstance(row, dict), f"{where}: expected {{id: answer}} or predictions.jsonl.")
        if "id" in row and "prediction" in row:
            yield str(row["id"]), row["prediction"]
        else:
            yield from row.items()


def score_predictions(
    examples: Sequence[Example],
    predictions: Mapping[str, str | None],
    language: str,
    no_answer: str,
) -> dict[str, float]:
    by_id = {example.id: example for example in examples}
    if unknown := [key for key in predictions if key not in by_id]:
        raise UserError(
            f"{len(unknown)} of {len(predictions)} predictions have ids that the data lacks, such "
            f"as {unknown[0]!r}; the data's are like {examples[0].id!r}. Give the data file and "
            "the column options that the predictions were made with."
        )
    scores = [
        score(answer, by_id[key], language, no_answer)
        for key, answer in predictions.items()
        if answer is not None
    ]
    require(bool(scores), "There are no predictions to score.")
    if missing := len(examples) - len(predictions):
        log.warning(
            "%d of %d questions have no prediction and are not scored.", missing, len(by_id)
        )
    return {
        "em": 100 * fmean(each["em"] for each in scores),
        "f1": 100 * fmean(each["f1"] for each in scores),
        "n": len(scores),
        "missing": missing,
        "excluded": len(predictions) - len(scores),
    }


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-score", description="Print EM and F1 as JSON.")
    parser.add_argument("data", type=Path, help="any file that dataset=file reads")
    parser.add_argument("predictions", type=Path, help="{id: answer}, or a predictions.jsonl")
    parser.add_argument("--language", default="en", help="whose rules score (default: en)")
    parser.add_argument("--no-answer", default="unanswerable", help="the text that abstains")
    for role in USUAL_NAMES:
        parser.add_argument(f"--{role}-column", metavar="NAME", help="default: its usual name")
    parser.add_argument("--encoding", help="of the data, such as cp1251")
    parser.add_argument("--sheet", help="of a workbook")
    parser.add_argument("--skip-bad-rows", action="store_true", help="leave them out, and warn")
    return parser


class _AsFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _with_flags(record.getMessage())


def _with_flags(message: str) -> str:
    """The readers name their settings as `dataset.id_column`, which here is `--id-column`."""
    for name in ("language", *vars(ReadOptions())):
        message = message.replace(f"dataset.{name}", f"--{name.replace('_', '-')}")
    return "icl-score: " + message.replace("--skip-bad-rows=true", "--skip-bad-rows")


def main(argv: Sequence[str] | None = None) -> None:
    given = vars(_parser().parse_args(argv))
    data, predictions = given.pop("data"), given.pop("predictions")
    language, no_answer = given.pop("language"), given.pop("no_answer")
    handler = logging.StreamHandler()
    handler.setFormatter(_AsFlags())
    logging.basicConfig(handlers=[handler])
    try:
        language = language_code(language)
        examples = read_examples(data, ReadOptions(**given))
        warn_if_unspaced(examples, str(data), language)
        result = score_predictions(examples, read_predictions(predictions), language, no_answer)
    except UserError as error:
        sys.exit(_with_flags(str(error)))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
