from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.cells.job import Job
from icl.prompting.builder import PromptBuilder
from icl.prompting.window import Window
from tests.options import perturbation_of, settings_of
from tests.prompting.strategies import datasets, seeds
from tests.tasks.asking import builder_of


def measure(requests):
    """Not additive over a prompt's parts, as real tokenizers are not."""
    return [len(request.prompt) // 3 for request in requests]


def check_against_trying_every_head(builder, queries, seed):
    window = builder.window
    gold = replace(builder, perturbation=perturbation_of("gold"))

    def unbounded(builder, count, query):
        return replace(builder, k=count, window=None).build([query], seed)[0].request

    def longest(builder, most, query):
        requests = [unbounded(builder, count, query) for count in range(most + 1)]
        return max(n for n, size in enumerate(window.measure(requests)) if size <= window.size)

    for query, prompt in zip(queries, builder.build(queries, seed), strict=True):
        gold_count = longest(gold, builder.k, query)
        count = longest(builder, gold_count, query)
        assert len(prompt.head.shown) == count
        assert prompt.request == unbounded(builder, count, query)
        assert prompt.control == (unbounded(gold, count, query) if count < gold_count else None)


@given(
    datasets(open_book=True),
    st.sampled_from(["gold", "permute", "repeat", "insert", "no_context", "random_string"]),
    st.sampled_from(["random", "per_query"]),
    st.integers(90, 400),
    seeds,
)
def test_a_prompt_shows_the_longest_head_that_fits_and_no_more_than_gold(
    dataset, name, selection, size, seed
):
    chosen = settings_of(f"selection={selection}")
    window = Window(size, measure)
    builder = PromptBuilder(
        dataset, chosen.selection, perturbation_of(name), chosen.prompt, 6, window
    )
    check_against_trying_every_head(builder, dataset.questions, seed)


def test_shorter_demonstrations_are_no_more_than_gold_where_the_next_just_fails_to_fit():
    gold = builder_of("k=2")
    query = gold.dataset.questions[0]
    (whole,) = measure([gold.build([query], 0)[0].request])
    shorter = replace(gold, perturbation=perturbation_of("no_context"))
    for size, count in ((whole - 1, 1), (whole, 2)):
        (prompt,) = replace(shorter, window=Window(size, measure)).build([query], 0)
        assert len(prompt.head.shown) == count


@pytest.mark.parametrize(
    "model",
    [
        ["model=gpt2"],
        [
            "model=hf",
            "model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
            "model.chat=true",
            "prompt.turns=true",
        ],
    ],
)
@pytest.mark.network
def test_the_rule_is_exact_with_real_tokenizers(model):
    job = Job(settings_of(*model, "model.window=400", "perturbation=repeat", "k=8", "limit=40"))
    check_against_trying_every_head(job.builder, job.questions, seed=0)
    assert any(prompt.control for lot in job.prompts(0) for prompt in lot)
