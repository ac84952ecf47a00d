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

GRID = ["dataset=squad,nq", "perturbation=gold,permute", "k=0,1,4,8,16", "seeds=[0]"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--limit", default="48", help="questions in each cell")
    given = arguments.parse_args()
    grid = [*GRID, f"limit={given.limit}", f"data_dir={given.data_dir}"]
    prompts = prompts_of(*grid)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache", "wandb.mode=offline"]
        ours = measure_process([*LAUNCH, "-m", *grid, *places])
        repeated = 1 - len(set(prompts)) / len(prompts)
        print(f"{len(prompts)} prompts, of which {repeated:.1%} repeat another")
        print(f"icl, with its report and W&B runs: {ours.seconds:.1f} s", flush=True)
        rows = read_rows(folder / "study", "predictions.jsonl")
        our_text = [each["prediction"] for row in rows for each in (row, row["control"]) if each]

        asked, answered = folder / "prompts.json", folder / "answers.json"
        asked.write_text(json.dumps(prompts))
        peer = [sys.executable, "-m", "benchmarks.engines", MODELS["gpt2"]]
        theirs = measure_process([*peer, str(asked), str(answered)])
        their_text = json.loads(answered.read_text())
    ratio, equal = theirs.seconds / ours.seconds, share_equal(our_text, their_text)
    print(f"lm-eval: {theirs.seconds:.1f} s, {ratio:.1f} times as long; {equal:.1%} equal")


if __name__ == "__main__":
    main()
