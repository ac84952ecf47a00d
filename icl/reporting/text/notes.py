"""The words for what the analysis has to say: its notes, a study's gaps, and its concerns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import assert_never

from icl.analysis.cells import group_by
from icl.analysis.notes import (
    BothEmpty,
    Concern,
    Copies,
    DamagedManifest,
    FewClusters,
    Gap,
    KeptApart,
    Lack,
    LeftOut,
    Loss,
    Lost,
    MarginRaised,
    Missing,
    Note,
    OnChangedPrompts,
    OnCommonSeeds,
    OnOtherPrompts,
    OutOfDate,
    OutOfReach,
    Pilots,
    Remark,
    RepeatsSeed,
    SamePromptsAs,
    Sampled,
    Shown,
    StillSearching,
    StillSettling,
    UnaskedClasses,
    WorstCases,
    WouldSettle,
)
from icl.reporting.text.quantities import amount, count, listing, percent, roughly, span
from icl.storage.manifest import Stop
from icl.storage.records import Change, DamagedRecord

MOST_NAMED = 6
A_GUESS = "an effect this small may stay open even on the whole dataset"

# The CSV files hold these words, and users' scripts may look for them.
REMARKS = {
    Remark.SHORT: "k_shown below k",
    Remark.CHANGED_NOTHING: "changed nothing",
    Remark.ONE_DRAW: "one seed: holds for that draw only",
    Remark.SAME_FOR_EVERY_SEED: "same prompts for every seed",
    Remark.PILOT: "pilot: superseded by a larger run",
    Remark.IDENTICAL_PROMPTS: "identical prompts",
    Remark.NO_COMMON_SEED: "no seed in common",
    Remark.NO_COMMON_QUESTION: "no question scored in both",
    Remark.ONE_PASSAGE: "needs questions on more passages",
    Remark.NO_GAIN: (
        "gold gains less than the margin over no_demos, so nothing is called equivalent to it"
    ),
    Remark.WITHIN_MARGIN: "by less than the margin",
}
LACKS = {
    Lack.SEEDS: "seeds",
    Lack.EVIDENCE: "evidence",
    Lack.OWN_PROMPTS: "room for more than a smaller k showed",
    Lack.BASELINE: "a cell to compare with",
}
LOSSES = {Loss.UNANSWERED: "unanswered questions", Loss.CUT: "cut replies"}
CHANGES = {
    Change.MODEL: "the model has",
    Change.DATA: "the data has",
    Change.PROMPTS: "its prompts have",
    Change.READING: "the way a reply is read or scored has",
    Change.METRIC: "the function of one of its metrics, or a column that it reads, has",
    Change.SNAPSHOT: "the snapshot behind the model's or the judge's name has",
    Change.LIKELIHOODS: "the precision of its likelihoods has",
    Change.CODE: "the code of its backend has",
    Change.ASKING: "the way that its server is asked has",
    Change.ROOM: "the room for replies that were cut before their answer has",
}
STOPS = {
    Stop.SETTLED: "settled",
    Stop.MAX_SEEDS: "stopped at max_seeds",
    Stop.MAX_COST: "stopped at max_cost",
    Stop.MAX_REQUESTS: "stopped at max_requests",
    Stop.DATA: "stopped, as more seeds on these questions would not help",
}


def say(value: Note | Stop | Gap | Concern) -> str:
    """A phrase for a note or a stop, and a whole sentence for a gap or a concern."""
    if isinstance(value, Stop):
        return STOPS[value]
    if isinstance(value, Note):
        return _note(value)
    return _gap(value) if isinstance(value, Gap) else _concern(value)


def say_all(notes: Iterable[Note]) -> str:
    return "; ".join(dict.fromkeys(map(say, notes)))


def shown_by_k(notes: Iterable[Shown]) -> list[str]:
    """Such as "k=16 showed 3.1 to 4.3", once for each k."""
    by_k = sorted(group_by(notes, lambda note: note.k).items())
    return [say(Shown(k, min(x.fewest for x in own), max(x.most for x in own))) for k, own in by_k]


def without_ks(ks: Iterable[int]) -> str:
    return f"without k={listing(map(str, sorted(ks)))}"


def cost(*needs: WouldSettle) -> str:
    """Their sum. The time is given only if it is known for all of them."""
    parts = [f"{roughly(sum(need.answers for need in needs))} answers"]
    if tokens := sum(need.tokens for need in needs):
        parts.append(f"{roughly(tokens)} tokens")
    if all(need.seconds for need in needs):
        parts.append(_duration(sum(need.seconds or 0 for need in needs)))
    if money := sum(need.money or 0 for need in needs):
        parts.append(f"{float(f'{money:.2g}'):g} at the model's prices")
    return ", ".join(parts)


def incomplete(gaps: Sequence[Gap]) -> str:
    """Such as "The study is incomplete: 2 cells missing and 1 record damaged"."""
    kinds = Counter(map(type, gaps))
    phrases = {Missing: ("cell", "missing"), OutOfDate: ("cell", "out of date")}
    counts = [
        f"{count(kinds[kind], noun)} {state}"
        for kind, (noun, state) in {**phrases, DamagedRecord: ("record", "damaged")}.items()
        if kinds[kind]
    ]
    return "The study is incomplete" + (f": {listing(counts)}" if counts else "")


def some(names: Iterable[object]) -> str:
    """The first few, and how many more there are."""
    texts = list(dict.fromkeys(map(str, names)))
    more = len(texts) - MOST_NAMED
    return "; ".join(texts[:MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")


def _seed_runs(seeds: Sequence[int]) -> str:
    """Such as "seeds 0 to 19, 25"."""
    known = set(seeds)
    starts = sorted(seed for seed in known if seed - 1 not in known)
    ends = sorted(seed for seed in known if seed + 1 not in known)
    runs = [str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=True)]
    listed = ", ".join(runs[:MOST_NAMED]) + (", …" if runs[MOST_NAMED:] else "")
    return f"seed{'' if len(known) == 1 else 's'} {listed}"


def _note(note: Note) -> str:
    match note:
        case Remark():
            return REMARKS[note]
        case SamePromptsAs(perturbation, k):
            return f"same prompts as {perturbation} k={k}"
        case OnCommonSeeds(seeds):
            return f"on the {count(seeds, 'seed')} in common"
        case OnChangedPrompts(changed, prompts):
            return f"on the {changed:,} of {prompts:,} prompts that it could change"
        case OnOtherPrompts(other, prompts):
            return f"on the {other:,} of {prompts:,} prompts that differ"
        case BothEmpty(questions):
            return f"without {count(questions, 'question')} that both left empty"
        case Shown(k, fewest, most):
            return f"k={k} showed {span([f'{round(each, 2):g}' for each in (fewest, most)])}"
        case FewClusters(effective, clusters):
            return (
                f"its {clusters:,} clusters are so unequal in size that they count as {effective}"
            )
        case LeftOut(ks, lack):
            return f"{without_ks(ks)}, which lack{'s' if len(ks) == 1 else ''} {LACKS[lack]}"
        case Lost(loss, shares):
            own, *others = map(percent, shares)
            return f"{own} {loss.name.lower()}" + (f" against {listing(others)}" if others else "")
        case WorstCases(losses, low, high, is_withheld):
            causes = listing(LOSSES[loss] for loss in losses)
            text = f"with the {causes}, the difference could be {' to '.join(_ends(low, high))}"
            return f"withheld: {text}" if is_withheld else text
        case UnaskedClasses(labels):
            named = ", ".join(f"“{x}”" for x in labels[:3]) + (", …" if labels[3:] else "")
            classes = "the class" if len(labels) == 1 else f"{len(labels):,} classes,"
            return f"without {classes} {named}, not yet asked, so it cannot be equivalent"
        case MarginRaised(first, now, measure):
            return (
                f"within {amount(now, measure)}, but the study began with a margin of "
                f"{amount(first, measure)}"
            )
        case RepeatsSeed(seed):
            return f"repeats seed {seed}: counted once"
        case WouldSettle(seeds, size):
            blocks = f"{seeds:,} seeds of {size} questions each"
            sample = blocks if note.is_drawn else count(note.questions, "question")
            text = f"about {sample} ({cost(note)})"
            return f"may need {text}; {A_GUESS}" if note.is_a_guess else f"needs {text}"
        case OutOfReach((low, high), questions):
            cause = "no affordable number of seeds is likely to settle it"
            if questions is not None:
                cause = f"the dataset's {count(questions, 'question')} are too few to settle it"
            return f"{cause}; the effect lies between {' and '.join(_ends(low, high))}"
        case _:
            assert_never(note)


def _ends(low: float, high: float) -> list[str]:
    return [f"{end:+.{1 if high - low > 2 else 2}f}".replace("-", "−") for end in (low, high)]


def _gap(gap: Gap) -> str:
    match gap:
        case Missing(cell, seeds):
            return f"{cell} is missing ({_seed_runs(seeds)})."
        case OutOfDate(cell, seeds, change):
            return (
                f"{cell} is out of date and left out, as {CHANGES[change]} changed "
                f"({_seed_runs(seeds)})."
            )
        case DamagedRecord():
            return f"{gap} It is left out."
        case StillSettling(measure):
            return f"Settling on {measure} has not finished."
        case StillSearching(search):
            return f"{search} has no result yet, or its answers have changed since."
        case DamagedManifest(path):
            return f"{path} is damaged, so the study does not know what that sweep asked for."
        case _:
            assert_never(gap)


def _concern(concern: Concern) -> str:
    match concern:
        case Copies(folders):
            return f"These are copies of records, and do not count: {some(folders)}."
        case KeptApart(model, dataset, fields, setting):
            return (
                f"Records of {model} on {dataset} have equal settings but differ in "
                f"{' or '.join(fields)}. They are kept apart, by {setting}."
            )
        case Sampled(model):
            return (
                f"Answers of {model} were sampled, not greedy, so another run may give others. "
                "Seeds with the same prompts share one sample, and count once. With "
                "model.temperature set, each seed is a new sample."
            )
        case Pilots(cells):
            return (
                "Larger runs supersede these pilots, which stay in results.csv and summary.csv: "
                f"{some(cells)}."
            )
        case _:
            assert_never(concern)


def _duration(seconds: float) -> str:
    unit, size = ("hour", 3600) if seconds >= 5400 else ("minute", 60)
    return count(max(round(seconds / size), 1), unit)
