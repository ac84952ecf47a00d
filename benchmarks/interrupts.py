"""Seconds from Ctrl-C to the end of the process, while it plans, loads the model and answers."""

import signal
import subprocess
import tempfile
import time

from benchmarks.workloads import LAUNCH, parser

GRID = ["dataset=squad", "perturbation=gold,permute", "k=4", "limit=500"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="gpt2")
    arguments.add_argument("--after", nargs="+", type=float, default=[0.5, 2, 5, 8, 11, 15, 20])
    given = arguments.parse_args()
    for after in given.after:
        with tempfile.TemporaryDirectory() as folder:
            places = [f"output_dir={folder}", f"cache_dir={folder}", f"data_dir={given.data_dir}"]
            process = subprocess.Popen(
                [*LAUNCH, "-m", f"model={given.model}", *GRID, *places, "wandb.mode=offline"],
                stderr=subprocess.DEVNULL,
                # A background job ignores Ctrl-C, and so would its children.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            time.sleep(after)
            sent = time.perf_counter()
            process.send_signal(signal.SIGINT)
            status = process.wait()
        print(f"After {after:g} s: {time.perf_counter() - sent:.2f} s, exit status {status}")


if __name__ == "__main__":
    main()
