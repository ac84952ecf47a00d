"""A report replaces and deletes only what icl wrote."""

import os
import shutil

import pytest

from icl import report
from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting import build
from icl.reporting.folder import LIST, ReportFolder, own_files
from tests.analysis.synthetic import write_cell
from tests.planted import run, write_doors

MINE = ["figures/scores-human-eval.pdf", "figures/by_k-mine.png", "tables/main.tex", "results.csv"]
MINE += ["tables/main.md", "tables/headlines.csv", "report.html", "tables/main.icl.tex"]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "cells" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}")
    return files(folder)


def append(path, text="% edited\n"):
    later = path.stat().st_mtime + 60
    with path.open("a") as file:
        file.write(text)
    os.utime(path, (later, later))


def write_report(study, out, figures=True):
    return build.write_report(load_study([study]), out, ReportOptions(figures=figures))


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    write_cell(folder / "study", n=20, measures=["em"])
    write_report(folder / "study", folder / "study")
    write_report(folder / "study", folder / "paper")
    return folder


@pytest.fixture
def study(drawn, tmp_path):
    """A study with its own report and one in paper/. It has since got another seed."""
    shutil.copytree(drawn, tmp_path, dirs_exist_ok=True)
    write_cell(tmp_path / "study", n=20, measures=["em"], seeds=[3], score=90)
    return tmp_path / "study"


def test_the_users_files_stay_and_the_reports_go_beside_them(study, tmp_path):
    before = put(tmp_path / "mine", MINE)
    for figures in (True, False):
        built = write_report(study, tmp_path / "mine", figures)
        assert before.items() <= files(tmp_path / "mine").items()
        assert "tables/main.tex as main.icl1.tex" in built.warnings[-1]
        assert built.page.name == "report.icl.html"
    assert "4 seeds" in (tmp_path / "mine/tables/main.icl1.tex").read_text()


def test_a_name_that_the_user_gives_up_is_the_reports_again(study, tmp_path):
    put(tmp_path / "mine", ["tables/main.tex"])
    write_report(study, tmp_path / "mine", figures=False)
    (tmp_path / "mine/tables/main.tex").unlink()
    write_report(study, tmp_path / "mine", figures=False)
    assert [path.name for path in tmp_path.glob("mine/tables/main*.tex")] == ["main.tex"]


def test_a_sweep_and_icl_report_spare_what_their_folders_held(tmp_path, capsys):
    study, paper = tmp_path / "study", tmp_path / "paper"
    before = put(study, MINE)
    put(paper, MINE)
    run(tmp_path, *write_doors(tmp_path, 4), "seeds=0")
    for out in (study, paper):
        assert report.main([str(study), f"--out={out}", "--no-figures"]) == 0
        assert before.items() <= files(out).items()
    assert capsys.readouterr().err.count("has files that icl did not write") == 3


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_edited_file_is_the_users_outside_the_study(study, tmp_path, is_listed):
    paper = tmp_path / "paper"
    if not is_listed:  # as an earlier release left it
        (paper / LIST).unlink()
    svg, pdf = next(paper.glob("figures/*.svg")), next(paper.glob("figures/*.pdf"))
    shutil.copy2(pdf, paper / "figures/scores-final.pdf")
    edited = ["tables/main.tex", "tables/main.md", "summary.csv", f"figures/{svg.name}"]
    for name in edited:
        append(paper / name)
    before = files(paper)
    write_report(study, paper)
    after = files(paper)
    kept = {name for name in before if before[name] == after[name]}
    assert {*edited, "figures/scores-final.pdf"} <= kept
    assert not kept & {"results.csv", "report.html", "tables/cells.tex", f"figures/{pdf.name}"}
    beside = {name.replace(".icl.", ".") for name in after if ".icl." in name}
    assert beside == set(edited)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_studys_own_report_is_refreshed_without_complaint(study, is_listed):
    if not is_listed:
        (study / LIST).unlink()
    append(study / "tables/main.tex")
    before = put(study, ["figures/scores-human-eval.pdf"])
    assert {name for name in before if "figures" in name} - set(own_files(study)) == {MINE[0]}
    warnings = write_report(study, study).warnings
    after = files(study)
    assert not warnings and after.keys() == {LIST, *before}
    assert b"4 seeds" in after["tables/main.tex"]
    figures = [name for name in before if name.startswith("figures")]
    assert [name for name in figures if before[name] == after[name]] == [MINE[0]]


def test_stale_files_are_deleted_only_if_they_are_as_they_were_written(tmp_path):
    first = ReportFolder(tmp_path, is_study=False)
    for name in ("figures/old.svg", "figures/edited.svg"):
        first.write(name, "drawn")
    append(tmp_path / "figures/edited.svg")
    ReportFolder(tmp_path, is_study=False).remove_stale()
    assert files(tmp_path).keys() == {LIST, "figures/edited.svg"}


def test_a_list_cannot_have_files_elsewhere_deleted(tmp_path):
    folder = ReportFolder(tmp_path / "paper", is_study=False)
    folder.write("notes.txt", "mine").rename(tmp_path / "notes.txt")
    listed = (folder.path / LIST).read_text()
    places = ("../notes.txt", str(tmp_path / "notes.txt"), "figures/../../notes.txt")
    (folder.path / LIST).write_text("".join(listed.replace("notes.txt", x) for x in places))
    folder.remove_stale()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_link_or_a_folder_in_the_way_stays(tmp_path):
    (tmp_path / "results.csv").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "summary.csv").mkdir()
    folder = ReportFolder(tmp_path, is_study=True)
    written = [folder.write(name, "table").name for name in ("results.csv", "summary.csv")]
    assert written == ["results.icl.csv", "summary.icl.csv"]
    assert (tmp_path / "results.csv").is_symlink()
