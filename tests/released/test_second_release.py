"""Studies and a cache, as release 684e735 wrote them. The archive never changes.

It holds the folder that the commands were typed in: a study of each task, a settled one, one of
a user's own file, and the cache that they shared.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import icl
from icl import report, study
from tests.released.parrot import ASKED

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).parent / "684e735.tar.xz"
STUDIES = ["short_answer", "choice", "reasoning", "long_answer", "settled"]


@pytest.fixture
def released(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    ASKED.clear()
    return tmp_path


def scores(folder):
    table = pd.read_csv(folder / "results.csv").set_index(["cell_id", "seed"]).sort_index()
    wanted = "^(n|em|f1|logprob|accuracy|macro_f1|rouge.|k_shown|controls)$"
    return table.filter(regex=wanted).round(9).to_csv()


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_is_reported_with_its_scores(released, name):
    assert report.main([name, "--out=new", "--no-figures"]) == 0
    assert scores(released / "new") == scores(released / name)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_resumes_without_its_cache_and_asks_nothing(released, name):
    before = scores(released / name)
    shutil.rmtree(released / "cache")
    assert study.main(["resume", name]) == 0
    assert (ASKED, scores(released / name)) == ([], before)
    assert not (released / name / "superseded").exists()
    assert study.main(["status", name, "--config-dir", "conf"]) == 0


@pytest.mark.parametrize("name", STUDIES)
def test_the_cache_alone_spares_the_model_every_question(released, name):
    (grid,) = (json.loads(path.read_bytes()) for path in released.glob(f"{name}/manifest/*"))
    typed = [text for text in grid["invocation"]["overrides"] if not text.startswith("output_dir")]
    icl.run(*typed, "output_dir=again", config_dir="conf")
    assert (ASKED, scores(released / "again")) == ([], scores(released / name))


def test_scores_that_were_wrong_are_mended_from_their_replies(released, capsys):
    """The parrot answers 5 where the gold is -5, which the release called right."""
    assert pd.read_csv("own_file/summary.csv").em.min() > 80
    stored = {path: path.read_bytes() for path in released.glob("own_file/cells/**/*.json*")}
    assert icl.load("own_file").summary.em.max() == 0
    assert "58 scores changed, in 4 records" in capsys.readouterr().err
    assert study.main(["status", "own_file"]) == 1
    assert stored == {
        path: path.read_bytes() for path in released.glob("own_file/cells/**/*.json*")
    }

    shutil.rmtree(released / "cache")
    assert (study.main(["resume", "own_file"]), ASKED) == (0, [])
    assert "58 scores changed, in 4 records" in capsys.readouterr().err
    assert pd.read_csv("own_file/summary.csv").em.max() == 0
    assert study.main(["status", "own_file"]) == 0
