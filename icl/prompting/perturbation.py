"""What a perturbation is: a function, what it declares about itself, and its settings."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from icl.errors import did_you_mean, require
from icl.hashing import fingerprint, generator
from icl.prompting.words import english_words, fingerprint_of_lists, language_of_words
from icl.text import Span, normalize, word_spans
from icl.types import Dataset, Demonstration, Example, Need

COMPONENTS = ("format", "label_space", "input_distribution", "mapping")
PARTS = ("context", "question", "answer", "rationale", "bare")
Function = TypeVar("Function", bound=Callable[..., Any])
LabelWords = Callable[[Dataset, int], Mapping[str, str]]  # for a seed, what each label is called
_TRIAL_SEEDS = 24  # enough to tell a function that changes nothing by chance from one that cannot


def quota(rate: float, shown: int) -> int:
    """How many of so many demonstrations a rate changes: the nearest number, rounded up at half."""
    return int(Fraction(str(rate)) * shown + Fraction(1, 2))


@dataclass(frozen=True)
class Loans:
    """The ids of the pool examples that a perturbation may not draw, and of those that it drew."""

    barred: Set[str] = frozenset()
    drawn: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Scene:
    """What a perturbation may draw on. It never sees the query."""

    dataset: Dataset
    seed: int
    shown: Sequence[Demonstration]  # all of this prompt's demonstrations, unperturbed
    rng: random.Random  # for this seed, function and demonstration alone
    loans: Loans = field(default_factory=Loans)

    @property
    def language(self) -> str:
        return self.dataset.language

    def is_wrong(self, answer: str, demo: Demonstration) -> bool:
        """Whether an answer says something, and matches none of the demonstration's golds."""
        said = self.as_compared(answer, demo)
        if not said or any(said == self.as_compared(gold, demo) for gold in demo.golds):
            return False
        # The data's own rules may take more for equal, such as "1900.0" and "1900".
        scored = partial(normalize, language=self.language, rules=self.dataset.normalization)
        return bool(demo.choices) or scored(answer) not in map(scored, demo.golds)

    def word_spans(self, text: str) -> list[Span]:
        return word_spans(text, language_of_words(self.dataset))

    def as_compared(self, answer: str, demo: Demonstration) -> str:
        """A choice stays as it is, since normalising would make "A" nothing and "-1" a "1"."""
        return answer if demo.choices else normalize(answer, self.language)

    def draw_example(self, suits: Callable[[Example], bool]) -> Example | None:
        """A random pool example of those that suit; None if none does."""
        example = self._draw(lambda each: each.id not in self.loans.barred and suits(each))
        if example:
            self.loans.drawn.add(example.id)
        return example

    def _draw(self, suits: Callable[[Example], bool]) -> Example | None:
        pool = self.dataset.pool
        for _ in range(200):
            if suits(example := self.rng.choice(pool)):
                return example
        suitable = list(filter(suits, pool))
        return self.rng.choice(suitable) if suitable else None


@dataclass(frozen=True)
class Traits:
    changes: Collection[str] = PARTS
    breaks: Collection[str] | None = None  # None: not declared
    weakens: Collection[str] = ()
    breaks_closed_book: Collection[str] = ()
    needs: Collection[Need] = ()
    together: bool = False
    by_chance: bool = False


def perturbation(
    *,
    changes: Collection[str],
    breaks: Collection[str],
    weakens: Collection[str] = (),
    breaks_closed_book: Collection[str] = (),
    needs_passage: bool = False,
    needs: Collection[str] = (),
    together: bool = False,
    by_chance: bool = False,
) -> Callable[[Function], Function]:
    """Declare a function `(demonstration, scene, **options) -> demonstration`.

    `changes` names the fields that it may change; `breaks` and `weakens` name the components
    that it does not keep, or keeps in part. It is skipped where the data lacks one of its `needs`.
    With `together` it maps a list of demonstrations. One that cannot change a demonstration
    returns it as it is. With `by_chance`, that may also be the luck of its draw, so an unchanged
    prompt is still evidence about it.
    """
    components = [*breaks, *weakens, *breaks_closed_book]
    for names, known in ((changes, PARTS), (components, COMPONENTS), (needs, tuple(Need))):
        for name in names:
            require(name in known, f"@perturbation names '{name}'. {did_you_mean(name, known)}")

    needed = [*map(Need, needs), *[Need.PASSAGES] * needs_passage]
    traits = Traits(changes, breaks, weakens, breaks_closed_book, needed, together, by_chance)
    return _marking(traits=traits)


