import csv
import json
import math
import shutil

import pytest

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report
from tests.analysis.synthetic import write_cell

TEN = {"seeds": range(10), "n": 400}


def row(frame, perturbation, **where):
    for key, value in ({"perturbation": perturbation} | where).items():
        frame = frame[frame[key] == value]
    assert len(frame) == 1
    return frame.iloc[0]


def headline(report, perturbation, baseline="gold", measure="em"):
    return row(report.headlines, perturbation, baseline=baseline, measure=measure)


def said(report, words):
    return any(words in sentence for sentence in report.findings + report.warnings)


def test_planted_effects_are_found_and_no_others(tmp_path, report):
    write_cell(tmp_path, k=0, score=20, **TEN)
    for k in (1, 4):
        for name, score in {"gold": 40, "permute": 40, "random_word": 25, "mine": 50}.items():
            write_cell(tmp_path, name, k, score + 2 * k, **TEN)
    built = report()
    verdicts = {name: headline(built, name).verdict for name in ("permute", "random_word", "mine")}
    assert verdicts == {"permute": "equivalent", "random_word": "hurts", "mine": "helps"}
    assert headline(built, "gold", "no_demos").verdict == "helps"
    assert row(built.summary, "random_word", k=4).f1_vs_gold_verdict == "hurts"


def test_the_csv_files_start_with_the_promised_columns(tmp_path, report):
    write_cell(tmp_path)
    built = report()
    assert (
        (tmp_path / "results.csv")
        .read_text()
        .startswith("model,dataset,perturbation,k,seed,n,em,f1,k_shown,")
    )
    assert (tmp_path / "summary.csv").read_text().startswith("model,dataset,perturbation,k,em,f1,")
    gold = row(built.summary, "gold")
    assert (gold.em, gold.em_std) == pytest.approx(
        (built.results.em.mean(), built.results.em.std())
    )
    assert gold.em_low < gold.em < gold.em_high
    ends = ("", "_low", "_high", "_verdict")
    for start in ("em_vs_gold", "f1_vs_gold", "em_vs_no_demos", "f1_vs_no_demos"):
        assert {start + end for end in ends} <= set(built.summary)


def test_differences_use_the_seeds_that_both_cells_have(tmp_path, report):
    write_cell(tmp_path, seeds=(0, 1, 2))
    write_cell(tmp_path, "permute", seeds=(1, 2, 3))
    write_cell(tmp_path, "insert", seeds=(7, 8))
    built = report()
    shared = built.results[built.results.seed.isin([1, 2])].groupby("perturbation").em.mean()
    assert row(built.summary, "permute").em_vs_gold == pytest.approx(shared.permute - shared.gold)
    apart = row(built.summary, "insert")
    assert math.isnan(apart.em_vs_gold)
    assert (apart.em_vs_gold_verdict, apart.em_vs_gold_note) == ("", "no seed in common")


def test_a_matched_control_stands_in_for_gold(tmp_path, report):
    def control_half(index, question):
        if index % 2:
            question["control"] = {"prediction": "cut", "em": float(index % 4 == 1), "f1": 0.0}

    write_cell(tmp_path, score=100)
    write_cell(tmp_path, "repeat", score=0, edit=control_half)
    assert row(report().summary, "repeat").em_vs_gold == pytest.approx(-75)


def test_excluded_questions_are_left_out_of_both_sides(tmp_path, report):
    def exclude(index, question):
        if index < 50:
            question |= {"prediction": None, "em": None, "f1": None}

    write_cell(tmp_path, prompts=lambda seed: seed, cell={"prompts_fingerprint": "other"})
    write_cell(tmp_path, "permute", prompts=lambda seed: seed, edit=exclude)
    write_cell(tmp_path, "insert", edit=lambda _, question: exclude(0, question))
    built = report(figures=True)
    assert (headline(built, "permute").difference, headline(built, "permute").n) == (0, 150)
    assert headline(built, "insert").note == "no question scored in both"
    assert said(built, "went unanswered")
    assert not built.warnings


