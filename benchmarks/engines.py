"""The engines that are compared. Each is loaded once, then turns prompts into predictions.

As a script it is the peer's whole process: python -m benchmarks.engines MODEL PROMPTS OUT
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

Engine = Callable[[Sequence[str]], list[str]]


def first_line(text: str) -> str:
    return text.split("\n")[0].strip()


def icl(model: str, max_new_tokens: int) -> Engine:
    from icl.backends.hf.backend import HuggingFaceBackend
    from icl.types import Request

    backend = HuggingFaceBackend(name=model, max_new_tokens=max_new_tokens, device="cpu")

    def answer(prompts: Sequence[str]) -> list[str]:
        completions = dict(backend.complete([Request(prompt) for prompt in dict.fromkeys(prompts)]))
        return [first_line(completions[Request(prompt)].text) for prompt in prompts]

    return answer


def lm_eval(model: str, max_new_tokens: int) -> Engine:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(pretrained=model, batch_size=16, device="cpu", dtype="float32")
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


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    predictions = lm_eval(name, 32)(json.loads(Path(source).read_text()))
    Path(target).write_text(json.dumps(predictions))
