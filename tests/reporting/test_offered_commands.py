"""Every command that the terminal or the page offers, for each kind of study, as a dry run."""

import html
import re
import shlex
import shutil

import pytest

from icl.cli import report
from tests.planted import icl_study, run, write_doors

pytestmark = pytest.mark.slow

PILOT = ["perturbation=gold,permute", "k=0,2", "limit=20", "model.loss=0.02"]
FILE = ["prompt=file", "prompt.path=mine.md"]
KINDS = {
    "a pilot": PILOT,
    "without baselines": ["perturbation=permute", "k=2", "limit=20"],
    "two models": ["model.noise=0,0.3", "k=0", "limit=20"],
    "stopped by max_seeds": [*PILOT[:2], "model.loss=0.02", "settle=f1", "max_seeds=3"],
    "incomplete": PILOT,
    "two prompts, one-sided": [*FILE, "prompt.without=[],[1]", "limit=20", "report.one_sided=true"],
    "agreement": [*FILE, "prompt.without=[],[1]", "limit=20", "report.measure=agreement"],
    "trim": [*FILE, "trim=em", "limit=60"],
    "pick": ["pick=em", "k=2", "max_requests=200"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_offered_command_runs(tmp_path, monkeypatch, capsys, kind):
    home = tmp_path / "it's here"
    data = write_doors(home, 400)
    monkeypatch.chdir(home)
    (home / "mine.md").write_text("Be brief.\n\nQuestion: {{question}}\nAnswer:\n")
    data = [text.replace(f"{home}/", "") for text in data]
    run(tmp_path, *data, *KINDS[kind], "output_dir=study")
    if kind == "incomplete":
        shutil.rmtree(next(home.glob("study/cells/*/*/permute*")))
        capsys.readouterr()
        assert report.main(["study", "--no-figures"]) == 0
    monkeypatch.chdir(tmp_path)
    page = html.unescape((home / "study/report.html").read_text())
    offered = set(re.findall(r"<code>icl-study (.*?)</code>", page))
    offered |= set(re.findall(r"icl-study (.*)", "".join(capsys.readouterr())))
    wanted = {"resume"} if kind in ("trim", "pick", "incomplete") else {"resume", "settle"}
    assert {command.split()[0] for command in offered} == wanted
    for command in offered:
        assert icl_study(*shlex.split(command), "dry_run=cost") == 0, command
        assert "Left to do" in capsys.readouterr().out
