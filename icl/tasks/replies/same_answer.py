"""Whether two final answers are the same: as numbers, as text, or else as formulas."""

import re
from dataclasses import dataclass
from fractions import Fraction

from icl.tasks.replies.algebra import is_same_formula
from icl.tasks.replies.extraction import IN_BRACES
from icl.tasks.replies.units import unit_of
from icl.text import NUMERAL, one_spelling, plain_number

ANY_WAY = "de"  # a language whose rules read numbers with a decimal comma and with a point
LONGEST_FORMULA = 1000  # characters; a model that loops can write more than any parser should get
_LONGEST_NUMBER = 200
_DECIMALS = 6  # from which a decimal equals the fraction that it rounds, as in math-verify

CURRENCY = "$¢-¥₠-₿৳฿"
# Several letters that are mathematics, and no word or unit.
SYMBOL = r"[xyz]{2,3}|abc?|ac|bc|pi|π|sqrt|(?:arc)?(?:sin|cos|tan)|log|ln|exp"
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox) *\{([^{}]*)\}"

_TIME = (
    r"(?i:[ap]\.?m|b\.?c\.?e?|a\.?d|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?"
    r"|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_QUANTITY = re.compile(
    rf"(?P<number>[-+]? ?(?:[{CURRENCY}] ?-?)?(?:(?P<whole>\d+) (?=\d+/\d))?(?P<top>{NUMERAL})"
    rf"(?:[eE](?P<power>[-+]?\d{{1,3}}))?(?: ?/ ?(?P<bottom>{NUMERAL}))?"
    rf"(?: ?(?P<scale>%|per ?cent|{'|'.join(SCALES)}))?)"
    rf" ?[°{CURRENCY}]?(?P<unit>.*)"
)
_SHORT_UNIT = r"(?:[kcm]?[mgl]|[sh]|lbs?|oz|ft|in|mph|min|hrs?|st|nd|rd|th)\b"
_UNIT = re.compile(
    rf"(?! ?(?:{SYMBOL}|(?!{_SHORT_UNIT})[a-zα-ω]|{_TIME})\b)"  # the x of "2 x" is no unit
    rf"(?!(?<=\d)(?!{_SHORT_UNIT})[A-Za-z]{{1,3}}\b)"  # nor are the letters of 2mn and 12B
    r" ?[^\W\d_](?:[^\x00-\x7f]|[A-Za-z ./'-]|\^\{?[23]\}?)*"
)
_PLAIN_SPELLINGS = (
    (TEXT, r" \1"),
    (r"\\!", ""),
    (r"\{,\}", ","),
    (r"\\[,;: ]|\\q?quad|~", " "),
    (r"\\([$%])", r"\1"),
    (r"\^\{?\\circ\}?|\\degree", "°"),
    (r"\\[dtc]?frac *\{(-?)([\d.,]+)\} *\{([\d.,]+)\}", r" \1\2/\3"),
    (r"\s+", " "),
)
_LATEX_SPELLINGS = (
    (r"\\?\$|(?<!\\)\\[()\[\]]", ""),
    (r"√ ?(?:\(([^()]*)\)|([\d.]+|\w))", r"\\sqrt{\1\2}"),
    (r"π|(?<![\\a-z])pi(?![a-z])", r"\\pi "),
    (r"(?<![\\a-z])(sin|cos|tan|log|ln|exp)(?![a-z])", r"\\\1"),
    (r"(?<![\d}])(\d+) (\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
    (r"\*\*", "^"),
    (r"(?<=\d)i\b", " i"),  # math-verify takes the i of 3i for a real variable
    *(("°", r"^\\circ"), ("×", r"\\times "), ("·", r"\\cdot "), ("÷", "/"), ("±", r"\\pm ")),
    *(("≤", r"\\le "), ("≥", r"\\ge "), ("∞", r"\\infty "), ("∪", r"\\cup ")),
)
_AROUND = re.compile(
    rf"\\boxed\{{({IN_BRACES})\}}|\$+([^$]+)\$+|\\[(\[]((?:(?!\\[()\[\]]).)+)\\[)\]]"
    r"""|"([^"]+)"|“([^”]+)”|'([^']+)'|`([^`]+)`""",
    re.DOTALL,
)
# Dates, times, ranges, sequences and codes such as B12. As formulas, 01/02/2020 and 02/04/2020
# would be equal, and so would R2D2 and D2R2.
_NO_FORMULA = re.compile(
    rf"\d+(/\d+){{2}}|\d+(-\d+)+|\d+(:\d\d)+.*|\d+( \d+)+|\d+ ?{_TIME}\b.*"
    r"|[A-Za-z]+\d[A-Za-z\d]*"
)


@dataclass(frozen=True)
class Quantity:
    """An answer that is one number, such as "$1,000.50", "2 1/2 hours" or "40%"."""

    spelling: str  # of the number alone
    value: Fraction
    unit: frozenset[str]  # its words, such as km and h
    is_percentage: bool
    is_rounded: bool  # it has so many decimals that it may stand for a fraction

    def equals(self, other: "Quantity") -> bool:
        """Either may leave out a percent sign, a unit, or words of it. No unit is converted."""
        if not (self.unit <= other.unit or other.unit <= self.unit):
            return False
        mine, theirs = (q.value / 100 if q.is_percentage else q.value for q in (self, other))
        if mine == theirs or self.value == other.value:
            return True
        rounds = any(a.is_rounded and "/" in b.spelling for a, b in ((self, other), (other, self)))
        return rounds and round(mine, _DECIMALS) == round(theirs, _DECIMALS) != 0


def is_same_answer(prediction: str, gold: str, language: str = "en") -> bool:
    """math-verify is asked only what comparing numbers and text leaves open."""
    said, wanted = quantity_of(prediction, language), quantity_of(gold, language)
    # In English "2,5" may be a list, or a number from a spreadsheet in another language.
    if not wanted and quantity_of(gold, ANY_WAY) and is_same_answer(prediction, gold, ANY_WAY):
        return True
    if said and wanted:
        return said.equals(wanted)
    if not wanted and is_same_text(prediction, gold):
        return True
    if not all((said or is_formula(prediction), wanted or is_formula(gold))):
        return False
    bases = [re.findall(r"\d_\{?(\d+)", answer) for answer in (prediction, gold)]
    if all(bases) and bases[0] != bases[1]:  # math-verify would take 101_2 for 101_3
        return False
    formula, gold_formula = _as_latex(prediction, language), _as_latex(gold, language)
    has_variables = not wanted and re.search("[a-zA-Z]", _without_commands(gold_formula))
    return is_same_formula(formula, gold_formula, not has_variables)


def is_same_text(one: str, other: str) -> bool:
    """Whatever their case, spaces and wrappers. "(B)" is "B", and "5 p.m." is "5 pm"."""

    def comparable(answer: str) -> str:
        folded = "".join(bare(plain(answer)).casefold().removeprefix("the ").split())
        return re.sub(r"\A\((\w)\)\Z|(?<=\d)([ap])\.(?=m)", r"\1\2", folded)

    return bool(one) and comparable(one) == comparable(other)


def quantity_of(answer: str, language: str) -> Quantity | None:
    found = _QUANTITY.fullmatch(plain(answer)) if len(answer) <= _LONGEST_NUMBER else None
    if not found or (found["unit"] and not _UNIT.fullmatch(found.string, found.start("unit"))):
        return None
    top, bottom = (plain_number(n, language) for n in (found["top"], found["bottom"] or "1"))
    if top is None or bottom is None or not Fraction(bottom):
        return None
    value = Fraction(f"{top}e{found['power'] or 0}") / Fraction(bottom) + int(found["whole"] or 0)
    sign = (-1) ** found.string.count("-", 0, found.start("top"))
    return Quantity(
        spelling=re.sub(rf"[{CURRENCY}] ?|(?<=-) ", "", found["number"]).strip(),
        value=sign * value * SCALES.get(found["scale"], 1),
        unit=unit_of(found.string[: found.start("unit")], found["unit"]),
        is_percentage=found["scale"] is not None and found["scale"] not in SCALES,
        is_rounded=len(top.partition(".")[2]) >= _DECIMALS,
    )


def with_unit(number: str, line: str, is_last: bool) -> str:
    """A number that was found in a line, with the unit that it has there."""
    text = plain(re.sub(r"(?<!\\)\$(\S[^$]*)(?<![\s\\])\$(?!\d)|\\[()]", r"\1", line))
    words = r"(?:[^\W\d]|[ /'-]|(?<=\bsq)\.|\^\{?[23]\}?)*"
    whole = rf"[{CURRENCY}]?(?<![\d.,]){re.escape(number)}(?![.,]?\d) ?[°{CURRENCY}]?{words}"
    found = re.findall(whole, text) or [number]
    said = found[-1 if is_last else 0].strip(" /'-")
    quantity = quantity_of(said, ANY_WAY)
    return said if quantity and quantity.unit else number


def is_formula(answer: str) -> bool:
    """Words are none: as products of letters, "listen" and "silent" would be equal."""
    if len(answer) > LONGEST_FORMULA or _NO_FORMULA.fullmatch(plain(answer)):
        return False
    text = re.sub(TEXT, " ", bare(answer))
    if re.search(r"\\[a-zA-Z]|[=^√]", text):
        return True
    words = re.findall(r"[^\W\d_]{2,}", text)
    has_words = any(not re.fullmatch(f"{SYMBOL}|and|or", word) for word in words)
    if has_words:  # such as mn + 1
        return "+" in text.rstrip("+") and all(len(word) <= 3 for word in words)
    return bool(re.search(r"[\dπ∞]|\w ?[-+*/<>≤≥] ?[\w(]", text))


def bare(answer: str) -> str:
    """Without a full stop, emphasis, quotation marks, a box or the signs around a formula."""
    text = one_spelling(answer)
    for _ in range(4):  # as in **$\boxed{1}$.**
        text = text.strip().rstrip(".。").strip("* ")
        if found := _AROUND.fullmatch(text):
            text = found[found.lastindex or 0]
    return text.strip()


def plain(answer: str) -> str:
    """`bare`, with LaTeX's ways to write text, a number and a space made plain."""
    return respelled(bare(answer), _PLAIN_SPELLINGS).strip()


def _as_latex(answer: str, language: str) -> str:
    text = respelled(bare(answer), _LATEX_SPELLINGS)
    if re.search(r"[(\[]|\\\{", text):  # within brackets a comma separates
        return text
    return re.sub(r"\d+(?:[.,]\d+)+", lambda n: plain_number(n[0], language) or n[0], text)


def _without_commands(latex: str) -> str:
    return re.sub(rf"{TEXT}|\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+", "", latex)


def respelled(text: str, spellings: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in spellings:
        text = re.sub(pattern, replacement, text)
    return text
