"""How many tokens blocks need for the interval that a few seeds on many questions give.

    python -m benchmarks.blocks --data-dir DIR --dataset squad [--sets 3] [--dtype float32]

Three perturbations are set against gold, in F1, with SmolLM2-135M. Each design is run on several
disjoint sets of seeds. The records stay in outputs/benchmarks, so a run can be stopped and resumed.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

import icl
from icl.stats.estimate import Estimate, Sample, estimate

PERTURBATIONS = ("permute", "random_word", "random_string")
FIRST_BLOCK = 100  # the blocks share no draw of demonstrations with the crossed designs


class Setup(NamedTuple):
    k: int
    questions_per_seed: int
    blocks_per_set: int


SETUPS = {"squad": Setup(2, 10, 20), "nq": Setup(4, 20, 40)}


class Design(NamedTuple):
    """Some seeds' answers: each perturbation's effect, and the tokens that were computed."""

    effects: list[Estimate]
    tokens: float

    @property
    def widths(self) -> list[float]:
        return [high - low for low, high in (effect.interval for effect in self.effects)]


class Answers:
    def __init__(self, *folders: Path) -> None:
        studies = [icl.load(folder) for folder in folders]
        records = pd.concat([study.results for study in studies])
        rows = pd.concat([study.predictions for study in studies])
        self._tokens_per_question = (
            (records.tokens_computed / records.n).groupby(records.seed).sum()
        )
        index = ["seed", "id", "passage"]
        self._f1 = rows.pivot_table("f1", index, "perturbation", sort=False).reset_index()

    def design(self, seeds: Sequence[int], first_questions: int | None = None) -> Design:
        """With `first_questions`, a seed that answered more counts its tokens pro rata."""
        rows = self._f1[self._f1.seed.isin(seeds)]
        rows = rows.groupby("seed").head(first_questions) if first_questions else rows
        numbers = [pd.factorize(rows[column])[0] for column in ("seed", "id", "passage")]
        differences = (100 * (rows[name] - rows.gold).to_numpy() for name in PERTURBATIONS)
        effects = [estimate(Sample(values, *numbers)) for values in differences]
        tokens = (rows.groupby("seed").size() * self._tokens_per_question).sum()
        return Design([effect for effect in effects if effect], tokens)


def median_width(designs: Sequence[Design]) -> float:
    return median(width for design in designs for width in design.widths)


def blocks_to_reach(width: float, answers: Answers, sets: Sequence[range]) -> list[Design] | None:
    """The fewest blocks from which on the median interval over all sets is never wider."""
    reached = None
    for count in range(len(sets[0]), 2, -1):
        designs = [answers.design(seeds[:count]) for seeds in sets]
        if median_width(designs) > width:
            break
        reached = designs
    return reached


def describe(name: str, designs: Sequence[Design]) -> float:
    tokens = median(design.tokens for design in designs)
    print(f"{name}: median width {median_width(designs):.2f}, {tokens:,.0f} tokens")
    for design in designs:
        shown = (
            f"{e.mean:+.1f} [{e.interval[0]:+.1f}, {e.interval[1]:+.1f}]" for e in design.effects
        )
        print("   ", *map("{} {}".format, PERTURBATIONS, shown))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--dataset", choices=SETUPS, required=True)
    parser.add_argument("--sets", type=int, choices=[1, 2, 3], default=3)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--output-dir", type=Path, default=Path("outputs/benchmarks/blocks"))
    arguments = parser.parse_args()
    setup, root = SETUPS[arguments.dataset], arguments.output_dir / arguments.dataset

    def run(name: str, seeds: range, design: str) -> Path:
        icl.run(
            *("model=smollm2_135m", f"model.dtype={arguments.dtype}", f"k={setup.k}", design),
            *(f"dataset={arguments.dataset}", f"data_dir={arguments.data_dir}", "cache_dir=null"),
            *(f"perturbation=gold,{','.join(PERTURBATIONS)}", f"output_dir={root / name}"),
            *(
                f"seeds=[{','.join(map(str, seeds))}]",
                "wandb.mode=disabled",
                "report.figures=false",
            ),
        )
        return Path(root, name)

    size, last = setup.blocks_per_set, 3 * arguments.sets
    sets = [
        range(start, start + size) for start in range(FIRST_BLOCK, FIRST_BLOCK + 3 * size, size)
    ]
    every_block = range(FIRST_BLOCK, sets[-1].stop)
    blocks = Answers(run("blocks", every_block, f"questions_per_seed={setup.questions_per_seed}"))
    crossed = Answers(
        run("1000", range(last), "limit=1000"), run("300", range(last, 10), "limit=300")
    )

    describe(f"{size} blocks", [blocks.design(seeds) for seeds in sets])
    for name, designs in {
        "3 seeds by 1,000": [crossed.design(range(s, s + 3)) for s in range(0, last, 3)],
        "10 seeds by 300": [crossed.design(range(10), first_questions=300)],
    }.items():
        tokens = describe(name, designs)
        reached = blocks_to_reach(median_width(designs), blocks, sets)
        reached = reached or blocks_to_reach(median_width(designs), blocks, [every_block])
        if reached is None:
            print(f"{len(every_block)} blocks do not reach that width.")
            continue
        needed = describe(f"Reached by {reached[0].effects[0].seeds} blocks", reached)
        print(f"Blocks take {tokens / needed:.1f} times fewer tokens than {name}.")


if __name__ == "__main__":
    main()
