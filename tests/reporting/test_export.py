import csv

import pytest

from icl.reporting.export import Table, latex, markdown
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
    table = Table("t", ["name"], [[r"<b>a|b</b> 5% & \input{x}" + "\n_c_ random_word"]])
    assert r"| \<b\>a\|b\</b\> 5% \& \\input{x} \_c\_ random_word |" in markdown(table)
    assert r"5\% \& \textbackslash{}input\{x\} \_c\_ random\_word \\" in latex(table)
