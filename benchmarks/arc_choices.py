"""A sweep's choices on ARC-Easy, against lm-evaluation-harness's on the same prompts."""

import tempfile
from pathlib import Path

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.workloads import LAUNCH, measure_process, parser, read_rows


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--name", default="openai-community/gpt2-large")
    arguments.add_argument("--limit", default="50")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cell = [*LAUNCH, "model=hf", f"model.name={given.name}", "dataset=arc_easy", "k=0"]
        cell += [f"limit={given.limit}", "seeds=0", f"data_dir={given.data_dir}", "cache_dir=null"]
        cell += [f"output_dir={folder}", "wandb.mode=disabled", "report.figures=false"]
        measure_process(cell)
        rows = read_rows(Path(folder), "predictions.jsonl")
    harness = HFLM(pretrained=given.name, batch_size=8, device="cpu", dtype="float32")
    # The prompt of the harness's own task arc_easy.
    pairs = [(f"Question: {r['question']}\nAnswer:", f" {c}") for r in rows for c in r["choices"]]
    asked = [Instance("loglikelihood", {}, pair, number) for number, pair in enumerate(pairs)]
    scores = (score for score, _ in harness.loglikelihood(asked, disable_tqdm=True))
    equal, gap = 0, 0.0
    for row in rows:
        theirs = [next(scores) for _ in row["choices"]]
        equal += row["choices"][theirs.index(max(theirs))] == row["prediction"]
        gap = max(gap, *(abs(a - b) for a, b in zip(row["choice_scores"], theirs, strict=True)))
    print(f"{equal} of {len(rows)} choices are equal. Scores differ by at most {gap:.0e} nats.")


if __name__ == "__main__":
    main()
