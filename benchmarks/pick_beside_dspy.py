"""`pick` beside DSPy's random search, on one planted server and with equal calls.

    python -m benchmarks.pick_beside_dspy [RUNS]

Each example of the pool has a hidden worth, and a set of four has the sum of theirs plus a part of
its own. So the true gain of any set over a random draw is known. DSPy runs first, with its own
defaults, and `pick` then gets as many calls as it made.
"""

import contextlib
import io
import json
import logging
import os
import random
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import icl
from tests.server import Server

K, POOL, QUESTIONS = 4, 200, 500
VALIDATION = 100  # of the pool, on which DSPy scores each of its sets
USUAL, EXAMPLES_SD, SETS_SD = 0.55, 0.025, 0.03
BY_CHANCE = 0.3  # the share of answers that a set decides anew
_DOOR = re.compile(r"door (\d+)\?")


class Outcome(NamedTuple):
    claimed: float  # the gain that the tool reports, in points
    true: float
    calls: int


@dataclass(frozen=True)
class World:
    seed: int

    def gain(self, shown: Sequence[int]) -> float:
        if not shown:
            return -0.15
        own = random.Random(f"{self.seed} {shown}").gauss(0, SETS_SD)
        return sum(self._worths[each] for each in shown) + own

    def answer(self, prompt: str) -> str:
        *shown, door = map(int, _DOOR.findall(prompt))
        luck = random.Random(f"{self.seed} {shown} {door}")
        ease = luck if luck.random() < BY_CHANCE else random.Random(f"{self.seed} door {door}")
        said = f"c{door}" if ease.random() < USUAL + self.gain(shown) else "unknown"
        return json.dumps({"answer": said}) if "JSON" in prompt else said

    @cached_property
    def _worths(self) -> list[float]:
        rng = random.Random(self.seed)
        drawn = [rng.gauss(0, EXAMPLES_SD) for _ in range(POOL)]
        return [each - fmean(drawn) for each in drawn]


def row(door: int) -> dict[str, str]:
    return {"id": str(door), "question": f"What opens door {door}?", "answer": f"c{door}"}


def with_dspy(world: World, server: Server) -> Outcome:
    """It reports its winner's score, and its claimed gain is that less its sets' mean score."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"
    import dspy

    logging.getLogger("dspy").setLevel(logging.ERROR)
    lm = dspy.LM("openai/m", api_base=server.url, api_key="none", model_type="chat", cache=False)
    dspy.configure(lm=lm, adapter=dspy.JSONAdapter(), disable_history=True)
    pool = [dspy.Example(**row(door)).with_inputs("question") for door in range(POOL)]
    search = dspy.BootstrapFewShotWithRandomSearch(
        metric=lambda example, prediction, trace=None: prediction.answer == example.answer,
        max_bootstrapped_demos=K,
        max_labeled_demos=K,
        num_threads=2,
    )
    best = search.compile(
        dspy.Predict("question -> answer"), trainset=pool[VALIDATION:], valset=pool[:VALIDATION]
    )
    shown = [int(_DOOR.findall(demo["question"])[0]) for demo in best.demos]
    tried: list[dict[str, Any]] = best.candidate_programs
    scores = [each["score"] for each in tried if each["program"].demos]
    return Outcome(max(scores) - fmean(scores), 100 * world.gain(shown), len(server.calls))


def with_pick(world: World, server: Server, calls: int, folder: Path) -> tuple[Outcome, str]:
    for name, doors in {"train": range(POOL), "eval": range(POOL, POOL + QUESTIONS)}.items():
        (folder / f"{name}.jsonl").write_text("\n".join(json.dumps(row(door)) for door in doors))
    icl.run(
        *server.overrides("chat", "m"),
        *(
            "dataset=file",
            f"dataset.train={folder}/train.jsonl",
            f"dataset.eval={folder}/eval.jsonl",
        ),
        *(f"k={K}", "pick=em", f"max_requests={calls}", f"search_seed={world.seed}"),
        *(f"output_dir={folder}/study", "cache_dir=null", "wandb.mode=disabled"),
        *("report.figures=false", "model.concurrency=2"),
    )
    export = folder / "study/export"
    result = json.loads((export / "result.json").read_text())
    lines = (export / "demonstrations.jsonl").read_text().splitlines()
    true = 100 * world.gain([int(json.loads(line)["id"]) for line in lines])
    return Outcome(result["difference"] or 0.0, true, len(server.calls)), result["outcome"]


def main(runs: int) -> None:
    theirs, ours, confirmed = [], [], 0
    for world in map(World, range(runs)):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            with Server(answer=world.answer) as server:
                theirs.append(with_dspy(world, server))
            with Server(answer=world.answer) as server:
                found, outcome = with_pick(world, server, theirs[-1].calls, Path(folder))
        ours.append(found)
        confirmed += outcome == "confirmed"
        print(world.seed, theirs[-1], ours[-1], outcome, file=sys.stderr, flush=True)
    print("| | claimed gain | true gain | calls |\n|---|---|---|---|")
    for name, own in {"DSPy": theirs, "pick": ours}.items():
        claimed, true, calls = map(fmean, zip(*own, strict=True))
        print(f"| {name} | {claimed:+.1f} | {true:+.1f} | {calls:,.0f} |")
    gaps = [a.true - b.true for a, b in zip(ours, theirs, strict=True)]
    error = stdev(gaps) / runs**0.5
    print(f"pick's true gain is {fmean(gaps):+.1f} (SE {error:.1f}) higher; {confirmed} confirmed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
