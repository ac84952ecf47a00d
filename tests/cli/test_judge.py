import pytest

from icl.cli.judge import main
from tests.server import Server


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"Door {n}?,c1,c{n % 2},{n % 2}" for n in range(4)]
    (tmp_path / "labels.csv").write_text("\n".join(["question,answer,prediction,correct", *rows]))
    return "labels.csv"


def test_it_takes_hydras_other_forms(labels, tmp_path, capsys):
    with Server(answer=lambda prompt: "yes") as server:
        judge = ["+judge=openai", "judge.name=easy", f"judge.base_url={server.url}"]
        assert main([labels, *judge, "~cache_dir"]) == 0
    assert (len(server.calls), list(tmp_path.glob("outputs"))) == (4, [])
    assert main([labels, "judge=null"]) == 1
    assert "Name the judge" in capsys.readouterr().err


def test_ctrl_c_ends_it_without_a_traceback(labels, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("icl.cli.judge._run", interrupted)
    assert main([labels, "judge=openai"]) == 130
