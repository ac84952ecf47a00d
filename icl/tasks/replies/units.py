"""What a number counts or measures, such as the cm of "5 cm" or the apples of "5 apples"."""

import re

from icl.text import is_unit_sign, words_by_script

# Each unit's spellings, in the singular. The first stands for them all.
_SPELLINGS = (
    "mm millimeter, cm centimeter, m meter, km kilometer, in inch, ft foot feet, yd yard, mi mile, "
    "mg milligram, g gram gm, kg kilogram kilo, lb pound £ gbp, oz ounce, t ton tonne, "
    "ml milliliter, l liter, gal gallon, s sec second, min minute, h hr hour, yr year, "
    "$ dollar usd, € euro eur, ¢ cent, ¥ yen yuan 元 円, ₹ rupee rs, % percent, ° deg degree, "
    "c celsius, f fahrenheit, person people, child children, man men, woman women"
)
_USUAL = {word: unit.split()[0] for unit in _SPELLINGS.split(", ") for word in unit.split()}
# From such a word on, the sentence goes on and the unit has ended.
_GOES_ON = re.compile(
    r"(?:^|\s)(?:an?|the|and|or|but|so|as|is|are|was|were|will|of|for|to|on|at|by|from|with|after"
    r"|that|which|when|if|since|because|each|every|left|remain\w*|more|less|fewer|total|altogether"
    r"|now|exactly|in(?= \w)|st|nd|rd|th)\b.*|^\s*(?:per\b|/).*"
)
_RESPELLINGS = (
    (r"(?<=met|lit)re(?=s?\b)", "er"),
    (r"\b(?:square|sq\.?) (\w+)|(\w+) squared", r"\1\2^2"),
    (r"\b(?:cubic|cu\.?) (\w+)|(\w+) cubed", r"\1\2^3"),
    (r"\bmph\b", "mi h"),
    (r"\bkm?ph\b", "km h"),
    (r"[{}.']", ""),
    (r"\bper\b|[/-]", " "),
)


def unit_of(signs: str, after: str) -> frozenset[str]:
    """The words of a unit, each in its usual spelling: from signs such as $, and the text after."""
    text = _GOES_ON.sub("", after.casefold())
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return frozenset(map(_usual, [*filter(is_unit_sign, signs), *words_by_script(text)]))


def _usual(word: str) -> str:
    name, mark, power = word.partition("^")
    singular = re.sub(r"(?<=\w\w)s\Z", "", name)
    # "Cookie" and "cookies", "box" and "boxes", "penny" and "pennies" all lose their endings.
    stem = re.sub(r"(?<=\w\w)(?:ie|e|y)\Z", "", singular)
    return (_USUAL.get(singular) or _USUAL.get(stem, stem)) + mark + power
