"""The tree decoder against plain `generate`, one prompt at a time, on 200 real prompts."""

import random

from benchmarks.generation import CHECKPOINTS
from benchmarks.workloads import MODELS, parser, prompts_of
from icl.backends.hf.backend import HuggingFaceBackend
from icl.types import Request


def compare(option: str, data_dir: str) -> None:
    common = (f"model={option}", f"data_dir={data_dir}", "seeds=0")
    prompts = prompts_of(*common, "dataset=nq", "k=0,1,4,16", "limit=35")
    prompts += prompts_of(*common, "dataset=squad", "k=0,1,4", "limit=20")
    requests = [Request(prompt) for prompt in prompts]
    plain = HuggingFaceBackend(name=CHECKPOINTS[option], device="cpu", decoder="plain")
    expected = {request: answer.text for request, answer in plain.complete(requests)}
    for size in (None, 48, 2048):
        random.Random(size or 0).shuffle(requests)
        tree = HuggingFaceBackend(name=CHECKPOINTS[option], device="cpu", batch_size=size)
        equal = sum(answer.text == expected[request] for request, answer in tree.complete(requests))
        print(f"{option}, batch_size={size}: {equal} of {len(requests)} equal", flush=True)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=list(MODELS), choices=list(CHECKPOINTS))
    given = arguments.parse_args()
    for each in given.models:
        compare(each, given.data_dir)
