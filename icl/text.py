"""Words, sentences and answer normalisation, by language."""

import re
import string
import unicodedata
from decimal import Decimal
from functools import lru_cache

from icl.types import Normalization

Span = tuple[int, int]

# The articles that MLQA's evaluation removes; English is the official SQuAD script's list.
_ARTICLES = {
    "en": r"\b(a|an|the)\b",
    "es": r"\b(un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(của|là|cái|chiếc|những)\b",
    "ar": "ال",
}
_DOTTED_ORDINALS = frozenset({"cs", "da", "de", "et", "fi", "hu", "no", "pl", "sk", "sl", "tr"})
_UNSPACED_LANGUAGES = frozenset({"zh", "ja", "th", "lo", "my", "km"})
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
    "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff"  # kana and Han
)
_UNSPACED_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_SPACED_WORD = re.compile(r"\S+")
_DROP_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SPACE_TRIVIA_QA_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "‘’´", " "))

_DECIMAL_COMMA = re.compile(  # the languages that write 2,5
    "af|az|be|bg|bs|ca|cs|da|de|el|es|et|eu|fi|fr|gl|hr|hu|hy|id|is|it|ka|kk|lt|lv|mk|nb|nl|nn|no"
    "|pl|pt|ro|ru|sk|sl|sq|sr|sv|tr|uk|uz|vi"
)
# Digits with the marks between them, in any language's way. `plain_number` says what they mean.
NUMERAL = r"(?:\d{1,3}(?:[ ']\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
_WITH_EXPONENT = r"(?<![\w.])\d(?:\.\d+)?e[-+]\d\d?\b"  # as pandas and Excel write 0.00001
_LOOK_ALIKES = str.maketrans(
    dict.fromkeys("‘’ʼ´′", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00ad\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")  # invisible
    | {"\u200b": " ", "\u2044": "/", "\u066b": ".", "\u066c": ",", "♯": "#"}
)
# A sign that changes what an answer means. All other punctuation is dropped.
_MEANINGFUL_SIGN = re.compile(
    r"(?<![\w)%°-])-(?=[\d∞π√]|[a-z]\b)"  # -5
    r"|(?:(?<=\b[a-z])|(?<=\bab))-(?![\w-])"  # the grade or blood group B-
    r"|(?<=\d)[.:/*](?=-?\d)"  # 3.5, 3:16, 1/2
    r"|(?<=[^\W\d])\#|(?<=[\w+])\+|\+(?!\d)"  # C#, C++
    r"|[<>=^$%]"
)


def is_unspaced(language: str) -> bool:
    """Whether the language writes no spaces, so that each character counts as a word."""
    return language in _UNSPACED_LANGUAGES


def _unspaced_share(text: str) -> float:
    """The share of characters that belong to a script written without spaces."""
    return len(re.findall(f"[{_UNSPACED}]", text)) / max(len(text), 1)


def written_language(text: str, language: str) -> str:
    """The language whose rules split this text into words: its script overrules the setting."""
    if is_unspaced(language) or text.isascii():
        return language
    share = _unspaced_share(text)
    # A name or two in another script does not change a text's language.
    return "zh" if share > 0.4 and share * len(text) > 4 else language


def words_by_script(text: str) -> list[str]:
    """Split at spaces, and into characters where the script has no spaces."""
    return _UNSPACED_WORD.findall(text)


def one_spelling(text: str) -> str:
    """The text with one form for all that Unicode can write in several, such as é, ’ and ５."""
    if text.isascii():
        return text
    # NFKC alone would make 102 of 10², and 11/2 of 1½.
    text = re.sub(r"[⁰¹²³⁴-⁹⁺⁻]+", r"^\g<0>", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text))
    text = unicodedata.normalize("NFKC", text.translate(_LOOK_ALIKES)).translate(_LOOK_ALIKES)
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)


def plain_number(numeral: str, language: str) -> str | None:
    """A `NUMERAL` as Python writes it: German's "1.250,50" is "1250.5". None if it is no number.

    What the language's own way cannot read, such as "2.5" in German, is read in the other way.
    """
    ways = [(".", ","), (",", ".")] if _DECIMAL_COMMA.fullmatch(language) else [(",", ".")]
    if re.search(r"[. ']\d{3},", numeral):  # without thousands, an English "1,2" is a list
        ways.append((".", ","))
    for thousands, point in ways:
        mark = f"[{thousands} ']"
        grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # or India's way
        if numeral and (found := re.fullmatch(rf"(\d*|{grouped})(?:[{point}](\d+))?", numeral)):
            whole, part = re.sub(r"\D", "", found[1]) or "0", (found[2] or "").rstrip("0")
            return f"{whole}.{part}" if part else whole
    return None


def is_unit_sign(word: str) -> bool:
    """Whether a word of an answer is a sign such as $, € or %."""
    return len(word) == 1 and (word in "%‰°" or unicodedata.category(word) == "Sc")


