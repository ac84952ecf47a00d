import re

import pytest

from icl.sweep import dry_run, terminal
from tests.planted import write_doors
from tests.scripted import ASKED, run

GRID = ("k=0,2", "perturbation=gold,permute", "seeds=[0,1]")


@pytest.fixture
def quote(tmp_path, monkeypatch):
    """The cost that dry_run=cost shows, and the share of the prompts that it counted."""
    shown = []
    monkeypatch.setattr(
        terminal, "show_costs", lambda costs, _, share, __: shown.append((*costs.values(), share))
    )

    def of(*overrides):
        run(tmp_path, *overrides, "dry_run=cost")
        return shown.pop()

    return of


def test_the_cost_is_what_a_run_then_asks_and_no_prompt_is_written(tmp_path, quote):
    cost, share = quote(*GRID, "limit=4")
    assert (share, ASKED, list(tmp_path.rglob("*.jsonl"))) == (1, [], [])
    run(tmp_path, *GRID, "limit=4")
    assert cost.requests == len(ASKED) < cost.prompts
    assert cost.tokens_prompt == sum(len(prompt.split()) for prompt in ASKED)
    assert quote(*GRID, "limit=4")[0].requests == 0


def test_a_small_sweep_is_counted_in_full_whatever_its_size(tmp_path, quote):
    grid = [*write_doors(tmp_path, 31), "perturbation=gold,permute", "k=1", "seeds=0"]
    cost, _ = quote(*grid)
    run(tmp_path, *grid, "limit=5")
    assert (cost.requests, quote(*grid)[0].requests) == (31, 26)


@pytest.mark.parametrize("design", [(), ("questions_per_seed=2", "seeds=[0,1,2,3,4,5]")])
def test_a_large_sweep_is_estimated_from_a_sample(quote, monkeypatch, design):
    exact, _ = quote("k=2", *design)
    monkeypatch.setattr(dry_run, "MOST_COUNTED", exact.prompts // 2)
    monkeypatch.setattr("icl.sweep.cost._FEWEST_RUNS", 2)
    estimate, share = quote("k=2", *design)
    assert share <= 0.5
    assert estimate.tokens_prompt != exact.tokens_prompt
    assert estimate.tokens_prompt == pytest.approx(exact.tokens_prompt, rel=0.2)


def test_a_large_dry_run_says_so_before_it_writes(tmp_path, monkeypatch, caplog):
    run(tmp_path, *GRID, "limit=4", "dry_run=true")
    size = sum(path.stat().st_size for path in tmp_path.rglob("prompts.jsonl"))
    told_before_writing = []
    monkeypatch.setattr(
        dry_run,
        "_write",
        lambda *_: told_before_writing.append(bool(re.search("GB.*dry_run=cost", caplog.text))),
    )
    for limit, is_large in ((1.2 * size, False), (0.8 * size, True)):
        told_before_writing.clear()
        monkeypatch.setattr(dry_run, "LARGE_OUTPUT", limit)
        run(tmp_path, *GRID, "limit=4", "dry_run=true")
        assert set(told_before_writing) == {is_large}
