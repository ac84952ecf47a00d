"""What kind of thing an English answer is, from its form and its question's wording."""

import re
from functools import lru_cache
from typing import Literal

from icl.prompting.words import english_words
from icl.types import Dataset

Kind = Literal["date", "number", "person", "place", "other"]


def _any_of(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split())})\b"


_MONTH = _any_of(
    "January February March April May June July August September October November December"
)
_NUMERAL = _any_of(
    r"\d\S* zero one two three four five six seven eight nine ten eleven twelve \w{3,5}teen twenty"
    " thirty forty fifty sixty seventy eighty ninety hundreds? thousands? millions? dozens? half"
)
_HEDGE = _any_of(
    "about around approximately roughly nearly almost over under more less than at least up to"
)
_PLACES = _any_of(
    "city cities town village country countries nation state continent island river lake ocean"
    " sea mountain region province county capital place location area street territory"
)
_PEOPLE = _any_of(
    "person man woman actor actress singer player author writer artist president king queen"
    " emperor leader scientist character quarterback coach director founder father mother son wife"
)
_GROUPS = _any_of(
    "the and party company council university church army band united states government inc"
)
# "Which city", "what is the largest Irish city"; the words between hold no verb or preposition.
_WHICH = (
    r"\b(?:what|which)(?:(?:'s| is| was| are| were) the(?: name of the)?)?"
    r"(?: (?!(?:is|was|do|does|did|the|of|in|an?)\b)\S+){0,3}? "
)

_DATE = re.compile(rf"\b(?:1\d|20)\d\ds?\b|{_MONTH}|\b(?:century|BCE?|AD|CE)\b")
_QUANTITY = re.compile(rf"(?:{_HEDGE} )*[$£€~-]?{_NUMERAL}(?!['–-][a-z])", re.IGNORECASE)
_NAME = re.compile(r"[A-ZÀ-Þ][^\s\d]*(?: (?:[a-z]{2,3} ){0,2}[A-ZÀ-Þ\"]\S*){0,4}")
_ASKS_DATE = re.compile(rf"^when\b|\bwhen\W*$|{_WHICH}(?:year|date|century|decade|month)\b")
_ASKS_NUMBER = re.compile(r"\bhow (?:many|much|long|old|far|big|tall|high|large)\b|\bpercent")
_ASKS_PERSON = re.compile(
    rf"^who(?:m|se)?\b|\bwhom?\W*$|\b(?:by|to) whom?\b|{_WHICH}{_PEOPLE}(?!-)"
)
_ASKS_TEAM = re.compile(r"\b(?:bowl|cup|world series|championship|team|war|battle)\b")
_ASKS_PLACE = re.compile(rf"^where\b|\bwhere\W*$|{_WHICH}{_PLACES}")

# Words that nearly every English question has one of, and that its neighbours' languages lack.
_ENGLISH = re.compile(
    _any_of("the what who whom whose which when where why how and did does with from this that")
)
_WORD = re.compile(r"[a-zà-ɏ]{3,}|[^\W\d_a-zà-ɏ]")  # in other scripts, each letter counts
_SAMPLE = 500


@lru_cache(maxsize=16)
def is_plainly_not_english(dataset: Dataset) -> bool:
    """Whether the pool's questions lack both English grammar and English words.

    Sums, codes and keywords have too few words to tell, and pass.
    """
    step = len(dataset.pool) // _SAMPLE + 1
    questions = [example.question.lower() for example in dataset.pool[::step]]
    words = [word for question in questions for word in _WORD.findall(question)]
    known = set(english_words())
    return (
        len(words) > 2 * len(questions)
        and sum(bool(_ENGLISH.search(question)) for question in questions) < len(questions) / 4
        and sum(word in known for word in words) < len(words) / 2
    )


def answer_kind(question: str, answer: str) -> Kind:
    """A cheap guess. A doubtful answer is "other", which keeps the four named kinds pure."""
    question, answer = " ".join(question.lower().split()), " ".join(answer.split())
    is_short = len(answer.split()) <= 6
    has_numeral = re.search(_NUMERAL, answer, re.IGNORECASE)
    if _ASKS_NUMBER.search(question) and has_numeral:
        return "number"
    if _ASKS_DATE.search(question) and is_short and (_DATE.search(answer) or answer.isdigit()):
        return "date"
    if _ASKS_PERSON.search(question):
        is_group = re.search(_GROUPS, answer, re.IGNORECASE) or (
            _ASKS_TEAM.search(question) and re.search(r"\b(?:won|winner|play|beat)\b", question)
        )
        return "person" if _NAME.fullmatch(answer) and not is_group else "other"
    if _ASKS_PLACE.search(question) and is_short and answer != answer.lower():
        return "place"
    if len(answer.split()) <= 3 and _DATE.search(answer):
        return "date"
    return "number" if is_short and _QUANTITY.match(answer) else "other"
