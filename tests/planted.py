"""A model with known effects, its data, and the means to run icl-study on them."""

import json
import os
import re
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
import pytest

from icl import Backend, Completion, study
from tests import scripted
from tests.scripted import ASKED

FUSE = []  # if it holds a number, the process is "killed" after so many more answers


class Killed(BaseException):
    """Nothing in icl catches it, so no report is written, as after kill -9."""


def chance(*parts):
    return zlib.crc32(repr(parts).encode()) * 2654435761 % 2**32 / 2**32


def planted_answer(prompt, gain=0.4, loss=0.3, noise=0.05):
    """Right 20% of the time alone, `gain` more with true answers shown, `loss` less with false."""
    shown = re.findall(r"door (\d+)\?\nAnswer: (.+)", prompt)
    door = re.findall(r"door (\d+)\?", prompt)[-1]
    skill = 0.2 + gain * bool(shown) - loss * any(a != f"c{n}" for n, a in shown)
    difficulty = chance(prompt, 1) if chance(prompt) < noise else chance(door)
    return f" c{door}" if difficulty < skill else " no idea"


@dataclass(frozen=True, kw_only=True)
class Planted(Backend):
    gain: float = 0.4
    loss: float = 0.3
    noise: float = 0.05
    window: int | None = None
    price_in: float | None = field(default=None, compare=False)

    def identity(self):
        return {**super().identity(), "weights": os.environ.get("PLANTED_WEIGHTS")}

    def context_window(self):
        return self.window

    def prompt_tokens(self, requests):
        return [len(request.prompt.split()) for request in requests]

    def price(self, tokens_in, tokens_out):
        return None if self.price_in is None else tokens_in * self.price_in

    def complete(self, requests):
        for request, length in zip(requests, self.prompt_tokens(requests), strict=True):
            if FUSE:
                FUSE[0] -= 1
                if FUSE[0] < 0:
                    FUSE.clear()
                    raise Killed
            ASKED.append(request.prompt)
            text = planted_answer(request.prompt, self.gain, self.loss, self.noise)
            yield request, Completion(text, tokens_prompt=length, tokens_computed=length)


class Seen(NamedTuple):
    """What a prompt shows."""

    prompt: str
    door: int
    k: int
    is_false: bool  # some demonstration has another door's answer

    def reply(self, is_right, **more):
        return Completion(f" c{self.door}" if is_right else " no idea", **more)


RULE = []  # holds the function from `Seen` to a completion that `model=ruled` follows


@dataclass(frozen=True, kw_only=True)
class Ruled(Planted):
    def complete(self, requests):
        for request in requests:
            ASKED.append(request.prompt)
            shown = re.findall(r"door (\d+)\?\nAnswer: (.+)", request.prompt)
            door = int(re.findall(r"door (\d+)", request.prompt)[-1])
            is_false = any(answer != f"c{n}" for n, answer in shown)
            yield request, RULE[0](Seen(request.prompt, door, len(shown), is_false))


def run_ruled(folder, rule, *overrides, table="headlines"):
    RULE[:] = [rule]
    return scripted.run(folder, "model=ruled", *overrides, table=table)


def write_doors(folder, questions=60, per_passage=0, first=0, padding=lambda number: 0):
    """Overrides for data that this writes: closed book, or so many questions on each passage."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, numbers in (("train", range(90_000, 90_200)), ("eval", range(first, questions))):
        rows = [
            {"id": f"q{n}", "question": f"What opens door {n}?", "answer": f"c{n}"} for n in numbers
        ]
        for number, row in zip(numbers, rows, strict=True) if per_passage else ():
            row["context"] = (
                f"Hall {number // per_passage} is green. It has doors." + " So." * padding(number)
            )
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [
        "dataset=file",
        f"dataset.train={folder}/train.jsonl",
        f"dataset.eval={folder}/eval.jsonl",
    ]


def run(folder, *overrides, table="headlines"):
    model = [] if "model=openai" in overrides else ["model=planted"]
    return scripted.run(folder, *model, *overrides, table=table)


def run_until_killed(folder, answers, *overrides):
    FUSE[:] = [answers]
    with pytest.raises(Killed):
        run(folder, *overrides)


def icl_study(*arguments):
    """The real command's entry point, and its exit status."""
    ASKED.clear()
    try:
        return study.main(list(map(str, arguments)))
    except SystemExit as exit:
        return exit.code


def headline(table, perturbation, measure="em"):
    baseline = "no_demos" if perturbation == "gold" else "gold"
    chosen = table.query("perturbation == @perturbation and measure == @measure")
    (row,) = chosen[chosen.baseline == baseline].itertuples()
    return row


def tables(folder):
    """The result tables, less what depends on when and in which order the answers were made."""
    frames = (
        pd.read_csv(folder / name)
        for name in ("results.csv", "summary.csv", "tables/headlines.csv")
    )
    unsteady = "seconds|tokens_computed|cell_id|note"
    return [frame.drop(columns=frame.filter(regex=unsteady)).round(9).to_csv() for frame in frames]
