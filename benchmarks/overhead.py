"""What a sweep costs beside its model: 1,000 tiny jobs, and dry_run=cost on the paper's grid."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import Usage, measure_sweep, parser
from icl import Backend, Completion, Request

PERTURBATIONS = "gold,permute,random_word,random_string,insert"


@dataclass(frozen=True, kw_only=True)
class LastWord(Backend):
    """A model that takes no time."""

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Completion]]:
        for request in requests:
            yield request, Completion(request.prompt.split()[-2])


def measure_instant(*overrides: str) -> tuple[Usage, int]:
    """What a sweep of that model took, and how many records it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        option = Path(folder, "model", "instant.yaml")
        option.parent.mkdir()
        option.write_text("_target_: benchmarks.overhead.LastWord\nname: last\n")
        usage, records = measure_sweep(f"--config-dir={folder}", "model=instant", *overrides)
    return usage, len(records)


def numbers(start: int, stop: int) -> str:
    return ",".join(map(str, range(start, stop)))


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    grid = [f"perturbation={PERTURBATIONS}", f"k={numbers(1, 11)}", f"seeds={numbers(0, 20)}"]
    usage, records = measure_instant(*grid, "limit=4")
    print(f"{records} jobs and their report: {usage.cpu_seconds:.1f} CPU s", flush=True)
    usage, _ = measure_sweep("experiment=paper", "dry_run=cost", f"data_dir={given.data_dir}")
    print(f"experiment=paper dry_run=cost: {usage.seconds:.1f} s, {usage.gigabytes:.2f} GB")