def drawn_as(name: str) -> Callable[[Function], Function]:
    """Fix the name that seeds a perturbation's random draws, so that it can be renamed.

    Without this it is the function's name. Changing it changes the prompts of existing studies.
    """
    return _marking(drawn_as=name)


def renames_labels(words: LabelWords) -> Callable[[Function], Function]:
    """Declare that the choices to be scored are renamed too, and how."""
    return _marking(label_words=words)


def unless(objection: Callable[[Dataset], str | None]) -> Callable[[Function], Function]:
    """Declare what says, in a sentence, why a perturbation does not apply to some data."""
    return _marking(objection=objection)


def _marking(**marks: Any) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        vars(function).update(marks)
        return function

    return mark


@dataclass(frozen=True, kw_only=True)
class Perturbation:
    name: str
    function: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    rate: float = 1.0

    def __post_init__(self) -> None:
        require(0 <= self.rate <= 1, f"perturbation.rate must be from 0 to 1, not {self.rate}.")

    def apply(
        self,
        shown: Sequence[Demonstration],
        dataset: Dataset,
        seed: int,
        loans: Loans | None = None,
    ) -> list[Demonstration]:
        """The demonstrations, with the share `rate` of them changed."""
        return self.apply_to(shown, Scene(dataset, seed, shown, generator(seed), loans or Loans()))

    def apply_to(self, demos: Sequence[Demonstration], scene: Scene) -> list[Demonstration]:
        result = list(demos)
        count = quota(self.rate, len(demos))
        # They are changed in one fixed order, so a higher rate changes those of a lower one too.
        queue = sorted(
            range(len(demos)), key=lambda i: fingerprint(scene.seed, "rate", demos[i].id)
        )
        if not self._traits.together:
            changed = ((place, self._change([demos[place]], scene)[0]) for place in queue)
            really_changed = ((place, new) for place, new in changed if new != demos[place])
            for _, (place, new) in zip(range(count), really_changed, strict=False):
                result[place] = new
        elif chosen := queue[:count]:
            for place, new in zip(
                chosen, self._change([demos[i] for i in chosen], scene), strict=True
            ):
                result[place] = new
        return result

    def may_spare(self, shown: Sequence[Demonstration], dataset: Dataset, seed: int) -> bool:
        """Whether leaving all of these as they are is one of its outcomes, and so is evidence.

        If not, and they are unchanged, it could not act on them.
        """
        if not shown:
            return False
        if self._traits.by_chance or not quota(self.rate, len(shown)):
            return True
        if self._parts:
            # In a mix, a part such as gold may get them all.
            has_idle_share = "shares" in self.options and not all(p.changes() for p in self._parts)
            return has_idle_share or any(p.may_spare(shown, dataset, seed) for p in self._parts)
        # A function that does not declare it shows it: some seeds change these, and some do not.
        seeds = range(seed, seed + _TRIAL_SEEDS)
        return len({self.apply(shown, dataset, each) == list(shown) for each in seeds}) > 1

    def settings(self) -> dict[str, Any]:
        options = dict(self.options)
        if self._parts:
            options["parts"] = [{"name": part.name, **part.settings()} for part in self._parts]
        return {"rate": self.rate, **options} if self._traits.changes else {}

    def needs(self) -> set[Need]:
        return {need for leaf in self._leaves() for need in leaf._traits.needs}

    def label_words(self, dataset: Dataset, seed: int) -> Mapping[str, str]:
        """What its prompts call each label. Empty if the labels keep their names."""
        renaming: list[LabelWords] = [vars(p.function)["label_words"] for p in self._renaming()]
        return renaming[0](dataset, seed) if renaming else {}

    def objection(self, dataset: Dataset) -> str | None:
        """A sentence, if one of its functions declares that it cannot work on this data."""
        declared = (getattr(leaf.function, "objection", None) for leaf in self._leaves())
        return next(filter(None, (each(dataset) for each in declared if each)), None)

    def why_labels_are_mixed(self) -> str | None:
        """A sentence, if demonstrations would show both a label's own name and its new one."""
        if not (renaming := self._renaming()) or self._renames_all():
            return None
        return (
            f"{renaming[0].name} renames the scored choices, so it must apply to every "
            "demonstration: at rate 1, and alone or as the last part of a chain."
        )

    def changes(self) -> set[str]:
        return {part for leaf in self._leaves() for part in leaf._traits.changes}

    def keeps(self, open_book: bool) -> dict[str, str]:
        """The paper's Table 1, for this perturbation."""
        if self._parts:
            rows = [part.keeps(open_book) for part in self._parts]
            worst_first = ["no", "unknown", "partly", "yes"].index
            keeps = {name: min((row[name] for row in rows), key=worst_first) for name in COMPONENTS}
        elif (traits := self._traits).breaks is None:
            keeps = dict.fromkeys(COMPONENTS, "unknown")
        else:
            broken = [*traits.breaks, *(() if open_book else traits.breaks_closed_book)]
            keeps = dict.fromkeys(COMPONENTS, "yes")
            keeps |= dict.fromkeys(traits.weakens, "partly") | dict.fromkeys(broken, "no")
        if self.rate < 1:
            lessened = "partly" if self.rate else "yes"
            return {name: "yes" if kept == "yes" else lessened for name, kept in keeps.items()}
        return keeps

    def reads_a_file(self) -> bool:
        return any(leaf.options.get("words") for leaf in self._leaves())

    def words_fingerprint(self) -> str | None:
        paths = [leaf.options["words"] for leaf in self._leaves() if "words" in leaf.options]
        uses_list = self.function.__module__.startswith("icl.") and paths
        return fingerprint_of_lists(tuple(map(english_words, paths))) if uses_list else None

    def _change(self, demos: Sequence[Demonstration], scene: Scene) -> list[Demonstration]:
        own_name = getattr(self.function, "__name__", self.name)
        purpose = getattr(self.function, "drawn_as", own_name)
        scene = replace(scene, rng=generator(scene.seed, purpose, [demo.id for demo in demos]))
        if self._traits.together:
            changed = list(self.function(demos, scene, **self.options))
        elif Need.PASSAGES in self._traits.needs and demos[0].context is None:
            changed = list(demos)  # an earlier part of a chain took the passage away
        else:
            changed = [self.function(demos[0], scene, **self.options)]
        require(
            len(changed) == len(demos) and all(isinstance(new, Demonstration) for new in changed),
            f"The perturbation {self.name} must return a Demonstration for each that it is given.",
        )
        for old, new in zip(demos, changed, strict=True):
            undeclared = {p for p in PARTS if getattr(old, p) != getattr(new, p)} - self.changes()
            require(not undeclared, f"{self.name} changed {undeclared}: add it to its `changes`.")
        return changed

    def _renaming(self) -> list["Perturbation"]:
        """The parts that rename the labels of any demonstration."""
        if not self.rate:
            return []
        own = [self] if hasattr(self.function, "label_words") else []
        return own + [each for part in self._parts for each in part._renaming()]

    def _renames_all(self) -> bool:
        if not self._parts:
            return self.rate == 1 and bool(self._renaming())
        is_chain = getattr(self.function, "drawn_as", None) == "chain"
        is_once = len(self._renaming()) == 1
        return self.rate == 1 and is_chain and is_once and self._parts[-1]._renames_all()

    @property
    def _traits(self) -> Traits:
        return getattr(self.function, "traits", Traits())

    @property
    def _parts(self) -> list["Perturbation"]:
        return [part for part in self.options.get("parts", ()) if isinstance(part, Perturbation)]

    def _leaves(self) -> Iterator["Perturbation"]:
        for part in self._parts:
            yield from part._leaves()
        if not self._parts:
            yield self
