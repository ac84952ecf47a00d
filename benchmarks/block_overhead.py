"""What 300 blocks of ten questions cost beyond the model's own time.

    python -m benchmarks.block_overhead --data-dir DIR

The whole `icl` command, with its records, cache, offline W&B and report, is timed against a
process that only loads the model and answers the same prompts in one call.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import engines, workloads

MODEL, MAX_NEW_TOKENS = "smollm2_135m", 32


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--bare", type=Path, help="only answer the prompts in this file")
    arguments = parser.parse_args()
    if arguments.bare:
        engines.icl(workloads.MODELS[MODEL], MAX_NEW_TOKENS)(json.loads(arguments.bare.read_text()))
        return
    cell = [f"model={MODEL}", "dataset=nq", f"data_dir={arguments.data_dir}", "k=4"]
    cell += ["limit=3000", "questions_per_seed=10"]
    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder, "prompts.json")
        prompts.write_text(json.dumps(workloads.prompts_of(*cell)))
        bare = [sys.executable, "-m", "benchmarks.block_overhead", "--bare", str(prompts)]
        places = [f"output_dir={folder}/study", f"cache_dir={folder}/cache", "wandb.mode=offline"]
        model, whole = (
            workloads.measure_process(command).seconds
            for command in (bare, [*workloads.LAUNCH, *cell, *places])
        )
        blocks = len(list(Path(folder).rglob("metrics.json")))
    print(f"{blocks} blocks: {whole:.1f} s, {whole / model:.2f} times the model's {model:.1f} s")


if __name__ == "__main__":
    main()
