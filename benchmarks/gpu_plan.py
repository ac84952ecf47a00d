"""What the host does to keep a GPU busy on GSM8K, with Llama-3-8B's shapes. It needs no GPU.

The decoder runs as it would on one, but on torch's meta device, which computes nothing. A stand-in
model writes each question's own worked solution, so drafts succeed and fail as on real text.

Host time is all processor time in the decoder: scheduling, drafts, the stop rule, plans, masks and
the first layer's attention. Calls to the device are counted instead, since their cost here is not
a GPU's. transformers' own layers are left out.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from transformers import AutoTokenizer, LlamaConfig

from benchmarks.workloads import MODELS, prompts_of, read_rows
from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.decoding import tree
from icl.backends.hf.decoding.attention import Store, tree_attention
from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.loading import loader
from icl.types import Request

TOKENIZER = MODELS["smollm2_135m"]
LAYERS, HEADS, KV_HEADS, HEAD_SIZE = 32, 32, 8, 128
FREE_BYTES = 60 * 10**9  # of an H100 that holds the weights
STOP = "\nQuestion:"


class Meter(TorchFunctionMode):
    """Counts what goes to the device, and the seconds that only the simulation takes."""

    def __init__(self) -> None:
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.layers = 1  # how many the present calls stand for

    @contextmanager
    def paused(self) -> Iterator[None]:
        started, before = time.process_time(), self.totals["simulation"]
        yield
        self.totals["simulation"] = before + time.process_time() - started

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        started = time.process_time()
        result, source = func(*args, **kwargs or {}), args[0] if args else None
        made = source if func is Tensor.__setitem__ else result
        if not (isinstance(made, Tensor) and made.is_meta):
            return result
        is_there = isinstance(source, Tensor) and source.is_meta
        is_view = is_there and made.untyped_storage() is args[0].untyped_storage()
        if (made is source and func.__name__.endswith("_")) or not is_view:
            self.totals["kernels"] += self.layers
        if func is scaled_dot_product_attention:
            self.totals["cells"] += args[0].shape[:3].numel() * args[1].shape[2] * self.layers
            self.totals["read"] += (args[1].nbytes + args[2].nbytes) * self.layers
        self.totals["simulation"] += time.process_time() - started
        if func in (torch.tensor, Tensor.to) and not is_there:
            # A copy is converted on the host, and travels in its final type.
            self.totals["uploaded"] += torch.as_tensor(source, dtype=made.dtype).nbytes
        return result


class StandIn(torch.nn.Module):
    """A model that attends in two layers, of which the second stands for all later ones."""

    device, dtype = torch.device("meta"), torch.bfloat16
    config = LlamaConfig.from_dict({"num_hidden_layers": LAYERS})

    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self.meter = meter
        self.scripts: dict[Continuation, list[int]] = {}
        self.states = [
            torch.empty(1, heads, 2**14, HEAD_SIZE, dtype=self.dtype, device=self.device)
            for heads in (HEADS, KV_HEADS, KV_HEADS)
        ]

    def set_attn_implementation(self, name: str) -> None: ...

    def get_output_embeddings(self) -> None: ...

    def forward(self, input_ids: Tensor, tree_step: Any, **_: Any) -> Any:
        query, key, value = (each[:, :, : input_ids.shape[1]] for each in self.states)
        tree_attention(self, query, key, value, None, tree_step=tree_step)
        with self.meter.paused():
            self.meter.layers = LAYERS - 1
            tree_attention(self, query, key, value, None, tree_step=tree_step)
            self.meter.layers = 1
            choices = self._choices(tree_step.pieces)
        logits = SimpleNamespace(device=self.device, argmax=lambda _: choices)
        return SimpleNamespace(logits=[logits])

    def _choices(self, pieces: Sequence[Any]) -> Tensor:
        choices, totals = [], self.meter.totals
        for piece in pieces:
            end, rows, written = len(piece.slots), len(piece.tokens), len(piece.owner.answer)
            choices += (self.scripts[piece.owner][written:] + [0] * piece.wanted)[: piece.wanted]
            totals["needed"] += sum(range(end - rows + 1, end + 1)) * HEADS * LAYERS
            totals["rows"] += rows
        totals["steps"] += 1
        return torch.tensor(choices)


class MeteredDecoder(tree.TreeDecoder):
    """The real decoder, less its trial."""

    def __init__(self, scripts: Sequence[list[int]]) -> None:
        self.meter, self._scripts = Meter(), scripts
        super().__init__(StandIn(self.meter))
        self._slot_bytes = 2 * LAYERS * KV_HEADS * HEAD_SIZE * StandIn.dtype.itemsize

    def decode(self, work: Sequence[Continuation]) -> Iterator[Continuation]:
        self._model.scripts = dict(zip(work, self._scripts, strict=True))
        started, totals = time.process_time(), self.meter.totals
        finished = list(super().decode(work))
        totals["host"] = time.process_time() - started - totals["simulation"]
        assert all(each.answer == self._model.scripts[each][: len(each.answer)] for each in work)
        totals["written"] = sum(len(each.answer) for each in work)
        return iter(finished)

    def _forward(self, step: Any) -> Any:
        with self.meter:
            return super()._forward(step)

    def _plain_logits(self, prompts: Sequence[str]) -> dict[Continuation, Tensor]:
        return {}

    def _verify(self, expected: Any) -> Store:
        return Store(1)


def measure(solved: dict[str, str]) -> dict[str, float]:
    """`solved` has what the model is to write for each prompt."""
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    decoder = MeteredDecoder([[*tokenizer.encode(text), 0] for text in solved.values()])
    model = loader.LoadedModel(decoder, frozenset([0]), len(tokenizer))
    backend = HuggingFaceBackend(name=TOKENIZER, max_new_tokens=400)
    with (
        patch.object(loader, "load", lambda options: model),
        patch.object(tree, "free_bytes", lambda model: FREE_BYTES),
    ):
        list(backend.complete([Request(prompt, stop=(STOP,)) for prompt in solved]))
    return decoder.meter.totals


def solutions(data_dir: str, limit: str) -> dict[str, str]:
    """Each in the form of the demonstrations, and then on into another question."""
    rows = read_rows(Path(data_dir, "gsm8k"), "eval.jsonl")
    cell = ("dataset=gsm8k", "k=8", f"limit={limit}", "seeds=0", f"data_dir={data_dir}")
    solved = {}
    for prompt in prompts_of("model=smollm2_135m", *cell):
        asked = prompt.rpartition(STOP)[2]
        answer = next(row["answer"] for row in rows if row["question"].strip() in asked)
        answer = re.sub("<<.*?>>", "", answer).replace("####", "The answer is")
        solved[prompt] = f" {answer}.\n{STOP}"
    return solved


def measure_in(checkout: Path, solved: dict[str, str]) -> dict[str, float]:
    """This file runs in a process that imports that checkout's icl."""
    command = [sys.executable, __file__, "--measure"]
    variables = os.environ | {"PYTHONPATH": str(checkout)}
    printed = subprocess.check_output(command, input=json.dumps(solved), env=variables, text=True)
    totals: dict[str, float] = json.loads(printed)
    print(
        f"{checkout}: {totals['host']:.2f} s on the host, {totals['uploaded'] / 1e6:,.0f} MB "
        f"uploaded, {totals['cells'] / totals['needed']:.1f} cells computed for each one needed, "
        f"{totals['read'] / 1e12:.2f} TB of keys and values read, {totals['kernels']:,.0f} "
        f"kernels; {totals['steps']:.0f} steps, {totals['rows']:,.0f} rows, "
        f"{totals['written']:,.0f} tokens written",
        flush=True,
    )
    return totals


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", help="a folder with gsm8k/eval.jsonl and train.jsonl")
    arguments.add_argument("--limit", default="500", help="questions")
    arguments.add_argument("--before", type=Path, help="a checkout of icl to compare with")
    arguments.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    given = arguments.parse_args()
    if given.measure:
        print(json.dumps(measure(json.load(sys.stdin))))
    elif not given.data_dir:
        arguments.error("the solutions come from --data-dir")
    else:
        workload = solutions(given.data_dir, given.limit)
        now = measure_in(Path(__file__).parent.parent, workload)
        if given.before:
            then = measure_in(given.before, workload)
            time_ratio, bytes_ratio = (then[name] / now[name] for name in ("host", "uploaded"))
            print(f"Before, {time_ratio:.1f} times the host time and {bytes_ratio:.0f} the bytes.")
