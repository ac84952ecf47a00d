"""Repeats: a second asking, and the seeds of a model that samples."""

import json
import re
from collections import Counter

import pytest

import icl
from benchmarks.repeats_simulation import WORLDS, coverage
from icl import ModelError, UserError
from icl.storage.holdings import find_records
from icl.types import Request
from tests import planted
from tests.backends.api.asking import ask, at
from tests.planted import chance, headline, icl_study, write_doors
from tests.scripted import ASKED, predictions, run
from tests.server import Server, error
from tests.standins import Vllm


@pytest.fixture
def coin():
    """Each time that it gets a prompt it tosses anew. Demonstrations add 30 points."""
    asked = Counter()

    def answer(prompt):
        asked[prompt] += 1
        *shown, door = re.findall(r"door (\d+)", prompt)
        is_right = hash_of(prompt, asked[prompt]) < 0.35 + 0.3 * bool(shown)
        return f" c{door}" if is_right else " no idea"

    def hash_of(*parts):
        return chance(chance(*parts))

    with Server(answer=answer) as server:
        yield server


def test_a_second_asking_puts_the_same_prompts_past_the_cache_and_is_cached_itself(tmp_path):
    run(tmp_path, "k=0", "limit=4")
    first = sorted(ASKED)
    run(tmp_path, "k=0", "limit=4", "asking=1")
    assert sorted(ASKED) == first
    abouts = [record.about for record in find_records(tmp_path)]
    assert len({about.cell_id for about in abouts}) == len({about.sources for about in abouts}) == 2
    assert {about.settings.get("asking") for about in abouts} == {None, 1}
    run(tmp_path, "k=0", "limit=4", "asking=1", f"output_dir={tmp_path / 'other'}")
    assert ASKED == []


@pytest.mark.parametrize("key", ["model.temperature", "+model.extra.temperature"])
def test_each_seed_is_a_repeat_that_is_paired_with_its_own_and_cached(tmp_path, coin, key):
    grid = [*write_doors(tmp_path, 10), *coin.overrides(), f"{key}=0.7", "k=0,2"]
    grid += ["selection=fixed", "selection.ids=[q90000,q90001]"]
    gain = headline(planted.run(tmp_path, *grid), "gold")
    assert Counter(Counter(call.prompt for call in coin.calls).values()) == {3: 20}
    assert {call.body["temperature"] for call in coin.calls} == {0.7}
    study = icl.load(tmp_path / "study")
    bare, shown = study.results.groupby("k").em.mean()
    assert (gain.seeds, gain.difference) == (3, pytest.approx(shown - bare))
    assert study.summary.seeds.tolist() == [3, 3]
    planted.run(tmp_path, *grid, f"output_dir={tmp_path / 'again'}")
    assert len(coin.calls) == 60
    assert predictions(tmp_path / "again") == predictions(tmp_path / "study")


def test_settling_repeats_the_blocks_of_a_cell_without_demonstrations(tmp_path, coin):
    grid = [*write_doors(tmp_path, 20), *coin.overrides(), "model.temperature=1", "k=1"]
    found = planted.run(tmp_path, *grid, "questions_per_seed=5", "settle=em", "max_seeds=20")
    assert headline(found, "gold").seeds == 20
    bare = Counter(call.prompt for call in coin.calls if call.prompt.count("door") == 1)
    assert list(bare.values()) == [5] * 20


def test_an_older_study_whose_seeds_shared_a_sample_resumes_and_counts_it_once(tmp_path, coin):
    grid = [*write_doors(tmp_path, 6), *coin.overrides(), "+model.extra.temperature=1", "k=0"]
    planted.run(tmp_path, *grid)
    first, *rest = sorted((tmp_path / "study/cells").rglob("seed*"))
    for folder in (first, *rest):
        about = json.loads((folder / "cell.json").read_text())
        del about["sample"], about["is_repeat"]
        (folder / "cell.json").write_text(json.dumps(about))
        for name in ("predictions.jsonl", "metrics.json"):
            (folder / name).write_text((first / name).read_text())
    assert icl_study("resume", tmp_path / "study") == 0 and len(coin.calls) == 18
    assert icl.load(tmp_path / "study").summary.seeds.tolist() == [1]


def test_a_servers_own_filters_are_off_and_a_users_seed_gives_each_sample_its_own():
    with Vllm() as server:
        model = at(server, temperature=0.5, top_p=0.9, extra={"seed": 7})
        for number in (0, 1, 1):
            assert ask(model, Request("hello", sample=number)).sampled
        ask(at(server, top_p=0.9, extra={"seed": 7}))
    *sampled, greedy = (call.body for call in server.calls)
    assert sampled[0].items() >= {"temperature": 0.5, "top_p": 0.9, "top_k": -1}.items()
    assert sampled[0]["seed"] != sampled[1]["seed"] == sampled[2]["seed"]
    assert greedy["seed"] == 7 and not greedy.keys() & {"top_p", "top_k"}


def test_a_chosen_temperature_is_never_left_out_or_overruled(coin):
    coin.fault = lambda call: error(400, "Unsupported parameter: 'temperature'")
    with pytest.raises(ModelError, match=r"rejects model\.temperature"):
        ask(at(coin, temperature=0.5))
    with pytest.raises(UserError, match=r"Keep only model\.temperature"):
        at(coin, temperature=0.5, extra={"options": {"temperature": 1}})


@pytest.mark.slow
def test_intervals_over_repeats_cover_the_truth():
    assert coverage(WORLDS["every question a coin"], 200).mean() >= 0.93
