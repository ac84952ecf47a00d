"""`icl-judge FILE judge=...`: how often a judge agrees with labels of your own."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from icl.errors import UserError, did_you_mean, explain, require
from icl.reporting.console import show_table, stderr, stdout

if TYPE_CHECKING:
    from icl.data.rows.examples import Examples

_USUAL_LABEL_COLUMNS = ("acceptable", "correct", "judgement", "judgment", "label")
_LABELS = dict.fromkeys(["true", "yes", "y", "1", "1.0", "correct", "right"], True)
_LABELS |= dict.fromkeys(["false", "no", "n", "0", "0.0", "incorrect", "wrong"], False)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="icl-judge", description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="rows with a question, its answers, a prediction and your label")
    add("overrides", nargs="+", metavar="judge=...", help="as for icl; also cache_dir, max_cost")
    add("--prediction-column", metavar="NAME", default="prediction")
    add("--label-column", metavar="NAME", help=f"default: {', '.join(_USUAL_LABEL_COLUMNS)}")
    try:
        _run(parser.parse_intermixed_args(argv))
    except (UserError, OSError) as error:
        stderr.print(f"Error: {explain(error)}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(arguments: argparse.Namespace) -> None:
    from icl.backends.purse import Purse
    from icl.cells.building import settings_of
    from icl.cells.judging.asking import JudgeAsker
    from icl.cli.configuring.composing import Composer, hydra_session
    from icl.cli.configuring.forms import as_typed
    from icl.data.readers.files import read_examples
    from icl.data.rows.options import ReadOptions
    from icl.stats.raters import against_labels
    from icl.storage.cache import PredictionCache
    from icl.sweep import terminal
    from icl.tasks.short_answer import score
    from icl.types import Dataset, Failure

    terminal.show_warnings()
    with hydra_session([]):
        settings = settings_of(Composer().spec(as_typed(arguments.overrides)))
    if (judge := settings.judge) is None:
        raise UserError("Name the judge, as in judge=openai judge.name=NAME.")
    examples = read_examples(arguments.file, ReadOptions(needs_answers=judge.rubric is None))
    predictions = _column(examples, [arguments.prediction_column], "--prediction-column")
    names = [arguments.label_column] if arguments.label_column else _USUAL_LABEL_COLUMNS
    labels = _labels(examples, _column(examples, names, "--label-column"))

    dataset = Dataset(examples.name, [], examples, "", False, "en", None)
    pairs = list(zip(examples, predictions, strict=True))
    cases = [judge.case(example, dataset, prediction) for example, prediction in pairs]
    judge.check(settings.max_cost)
    purse = Purse() if settings.max_cost is None else Purse(settings.max_cost)
    with PredictionCache(settings.cache_dir) as cache, terminal.bar("Judging", 1) as advance:
        rulings = JudgeAsker.of(judge, cache, purse).rulings(cases, advance)
    verdicts = [rulings[case].verdict for case in cases]
    failures = [each.reason for each in verdicts if isinstance(each, Failure)]
    require(not failures, f"The judge failed on {len(failures)} answers: {''.join(failures[:1])}.")

    raters = {judge.facts.name: [each is True for each in verdicts]}
    if examples.is_labelled:
        rules = examples.normalization
        raters["exact match"] = [bool(score(p, x, rules=rules)["em"]) for x, p in pairs]
    questions = [example.question or example.id for example in examples]
    rows = []
    for name, said in raters.items():
        found = against_labels(said, labels, questions)
        low, high = found.agreement.interval
        agreement = f"{found.agreement.mean:.1f} [{low:.1f}, {high:.1f}]"
        rows.append([name, agreement, f"{found.kappa:.2f}", f"{100 * sum(said) / len(said):.1f}"])
    title = f"{examples.name}: {len(labels):,} answers to {len(set(questions)):,} questions"
    show_table(title, ["", "agreement [95%]", "Cohen's kappa", "called right"], rows)
    stdout.print(f"Your labels call {100 * sum(labels) / len(labels):.1f}% of them right.")


def _column(examples: "Examples", names: Sequence[str], flag: str) -> list[str]:
    columns = {name.strip().casefold(): name for each in examples for name in each.columns}
    if (
        found := next((columns[x.casefold()] for x in names if x.casefold() in columns), None)
    ) is None:
        raise UserError(
            f"{examples.name} has no column '{names[0]}'. Name yours with {flag}. "
            f"{did_you_mean(names[0], columns.values())}"
        )
    return [each.fields.get(found, "").strip() for each in examples]


def _labels(examples: "Examples", texts: Sequence[str]) -> list[bool]:
    for example, text in zip(examples, texts, strict=True):
        require(
            text.casefold() in _LABELS,
            f"{examples.name}, question {example.id}: the label {text!r:.40} is neither true nor "
            "false. Write true, yes or 1, and false, no or 0.",
        )
    return [_LABELS[text.casefold()] for text in texts]


if __name__ == "__main__":
    sys.exit(main())
