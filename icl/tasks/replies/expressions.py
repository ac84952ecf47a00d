"""The mathematics within a line of prose, such as the 2√3 of "2√3 cm, since x = 9"."""

import re
from dataclasses import dataclass
from itertools import pairwise

from icl.tasks.replies.same_answer import ANY_WAY, CURRENCY, SCALES, SYMBOL, TEXT, quantity_of
from icl.text import NUMERAL

_OPERATOR = r"\-+*/=<>^×÷±·≤≥≠≈"
_PROSE = rf"(?:[A-Za-z]|[^\x00-\x7f{_OPERATOR}°√∞∪∩π{CURRENCY}])"
_TOKEN = re.compile(
    r"\$(?!\s)[^$]++(?<!\s)\$(?!\d)|\\\((?:(?!\\[()]).)*+\\\)"  # a formula, and not two prices
    rf"|{TEXT}|\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+(?: [a-z]\b)?|\\."
    rf"|(?:{SYMBOL}|per ?cent)(?![A-Za-z])|{'|'.join(SCALES)}"
    # One letter is a variable where it touches a number or a bracket, or stands by an operator.
    rf"|(?:(?<=[\d(){{}}_{_OPERATOR}])|(?<=[{_OPERATOR}] ))[A-Za-zα-ω](?![A-Za-zα-ω'])"
    rf"|[A-Za-zα-ω](?=[(){{}}_]| ?[{_OPERATOR}]| ?\\(?!\())"
    rf"|(?P<prose>{_PROSE}+(?:\^\d)?|[.!?;:](?!\S))"
)
_REASON = re.compile(
    r"\b(?:since|because|as|so|when|where|which|if|for|with|given|after|by|from|but|not)\b"
    r"|[,;] ?[^\W\d]{2}|[.!?;:](?!\S)|[。—]"
)
_NUMBER = re.compile(
    # A minus right after a word, a number or a bracket is a hyphen or a subtraction.
    rf"(?:(?<![\w)%])-[{CURRENCY}]?)?{NUMERAL}(?:[eE][-+]?\d\d?(?!\w))?(?:/{NUMERAL})?"
)
_BEYOND_ARITHMETIC = re.compile(r"\\[a-z]|[√π^]|sqrt|\d[a-z]\b|\A\$?\(.*, .*\)")
_NO_ANSWER = re.compile(r"\Anot\b|[^\W\d]{3}[.!?]\s|。")  # if it comes before the first number
_ASIDE = re.compile(r"\A([^=(]*[\d%$]) \((?:[^a-z]*|.*=.*)\Z")  # "18 (9 + 9)", but not "2 (x + 1)"
_EQUALS = re.compile(r"(?<![<>!])=")
_ANOTHER_EQUATION = re.compile(r"=[^=]*?(?:,(?!\d)|\bor\b|\band\b)[^=,]*=")


@dataclass(frozen=True)
class _Stretch:
    """Mathematics between two words."""

    line: str
    start: int
    end: int

    @property
    def text(self) -> str:
        text = re.sub(r"\A(?:[\s,:;*_'\")\]>=]|- |\.(?!\d))+", "", self.line[self.start : self.end])
        text = text.rstrip(" \t\r,.:;*_'\"([/-!?")
        opened, closed = (sum(map(text.count, brackets)) for brackets in ("([", ")]"))
        if opened == closed:
            return text
        return text.removesuffix(")") if closed > opened else text.removeprefix("(")

    @property
    def after(self) -> str:
        return self.line[self.end :]


def first_expression(line: str, wants_number: bool) -> str:
    """What the line's first sentence gives as an answer, before any reason for it."""
    stretches = _stretches(line, wants_number)
    if not stretches or _NO_ANSWER.search(line[: stretches[0].start + 1]):
        return ""
    first = stretches[0]
    for before, stretch in pairwise(stretches):
        between = line[before.end : stretch.start].strip()
        is_listed = between in ("or", "to") or (
            between == "and" and not stretch.after[:1].isalpha()
        )
        if is_listed and not _is_restated(before, stretch):
            first = _Stretch(line, first.start, stretch.end)
        elif _REASON.search(line, before.end - 2, stretch.start + 1) or _is_aside(before):
            break
        elif wants_number and "=" in line[stretch.start : stretch.end]:
            first = stretch  # as in "3 apples + 4 apples = 7 apples"
    return result_of(_ASIDE.sub(r"\1", first.text) if wants_number else first.text, wants_number)


def last_expression(line: str, wants_number: bool) -> str:
    """What a line ends on that marks no answer. Of arithmetic, that is the last number."""
    if not (stretches := _stretches(line, wants_number)):
        return ""
    text = result_of(stretches[-1].text, wants_number)
    if wants_number and not quantity_of(text, ANY_WAY) and not _BEYOND_ARITHMETIC.search(text):
        text = result_of([text, *_NUMBER.findall(text)][-1], wants_number)
    return text


def result_of(formula: str, wants_number: bool) -> str:
    """Without its approximation. Where a number is wanted and it comes to one, that number."""
    exact, *approximate = re.split(r"≈|\\approx", formula)
    if approximate:
        formula = exact.strip("$ ") if re.search(r"[\d\\]", exact) else approximate[-1].strip("$ ")
    if not wants_number:
        return formula
    result = formula if _ANOTHER_EQUATION.search(formula) else _EQUALS.split(formula)[-1]
    number = quantity_of(result.removesuffix("\\)").removesuffix("\\]"), ANY_WAY)
    return number.spelling if number else formula


def has_prose(text: str) -> bool:
    return any(len(token["prose"] or "") > 2 for token in _TOKEN.finditer(text))


def _stretches(line: str, wants_number: bool) -> list[_Stretch]:
    edges = [edge for token in _TOKEN.finditer(line) if token["prose"] for edge in token.span()]
    spans = zip([0, *edges[1::2]], [*edges[::2], len(line)], strict=True)
    found = (_Stretch(line, start, end) for start, end in spans)
    sign = r"[\dπ∞]" if wants_number else r"[\dπ∞]|\\[a-zA-Z]|\w ?[-+/=^<>] ?\w"
    return [each for each in found if re.search(sign, each.text)]


def _is_restated(before: _Stretch, stretch: _Stretch) -> bool:
    """As in "1/2 or 0.5"."""
    one, other = quantity_of(before.text, ANY_WAY), quantity_of(stretch.text, ANY_WAY)
    return bool(one and other and one.equals(other))


def _is_aside(before: _Stretch) -> bool:
    """Whether a bracket opens after it, as in "18 (twice 9 = 18)"."""
    return bool(re.match(r"[^\d(=]* \(", before.after)) or " (" in before.line[: before.end][-2:]