def test_values_of_k_with_identical_prompts_count_once(tmp_path, report):
    for name, scores in {"gold": (40, 40, 40), "insert": (40, 10, 10)}.items():
        for k, score in zip((1, 8, 16), scores, strict=True):
            shown = min(k, 4)
            write_cell(
                tmp_path,
                name,
                k,
                score,
                prompts=lambda seed, key=(name, shown): (key, seed),
                metrics={"k_shown": shown},
            )
    built = report()
    cells = built.summary[built.summary.perturbation == "insert"]
    assert headline(built, "insert").k == "1 8"
    assert headline(built, "insert").difference == pytest.approx(cells.em_vs_gold[:2].mean())
    assert cells["flags"].tolist() == [
        "",
        "k_shown below k",
        "k_shown below k; same prompts as insert k=8",
    ]
    for name in (
        "results.csv",
        "tables/headlines.csv",
        "tables/k_effects.csv",
        "tables/mistakes.md",
    ):
        assert "k_shown below k" in (tmp_path / name).read_text()


def test_seeds_with_identical_prompts_are_one_draw(tmp_path, report):
    write_cell(tmp_path, k=0)
    write_cell(tmp_path, prompts=lambda seed: "fixed")
    assert headline(report(), "gold", "no_demos").seeds == 1


def test_one_run_without_demonstrations_serves_every_seed(tmp_path, report):
    write_cell(tmp_path, k=0, seeds=[0])
    write_cell(tmp_path)
    assert headline(report(), "gold", "no_demos").seeds == 3


def test_a_cell_that_changed_nothing_is_marked_and_is_no_evidence(tmp_path, report):
    write_cell(tmp_path, k=0, score=10)
    for k in (1, 2):
        write_cell(tmp_path, k=k)
        write_cell(tmp_path, "permute", k, metrics={"changed": k - 1})
    built = report()
    idle = row(built.summary, "permute", k=1)
    assert (idle["flags"], idle.em_vs_gold_verdict, idle.em_vs_no_demos_verdict) == (
        "changed nothing",
        "",
        "",
    )
    assert headline(built, "permute").k == headline(built, "permute", "no_demos").k == "2"
    assert (built.results["flags"] == "changed nothing").sum() == 3


def test_nothing_is_equivalent_to_a_gold_that_gains_nothing(tmp_path, report):
    for name, k in [("gold", 0), ("gold", 4), ("permute", 4)]:
        write_cell(tmp_path, name, k, score=0, n=1000)
    built = report()
    assert headline(built, "permute").verdict == "inconclusive"
    assert row(built.summary, "permute").em_vs_gold_verdict == "inconclusive"
    assert said(built, "gold gains less than the margin")
    assert row(built.summary, "gold").em_low == 0 < row(built.summary, "gold").em_high


def test_an_inconclusive_result_says_what_would_settle_it_and_the_margin_is_the_users(
    tmp_path, report
):
    write_cell(tmp_path)
    write_cell(tmp_path, "permute")
    assert headline(report(), "permute").note.startswith("needs about ")
    assert headline(report(margin=20), "permute").verdict == "equivalent"


def test_one_seed_is_said_to_hold_for_that_draw_only(tmp_path, report):
    write_cell(tmp_path, seeds=[0])
    write_cell(tmp_path, "permute", score=5, seeds=[0])
    built = report()
    assert "that draw only" in row(built.summary, "permute").em_vs_gold_note
    assert said(built, "that draw of demonstrations only")


@pytest.mark.parametrize(
    "other",
    [
        {"n": 100, "cell": {"data_fingerprint": "new"}},
        {"settings": {"prompt": "short"}},
        {"cell": {"data_fingerprint": "new"}},
        {"cell": {"model_identity": "new"}},
    ],
)
def test_cells_of_other_questions_data_or_models_are_not_paired(tmp_path, report, other):
    write_cell(tmp_path)
    write_cell(tmp_path, k=0)
    write_cell(tmp_path, "permute", **other)
    built = report()
    assert row(built.summary, "permute")[["em_vs_gold", "em_vs_no_demos"]].isna().all()
    assert said(built, "No gold cell has these settings")


@pytest.mark.parametrize("field", ["data_fingerprint", "model_identity", "words_fingerprint"])
def test_records_of_one_cell_that_differ_underneath_are_not_pooled(tmp_path, report, field):
    write_cell(tmp_path, seeds=[0, 1])
    write_cell(tmp_path, seeds=[2], cell={field: "new"})
    built = report()
    assert sorted(built.summary.seeds) == [1, 2]
    assert said(built, field)


