"""A small Mistral on the tree, against its own plain path.

It has the weights of SmolLM2-135M, whose layers are Mistral's, so that its answers are real text.
The NQ prompts fit its sliding window, and the SQuAD prompts do not.
"""

import tempfile

from transformers import AutoTokenizer, MistralForCausalLM

from benchmarks import engines
from benchmarks.workloads import MODELS, parser, prompts_of, share_equal

NEW_TOKENS, WINDOW = 24, 512

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--limits", nargs=2, default=["128", "35"], help="of NQ and of SQuAD")
    given = arguments.parse_args()
    donor = MODELS["smollm2_135m"]
    with tempfile.TemporaryDirectory() as folder:
        MistralForCausalLM.from_pretrained(donor, sliding_window=WINDOW).save_pretrained(folder)
        AutoTokenizer.from_pretrained(donor).save_pretrained(folder)
        for name, k, limit in zip(("nq", "squad"), (16, 4), given.limits, strict=True):
            cell = (f"dataset={name}", f"k={k}", f"limit={limit}", f"data_dir={given.data_dir}")
            prompts = prompts_of("model=smollm2_135m", *cell, "seeds=0")
            tree, ours = engines.timed(engines.icl(folder, NEW_TOKENS), prompts)
            plain, theirs = engines.timed(engines.icl(folder, NEW_TOKENS, "plain"), prompts)
            print(
                f"{name} k={k}, {limit} questions: tree {tree:.1f} s, plain {plain:.1f} s, "
                f"{plain / tree:.1f} times as long; {share_equal(ours, theirs):.1%} equal",
                flush=True,
            )
