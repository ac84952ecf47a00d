"""The final answer of a worked solution, and whether two answers are the same."""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

from icl.tasks.extraction import unwrapped

_LONGEST_NUMBER = 200  # a model that loops can write more digits than Python will parse
_DIGITS = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
_DECIMAL = rf"{_DIGITS}(?:[eE][-+]?\d{{1,2}}(?!\w))?"
# A minus right after a word, a number or a bracket is a hyphen or a subtraction.
_NUMBER = re.compile(rf"(?:(?<![\w)%])-[$€£]?)?{_DECIMAL}(?:/{_DECIMAL})?")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}")
_LATEX_THOUSANDS = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3})")
_MARKS = tuple(
    re.compile(mark, re.IGNORECASE)
    for mark in (
        # Markdown has headings like this too, so it must hold a bare number or end the text.
        r"(?<!#)####(?!#) *([^\w\n]*\d[\d,./]*[^\w\n]*(?=\n)|[^\n]+(?=\s*\Z))",
        r"(\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})",
        r"(<answer>(?s:.*?)</answer>)",
        r"(?:the (?:final |correct )?answer is\b|final answer\**:)[:*\s]*([^\n]+)",
    )
)


def final_answer(text: str, is_number: bool, takes_last: bool, own_mark: str = "") -> str:
    """What follows `####`, stands in `\\boxed{}` or follows "the answer is", in that order.

    Without such a mark it is the last number, or the last line where no number is wanted.
    Where a mark recurs, `takes_last` says which counts. `own_mark` is one more, tried last.
    """
    for marked in _marked(text, takes_last, own_mark):
        if not is_number:
            return _trimmed(marked)
        # In "3 + 4 = 7 apples" the answer comes after the equals sign.
        sentence = re.split(r"\.\s", marked)[0]
        if numbers := _numbers(sentence.rpartition("=")[2]):
            return numbers[0]
    candidates = _numbers(text) if is_number else text.strip().splitlines()
    return _trimmed(candidates[-1]) if candidates else ""


def has_finished_answer(text: str, own_mark: str = "") -> bool:
    """Whether the text marks an answer, and goes on past the end of it."""
    finished = re.match(r"(?s).*(?:\n|[.。]\s|</answer>)|", text)
    return any(
        m.strip(":") for m in _marked(finished[0] if finished else "", False, own_mark)
    ) or bool(_MARKS[1].search(text))


def value_of(answer: str) -> Fraction | None:
    """The number that the whole answer is, such as "$1,000.50" or "3/4". Else None."""
    bare = _without_latex(answer).strip().removesuffix(".").strip("$€£% ")
    if len(bare) > _LONGEST_NUMBER or not _NUMBER.fullmatch(bare):
        return None
    top, _, bottom = re.sub(r"[$€£,]", "", bare).partition("/")
    divisor = Fraction(bottom or 1)
    return Fraction(top) / divisor if divisor else None


def is_same_answer(prediction: str, gold: str) -> bool:
    """Numbers are compared as numbers, and text whatever its case, spaces and outer brackets."""
    if (value := value_of(gold)) is not None:
        return value_of(prediction) == value
    return bool(prediction) and _comparable(prediction) == _comparable(gold)


def _marked(text: str, takes_last: bool, own_mark: str) -> Iterator[str]:
    own = [re.compile(rf"{re.escape(own_mark)}\s*([^\n]+)", re.IGNORECASE)] if own_mark else []
    for mark in (*_MARKS, *own):
        found = mark.findall(text)
        yield from map(unwrapped, reversed(found) if takes_last else found)


def _numbers(text: str) -> list[str]:
    return [re.sub(r"[$€£]", "", number) for number in _NUMBER.findall(_without_latex(text))]


def _without_latex(text: str) -> str:
    text = _LATEX_THOUSANDS.sub(",", text.replace("−", "-").replace("\\$", "$"))
    return _LATEX_FRACTION.sub(r"\1/\2", text.replace("\\%", "%"))


def _trimmed(answer: str) -> str:
    return answer.strip().rstrip(".。").strip("*$ ").rstrip(".。")


def _comparable(answer: str) -> str:
    folded = unicodedata.normalize("NFC", _trimmed(answer).casefold())
    return re.sub(r"\A\((\w)\)\Z", r"\1", "".join(folded.split()))
