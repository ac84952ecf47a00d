"""Hundreds of demonstrations: the tokens that a sweep over k computes, and memory at k=500."""

import tempfile

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from benchmarks.workloads import MODELS, Usage, measure_sweep, parser


def sweep(*grid: str) -> tuple[Usage, int]:
    """What one process took, and the tokens computed as its records state them."""
    usage, records = measure_sweep(*grid, "seeds=0")
    return usage, sum(record["tokens_computed"] for record in records)


def save_long_model(folder: str) -> None:
    """One small layer with random weights, so that what grows with the questions stands out."""
    tokenizer = AutoTokenizer.from_pretrained(MODELS["gpt2"])
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 2**17}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    LlamaForCausalLM(LlamaConfig.from_dict(sizes | counts)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def compare_memory(data_dir: str, limits: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_long_model(folder)
        cell = [
            "model=hf",
            f"model.name={folder}",
            "model.max_new_tokens=4",
            "dataset=squad",
            "k=500",
        ]
        peaks = []
        for limit in limits:
            usage, computed = sweep(*cell, f"limit={limit}", f"data_dir={data_dir}")
            peaks.append(usage.gigabytes)
            print(
                f"SQuAD, k=500, {limit} questions: {computed:,} tokens computed, "
                f"{usage.gigabytes:.2f} GB, {usage.gigabytes / peaks[0]:.2f} times the first",
                flush=True,
            )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--k", default="16,64,128,256", help="of the sweep on NQ")
    arguments.add_argument("--limit", default="100", help="questions of the sweep on NQ")
    arguments.add_argument("--memory-limits", nargs="*", type=int, default=[200, 2000])
    given = arguments.parse_args()
    grid = ("model=smollm2_135m", "dataset=nq", f"k={given.k}", f"limit={given.limit}")
    _, tokens = sweep(*grid, f"data_dir={given.data_dir}")
    print(f"NQ, k={given.k}, {given.limit} questions: {tokens:,} tokens computed", flush=True)
    compare_memory(given.data_dir, given.memory_limits)
