"""Whole processes on a grid shaped like the paper's: icl, with an empty cache, and lm-eval."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.engines import HARNESS_BATCH
from benchmarks.workloads import (
    LAUNCH,
    MODELS,
    measure_process,
    parser,
    prompts_of,
    read_rows,
    share_equal,
)
from icl.backends.hf.backend import HuggingFaceBackend
from icl.types import Request

GRID = [
    "dataset=squad,nq",
    "perturbation=gold,permute",
    "k=0,1,2,4,8,16",
    "seeds=[0,1]",
]


def every_nth_batch(prompts: Sequence[str], n: int) -> list[int]:
    """Whole batches as the harness forms them, longest first, so that its padding is unchanged."""
    lengths = HuggingFaceBackend(name=MODELS["gpt2"]).prompt_tokens(list(map(Request, prompts)))
    order = sorted(range(len(prompts)), key=lambda index: (-lengths[index], prompts[index]))
    return [index for place, index in enumerate(order) if place // HARNESS_BATCH % n == n // 2]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--limit", default="32", help="questions in each cell")
    arguments.add_argument(
        "--every", type=int, default=1, help="estimate lm-eval's time from every nth of its batches"
    )
    given = arguments.parse_args()
    grid = [*GRID, f"limit={given.limit}", f"data_dir={given.data_dir}"]
    prompts = prompts_of(*grid)
    chosen = every_nth_batch(prompts, given.every)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache", "wandb.mode=offline"]
        ours = measure_process([*LAUNCH, "-m", *grid, *places])
        print(f"{len(prompts)} prompts, {len(set(prompts))} distinct")
        print(f"icl, with its report and W&B runs: {ours.seconds:.1f} s", flush=True)
        rows = read_rows(folder / "study", "predictions.jsonl")
        our_text = [each["prediction"] for row in rows for each in (row, row["control"]) if each]

        asked, answered = folder / "prompts.json", folder / "answers.json"
        asked.write_text(json.dumps([prompts[index] for index in chosen]))
        peer = [sys.executable, "-m", "benchmarks.engines", MODELS["gpt2"]]
        theirs = measure_process([*peer, str(asked), str(answered)])
        answering, their_text = json.loads(answered.read_text())
    equal = share_equal([our_text[index] for index in chosen], their_text)
    seconds = theirs.seconds + answering * (len(prompts) / len(chosen) - 1)
    if given.every > 1:
        print(f"lm-eval answered {len(chosen)} prompts in {answering:.1f} s. Scaled to all:")
    ratio = seconds / ours.seconds
    print(f"lm-eval: {seconds:.1f} s, {ratio:.1f} times as long; {equal:.1%} equal")


if __name__ == "__main__":
    main()
