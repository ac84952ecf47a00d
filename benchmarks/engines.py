"""The engines that are compared. Each is loaded once, then turns prompts into predictions.

As a script it is the peer's whole process: python -m benchmarks.engines MODEL PROMPTS OUT
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

Engine = Callable[[Sequence[str]], list[str]]
HARNESS_BATCH = 16


def first_line(text: str) -> str:
    return text.split("\n")[0].strip()


def timed(engine: Engine, prompts: Sequence[str]) -> tuple[float, list[str]]:
    engine(["Warm up.", "Warm up once more."])
    started = time.perf_counter()
    predictions = engine(prompts)
    return time.perf_counter() - started, predictions


def icl(model: str, max_new_tokens: int, decoder: Literal["tree", "plain"] = "tree") -> Engine:
    """It remembers keys and values, so each timing needs an engine of its own."""
    from icl.backends.hf.backend import HuggingFaceBackend
    from icl.backends.hf.loading.loader import RESIDENT
    from icl.types import Request

    backend = HuggingFaceBackend(
        name=model, max_new_tokens=max_new_tokens, device="cpu", decoder=decoder
    )
    RESIDENT.drop()

    def answer(prompts: Sequence[str]) -> list[str]:
        completions = dict(backend.complete([Request(prompt) for prompt in dict.fromkeys(prompts)]))
        return [first_line(completions[Request(prompt)].text) for prompt in prompts]

    return answer


def lm_eval(model: str, max_new_tokens: int) -> Engine:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(pretrained=model, batch_size=HARNESS_BATCH, device="cpu", dtype="float32")
    options = {"until": ["\n"], "max_gen_toks": max_new_tokens, "do_sample": False}

    def answer(prompts: Sequence[str]) -> list[str]:
        asked = [Instance("generate_until", {}, (p, options), i) for i, p in enumerate(prompts)]
        return [first_line(text) for text in harness.generate_until(asked, disable_tqdm=True)]

    return answer


def convert_for_ctranslate2(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(str(folder), quantization="float32", force=True)


def ctranslate2(model: str, max_new_tokens: int, folder: Path, batch_size: int) -> Engine:
    """It remembers static prompts, so each timing needs an engine of its own."""
    from ctranslate2 import Generator
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    generator = Generator(str(folder), compute_type="float32", intra_threads=os.cpu_count())
    # A byte-level vocabulary spells a line break as Ċ.
    ends = [tokenizer.eos_token, *(token for token in tokenizer.get_vocab() if "Ċ" in token)]

    def answer(prompts: Sequence[str]) -> list[str]:
        tokens = [tokenizer.tokenize(prompt) for prompt in prompts]
        shared = list(os.path.commonprefix([each[:-1] for each in tokens]))  # noqa: RUF071
        results = generator.generate_batch(
            [each[len(shared) :] for each in tokens],
            static_prompt=shared or None,
            max_batch_size=batch_size,
            max_length=max_new_tokens,
            end_token=ends,
            return_end_token=True,
            include_prompt_in_result=False,
        )
        texts = (
            tokenizer.decode(
                result.sequences_ids[0],
                skip_special_tokens=True,
                clean_up_tokenization_spaces=False,
            )
            for result in results
        )
        return [first_line(str(text)) for text in texts]

    return answer


def openvino(model: str, max_new_tokens: int, folder: Path, batch_size: int) -> Engine:
    """Continuous batching with prefix caching, in float32. `batch_size` is in tokens."""
    import numpy as np
    import openvino_genai as genai
    from openvino import Tensor
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching = True
    scheduler.cache_size, scheduler.max_num_batched_tokens = 2, batch_size
    exact = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", exact)
    greedy = genai.GenerationConfig(max_new_tokens=max_new_tokens)
    breaks = {index for token, index in tokenizer.get_vocab().items() if "Ċ" in token}
    greedy.stop_token_ids, greedy.include_stop_str_in_output = (
        {tokenizer.eos_token_id, *breaks},
        True,
    )

    def answer(prompts: Sequence[str]) -> list[str]:
        inputs = [Tensor(np.array([ids])) for ids in tokenizer(list(prompts)).input_ids]
        results = pipeline.generate(inputs, [greedy] * len(inputs))
        texts = tokenizer.batch_decode(
            [result.m_generation_ids[0] for result in results],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        return [first_line(text) for text in texts]

    return answer


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    predictions = lm_eval(name, 32)(json.loads(Path(source).read_text()))
    Path(target).write_text(json.dumps(predictions))
