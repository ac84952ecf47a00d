import csv
import shutil
import subprocess
from itertools import product

import pytest

from icl.reporting.tables.formats import Tabular, latex, markdown
from tests.analysis.synthetic import write_cell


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


@pytest.mark.skipif(not shutil.which("xelatex"), reason="XeLaTeX (texlive-xetex) is not installed")
def test_every_tex_file_compiles(tmp_path, report):
    odd = "a_b 5% & #{~^\\}$ -- \x07 Привет 模型"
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
    command = ["xelatex", "-no-pdf", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert r"\newlabel{tab:main}" in (tmp_path / "paper.aux").read_text()
    assert "Float too large" not in done.stdout
    assert "Overfull" not in done.stdout