@lru_cache(maxsize=1 << 16)
def normalize(text: str, language: str = "en", rules: Normalization = "squad") -> str:
    """An answer as it is compared: SQuAD's rules for English, MLQA's for other languages.

    TriviaQA's rules put a space where SQuAD's delete punctuation, so "Jay-Z" equals "Jay Z".
    The general rules keep what changes the meaning, such as the signs of "-3.5" and "C++".
    """
    if rules == "general":
        return " ".join(_general_words(text, language))
    if rules == "trivia_qa":
        text = text.lower().translate(_SPACE_TRIVIA_QA_PUNCTUATION)
    text = text.lower().translate(_DROP_ASCII_PUNCTUATION)
    if language != "en":
        text = "".join(char for char in text if not _is_punctuation(char))
    if language in _ARTICLES:
        text = re.sub(_ARTICLES[language], " ", text)
    return " ".join(_word_pattern(language).findall(text))


def holds_answer(text: str, answer: str, language: str) -> bool:
    """Whether the answer stands in the text as whole words, whatever their case."""
    language = written_language(text, language)
    wanted = _loose_words(answer, language)
    return bool(wanted) and f" {wanted} " in f" {_loose_words(text, language)} "


def word_spans(text: str, language: str) -> list[Span]:
    """Where the words are, each with the punctuation that touches it."""
    words = _word_pattern(written_language(text, language))
    return [match.span() for match in words.finditer(text)]


def trim_punctuation(text: str) -> str:
    return text.strip("".join(filter(_is_punctuation, text)))


@lru_cache(maxsize=4096)
def sentence_spans(text: str, language: str) -> tuple[Span, ...]:
    """Where the sentences are, less the white space around them."""
    from sentencex import segment

    # A lone line break is wrapping or a formula's subscript, not the end of a sentence.
    unwrapped = re.sub(r"(?<![\r\n])\r?\n(?![\r\n])", lambda found: " " * len(found[0]), text)
    spans: list[Span] = []
    end = 0
    for sentence in filter(None, map(str.strip, segment(language, unwrapped))):
        start = unwrapped.index(sentence, end)
        end = start + len(sentence)
        is_stray = not any(char.isalnum() for char in sentence)  # such as a quotation mark
        if spans and (is_stray or _ends_in_ordinal(text[: spans[-1][1]], language)):
            start = spans.pop()[0]
        spans.append((start, end))
    return tuple(spans)


def _general_words(text: str, language: str) -> list[str]:
    text = " ".join(one_spelling(text).casefold().replace("i\u0307", "i").split())  # Turkish İ
    text = re.sub(NUMERAL, lambda found: plain_number(found[0], language) or found[0], text)
    text = re.sub(_WITH_EXPONENT, lambda found: f"{Decimal(found[0]).normalize():f}", text)
    text = re.sub(r"(?<=\d) ?/ ?(?=\d)", "/", text)
    text = re.sub(r"-([$€£¥₹])(?=\d)", r"\1-", text)
    text = re.sub(r"<(/?[^\W\d][^<>]*)>|^>(?= \D)", r" \1 ", text)  # brackets, or a quotation
    text = re.sub(r"^\$([^$]+)\$\.?$", r"\1", text)  # a formula
    kept = {sign.start() for sign in _MEANINGFUL_SIGN.finditer(text)}
    if text.count("*") == 1 and (star := re.search(r"(?<=\w)\*", text)):  # A*, and no emphasis
        kept.add(star.start())

    def as_compared(place: int, char: str) -> str:
        if is_unit_sign(char) or char in "<>=":
            return f" {char} "
        if place in kept or not _is_punctuation(char):
            return char
        is_between_digits = (
            text[place - 1 : place].isdigit() and text[place + 1 : place + 2].isdigit()
        )
        return " " if is_between_digits or char in ",;—、།་" else ""

    # An "a" that no word follows is a letter, as in "vitamin A" and "A, B".
    text = re.sub(r"\ba(?! [^\w\s]*\w)\b", "A", text)
    words = words_by_script("".join(map(as_compared, range(len(text)), text)))
    if language == "ar":
        return [word.removeprefix(_ARTICLES["ar"]) or word for word in words]
    article = re.compile(_ARTICLES.get(language, ""))
    return [word.lower() for word in [w for w in words if not article.fullmatch(w)] or words]


def _ends_in_ordinal(text: str, language: str) -> bool:
    """As in "im 19. Jahrhundert". Two sentences left joined do less harm than one cut in half."""
    return language in _DOTTED_ORDINALS and bool(re.search(r"(?<![\w.,])\d\d?\.$", text[-4:]))


@lru_cache(maxsize=4096)
def _loose_words(text: str, language: str) -> str:
    spaced = "".join(" " if _is_punctuation(char) else char for char in text)
    return normalize(spaced, language)


def _word_pattern(language: str) -> re.Pattern[str]:
    return _UNSPACED_WORD if is_unspaced(language) else _SPACED_WORD


def _is_punctuation(char: str) -> bool:
    return char in string.punctuation or unicodedata.category(char).startswith("P")
