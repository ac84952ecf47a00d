"""SST-2 at k=16 on GPT-2, against lm-evaluation-harness on the same prompts."""

import time
from collections.abc import Callable, Sequence

from benchmarks.workloads import MODELS, parser, prompts_of, share_equal
from icl.backends.hf.backend import HuggingFaceBackend
from icl.types import Request

LABELS = (" negative", " positive")
Engine = Callable[[Sequence[tuple[str, str]]], list[float]]  # (prompt, label) to log-probability


def icl(model: str) -> Engine:
    backend = HuggingFaceBackend(name=model, device="cpu")

    def score(pairs: Sequence[tuple[str, str]]) -> list[float]:
        requests = [Request(prompt, target=label, generate=False) for prompt, label in pairs]
        replies = dict(backend.complete(list(dict.fromkeys(requests))))
        return [replies[request].logprob or 0.0 for request in requests]

    return score


def lm_eval(model: str, batch_size: int) -> Engine:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(pretrained=model, batch_size=batch_size, device="cpu", dtype="float32")

    def score(pairs: Sequence[tuple[str, str]]) -> list[float]:
        asked = [Instance("loglikelihood", {}, pair, i) for i, pair in enumerate(pairs)]
        return [logprob for logprob, _ in harness.loglikelihood(asked, disable_tqdm=True)]

    return score


def timed(name: str, engine: Engine, prompts: Sequence[str]) -> tuple[float, list[float]]:
    """Processor seconds a question, and the scores.

    The engine is warmed up first, on a prompt that shares nothing with these.
    """
    engine([("A prompt to load the weights with:", label) for label in LABELS])
    wall, processor = time.perf_counter(), time.process_time()
    scores = engine([(prompt, label) for prompt in prompts for label in LABELS])
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    took = f"{wall:.1f} s, and {processor:.1f} s of processor time"
    print(f"{name}: {len(prompts)} questions in {took}", flush=True)
    return processor / len(prompts), scores


def chosen(scores: Sequence[float]) -> list[str]:
    return [LABELS[second > first] for first, second in zip(scores[::2], scores[1::2], strict=True)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--size", type=int, default=872, help="questions (default: all)")
    # The harness shares no work between questions, so a sample gives its time for one.
    arguments.add_argument("--every", type=int, default=1, help="the harness takes each nth only")
    arguments.add_argument("--batch-size", type=int, default=4, help="of the harness")
    given = arguments.parse_args()
    cell = ("dataset=sst2", "k=16", "seeds=0", f"limit={given.size}", f"data_dir={given.data_dir}")
    prompts = prompts_of(*cell)
    our_seconds, ours = timed("icl", icl(MODELS["gpt2"]), prompts)
    harness = lm_eval(MODELS["gpt2"], given.batch_size)
    their_seconds, theirs = timed("lm-eval", harness, prompts[:: given.every])
    ours = [score for i, score in enumerate(ours) if i // len(LABELS) % given.every == 0]
    gap = max(abs(one - other) for one, other in zip(ours, theirs, strict=True))
    print(
        f"{their_seconds / our_seconds:.1f} times as fast, by processor time a question. Equal "
        f"choices: {share_equal(chosen(ours), chosen(theirs)):.1%}; scores differ by at most "
        f"{gap:.0e}."
    )
