"""The summary run gets the report's files, and none of the user's that lie among them."""

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting import build
from icl.reporting.folder import ReportFolder
from icl.tracking.report_files import ReportFiles
from tests.analysis.synthetic import write_cell

SEARCH = {"tables/parts.csv": "part\n1\n", "export/result.json": '{"low": 1}'}
SEARCH |= {"export/prompt.md": "ours"}


def write_report(study, files):
    folder = ReportFolder(study, is_study=True)
    for name, text in files.items():
        folder.write(name, text)
    folder.remove_stale(["export"])


def test_a_file_that_went_beside_the_users_is_read_in_its_place(tmp_path):
    ours = SEARCH | {"summary.csv": "em\n50\n"}
    for name in (*ours, "tables/candidates.csv", "export/prompt.draft.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"mine": 0}')
    write_report(tmp_path, ours)
    report = ReportFiles.read(tmp_path)
    tables = {name: table.to_dict("list") for name, table in report.tables.items()}
    assert (tables, report.result) == (
        {"summary": {"em": [50]}, "parts": {"part": [1]}},
        {"low": 1},
    )
    assert [path.read_text() for path in report.exported] == ["ours", '{"low": 1}']


def test_the_export_of_a_search_that_no_longer_stands_is_no_result(tmp_path):
    write_report(tmp_path, SEARCH)
    assert ReportFiles.read(tmp_path).result
    write_report(tmp_path, {"summary.csv": "em\n50\n"})
    report = ReportFiles.read(tmp_path)
    assert not (report.result or report.exported)


def test_figures_that_the_last_report_only_spared_stay_out(tmp_path):
    write_cell(tmp_path, n=4, measures=["em"])
    drawn = build.write_report(load_study([tmp_path]), tmp_path, ReportOptions()).figures
    assert drawn and sorted(ReportFiles.read(tmp_path).figures) == sorted(drawn)
    write_cell(tmp_path, n=4, measures=["em"], seeds=[3], score=90)
    build.write_report(load_study([tmp_path]), tmp_path, ReportOptions(figures=False))
    assert all(path.exists() for path in drawn) and not ReportFiles.read(tmp_path).figures
