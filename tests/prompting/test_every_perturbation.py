"""What holds for every option in conf/perturbation, present and future."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.prompting.builder import PromptBuilder
from icl.prompting.perturbation import PARTS
from icl.types import Need
from tests.options import options_of, perturbation_of, settings_of
from tests.prompting.strategies import datasets, seeds


def settings_for(perturbation):
    """A bundled sample that has what the perturbation needs, with its task."""
    if Need.RATIONALES in perturbation.needs():
        return settings_of("dataset=sample_reasoning")
    is_choice = perturbation.needs() & {Need.CHOICES, Need.LABELS}
    return settings_of("dataset=sample_choice") if is_choice else settings_of()


def build(perturbation, dataset, k, seed, chosen=None):
    chosen = settings_for(perturbation) if chosen is None else chosen
    builder = PromptBuilder(
        dataset, chosen.selection, perturbation, chosen.prompt, k, None, task=chosen.task
    )
    return builder.build(dataset.questions[:2], seed)


@pytest.mark.parametrize("name", options_of("perturbation"))
@settings(max_examples=25)
@given(data=st.data(), k=st.integers(1, 6), seed=seeds)
def test_a_perturbation_keeps_the_protocol(name, data, k, seed):
    perturbation = perturbation_of(name)
    dataset = data.draw(datasets(open_book=Need.PASSAGES in perturbation.needs() or None))
    if (chosen := settings_for(perturbation)) is not settings_of():
        dataset = chosen.dataset.load(chosen.task.shape)
    prompts = build(perturbation, dataset, k, seed)
    gold = build(perturbation_of("gold"), dataset, k, seed, chosen)

    assert prompts == build(perturbation, dataset, k, seed)
    assert build(replace(perturbation, rate=0), dataset, k, seed) == gold
    for prompt, alone in zip(prompts, build(perturbation, dataset, 0, seed), strict=True):
        assert prompt.request.prompt.endswith("\n\n" + alone.request.prompt)
    for new, old in zip(prompts[0].head.shown, gold[0].head.shown, strict=True):
        assert (new.id, new.golds) == (old.id, old.golds)
        changed = {part for part in PARTS if getattr(new, part) != getattr(old, part)}
        assert changed <= perturbation.changes()
    assert set(perturbation.keeps(dataset.open_book).values()) <= {"yes", "partly", "no"}


@pytest.mark.parametrize("name", sorted(set(options_of("perturbation")) - {"gold", "random_label"}))
def test_a_rate_changes_exactly_its_share_and_a_higher_one_extends_it(name):
    chosen = settings_for(perturbation_of(name))
    dataset = chosen.dataset.load(chosen.task.shape)
    for seed in range(4):
        gold = build(perturbation_of("gold"), dataset, 8, seed, chosen)[0].head.shown
        before = set()
        for rate, count in [(0.05, 0), (0.1, 1), (0.25, 2), (0.3125, 3), (0.5, 4), (0.75, 6)]:
            head = build(replace(perturbation_of(name), rate=rate), dataset, 8, seed)[0].head
            changed = {new.id for new, old in zip(head.shown, gold, strict=True) if new != old}
            assert len(changed) == head.changed == count
            assert before <= changed
            before = changed
