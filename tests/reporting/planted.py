"""A model whose effects are known, and a quiz for it, for studies that really run."""

import json
import os
import re
import shlex
import subprocess
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

import icl
from icl import Backend, Completion, study

ROOT = Path(icl.__file__).parent.parent
CONF = Path(__file__).parent / "conf"


def luck(text):
    return zlib.crc32(zlib.crc32(text.encode()).to_bytes(4) * 3 + text.encode()) % 1000 / 10


@dataclass(frozen=True, kw_only=True)
class Planted(Backend):
    """Right for 20% of questions alone, 70% after numbers as answers, and 30% after words.

    Wrong numbers cost it `loss` points, and `noise` percent of its answers depend on the prompt.
    """

    loss: float = 0.0
    noise: float = 10.0
    window: int | None = None

    def context_window(self):
        return self.window

    def prompt_tokens(self, requests):
        return [len(request.prompt.split()) for request in requests]

    def complete(self, requests):
        for request, length in zip(requests, self.prompt_tokens(requests), strict=True):
            *shown, (number, _) = re.findall(r"after (\d+)\?\nAnswer:(.*)", request.prompt)
            skill = 20 if not shown else 70 if shown[0][1].strip().isdigit() else 30
            skill -= self.loss * any(str(int(a) + 1) != b.strip() for a, b in shown)
            hardness = luck(request.prompt if luck(f"{request.prompt}?") < self.noise else number)
            text = f" {int(number) + 1}" if hardness < skill else " no idea"
            yield request, Completion(text, tokens_prompt=length, tokens_computed=length)


@dataclass(frozen=True, kw_only=True)
class Agreeable(Backend):
    """Always chooses yes."""

    def gives_logprob(self):
        return True

    def complete(self, requests):
        for request in requests:
            yield request, Completion("", logprob=-1.0 if "yes" in request.target else -2.0)


def write_quiz(folder, questions):
    for name, numbers in {"pool": range(10_000, 10_060), "quiz": range(questions)}.items():
        rows = (
            {"question": f"What comes after {n}?", "answers": [str(n + 1)]}
            | {"context": f"Count on from {n}. It’s <b>easy</b>,\r\n  & “quick”."}
            for n in numbers
        )
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def run_in_shell(command, folder):
    """As a user would, who has pasted it. The program is this checkout's."""
    program = folder / "bin/icl-study"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m icl.study "$@"\n')
    program.chmod(0o755)
    variables = os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, shell=True, cwd=folder, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stderr.decode()


def run_here(command):
    """The same words, without the cost of a new process."""
    program, *words = shlex.split(command)
    assert (program, study.main(words)) == ("icl-study", 0)


def run(*overrides, **arguments):
    """A sweep on the quiz in the working folder."""
    usual = ["model=planted", "dataset=file", "dataset.eval=quiz.jsonl", "dataset.train=pool.jsonl"]
    usual += ["wandb.mode=disabled", "report.figures=false", "output_dir=study", "cache_dir=null"]
    given = {text.partition("=")[0] for text in overrides}
    rest = [text for text in usual if text.partition("=")[0] not in given]
    return icl.run(*rest, *overrides, config_dir=CONF, **arguments)
