"""A user's backend with a known behaviour, and the means to run sweeps with it."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import icl
from icl import Backend, Completion, Failure, ModelError

ROOT = Path(__file__).parent.parent
CONF = Path(__file__).parent / "conf"
ASKED = []


@dataclass(frozen=True, kw_only=True)
class Scripted(Backend):
    """Answers with a word of the query's passage that depends on the whole prompt."""

    revision: str = "1"
    window: int | None = None
    delay: float = field(default=0.0, compare=False)
    fault: str | None = field(default=None, compare=False)  # how prompts with `trigger` end
    trigger: str = field(default="", compare=False)

    def identity(self):
        return {**super().identity(), "weights": os.environ.get("SCRIPTED_WEIGHTS")}

    def context_window(self):
        return self.window

    def prompt_tokens(self, requests):
        return [len(request.prompt.split()) for request in requests]

    def complete(self, requests):
        for request, length in zip(requests, self.prompt_tokens(requests), strict=True):
            time.sleep(self.delay)
            ASKED.append(request.prompt)
            fault = self.fault if self.trigger in request.prompt else None
            if fault == "fatal":
                raise ModelError("no quota left")
            if fault == "bug":
                raise ZeroDivisionError("a bug")
            if fault == "die":
                os._exit(1)
            if fault and fault.endswith("interrupt"):
                try:
                    signal.raise_signal(signal.SIGINT)
                except KeyboardInterrupt:
                    if fault.startswith("converted"):
                        raise ValueError("could not clean up") from None
            words = request.prompt.split("\n\n")[-1].split()
            text = words[zlib.crc32(request.prompt.encode()) % len(words)] + "\nmore"
            finish = fault if fault in ("refused", "reasoning") else "stop"
            reply = Completion(text, finish, tokens_prompt=length, tokens_computed=length)
            yield request, Failure("lost") if fault == "failure" else reply


def defaults(folder):
    return [
        "model=scripted",
        f"output_dir={folder / 'study'}",
        f"cache_dir={folder / 'cache'}",
        "wandb.mode=disabled",
        "report.figures=false",
    ]


def run(folder, *overrides, table="results"):
    """A sweep in this process."""
    ASKED.clear()
    given = {text.partition("=")[0] for text in overrides}
    rest = [text for text in defaults(folder) if text.partition("=")[0] not in given]
    return icl.run(*rest, *overrides, config_dir=CONF, table=table)


def command(folder, *arguments):
    given = {text.partition("=")[0] for text in arguments}
    rest = [text for text in defaults(folder) if text.partition("=")[0] not in given]
    return [sys.executable, str(ROOT / "launch.py"), "--config-dir", str(CONF), *rest, *arguments]


def environment():
    return {**os.environ, "PYTHONPATH": str(ROOT)}


def launch(folder, *arguments, **variables):
    """The real command, in a process of its own."""
    return subprocess.run(
        command(folder, *arguments),
        cwd=folder,
        env=environment() | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def predictions(study):
    return {str(p.relative_to(study)): read_lines(p) for p in study.rglob("predictions.jsonl")}


def scores(study):
    with (study / "results.csv").open(encoding="utf-8-sig") as file:
        keys = ("model", "dataset", "perturbation", "k", "seed", "n", "em", "f1", "k_shown")
        return sorted(tuple(row[key] for key in keys) for row in csv.DictReader(file))
