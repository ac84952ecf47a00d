"""The rules that turn the study's effects into verdicts on the claims."""

import pytest

from benchmarks.study.carry_over import mean_of_dependent, mean_of_independent
from benchmarks.study.claims import Outcome, barely_loses, does_not_gain, gains, judge_claim, loses
from benchmarks.study.markdown import claims_tables, labels_tables
from benchmarks.study.tables import FILES, PUBLISHED, Effect, Tables, collect
from icl.analysis.notes import Remark
from icl.reporting.text.notes import REMARKS

HOLDS, FAILS, OPEN, UNTESTABLE = Outcome


@pytest.mark.parametrize(
    ("rule", "outcomes"),
    [
        (gains, [HOLDS, FAILS, FAILS, OPEN]),
        (does_not_gain, [FAILS, HOLDS, HOLDS, OPEN]),
        (loses, [FAILS, FAILS, HOLDS, OPEN]),
        (barely_loses, [HOLDS, HOLDS, FAILS, OPEN]),
    ],
)
def test_a_rule_reads_each_verdict_as_the_design_says(rule, outcomes):
    verdicts = ("helps", "equivalent", "hurts", "inconclusive")
    assert [rule(Effect(0, 0, 0, verdict)) for verdict in verdicts] == outcomes


def test_a_loss_that_is_shown_to_be_within_the_margin_barely_hurts():
    assert barely_loses(Effect(-1, -1.5, -0.5, "hurts", REMARKS[Remark.WITHIN_MARGIN])) is HOLDS


@pytest.mark.parametrize(
    ("parts", "claim"),
    [
        ([HOLDS, HOLDS], HOLDS),
        ([HOLDS, OPEN], OPEN),
        ([HOLDS, UNTESTABLE], OPEN),
        ([HOLDS, OPEN, FAILS], FAILS),
        ([UNTESTABLE], UNTESTABLE),
    ],
)
def test_a_claim_needs_all_its_parts_and_fails_with_any(parts, claim):
    assert judge_claim(parts) is claim


def test_only_independent_errors_shrink_in_a_mean():
    effects = [Effect(1, -2, 3), Effect(3, 0, 7)]
    assert mean_of_independent(effects) == Effect(2, -0.5, 4.5)
    assert mean_of_dependent(effects) == Effect(2, -1.5, 5.5)


def test_only_a_studys_tables_are_published_and_never_its_answers(tmp_path):
    study, published = tmp_path / "outputs" / "labels", tmp_path / "published"
    (study / "tables").mkdir(parents=True)
    for name in (*FILES, "tables/flips.csv", "report.html"):
        (study / name).write_text("header\n" + "row\n" * (name != "tables/between.csv"))
    (published / "labels").mkdir(parents=True)
    (published / "labels" / "between.csv").write_text("header\nan earlier run's row\n")
    collect(study.parent, published)
    names = sorted(path.name for path in (published / "labels").iterdir())
    assert names == ["headlines.csv", "k_effects.csv", "mistakes.csv", "summary.csv"]


def test_a_folder_without_the_studies_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds none of the studies"):
        collect(tmp_path, tmp_path / "published")


@pytest.mark.parametrize(
    ("name", "tables_of"), [("study.md", claims_tables), ("study-labels.md", labels_tables)]
)
def test_the_manual_has_the_tables_that_the_published_files_give(name, tables_of):
    page = PUBLISHED.with_name(name).read_text(encoding="utf-8")
    assert [table for table in tables_of(Tables(PUBLISHED)) if table not in page] == []
