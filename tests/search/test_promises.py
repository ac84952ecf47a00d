"""A few of benchmarks/search_simulation.py's worlds, and the bound that `trim` rests on."""

from statistics import fmean

import numpy as np
import pytest
from scipy.stats import beta

from benchmarks import search_simulation as worlds
from icl.search.steps import Budget
from icl.search.trimming import Trimming, alpha_of
from icl.search.yardstick import Yardstick
from icl.stats.bounds import lower_bound
from icl.types import Outcome, QuestionSet


@pytest.mark.parametrize(("losses", "size"), [(0, 100), (3, 400), (40, 200)])
def test_for_losses_alone_the_bound_is_clopper_and_pearsons(losses, size):
    points = -100.0 * (np.arange(size) < losses)
    exact = -100 * beta.ppf(0.96, losses + 1, size - losses)
    assert lower_bound(points, np.arange(size), -100, 0.04) == pytest.approx(exact, rel=0.03)


def test_copies_add_no_certainty():
    alone = lower_bound(np.zeros(50), np.arange(50), -100, 0.04)
    assert lower_bound(np.zeros(500), np.arange(500) // 10, -100, 0.04) == pytest.approx(alone)


def test_all_looks_together_spend_five_percent():
    assert sum(map(alpha_of, range(1, 10_000))) == pytest.approx(0.05, abs=1e-5)


@pytest.mark.parametrize("name", ["the same, 200 questions", "two redundant parts"])
def test_trim_rarely_exports_a_prompt_that_loses_the_margin(name):
    world = worlds.AT_THE_MARGIN[name]
    assert fmean(worlds.breaks_promise(world, world.study(s)[0]) for s in range(30)) <= 0.1


def test_trim_finds_the_planted_parts():
    runs = [worlds.PLANTED["2% flip, max_requests=6000"].study(seed) for seed in range(15)]
    assert sum(worlds.is_well_trimmed(worlds.exported(found)) for found, _ in runs) >= 13
    assert max(spent for _, spent in runs) <= 6000


def test_pick_confirms_no_coin_and_covers_a_true_gain():
    coins = [worlds.PICKS["no gain, a coin"].study(seed) for seed in range(40)]
    assert sum(each.found.outcome is Outcome.CONFIRMED for each in coins) <= 3
    real = [worlds.PICKS["sets differ by 10"].study(seed) for seed in range(40)]
    assert sum(each.is_covered for each in real) >= 35 and fmean(x.true_gain for x in real) > 10


def test_questions_on_one_passage_count_as_one_towards_those_needed():
    needed = (
        Yardstick(3).questions_needed(np.zeros(400), worlds.questions(None, 400, size), 0.04, 0)
        for size in (1, 4)
    )
    assert list(needed) == pytest.approx([107, 429], abs=1)


def test_small_losses_are_not_rounded_away():
    assert lower_bound(np.full(4000, -0.4), np.arange(4000), -100, 0.04) < -0.4


def test_no_more_questions_are_asked_for_than_another_look_would_use():
    def scores_of(prompt, of):
        is_lost = bool(prompt) and of is QuestionSet.CONFIRMATION
        return 100.0 * (np.arange(9000) % 50 >= is_lost)

    search, aside = (worlds.questions(QuestionSet[x], 9000) for x in ("SEARCH", "CONFIRMATION"))
    steps = Trimming({1: 10}, search, aside, Yardstick(3), Budget()).steps()
    (test,) = worlds.run(steps, scores_of).tests
    assert (test.questions, test.passed, test.questions_needed) == (800, False, np.inf)
