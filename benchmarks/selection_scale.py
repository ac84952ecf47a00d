"""BM25 over a pool of 90,000, for 10,000 questions. Both are NQ questions spliced at random."""

import random
import time
from pathlib import Path

from benchmarks.workloads import parser
from icl.data.readers.files import read_examples
from icl.data.rows.options import ReadOptions
from icl.prompting.neighbours import Bm25Selection
from icl.types import Dataset, Example

POOL, QUESTIONS, K = 90_000, 10_000, 16

if __name__ == "__main__":
    source = Path(parser(__doc__).parse_args().data_dir) / "nq/eval.jsonl"
    real = [example.question.split() for example in read_examples(source, ReadOptions())]
    rng = random.Random(0)
    examples = [
        Example(str(number), " ".join(rng.choice(real)[:5] + rng.choice(real)[5:]), ("?",))
        for number in range(POOL + QUESTIONS)
    ]
    dataset = Dataset("spliced", examples[:POOL], examples[POOL:], "", open_book=False)
    started = time.perf_counter()
    Bm25Selection(name="bm25").choose(dataset, dataset.questions, K, seed=0)
    print(f"{time.perf_counter() - started:.1f} s, with the building of the index")
