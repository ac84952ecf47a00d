import csv
import re
import shutil
import subprocess
from itertools import product

import pandas as pd
import pytest

import icl
from icl.reporting.tables.formats import Tabular, frame_as_csv, latex, markdown
from tests.analysis.synthetic import write_cell
from tests.reporting import planted


@pytest.mark.parametrize("formula", ["=1+1", "+1", "@SUM(A1)", "-1+1", "\t=1"])
def test_a_formula_stays_text_in_every_csv(tmp_path, report, formula):
    def predict(_, question):
        question["prediction"] = formula

    write_cell(tmp_path, settings={"model": formula}, n=20)
    write_cell(tmp_path, "permute", score=0, settings={"model": formula}, n=20, edit=predict)
    report()
    for path in tmp_path.rglob("*.csv"):
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
        assert all(formula not in row.values() for row in rows)
        if path.name == "flips.csv":
            assert rows[0]["after"] == rows[0]["model"] == f"'{formula}"
        if path.name == "summary.csv":
            assert float(rows[1]["em_vs_gold"]) < 0


def test_markup_in_a_name_stays_text():
    table = Tabular("t", ["name"], [[r"<b>a|b</b> 5% & \input{x}" + "\n_c_ random_word"]])
    assert r"| \<b\>a\|b\</b\> 5% \& \\input{x} \_c\_ random_word |" in markdown(table)
    assert r"5\% \& \textbackslash{}input\{x\} \_c\_ random\_word \\" in latex(table)


def test_the_main_table_has_each_cells_score_and_verdict(tmp_path, report):
    for model in ("tiny", "big"):
        usual = {"settings": {"model": model}, "seeds": range(6)}
        write_cell(tmp_path, k=0, score=10, **usual)
        for k in (1, 4):
            write_cell(tmp_path, "gold", k, 60, **usual)
            write_cell(tmp_path, "insert", k, 20, metrics={"k_shown": 1}, **usual)
    summary = report(measure="em").summary.set_index(["model", "perturbation", "k"])
    with (tmp_path / "tables/main.csv").open(newline="") as file:
        rows = {(row["model"], row["perturbation"]): row for row in csv.DictReader(file)}
    assert len(rows) == 6
    one, four = (summary.em["big", "insert", k] for k in (1, 4))
    insert = rows["big", "insert"]
    assert (float(insert["k=4"]), insert["k=4_verdict"], insert["k=0"]) == (four, "hurts", "")
    assert rows["big", "gold"]["difference_verdict"] == "helps"
    text = (tmp_path / "tables/main.md").read_text()
    assert "6 seeds, each on the same 200 questions." in text
    assert "fitted the window; k=4 showed 1." in text
    assert f"| insert |  | {one:.1f} ↓ | {four:.1f}† ↓ | −" in text.split("**tiny on quiz**")[0]


def test_the_papers_table_has_a_short_caption_and_readable_names(tmp_path, report):
    write_cell(tmp_path, k=0, n=10)
    for name in ("gold", "flip_label", "my_own"):
        write_cell(tmp_path, name, n=10, metrics={"k_shown": 3})
    for times in (2, 8):
        write_cell(tmp_path, "repeat", n=10, settings={"perturbation.times": times})
    report()
    text = (tmp_path / "tables/main.tex").read_text()
    assert (
        r"\caption{Mean F1 by perturbation and number of demonstrations.}\label{tab:main}" in text
    )
    assert "3 seeds, each on the same 10 questions." in text.partition(r"\end{tabular}")[2]
    assert re.findall(r"^(.*?) & ", text, re.M)[1:] == [
        *("No demonstrations", "Gold", "Repeated sentence (times=2)"),
        *("Repeated sentence (times=8)", "Flipped labels", "My own"),
    ]
    assert r"\_" not in (tmp_path / "tables/headlines.tex").read_text()


def test_a_table_without_rows_has_no_file_to_read_and_a_csv_with_its_header(tmp_path, report):
    write_cell(tmp_path / "one", n=5)
    write_cell(tmp_path / "other", n=5, settings={"model": "big"})
    report()
    assert (tmp_path / "tables/between.tex").exists()
    shutil.rmtree(tmp_path / "other")
    report()
    written = {path.stem for path in tmp_path.glob("tables/*") if path.suffix != ".csv"}
    assert written == {"main", "cells", "mistakes"}
    assert pd.read_csv(tmp_path / "tables/flips.csv").change.tolist() == []


def test_python_gets_the_tables_that_the_files_hold(quiz):
    planted.run("model=planted,touchy", "k=1,2", "limit=8", "seeds=[0,1]", "report.measure=em")
    loaded = icl.load(quiz / "study")
    frames = {"between": loaded.between, "k_effects": loaded.k_effects}
    for name, frame in (frames | {"main": loaded.table("main")}).items():
        assert len(frame)
        assert frame_as_csv(frame).encode() == (quiz / f"study/tables/{name}.csv").read_bytes()
    assert ".between, .k_effects" in repr(loaded)
    with pytest.raises(icl.UserError, match="Did you mean 'labels'"):
        loaded.table("label")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "letters"), [("pdflatex", "é “ß” …"), ("xelatex", "Привет 模型")]
)
def test_every_tex_file_compiles_and_each_table_has_its_own_label(
    tmp_path, report, engine, letters
):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    odd = "a_b 5% & #{~^\\}$ -- \x07 " + letters
    for model in (odd, "[x]"):
        usual = {"settings": {"model": model, "dataset": odd}, "n": 20}
        write_cell(tmp_path, k=0, **usual)
        for name, k in product(("gold", f"*{odd}"), (1, 4)):
            write_cell(tmp_path, name, k, metrics={"k_shown": 1}, **usual)
    report()
    tall = Tabular("tall", ["a", "b"], [["x", "y"]] * 100)
    (tmp_path / "tables/many.tex").write_text(latex(*[tall] * 20))
    files = sorted(tmp_path.glob("tables/*.tex"))
    assert {"main", "headlines", "between", "k_effects"} < {path.stem for path in files}
    body = "".join(rf"\input{{tables/{path.name}}}\clearpage" for path in files)
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = [engine, "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    labels = re.findall(r"\\newlabel\{(.*?)\}", (tmp_path / "paper.aux").read_text())
    floats = sum(path.read_text().count(r"\caption") for path in files if path.stem != "many")
    assert len(set(labels)) == floats
    assert {"tab:main", "tab:between", "tab:cells-x-f1"} < set(labels)
    assert "Float too large" not in done.stdout
    assert "Overfull" not in done.stdout
