"""How long small commands take, as multiples of a bare Python that loads GPT-2."""

import sys
import tempfile
from collections.abc import Callable
from statistics import median

from benchmarks.workloads import LAUNCH, MODELS, measure_process, parser

BARE_LOAD = (
    "import torch, transformers; "
    f"transformers.AutoTokenizer.from_pretrained('{MODELS['gpt2']}'); "
    f"transformers.AutoModelForCausalLM.from_pretrained('{MODELS['gpt2']}')"
)
GRID = ["dataset=squad,nq", "perturbation=gold,permute", "k=1,2,4", "limit=8"]  # 12 cells


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=5)
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        icl = [*LAUNCH, f"data_dir={given.data_dir}", "wandb.mode=offline"]
        grid = [*icl, *GRID, "cache_dir=null"]
        cell = [*icl, "dataset=nq", "k=4", "limit=100", "cache_dir=null"]
        sweep = [*icl, *GRID, f"output_dir={folder}/grid", f"cache_dir={folder}/cache", "-m"]
        measure_process(sweep)
        one = [*icl, "dataset=nq", "k=4", "limit=1", "seeds=[0]"]
        status = [sys.executable, "-m", "icl.study", "status", f"{folder}/grid"]
        commands: dict[str, Callable[[str], list[str]]] = {
            "Bare load": lambda _: [sys.executable, "-c", BARE_LOAD],
            "A mistyped setting": lambda new: [*one, f"output_dir={new}", "report.measure=f2"],
            "A dry run of one cell": lambda new: [*cell, f"output_dir={new}", "dry_run=cost"],
            "A dry run of 12 cells": lambda new: [*grid, f"output_dir={new}", "dry_run=cost", "-m"],
            "icl-study status": lambda _: status,
            "A repeat of 12 cells": lambda _: sweep,
            "One new question": lambda new: [*one, f"output_dir={new}", f"cache_dir={new}-cache"],
        }
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for repeat in range(given.repeats):  # in turns, since a machine's speed drifts
            for number, (name, command) in enumerate(commands.items()):
                new, status_wanted = f"{folder}/{repeat}-{number}", 2 * ("mistyped" in name)
                seconds[name].append(measure_process(command(new), status_wanted).seconds)
    for name, own in seconds.items():
        ratio = median(own) / median(seconds["Bare load"])
        print(f"{name}: {median(own):.2f} s, {ratio:.2f} times the bare load")


if __name__ == "__main__":
    main()
