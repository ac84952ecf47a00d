"""What there is to say about a cell, a difference or a study, as values. reporting/ words them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from icl.storage.records import Change, DamagedRecord
from icl.tasks.measure import Measure
from icl.types import Cell


class Remark(Enum):
    SHORT = auto()  # the window held fewer than k demonstrations
    CHANGED_NOTHING = auto()
    ONE_DRAW = auto()
    SAME_FOR_EVERY_SEED = auto()
    PILOT = auto()  # another run of the same cell, nearly always a larger one, is used
    IDENTICAL_PROMPTS = auto()
    NO_COMMON_SEED = auto()
    NO_COMMON_QUESTION = auto()
    ONE_PASSAGE = auto()
    NO_GAIN = auto()  # gold gains less than the margin, so there is nothing to be equivalent to
    WITHIN_MARGIN = auto()  # a real difference, but a small one


@dataclass(frozen=True)
class SamePromptsAs:
    perturbation: str
    k: int


@dataclass(frozen=True)
class OnCommonSeeds:
    seeds: int


@dataclass(frozen=True)
class OnChangedPrompts:
    """The perturbation could not act on the other prompts, so they are no evidence."""

    changed: int
    prompts: int


@dataclass(frozen=True)
class OnOtherPrompts:
    """The window made the rest the same in both cells, so they are no evidence."""

    other: int
    prompts: int


@dataclass(frozen=True)
class BothEmpty:
    """So many questions are left out of agreement, as neither cell's reply holds an answer."""

    questions: int


@dataclass(frozen=True)
class Shown:
    """The mean number of demonstrations behind a difference, in the cells with this k."""

    k: int
    fewest: float
    most: float


@dataclass(frozen=True)
class FewClusters:
    """A few passages, or copied questions, hold most of the answers."""

    effective: int
    clusters: int


class Lack(Enum):
    SEEDS = auto()  # that the other values of k have
    EVIDENCE = auto()
    OWN_PROMPTS = auto()  # the window made them those of a smaller k
    BASELINE = auto()


@dataclass(frozen=True)
class LeftOut:
    """The headline is without these values of k."""

    ks: tuple[int, ...]
    lack: Lack


class Loss(Enum):
    """Why it is not known what a model would have answered."""

    UNANSWERED = auto()
    CUT = auto()  # the reply ran out of room before its answer


@dataclass(frozen=True)
class Lost:
    """Per 100 questions: of a cell, or of a difference's cells and then its baselines."""

    loss: Loss
    shares: tuple[float, ...]


@dataclass(frozen=True)
class WorstCases:
    """The difference if all lost answers had gone one way, and if all had gone the other."""

    losses: tuple[Loss, ...]
    low: float
    high: float
    is_withheld: bool  # there would be a verdict but for them


@dataclass(frozen=True)
class UnaskedClasses:
    labels: tuple[str, ...]


@dataclass(frozen=True)
class MarginRaised:
    first: float
    now: float
    measure: Measure


@dataclass(frozen=True)
class RepeatsSeed:
    seed: int


@dataclass(frozen=True)
class WouldSettle:
    """About what a settling study of this comparison would take, for all of its cells."""

    seeds: int
    questions_per_seed: int
    answers: int
    tokens: int  # of whole prompts and replies; a local model computes shared beginnings once
    seconds: float | None
    money: float | None
    is_a_guess: bool = False  # from a pilot that is too small for a forecast; it may stay open
    is_drawn: bool = True  # if not, each seed is only a block, and the questions are what counts

    @property
    def questions(self) -> int:
        return self.seeds * self.questions_per_seed


@dataclass(frozen=True)
class OutOfReach:
    """No settling study is likely to decide it. What is known is the interval."""

    interval: tuple[float, float]
    too_few_questions: int | None  # the dataset's size, where that is the cause


Note = (
    Remark
    | SamePromptsAs
    | OnCommonSeeds
    | OnChangedPrompts
    | OnOtherPrompts
    | BothEmpty
    | Shown
    | FewClusters
    | LeftOut
    | Lost
    | WorstCases
    | UnaskedClasses
    | MarginRaised
    | RepeatsSeed
    | WouldSettle
    | OutOfReach
)


@dataclass(frozen=True)
class Missing:
    cell: Cell
    seeds: Sequence[int]


@dataclass(frozen=True)
class OutOfDate:
    cell: Cell
    seeds: Sequence[int]
    change: Change


@dataclass(frozen=True)
class StillSettling:
    measure: str


@dataclass(frozen=True)
class StillSearching:
    search: str  # such as "trim=f1"


@dataclass(frozen=True)
class DamagedManifest:
    path: Path


# What `icl-study resume` has left to do, or cannot know.
Gap = Missing | OutOfDate | DamagedRecord | StillSettling | StillSearching | DamagedManifest


@dataclass(frozen=True)
class Copies:
    """Records in the study's folder that are not its own, and do not count."""

    folders: Sequence[Path]


@dataclass(frozen=True)
class KeptApart:
    """Records with equal settings that differ in these fields of cell.json."""

    model: str
    dataset: str
    fields: tuple[str, ...]
    setting: str  # the column that tells them apart


@dataclass(frozen=True)
class Sampled:
    model: str


@dataclass(frozen=True)
class Pilots:
    cells: Sequence[Cell]


Concern = Copies | KeptApart | Sampled | Pilots
