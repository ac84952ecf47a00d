"""Real prompts and real runs for the benchmarks, through the product's own command."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import icl

LAUNCH = [sys.executable, str(Path(__file__).parent.parent / "launch.py")]
MODELS = {"gpt2": "openai-community/gpt2", "smollm2_135m": "HuggingFaceTB/SmolLM2-135M"}


class Usage(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory
    cpu_seconds: float


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data-dir", default="null", help="as data_dir; default: the hub")
    return arguments


def prompts_of(*overrides: str) -> list[str]:
    """Every prompt that a sweep would ask, matched controls included."""
    with tempfile.TemporaryDirectory() as folder:
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            icl.run(*overrides, "dry_run=true", "cache_dir=null", f"output_dir={folder}")
        rows = read_rows(Path(folder), "prompts.jsonl")
    return [row[key] for row in rows for key in ("prompt", "control_prompt") if row[key]]


def read_rows(folder: Path, name: str) -> list[dict[str, Any]]:
    files = sorted(folder.rglob(name))
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def measure_process(command: Sequence[str], exit_status: int = 0) -> Usage:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) != exit_status:
            log.seek(0)
            raise SystemExit(log.read())
    unit = 1 if sys.platform == "darwin" else 1024
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Usage(time.perf_counter() - started, usage.ru_maxrss * unit / 1e9, cpu_seconds)


def measure_sweep(*overrides: str) -> tuple[Usage, list[dict[str, Any]]]:
    """What one process took, with an empty cache and no W&B, and the totals of its records."""
    with tempfile.TemporaryDirectory() as folder:
        places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache", "wandb.mode=disabled"]
        usage = measure_process([*LAUNCH, "-m", *overrides, *places])
        return usage, [json.loads(path.read_text()) for path in Path(folder).rglob("metrics.json")]


def share_equal(first: Sequence[str], second: Sequence[str]) -> float:
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
