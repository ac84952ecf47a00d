"""The fixed order of the questions, and keeping the pool apart from them."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from icl.data.blanks import has_blanks
from icl.data.twins import Twins
from icl.errors import require
from icl.text import normalize
from icl.types import Dataset, Example

# Pool examples that share only their wording with a question are taken for copies of it while
# they are at most this share of the pool. Where there are more, the wording is a template.
_MOST_COPIES = 0.01
# Unlike the scorer's normalisation, this keeps "1+23" apart from "12+3".
_PUNCTUATION = re.compile(r"""[?!.,;:'"`“”‘’„«»¿¡？！。，؟]""")


def passages_in_order(
    examples: Sequence[Example], key: Callable[[Example], str] | None = None
) -> list[list[Example]]:
    """Questions by passage, shuffled by their text alone, so that a file's order plays no part."""
    passages = defaultdict(list)
    for example in examples:
        text = key(example) if key else example.context or _gist(example.question)
        passages[_digest(text)].append(example)
    return [
        sorted(passages[digest], key=lambda example: (_digest(example.question), example.id))
        for digest in sorted(passages)
    ]


def hold_out(
    examples: Sequence[Example], share: float, has_labels: bool = False
) -> tuple[list[Example], list[Example]]:
    """A pool of the last whole passages that reach the share, and the remaining questions.

    `has_labels`: the pool's answers will be the choices, so it must have them all.
    """
    groups = _kept_together(examples)
    require(
        len(groups) > 1,
        "The data has only one passage or question, so none can be held out for demonstrations. "
        "Add more, or name a pool with dataset.train. If another column tells the rows apart, "
        "name it with dataset.context_column.",
    )
    held: list[Example] = []
    for group in groups[:0:-1]:
        if len(held) < share * len(examples):
            held += group
    if has_labels and _labels(held).keys() != _labels(examples).keys():
        held = _stratified(groups, _labels(examples), share)
    ids = {example.id for example in held}
    pool = [example for example in examples if example.id in ids]
    return pool, [example for example in examples if example.id not in ids]


def _kept_together(examples: Sequence[Example]) -> list[list[Example]]:
    groups = passages_in_order(examples)
    whole = Dataset("", examples, examples[:1], "", open_book=examples[0].context is not None)
    if has_blanks(whole) and not whole.open_book:
        return _with_twins(groups, whole)
    if len(groups) == 1 and examples[0].context is None:  # one wording, with many sets of options
        return passages_in_order(examples, lambda example: repr(_inputs(example)))
    return groups


def _with_twins(groups: list[list[Example]], whole: Dataset) -> list[list[Example]]:
    """The groups, joined wherever one has the twin sentence of another, as in WinoGrande."""
    from scipy.sparse import coo_array, csgraph

    twins = Twins(whole, is_labelled=False)
    group_of = {example.id: place for place, group in enumerate(groups) for example in group}
    links = {(place, place) for place in range(len(groups))}
    for example in whole.pool:
        links |= {(group_of[example.id], group_of[whole.pool[at].id]) for at in twins.of(example)}
    graph = coo_array(([1] * len(links), tuple(zip(*links, strict=True))))
    joined: dict[int, list[Example]] = defaultdict(list)
    for group, part in zip(groups, csgraph.connected_components(graph, False)[1], strict=True):
        joined[part] += group
    return list(joined.values())


def _stratified(groups: list[list[Example]], counts: Counter[str], share: float) -> list[Example]:
    """A passage for each label, and then those whose labels are all still short of the share."""
    held: dict[int, list[Example]] = {}
    have: Counter[str] = Counter()
    for is_first_round in (True, False):
        for place, group in reversed(list(enumerate(groups))):
            labels = _labels(group)
            is_new = not all(have[label] for label in labels)
            is_short = all(have[label] < share * counts[label] for label in labels)
            if place not in held and (is_new if is_first_round else is_short):
                held[place] = group
                have.update(labels)
    lone = sum(count == 1 for count in counts.values())
    require(
        len(held) < len(groups) and 2 * lone <= counts.total(),
        f"The choices of task=choice are the labels in the pool, and dataset.holdout cannot give "
        f"it all {len(counts):,} and leave enough to ask: {lone:,} of them have only one row. Name "
        "the labels with dataset.labels, or the options' column with dataset.choices_column. For "
        "free answers, use task=short_answer.",
    )
    return [example for group in held.values() for example in group]


def _labels(examples: Sequence[Example]) -> Counter[str]:
    return Counter(answer for example in examples for answer in example.answers)


def overlap(
    pool: Sequence[Example], questions: Sequence[Example], language: str, has_choices: bool = False
) -> list[Example]:
    """The examples of the pool that are evaluation questions."""
    asked = defaultdict(list)
    for question in questions:
        asked[_wording(question)].append(question)
    twins = defaultdict(list)
    for example in pool:
        if (gist := _wording(example)) in asked:
            twins[gist].append(example)
    leaks = [leak for gist in twins for leak in _leaks(twins[gist], asked[gist], language)]
    if not has_choices:
        return leaks
    # Among a few choices, equal answers are chance. It takes all the inputs to know an example.
    inputs = {_inputs(question) for gist in twins for question in asked[gist]}
    same = [leak for leak in leaks if _inputs(leak) in inputs]
    return leaks if len(leaks) - len(same) <= _MOST_COPIES * len(pool) else same


def _inputs(example: Example) -> tuple[str, ...]:
    choices = sorted(map(_gist, example.choices))
    return _gist(example.question), _gist(example.context or ""), *choices


def _leaks(twins: list[Example], asked: list[Example], language: str) -> list[Example]:
    """Of pool examples worded like a question, those that are that question.

    Wording whose answer depends on the passage ("Who is speaking?") is a new question on each.
    """
    golds = [{normalize(gold, language) for gold in each.answers} for each in twins + asked]
    if set.intersection(*golds):
        return twins
    passages = {_gist(question.context or "") for question in asked}
    return [twin for twin in twins if _gist(twin.context or "") in passages]


def _wording(example: Example) -> str:
    """What is asked: the question, or the document where there is none."""
    return _gist(example.question or example.context or "")


def _gist(text: str) -> str:
    folded = unicodedata.normalize("NFC", text).casefold()
    return " ".join(_PUNCTUATION.sub(" ", folded).split()) or text


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
