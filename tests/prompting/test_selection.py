from collections import Counter
from dataclasses import replace

import pytest

from icl.cells.job import Job
from icl.errors import UserError
from icl.prompting import neighbours
from icl.types import Dataset, Example
from tests.options import settings_of


def choose(*overrides, k=4, seed=0, queries=None):
    settings = settings_of("dataset=sample_closed_book", *overrides)
    dataset = settings.dataset.load()
    return settings.selection.choose(dataset, queries or dataset.questions[:6], k, seed)


def shown_ids(*overrides, seed=0):
    ((prompt,),) = Job(settings_of("model=openai", "k=6", "limit=1", *overrides)).prompts(seed)
    return [demo.id for demo in prompt.head.shown]


@pytest.mark.parametrize("name", ["random", "per_query", "bm25", "embedding"])
@pytest.mark.network
def test_a_larger_k_extends_a_smaller_one_without_repeats(name):
    for few, many in zip(
        choose(f"selection={name}", k=3), choose(f"selection={name}", k=30), strict=True
    ):
        assert many[:3] == few
        assert len(set(many)) == 30


def test_queries_share_a_random_draw_unless_it_is_per_query():
    assert len(set(choose())) == 1
    assert len(set(choose("selection=per_query"))) == 6
    assert choose(seed=0) != choose(seed=1)


def test_the_draw_is_uniform():
    firsts = Counter(choose(k=1, seed=seed)[0][0] for seed in range(4000))
    size = len(settings_of("dataset=sample_closed_book").dataset.load().pool)
    assert len(firsts) == size
    assert max(firsts.values()) < 1.6 * 4000 / size


@pytest.mark.parametrize("name", ["bm25", "embedding"])
@pytest.mark.network
def test_a_pool_question_is_its_own_nearest_neighbour(name):
    pool = settings_of("dataset=sample_closed_book").dataset.load().pool
    queries = [replace(example, id="new") for example in pool[:10]]
    assert [choice[0] for choice in choose(f"selection={name}", queries=queries)] == list(range(10))


def test_bm25_builds_its_index_once_and_copes_with_unknown_words():
    choose("selection=bm25")
    built = neighbours._bm25_index.cache_info().misses
    unknown = [Example("x", "zzzz qqqq", ("y",)), Example("y", "?", ("y",))]
    assert (
        choose("selection=bm25", "selection.order=reversed", queries=unknown) == [(0, 1, 2, 3)] * 2
    )
    assert neighbours._bm25_index.cache_info().misses == built


def test_order_changes_the_order_and_not_the_demonstrations():
    chosen = shown_ids()
    assert shown_ids("selection.order=reversed") == chosen[::-1]
    pinned = ("selection.order=shuffled", "selection.draw_seed=0")
    orders = [shown_ids(*pinned, seed=seed) for seed in range(3)]
    assert len(set(map(tuple, orders))) == 3
    assert all(sorted(order) == sorted(chosen) for order in orders)


def test_fixed_shows_the_ids_given_and_names_one_that_is_unknown():
    ids = shown_ids()[::-1]
    assert shown_ids("selection=fixed", f"selection.ids=[{','.join(ids)}]", seed=5) == ids
    with pytest.raises(UserError, match="nobody"):
        shown_ids("selection=fixed", "selection.ids=[nobody]")


def test_bm25_finds_chinese_neighbours_though_no_language_is_set():
    texts = ["谁画了地图？", "哪条河最长？", "谁建了磨坊？"]
    dataset = Dataset("given", [Example(text, text, ("x",)) for text in texts], [], "", False)
    query = Example("q", "磨坊在哪里？", ("x",))
    assert neighbours.Bm25Selection(name="bm25").choose(dataset, [query], 1, 0) == [(2,)]
