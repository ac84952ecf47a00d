"""Selections that take the pool's questions nearest to the query, nearest first."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl.errors import UserError, import_extra
from icl.prompting.selection import Places, Selection
from icl.prompting.words import language_of_words
from icl.text import normalize
from icl.types import Dataset, Example

Similarities = Callable[[Example], NDArray[Any]]  # a query to one score per pool example


@dataclass(frozen=True, kw_only=True)
class NearestSelection(Selection):
    @abstractmethod
    def index(self, dataset: Dataset) -> Similarities: ...

    def choose(
        self, dataset: Dataset, queries: Sequence[Example], k: int, seed: int
    ) -> Sequence[Places]:
        return [_nearest(self, dataset, query, k) for query in queries]


@dataclass(frozen=True, kw_only=True)
class Bm25Selection(NearestSelection):
    def index(self, dataset: Dataset) -> Similarities:
        return _bm25_index(dataset)


@dataclass(frozen=True, kw_only=True)
class EmbeddingSelection(NearestSelection):
    encoder: str

    def index(self, dataset: Dataset) -> Similarities:
        return _embedding_index(dataset, self.encoder)


@lru_cache(maxsize=1 << 17)  # every seed and perturbation asks the same again
def _nearest(selection: NearestSelection, dataset: Dataset, query: Example, k: int) -> Places:
    scores = selection.index(dataset)(query)
    threshold = np.partition(scores, -k)[-k]
    # Ties go to the earlier pool example, so that a smaller k gives the head of a larger one.
    above, tied = np.flatnonzero(scores > threshold), np.flatnonzero(scores == threshold)
    ranked = above[np.argsort(-scores[above], kind="stable")]
    return tuple(np.concatenate([ranked, tied[: k - len(ranked)]]).tolist())


def _input(example: Example) -> str:
    """The question, or the document where there is none."""
    return example.question or example.context or ""


@cache
def _bm25_index(dataset: Dataset) -> Similarities:
    def words(example: Example) -> list[str]:
        return normalize(_input(example), language_of_words(dataset)).split()

    index = import_extra("bm25s", "bm25", "selection=bm25").BM25()
    index.index([words(example) for example in dataset.pool], show_progress=False)
    return lambda query: index.get_scores_from_ids(index.get_tokens_ids(words(query)))


@cache
def _embedding_index(dataset: Dataset, encoder: str) -> Similarities:
    library = import_extra("sentence_transformers", "embedding", "selection=embedding")
    try:
        # On the CPU, so that the plan and every worker find the same neighbours.
        model = library.SentenceTransformer(encoder, device="cpu")
    except (OSError, ValueError) as error:
        raise UserError(f"selection.encoder={encoder} cannot be loaded: {error}") from error

    def embed(examples: Sequence[Example]) -> Any:
        questions = [_input(example) for example in examples]
        return model.encode(questions, normalize_embeddings=True, show_progress_bar=False)

    pool = embed(dataset.pool)
    # Queries are embedded one at a time. In a batch, padding changes the last digits, so a query's
    # neighbours could depend on `limit`.
    embed_query = cache(lambda query: embed([query])[0])
    return lambda query: pool @ embed_query(query)
