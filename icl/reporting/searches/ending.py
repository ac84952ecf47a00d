"""A search's result in sentences, for the terminal and the page alike."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from icl.reporting.text.quantities import amount, count, listing, number, roughly, with_interval
from icl.storage.search_result import Difference, PartResult, SearchResult
from icl.tasks.agreement import AGREEMENT
from icl.tasks.measure import Measure
from icl.types import Outcome

_BASELINES = {"own": "your own examples", "draws": "random draws"}
_REASONS = {
    "variable": "kept: it has a variable",
    "keep": "kept: prompt.keep",
    "missed": "kept: missed once others were cut",
    "without": "not sent",
}


class Ending(NamedTuple):
    answer: list[str]
    remarks: list[str]
    export: str  # what the exported prompt is called


def ending_of(result: SearchResult) -> Ending:
    is_confirmed = result.outcome is Outcome.CONFIRMED
    if result.verb == "trim":
        answer, remarks = list(_trimmed(result)), list(_trim_remarks(result))
    else:
        answer, remarks = list(_picked(result)), []
    if result.unknown:
        remarks.append(
            f"{count(result.unknown, 'question')} had an answer under only one of the two prompts, "
            "and counted against the new one."
        )
    if result.is_sampled:
        remarks.append(
            "The model samples, so some answers change by themselves. At temperature 0, far fewer "
            "questions decide."
        )
    if result.look > 1:
        remarks.append(
            f"This is look {result.look} at the questions kept aside, so it is stricter."
        )
    remarks += [result.caveat] if result.caveat else []
    unconfirmed = "The best set, unconfirmed" if result.baseline == "draws" else "Unchanged"
    return Ending(answer, remarks, "Your prompt" if is_confirmed else unconfirmed)


def measure_of(result: SearchResult) -> Measure:
    return Measure(**result.measure.model_dump())


def difference_in_words(found: Difference, result: SearchResult) -> str:
    if found.difference is None:
        return ""
    if found.low is None or found.high is None:
        return number(found.difference, measure_of(result), "+")
    return with_interval(found.difference, (found.low, found.high), measure_of(result), "+")


def fate_of(part: PartResult) -> str:
    return _REASONS[part.reason] if part.reason else "kept" if part.kept else "cut"


def _trimmed(result: SearchResult) -> Iterator[str]:
    margin, label = amount(result.margin, measure_of(result)), result.measure.label
    if result.outcome is Outcome.CONFIRMED:
        cut = [part for part in result.parts if fate_of(part) == "cut"]
        before, after = result.tokens_before, result.tokens_after
        yield (
            f"Cut {len(cut)} of {len(result.parts)} parts: {1 - after / before:.0%} fewer tokens "
            f"({before:,} to {after:,})."
        )
        claim = f"{label[:1].upper()}{label[1:]} is less than {margin} lower"
        if measure_of(result) == AGREEMENT:
            claim = f"Fewer than {result.margin:g}% of the answers change"
            if result.baseline == "again":
                claim += ", beyond those that the model changes by itself"
        aside = f"on {count(result.questions or 0, 'question')} kept aside"
        if _has_gained(result):
            claim = f"It scored higher {aside}: {difference_in_words(result, result)} in {label}"
            yield f"{claim}. A loss of {margin} is ruled out (95%)."
        else:
            yield f"{claim} (95%, {aside})."
    elif result.outcome is Outcome.NOTHING_TO_GAIN:
        yield f"Nothing to cut: each part that could go was shown to help {label}."
    elif result.cuts:
        yield "No shorter prompt was confirmed."
        yield _failure(result)
    else:
        yield "No shorter prompt was confirmed."
        yield (
            f"No cut kept {label} well within {margin} in the search, though not every part was "
            "shown to help. A wider report.margin, or more questions, may find one."
        )


def _has_gained(result: SearchResult) -> bool:
    return (result.low or 0) > 0 and measure_of(result) != AGREEMENT


def _trim_remarks(result: SearchResult) -> Iterator[str]:
    if measure_of(result) == AGREEMENT:
        yield "By agreement, a part “helps” if it changes answers, for better or for worse."
    if result.outcome is not Outcome.CONFIRMED:
        return
    if not _has_gained(result):
        yield f"The measured difference is {difference_in_words(result, result)}."
    if missed := [part.part for part in result.parts if part.reason == "missed"]:
        yield f"{_parts(missed).capitalize()} did little alone, but mattered once others were cut."
    if not result.cuts[-1].passed:
        yield f"A bolder cut was not confirmed. {_failure(result)}"
    if unused := [
        part.part for part in result.parts if fate_of(part) == "cut" and not part.changed
    ]:
        yield (
            f"{_parts(unused).capitalize()} changed no answer when left out alone, but may on "
            f"other inputs. To spare a rule for rare cases: 'prompt.keep=[{unused[0]}]'."
        )


def _failure(result: SearchResult) -> str:
    failed, margin = result.cuts[-1], amount(result.margin, measure_of(result))
    text = (
        f"Without {_parts(failed.parts)}, {result.measure.label} changed by "
        f"{difference_in_words(failed, result)} on {count(failed.questions or 0, 'question')} kept "
        f"aside, which does not rule out a loss of {margin}."
    )
    if result.more_questions is None:
        return f"{text} More questions alone are unlikely to confirm it; a wider report.margin may."
    if not result.more_questions:
        return f"{text} The file has enough questions to decide it, with a higher max_requests."
    return f"{text} About {roughly(result.more_questions)} more questions would decide it."


def _picked(result: SearchResult) -> Iterator[str]:
    measure, baseline = measure_of(result), _BASELINES[result.baseline]
    sets = (
        f"{len(result.candidates):,} sets of {count(len(result.demonstrations), 'demonstration')}"
    )
    if result.outcome is Outcome.NOTHING_TO_GAIN:
        yield (
            f"Nothing to gain: {sets} differ by less than {amount(result.margin, measure)} of "
            f"{measure.label}."
        )
        rest = "Your own examples will do" if result.baseline == "own" else "Any draw will do"
        yield f"{rest}. The search stopped after {result.requests:,} answers."
        return
    is_confirmed = result.outcome is Outcome.CONFIRMED
    yield f"The best of {sets} {'beats' if is_confirmed else 'was not shown to beat'} {baseline}."
    if result.scores and result.difference is not None:
        own, other = (number(score, measure) for score in result.scores)
        yield (
            f"Its {measure.label} is {own} against {other}: {difference_in_words(result, result)} "
            f"(95%, on {count(result.questions or 0, 'question')} that the search never saw)."
        )
    is_slight = result.high is not None and result.high < result.margin
    # Lost answers count against the winner, so with any the interval does not bound its gain.
    if is_slight and not (is_confirmed or result.unknown):
        yield f"So it gains less than the margin, and {baseline} will do."


def _parts(numbers: Iterable[int]) -> str:
    names = list(map(str, numbers))
    return f"part{'s' if names[1:] else ''} {listing(names)}"
