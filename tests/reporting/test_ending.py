"""The screen that a sweep ends with, and what stands beside the scores."""

import re
import shlex

import numpy as np
import pytest

from icl.cli import report
from icl.stats.estimate import Sample, estimate
from icl.stats.verdicts import Branch, decide
from tests.planted import chance, headline, run, run_ruled, write_doors
from tests.server import Reply, Server


def test_two_models_on_two_datasets_fit_one_screen(tmp_path, capsys):
    grid = ["model.name=small-135M,larger-360M", "perturbation=gold,permute,random_word,insert"]
    data = write_doors(tmp_path, 300, per_passage=2)
    other = (tmp_path / "eval.jsonl").read_text().replace("green", "red")
    (tmp_path / "other.jsonl").write_text(other)
    data[2] += f",{tmp_path / 'other.jsonl'}"
    run(tmp_path, *data, *grid, "k=0,1,2", "seeds=[0,1]", "limit=30")
    lines = capsys.readouterr().out.replace(str(tmp_path), "").splitlines()
    assert len(lines) + sum(len(line.rstrip()) // 101 for line in lines) <= 40
    assert sum("] " in line for line in lines) == 1 + 16
    assert re.match(r"To settle 14 open verdicts and \d+ between models", lines[-2])
    assert all(len(line.rstrip()) <= 100 for line in lines if "[" in line)


def test_tokens_and_money_stand_beside_the_score(tmp_path, capsys):
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 4}
    reply = Reply({"choices": [{"finish_reason": "stop", "text": " c1"}], "usage": usage})
    prices = ["model.price_in=1000", "model.price_out=2000", "model.price_cached=500"]
    with Server(fault=lambda call: reply) as server:
        grid = [*write_doors(tmp_path, 5), *server.overrides(), *prices, "k=0"]
        row = run(tmp_path, *grid, table="summary").iloc[0]
    assert (row.tokens_prompt, row.tokens_cached, row.money) == (50, 20, pytest.approx(0.06))
    assert re.search(r"20\.0 \[.*\] +60 +0\.0600", capsys.readouterr().out)


@pytest.mark.parametrize("own", [0, 0.6])
def test_the_spread_of_draws_is_told_from_that_of_the_questions(tmp_path, capsys, own):
    def rule(seen):
        draw = chance(seen.prompt.partition("\n")[0], "draw")
        return seen.reply(
            np.random.default_rng(list(seen.prompt.encode())).random() < 0.2 + own * draw
        )

    grid = [*write_doors(tmp_path, 40), "k=1", f"seeds={list(range(30))}"]
    row = run_ruled(tmp_path, rule, *grid, table="summary").iloc[0]
    assert row.em_draw_std == pytest.approx(100 * own / 12**0.5, abs=3.5) and row.em_std > 4.5
    assert f"30 draws at k=1 score from {row.f1_worst:.1f} (seed" in capsys.readouterr().out


def test_where_only_a_loss_matters_a_possible_gain_is_no_worse(tmp_path, capsys):
    def rule(seen):
        return seen.reply((seen.k and seen.door % 2) or (seen.is_false and seen.door % 50 == 0))

    grid = [*write_doors(tmp_path, 100), "k=0,2", "perturbation=gold,permute", "report.margin=3"]
    assert headline(run_ruled(tmp_path, rule, *grid), "permute").verdict == "inconclusive"
    table = run_ruled(tmp_path, rule, *grid, "report.one_sided=true")
    assert [headline(table, name).verdict for name in ("gold", "permute")] == ["helps", "no_worse"]
    assert "permute is no worse than gold" in capsys.readouterr().out


def test_a_loss_at_the_margin_is_rarely_called_no_worse():
    rng, places, wrong = np.random.default_rng(0), np.arange(400), 0
    for _ in range(400):
        values = rng.choice([-100.0, 0, 100], 400, p=[0.06, 0.91, 0.03])
        found = estimate(Sample(values, places * 0, places, places))
        wrong += decide([Branch(0, [0])], {0: found}, 3, is_one_sided=True)[0].within_margin
    assert 5 <= wrong <= 28


def test_compare_takes_its_own_selectors_and_the_names_of_studies(tmp_path, capsys):
    data = write_doors(tmp_path, 20)
    for name, text in {"a": "Say it.", "b": '"It\'s a door: say it"'}.items():
        run(tmp_path / name, *data, f"study={name}", "k=0", f"prompt.instruction={text}")
    folders = [str(tmp_path / name / "study") for name in "ab"]
    assert report.main([*folders, "--compare", "study=a", "study=b"]) == 0
    capsys.readouterr()
    assert report.main([*folders, "--compare", "k=0", "k=0"]) == 1
    offered = [line.strip() for line in capsys.readouterr().err.splitlines()[-2:]]
    assert all(shlex.split(each)[-1].startswith("cell_id=") for each in offered)
    assert report.main([*folders, "--compare", *offered]) == 0
