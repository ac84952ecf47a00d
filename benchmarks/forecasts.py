"""A sweep's forecasts against the time that it takes. Give its overrides, or none for the usual."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.workloads import LAUNCH, parser

# Short prompts come first and long ones last, which misleads a count of answers the most.
GRID = ["dataset=nq,squad", "perturbation=gold,permute", "k=0,4", "limit=100", "seeds=[0]"]
# The command, with a line of progress each second.
TALKATIVE = "import icl.sweep.progress as p, icl.cli.main as m; p._LINE_SECONDS = 1; m.main()"
TIME = r"(\d+):(\d\d):(\d\d)"


def seconds_in(match: re.Match[str]) -> int:
    hours, minutes, seconds = map(int, match.groups())
    return 3600 * hours + 60 * minutes + seconds


def rough_time(overrides: Sequence[str]) -> int:
    command = [*LAUNCH, "-m", *overrides, "dry_run=cost"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sum(map(seconds_in, re.finditer(TIME, table)))


def run(overrides: Sequence[str]) -> tuple[float, list[float]]:
    """The round's seconds, and each time left over the true one, from a fifth of the way on."""
    command = [sys.executable, "-c", TALKATIVE, "-m", *overrides]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        lines = [(time.monotonic(), line.decode()) for line in process.stderr or ()]
    if process.returncode:
        raise SystemExit("".join(text for _, text in lines))
    start = next(at for at, text in lines if text.startswith("Cells:"))
    end = max(at for at, text in lines if text.startswith("["))
    ratios = [
        seconds_in(found) / (end - at)
        for at, text in lines
        # It is said in whole seconds, so the last few give no ratio.
        if (found := re.search(f"about {TIME} left", text))
        and start + (end - start) / 5 < at < end - 5
    ]
    return end - start, ratios


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("overrides", nargs="*", default=GRID)
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        grid = [*given.overrides, f"data_dir={given.data_dir}", f"cache_dir={folder}/cache"]
        grid += ["wandb.mode=disabled", "report.figures=false"]
        guess = rough_time([*grid, f"output_dir={folder}/first"])
        seconds, ratios = run([*grid, f"output_dir={folder}/first"])
        # Without its answers, the cache's folder still holds the speed that the model has shown.
        for path in Path(folder, "cache").glob("predictions*"):
            path.unlink()
        shown = rough_time([*grid, f"output_dir={folder}/second"])
    print(f"The round took {seconds:.0f} s. A dry run said {guess} s before, and {shown} s after.")
    print(f"{len(ratios)} forecasts were {min(ratios):.2f} to {max(ratios):.2f} times the truth.")


if __name__ == "__main__":
    main()
