"""The choice that a written reply names. When in doubt, it names none."""

import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from icl.text import NUMERAL, one_spelling, plain_number

_LETTER = r"[^\W\u0e00-\u9fff]"  # of a script that puts spaces between its words
# A name is whole where no sign makes it another one: 4 is not in 4.5 or -4, nor C in C++.
_START = rf"(?<!{_LETTER})(?<![-^√])(?<!\w['+#])(?<!\d[,/:])(?!(?<=\.)\d)"
_END = rf"(?!{_LETTER}|[+#^√]|-(?![a-z]{{2}})|[.,/:]\d| \d+/\d)"
_ANY_LETTER = re.compile(rf"{_START}(?<!\d )(?<!°)(?<!\w\.|[Nn]/)[A-Za-z]{_END}(?!['-]\w|\.\w)")

# What may follow a name. Before any other word, "a", "I" and "no" are only words of a sentence.
_GOES_ON = re.compile(r" (?!(?:is|seems|fits|since|because|as|or|and|but)\b)[^\W\d]")
_COMMON_WORDS = frozenset({"a", "an", "the", "i", "it", "no"})
_CUE = re.compile(r"(?:option|choice|answer|letter)(?: is)?:? \Z", re.IGNORECASE)
_WEAK_CUE = re.compile(
    r"(?:\A|[.:,/(] ?|\b(?:is|it's|be|think|pick|choose|say|with|so|or|and|not) |[是选])\Z", re.I
)
_STATEMENT = re.compile(
    r"\banswer(?: is|:)|\b(?:correct|right|best) (?:option|choice|label)(?: is|:)", re.IGNORECASE
)
_DENIAL = re.compile(
    r"(?:\b(?:not|cannot|never|neither|nor|hardly|nicht|kein\w*|pas|не)|n't)"
    r"(?: (?!but\b|so\b)[\w']+){0,4} \(?\Z"
    r"|\b(?:non?|anti|rather than|instead of) \Z"
    r"|[不没沒无無未非][是太很够算大有怎么]*\Z|ไม่(?:ใช่)?\Z",
    re.IGNORECASE,
)
_DENIAL_AFTER = re.compile(
    r"\)? is(?:n't| not| wrong| incorrect)\b|(?:では|じゃ|してい)(?:ない|あ?り?ません)"
)
_ENDS_CLAUSE = re.compile(r"\)|\Z|[.,:;!。]| [-—(]| (?:since|because|as)\b")
_SIDE_BY_SIDE = re.compile(r"[\s.,:/()-]*(?:(?:or|and)(?: maybe| perhaps)? \(?)?")
_NEARBY = 60  # characters that are searched before a mention


class _Mention(NamedTuple):
    start: int
    end: int
    place: int | None  # None for a letter that no choice has


def named_choice(reply: str, choices: Sequence[str], by_letter: bool) -> int | None:
    """The place of the choice that a reply is, states as its answer, or mentions alone. Else None.

    With `by_letter`, a reply such as "Option B" names the second choice. A choice that is repeated
    has its first place, and an empty one is never named.
    """
    choices = list(choices)
    if reply and reply in choices:
        return choices.index(reply)
    said, names = _plain(reply), [_name(choice) for choice in choices]
    places = {name: choices.index(choices[names.index(name)]) for name in names if name}
    if (whole := _name(reply)) in places:
        return places[whole]
    letters = {
        letter: places.get(name) for letter, name in zip(ascii_lowercase, names, strict=False)
    }
    found = sorted(_mentions(said, places, letters if by_letter else {}), key=lambda m: m.start)
    found = [each for each in found if not _is_denied(said, each)]
    if len({each.place for each in found}) == 1:
        return found[0].place
    return _stated(said, found)


def _mentions(
    said: str, places: Mapping[str, int], lettered: Mapping[str, int | None]
) -> Iterator[_Mention]:
    own_letters = {name: at for name, at in places.items() if name in set(ascii_lowercase)}
    # Longest first, so that "very good" is not also a mention of "good".
    names = sorted(places.keys() - own_letters.keys(), key=lambda name: (-len(name), name))
    taken: set[int] = set()
    any_name = f"{_START}(?:{'|'.join(map(re.escape, names))}){_END}"
    for found in re.finditer(any_name, said, re.IGNORECASE) if names else ():
        name = found[0].casefold()
        if name in places and not (name in _COMMON_WORDS and _GOES_ON.match(said, found.end())):
            taken.update(range(*found.span()))
            yield _Mention(*found.span(), places[name])
    for found in _ANY_LETTER.finditer(said):
        letter = found[0].lower()
        is_known = letter in own_letters or letter in lettered
        if is_known and found.start() not in taken and _is_letter(found, letter in own_letters):
            yield _Mention(*found.span(), own_letters.get(letter, lettered.get(letter)))


def _is_letter(found: re.Match[str], is_label: bool) -> bool:
    """Whether it stands for a choice, unlike those of "a map", "I think" and "vitamin C"."""
    said, letter = found.string, found[0]
    before, goes_on = _before(said, found.start()), _GOES_ON.match(said, found.end())
    if said.startswith(")", found.end()) or (_CUE.search(before) and not goes_on):
        return True
    if letter.islower():
        return not goes_on and (letter not in "ai" or not before) and bool(_WEAK_CUE.search(before))
    if goes_on and letter in "AI":
        return bool(re.search(r"(?i)(?:option|choice|letter) \Z", before))
    return is_label or bool(_CUE.search(before) or (_WEAK_CUE.search(before) and not goes_on))


def _is_denied(said: str, mention: _Mention) -> bool:
    after = _DENIAL_AFTER.match(said, mention.end)
    return bool(after or _DENIAL.search(_before(said, mention.start)))


def _stated(said: str, mentions: Sequence[_Mention]) -> int | None:
    """Of several, the one that opens the reply or follows "the answer is", with no rival by it."""
    start = max((found.end() for found in _STATEMENT.finditer(said)), default=0)
    rest = [each for each in mentions if each.start >= start]
    if not rest or said[start : rest[0].start].lower().strip(" :(") not in ("", "option", "choice"):
        return None
    last = rest[0]
    for each in rest[1:]:
        if not _SIDE_BY_SIDE.fullmatch(said, last.end, each.start):
            break
        if each.place != last.place:
            return last.place if _opens_sentence(said, last, each) else None
        last = each
    return last.place if _ENDS_CLAUSE.match(said, last.end) else None


def _opens_sentence(said: str, first: _Mention, second: _Mention) -> bool:
    """As Ansa does in "Tey. Ansa lies north". In "B. Ansa" it is what the letter is said to be."""
    return ". " in said[first.end : second.start] and bool(re.match(r"\)? \w", said[second.end :]))


def _before(said: str, place: int) -> str:
    return said[max(place - _NEARBY, 0) : place]


def _name(text: str) -> str:
    name = _plain(text).casefold().rstrip(".!。").strip("*'„«» ").rstrip(".!。")
    return re.sub(r"\A\(?(\w)\)\Z|\A\(([^()]+)\)\Z", r"\1\2", name)


def _plain(text: str) -> str:
    """One spelling for `not_entailment` and "not-entailment", and for 4 and 4.0. Case is kept."""
    text = re.sub(r"\*\*|[\"`“”]", "", one_spelling(text))
    text = re.sub(
        r"_|(?<=[^\W\d]{2})-(?=[^\W\d]{2})", " ", re.sub(r"[\[$](\w)[\]$]", r"(\1)", text)
    )
    return " ".join(re.sub(NUMERAL, lambda n: plain_number(n[0], "en") or n[0], text).split())
