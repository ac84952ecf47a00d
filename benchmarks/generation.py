"""Generation seconds on four workloads: icl against lm-evaluation-harness and CPU engines."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks import engines
from benchmarks.workloads import MODELS, parser, prompts_of, share_equal
from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.kernels.layers import fast_linear
from icl.backends.hf.kernels.native import compiled_kernel
from icl.backends.hf.loading.loader import RESIDENT
from icl.types import Completion, Request

Maker = Callable[[], engines.Engine]
CHECKPOINTS = {**MODELS, "gpt2_large": "openai-community/gpt2-large"}
NEW_TOKENS = 24
WORKLOADS = (("nq", 4, 128), ("nq", 16, 128), ("squad", 1, 35), ("squad", 4, 35))


def peak_flops() -> float:
    """The best float32 rate of a large product, on the kernel that icl itself uses."""
    rows, weight = torch.randn(1024, 768), torch.randn(3072, 768)
    layer, seconds = fast_linear(torch.float32, compiled_kernel())(weight, None), []
    for _ in range(50):
        started = time.perf_counter()
        layer(rows)
        seconds.append(time.perf_counter() - started)
    return 2 * len(rows) * weight.numel() / min(seconds)


class Ours:
    """icl as an engine that keeps its latest completions, so that their work can be counted."""

    def __init__(self, model: str) -> None:
        self._backend = HuggingFaceBackend(name=model, max_new_tokens=NEW_TOKENS, device="cpu")
        self._latest: dict[Request, Completion] = {}
        RESIDENT.drop()  # it remembers keys and values

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        self._latest = dict(self._backend.complete(list(map(Request, dict.fromkeys(prompts)))))
        return [engines.first_line(self._latest[Request(prompt)].text) for prompt in prompts]

    def needed_flops(self) -> float:
        """Of the linear layers alone, for each distinct prompt token and each generated token."""
        with torch.device("meta"):
            auto: Any = AutoModelForCausalLM
            shapes = auto.from_config(AutoConfig.from_pretrained(self._backend.name))
        body: int = shapes.num_parameters(exclude_embeddings=True)
        head: int = shapes.get_output_embeddings().weight.numel()
        generated = sum(answer.tokens_generated for answer in self._latest.values())
        rows = self._backend.distinct_tokens(list(self._latest)) + generated - len(self._latest)
        return 2.0 * (body * rows + head * generated)


def contenders(model: str, given: Namespace, folder: Path) -> dict[str, list[Maker]]:
    """Each other engine's settings to try. Its best time on each workload counts."""
    found: dict[str, list[Maker]] = {}
    if "lm-eval" in given.peers:
        found["lm-eval"] = [partial(engines.lm_eval, model, NEW_TOKENS)]
    if "CTranslate2" in given.peers:
        engines.convert_for_ctranslate2(model, folder)
        make = partial(engines.ctranslate2, model, NEW_TOKENS, folder)
        found["CTranslate2"] = [partial(make, size) for size in given.batch_sizes]
    if given.openvino:
        make = partial(engines.openvino, model, NEW_TOKENS, given.openvino)
        found["OpenVINO GenAI"] = [partial(make, size) for size in (256, 1024)]
    return found


def compare(option: str, given: Namespace) -> None:
    model = CHECKPOINTS[option]
    common = (f"model={option}", f"model.max_new_tokens={NEW_TOKENS}", f"data_dir={given.data_dir}")
    workloads = [
        prompts_of(
            *common, f"dataset={name}", f"k={k}", f"limit={ceil(limit * given.scale)}", "seeds=0"
        )
        for name, k, limit in WORKLOADS
    ]
    runs: dict[str, list[tuple[float, list[str]]]] = {}
    peaks, needed = [], []
    with tempfile.TemporaryDirectory() as folder:
        makers = contenders(model, given, Path(folder))
        for prompts in workloads:
            peaks.append(peak_flops())
            ours = Ours(model)
            runs.setdefault("icl", []).append(engines.timed(ours, prompts))
            needed.append(ours.needed_flops())
            for name, tries in makers.items():
                best = min(engines.timed(make(), prompts) for make in tries)
                runs.setdefault(name, []).append(best)

    print(
        f"\n{model}",
        *(f"{name} k={k}" for name, k, _ in WORKLOADS),
        "sum",
        "x icl",
        "equal",
        sep=" | ",
    )
    our_seconds = sum(seconds for seconds, _ in runs["icl"])
    our_text = [text for _, texts in runs["icl"] for text in texts]
    for name, results in runs.items():
        times = [seconds for seconds, _ in results]
        equal = share_equal([text for _, texts in results for text in texts], our_text)
        cells = [f"{value:.1f}" for value in (*times, sum(times), sum(times) / our_seconds)]
        print(name, *cells, f"{equal:.1%}", sep=" | ", flush=True)
    peak = max(peaks)
    floors = [flops / peak for flops in needed]
    cells = [f"{value:.1f}" for value in (*floors, sum(floors))]
    cells.append(f"icl takes {our_seconds / sum(floors):.2f} times as long")
    print(f"products alone at {peak / 1e9:.0f} GFLOPS", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=list(MODELS), choices=list(CHECKPOINTS))
    arguments.add_argument("--batch-sizes", nargs="+", type=int, default=[8, 32, 128])
    peers = ["lm-eval", "CTranslate2"]
    arguments.add_argument("--peers", nargs="*", default=peers, choices=peers)
    arguments.add_argument("--openvino", type=Path, help="the one model, exported for OpenVINO")
    arguments.add_argument("--scale", type=float, default=1, help="the share of the questions")
    given = arguments.parse_args()
    if given.openvino and len(given.models) > 1:
        arguments.error("--openvino needs --models, to name the model that was exported")
    for each in given.models:
        compare(each, given)
