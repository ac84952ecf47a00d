"""Whole processes on a grid shaped like the paper's: icl, with an empty cache, and lm-eval."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import (
    LAUNCH,
    MODELS,
    measure_process,
    parser,
    prompts_of,
    read_rows,
    share_equal,
)

GRID = [
    "dataset=squad,nq",
    "perturbation=gold,permute",
    "k=0,1,2,4,8,16",
    "seeds=[0,1]",
]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--limit", default="32", help="questions in each cell")
    given = arguments.parse_args()
    grid = [*GRID, f"limit={given.limit}", f"data_dir={given.data_dir}"]
    prompts = prompts_of(*grid)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache", "wandb.mode=offline"]
        ours = measure_process([*LAUNCH, "-m", *grid, *places])
        print(f"{len(prompts)} prompts, {len(set(prompts))} distinct")
        print(f"icl, with its report and W&B runs: {ours.seconds:.1f} s", flush=True)
        rows = read_rows(folder / "study", "predictions.jsonl")
        our_text = [each["prediction"] for row in rows for each in (row, row["control"]) if each]

        asked, answered = folder / "prompts.json", folder / "answers.json"
        asked.write_text(json.dumps(prompts))
        peer = [
            sys.executable,
            "-m",
            "benchmarks.engines",
            MODELS["gpt2"],
            str(asked),
            str(answered),
        ]
        theirs = measure_process(peer)
        equal = share_equal(our_text, json.loads(answered.read_text()))
    ratio = theirs.seconds / ours.seconds
    print(f"lm-eval: {theirs.seconds:.1f} s, {ratio:.1f} times as long; {equal:.1%} equal")


if __name__ == "__main__":
    main()
