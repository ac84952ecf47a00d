"""Generation seconds on four workloads: icl, lm-evaluation-harness and CTranslate2."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks import engines
from benchmarks.workloads import MODELS, parser, prompts_of, share_equal
from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.cpu_kernels import PackedLinear
from icl.types import Request

NEW_TOKENS = 24
WORKLOADS = (("nq", 4, 128), ("nq", 16, 128), ("squad", 1, 35), ("squad", 4, 35))


def timed(engine: engines.Engine, prompts: Sequence[str]) -> tuple[float, list[str]]:
    engine(["Warm up.", "Warm up once more."])
    started = time.perf_counter()
    predictions = engine(prompts)
    return time.perf_counter() - started, predictions


def peak_flops() -> float:
    """The best float32 rate of a large product, on the fastest kernel that we know here."""
    rows, weight = torch.randn(1024, 768), torch.randn(3072, 768)
    layer, seconds = PackedLinear(weight, None), []
    for _ in range(50):
        started = time.perf_counter()
        layer(rows)
        seconds.append(time.perf_counter() - started)
    return 2 * len(rows) * weight.numel() / min(seconds)


def needed_flops(model: str, workloads: Sequence[Sequence[str]]) -> list[float]:
    """Of the linear layers alone, for each distinct prompt token and each generated token."""
    loaded = AutoModelForCausalLM.from_pretrained(model)
    body = loaded.num_parameters(exclude_embeddings=True)
    head = loaded.get_output_embeddings().weight.numel()
    backend, flops = HuggingFaceBackend(name=model, max_new_tokens=NEW_TOKENS, device="cpu"), []
    for prompts in workloads:
        requests = [Request(prompt) for prompt in dict.fromkeys(prompts)]
        generated = sum(answer.tokens_generated for _, answer in backend.complete(requests))
        rows = backend.distinct_tokens(requests) + generated - len(requests)
        flops.append(2.0 * (body * rows + head * generated))
    return flops


def compare(option: str, data_dir: str, batch_sizes: Sequence[int]) -> None:
    model = MODELS[option]
    common = (f"model={option}", f"model.max_new_tokens={NEW_TOKENS}", f"data_dir={data_dir}")
    workloads = [
        prompts_of(*common, f"dataset={name}", f"k={k}", f"limit={limit}", "seeds=0")
        for name, k, limit in WORKLOADS
    ]
    ours, harness = engines.icl(model, NEW_TOKENS), engines.lm_eval(model, NEW_TOKENS)
    runs: dict[str, list[tuple[float, list[str]]]] = {"icl": [], "lm-eval": [], "CTranslate2": []}
    with tempfile.TemporaryDirectory() as folder:
        engines.convert_for_ctranslate2(model, Path(folder))
        for prompts in workloads:
            runs["icl"].append(timed(ours, prompts))
            runs["lm-eval"].append(timed(harness, prompts))
            tries = (engines.ctranslate2(model, NEW_TOKENS, Path(folder), n) for n in batch_sizes)
            runs["CTranslate2"].append(min(timed(engine, prompts) for engine in tries))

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
    peak = peak_flops()
    floors = [flops / peak for flops in needed_flops(model, workloads)]
    cells = [f"{value:.1f}" for value in (*floors, sum(floors))]
    print(f"products alone at {peak / 1e9:.0f} GFLOPS", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    arguments.add_argument("--batch-sizes", nargs="+", type=int, default=[8, 32, 128])
    given = arguments.parse_args()
    for each in given.models:
        compare(each, given.data_dir, given.batch_sizes)