def test_a_cell_and_seed_in_two_folders_counts_once(tmp_path):
    write_cell(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write_cell(tmp_path / "b", seeds=[3])
    study = load_study([tmp_path / "a", tmp_path / "b"])
    built = write_report(study, tmp_path / "out", ReportOptions(figures=False))
    assert built.results.seed.tolist() == [0, 1, 2, 3]


def test_swept_settings_get_columns_and_share_their_baselines(tmp_path, report):
    write_cell(tmp_path, k=0)
    for selection in ("random", "bm25"):
        write_cell(tmp_path, settings={"selection": selection})
    for times in (2, 8):
        write_cell(tmp_path, "repeat", settings={"perturbation.times": times})
    built = report()
    with (tmp_path / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [
        (r["selection"], r["perturbation.times"], bool(r["em_vs_gold"]), bool(r["em_vs_no_demos"]))
        for r in rows
    ] == [
        ("", "", False, False),
        ("bm25", "", False, True),
        ("random", "", False, True),
        ("random", "2", True, True),
        ("random", "8", True, True),
    ]
    assert said(built, "across 2 selections")


def test_a_verdict_that_depends_on_the_format_is_pointed_out(tmp_path, report):
    for prompt, scores in {"default": (60, 20), "short": (30, 70)}.items():
        for name, score in zip(("gold", "permute"), scores, strict=True):
            write_cell(tmp_path, name, 4, score, settings={"prompt": prompt})
    built = report()
    assert said(
        built, "EM verdict on permute against gold moves: hurts with default; helps with short"
    )
    assert "| Range | default | Verdict | short |" in (tmp_path / "tables/variants.md").read_text()


def test_logprob_and_a_users_metric_get_the_same_statistics(tmp_path, report):
    def copy_em(_, question):
        question["mine"] = question["em"]

    extra = {"measures": ("em", "f1", "logprob", "mine"), "edit": copy_em}
    write_cell(tmp_path, **extra)
    write_cell(tmp_path, "permute", score=15, **extra)
    write_cell(tmp_path, "insert")
    built = report()
    permute = row(built.summary, "permute")
    assert permute.mine_vs_gold_low == permute.em_vs_gold_low
    assert permute.logprob_vs_gold == pytest.approx(-0.5, abs=0.05)
    assert permute.logprob_vs_gold_verdict == "hurts"
    assert math.isnan(row(built.summary, "insert").logprob)


def test_each_wrong_answer_counts_under_one_kind_of_mistake(tmp_path, report):
    kinds = {
        "empty": {"prediction": ""},
        "holds_gold": {"prediction": "It was Paris.", "f1": 0.5, "finish": "length"},
        "cut_off": {"prediction": "Parisian", "finish": "length"},
        "copied": {"copied": True},
        "not_in_passage": {"in_passage": False},
        "other": {"in_passage": None},
    }

    def fail(index, question):
        question |= {"answers": ["Paris"], "prediction": "Rome", "f1": 0.0}
        question |= list(kinds.values())[index % 6]

    write_cell(tmp_path, score=0, n=12, edit=fail)
    report()
    with (tmp_path / "tables/mistakes.csv").open() as file:
        shares = next(csv.DictReader(file))
    assert [float(shares[kind]) for kind in kinds] == pytest.approx([100 / 6] * 6)


def test_a_prediction_that_was_blanked_is_damage_and_no_excluded_question(tmp_path, report):
    write_cell(tmp_path, n=4, seeds=[0, 1])
    path = next(tmp_path.rglob("seed0/predictions.jsonl"))
    first, *rest = path.read_text().splitlines()
    path.write_text("\n".join([json.dumps(json.loads(first) | {"prediction": None}), *rest]))
    assert said(report(), "has 3 predictions, and should have 4")


def test_a_damaged_record_is_named_and_the_rest_is_reported(tmp_path, report):
    write_cell(tmp_path, n=1, seeds=[0, 1])
    next(tmp_path.rglob("seed0/predictions.jsonl")).write_text(json.dumps({"id": "q0"}) + "\n")
    built = report()
    assert said(built, "seed0 is damaged")
    assert said(built, f"icl-study resume {tmp_path}")
    assert built.results.seed.tolist() == [1]
