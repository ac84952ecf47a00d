"""How many requests settling spends, on a local server whose effects are known.

    python -m benchmarks.settling_requests [--worlds 3]

There are 8,000 closed-book questions. Gold demonstrations gain 25 points over none, `permute`
loses 15 of them, and `random_answer` only turns 8% of the answers, as often to right as to wrong.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import icl
from tests.server import Server

QUESTIONS, POOL = 8000, 2000
SKILL = {"no_demos": 0.25, "gold": 0.5, "permute": 0.35, "random_answer": 0.5}
TURNED = 0.08


def condition(prompt: str) -> str:
    """Which cell a prompt comes from, as far as its demonstrations tell."""
    shown = re.findall(r"door (\d+)\?\nAnswer: c(\d+)", prompt)
    if all(door == code for door, code in shown):
        return "gold" if shown else "no_demos"
    doors, codes = map(set, zip(*shown, strict=True))
    return "permute" if doors == codes else "random_answer"


def answer(world: int, prompt: str) -> str:
    door, cell = re.findall(r"door (\d+)\?", prompt)[-1], condition(prompt)
    is_right = random.Random(f"{world} {door}").random() < SKILL[cell]
    if cell == "random_answer" and random.Random(f"{world} {prompt}").random() < TURNED:
        is_right = not is_right
    return f" c{door}" if is_right else " no idea"


def write_doors(path: Path, doors: range) -> Path:
    rows = ({"question": f"What opens door {n}?", "answer": f"c{n}"} for n in doors)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def settle(world: int, folder: Path) -> None:
    pool = write_doors(folder / "train.jsonl", range(QUESTIONS, QUESTIONS + POOL))
    questions = write_doors(folder / "eval.jsonl", range(QUESTIONS))
    with Server(partial(answer, world)) as server:
        headlines = icl.run(
            *("dataset=file", f"dataset.train={pool}", f"dataset.eval={questions}"),
            *(*server.overrides(), "perturbation=gold,permute,random_answer", "k=0,4"),
            *("settle=em", f"output_dir={folder}/study", "cache_dir=null", "wandb.mode=disabled"),
            table="headlines",
        )
        spent = Counter(condition(call.prompt) for call in server.calls)
    rows = headlines.query("measure == 'em' and (baseline == 'gold' or perturbation == 'gold')")
    verdicts = ", ".join(f"{row.perturbation} {row.verdict}" for row in rows.itertuples())
    print(f"World {world}: {verdicts}; {spent.total():,} requests, {dict(spent)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=3, help="each has other hard questions")
    for world in range(parser.parse_args().worlds):
        with tempfile.TemporaryDirectory() as folder:
            settle(world, Path(folder))


if __name__ == "__main__":
    main()
