"""What a resume and a settling look cost on 20 cells of 1,000 blocks, with an instant model.

    python -m benchmarks.large_study [--seeds 1000] [--study DIR]

Making the study takes minutes and 1 GB. With --study it is kept, and used again.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.overhead import numbers
from benchmarks.workloads import LAUNCH, measure_process, parser
from icl.analysis.analysis import Analysis
from icl.analysis.loading import Contents, read_contents
from icl.analysis.options import ReportOptions
from icl.storage.holdings import Holdings

GRID = ["dataset=nq", "perturbation=gold,permute,random_word,random_string", "k=1,2,4,8,16"]


def make(study: Path, seeds: int, data_dir: str) -> None:
    option = study / "options" / "model" / "instant.yaml"
    option.parent.mkdir(parents=True, exist_ok=True)
    option.write_text("_target_: benchmarks.overhead.LastWord\nname: last\n")
    model = [f"--config-dir={study / 'options'}", "model=instant", "cache_dir=null"]
    size = ["questions_per_seed=10", f"seeds=[{numbers(0, seeds)}]"]
    places = ["study=large", f"output_dir={study}", f"data_dir={data_dir}", "wandb.mode=offline"]
    usage = measure_process([*LAUNCH, "-m", *model, *GRID, *size, *places])
    print(f"The sweep, with its report and W&B: {usage.cpu_seconds:.1f} CPU s", flush=True)


def look(study: Path, earlier: Contents | None) -> Contents:
    """What settling does between two rounds."""
    started = time.process_time()
    contents = read_contents([study], earlier=earlier)
    read, whole = time.process_time(), contents.study()
    whole = replace(whole, measures=[each for each in whole.measures if each.name == "f1"])
    verdicts = Analysis(whole, ReportOptions()).within_panels
    new = len(contents.records) - len(earlier.records if earlier else ())
    print(
        f"A look with {new:,} new records: {read - started:.1f} CPU s to read, and "
        f"{time.process_time() - read:.1f} for {len(verdicts)} verdicts",
        flush=True,
    )
    return contents


def first_seeds(contents: Contents, seeds: float) -> Contents:
    """Nothing of the other records is kept, so they have to be read."""
    records = [each for each in contents.records if each.about.seed < seeds]
    held = Holdings([each for each in contents.holdings.records if each.about.seed < seeds])
    return replace(contents, records=records, holdings=held)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=1000)
    arguments.add_argument("--study", type=Path)
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as name:
        study = (given.study or Path(name)).absolute()
        if not (study / "report.html").exists():
            make(study, given.seeds, given.data_dir)
        # After a change to icl's code, the first resume checks every record.
        for which in ("first", "second"):
            usage = measure_process([sys.executable, "-m", "icl.study", "resume", str(study)])
            cost = f"{usage.cpu_seconds:.1f} CPU s, {usage.gigabytes:.2f} GB"
            print(f"The {which} resume with nothing to do: {cost}", flush=True)
        contents = look(study, None)
        for share in (0.64, 0.95):  # the first is the step from 640 seeds to 1,000
            contents = first_seeds(contents, share * given.seeds)
            contents = look(study, contents)


if __name__ == "__main__":
    main()
