"""Time and peak memory of a whole process as the questions grow: GPT-2, SQuAD, k=4, one seed."""

import tempfile

from benchmarks.workloads import LAUNCH, measure_process, parser

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--limits", nargs="+", default=["300", "3000", "null"])
    given = arguments.parse_args()
    for limit in given.limits:
        with tempfile.TemporaryDirectory() as folder:
            cell = [
                "dataset=squad",
                "k=4",
                "seeds=0",
                f"limit={limit}",
                f"data_dir={given.data_dir}",
            ]
            places = [
                f"output_dir={folder}/study",
                f"cache_dir={folder}/cache",
                "wandb.mode=offline",
            ]
            usage = measure_process([*LAUNCH, *cell, *places])
        print(f"limit={limit}: {usage.seconds:.1f} s, {usage.gigabytes:.2f} GB", flush=True)
