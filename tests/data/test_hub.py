"""The real `datasets` library, on local copies in each dataset's schema and on a local server."""

import hashlib
import json
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import datasets
import huggingface_hub
import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

from icl.errors import UserError
from icl.types import Shape

CONF = Path(__file__).parents[2] / "conf"


def squad(n, answers=("first", "second")):
    spans = {"text": list(answers), "answer_start": [0] * len(answers)}
    return {"id": str(n), "context": f"Passage {n}.", "question": f"Q{n}?", "answers": spans}


def squad_v2(n):
    return squad(n, ["first", "second"] if n % 2 else []) | {"title": "T"}


def nq(n):
    return {"question": f"Q{n}?", "answer": ["first", "second"]}


def web_questions(n):
    return {"url": "u", "question": f"Q{n}?", "answers": ["first", "second"]}


def trivia_qa(n):
    answer = {"aliases": ["second", "first"], "normalized_aliases": ["x"], "value": "first"}
    pages = {"title": ["T"], "wiki_context": [""]}
    return {"question": f"Q{n}?", "question_id": f"tc_{n}", "entity_pages": pages, "answer": answer}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def option(name, *overrides):
    with initialize_config_dir(str(CONF), version_base=None):
        config = compose("config", overrides=[f"dataset={name}", *overrides])
    return instantiate(config.dataset)


def local_copy(repository, config, splits, row):
    """A folder named like the repository is found before the hub is asked."""
    Path(repository, config).mkdir(parents=True)
    card = f"---\nconfigs:\n- config_name: {config}\n  data_files:\n"
    for index, split in enumerate(splits):
        file = f"{config}/{split}-00000-of-00001.parquet"
        pd.DataFrame(map(row, range(10 * index, 10 * index + 10))).to_parquet(
            Path(repository, file)
        )
        card += f"  - split: {split}\n    path: {file}\n"
    Path(repository, "README.md").write_text(card + "---\n")


def parquet_copy(repository, config, splits, row):
    """The hub's refs/convert/parquet branch has a folder for each config, and no card."""
    for folder in {config} | ({"AIC"} if config == "Abstract" else set()):
        for index, split in enumerate(splits):
            first = 10 * index if folder == config else 100
            Path(repository, folder, split).mkdir(parents=True)
            table = pd.DataFrame(map(row, range(first, first + 10)))
            table.to_parquet(Path(repository, folder, split, "0000.parquet"))


BOTH = ["train", "validation"]


@pytest.mark.parametrize(
    ("name", "repository", "config", "splits", "row"),
    [
        ("squad", "rajpurkar/squad", "plain_text", BOTH, squad),
        ("squad_v2", "rajpurkar/squad_v2", "squad_v2", BOTH, squad_v2),
        ("nq", "google-research-datasets/nq_open", "nq_open", BOTH, nq),
        ("trivia_qa", "mandarjoshi/trivia_qa", "unfiltered.nocontext", BOTH, trivia_qa),
        ("web_questions", "stanfordnlp/web_questions", "default", ["train", "test"], web_questions),
    ],
)
def test_a_preset_reads_its_schema(name, repository, config, splits, row):
    local_copy(repository, config, splits, row)
    data = option(name).load()
    assert (data.name, data.open_book) == (name, name.startswith("squad"))
    assert [example.question for example in data.pool] == [f"Q{n}?" for n in range(10)]
    assert {example.question for example in data.questions} == {f"Q{n}?" for n in range(10, 20)}
    expected = {("first", "second"), ()} if name == "squad_v2" else {("first", "second")}
    assert {example.answers for example in data.questions} == expected
    assert (data.no_answer is not None) == (name == "squad_v2")
    assert data.normalization == ("trivia_qa" if name == "trivia_qa" else "squad")


def labelled(text, label):
    return lambda n: {"idx": n, text: f"T{n}", label: 1}


def arc(n):
    choices = {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}
    return {"id": f"M{n}", "question": f"T{n}", "choices": choices, "answerKey": "2"}


def gsm8k(n):
    return {"question": f"T{n}", "answer": "So 1+1=<<1+1=2>>2.\n#### 2"}


def scitldr(n):
    return {"paper_id": f"p{n}", "source": [f"T{n}"], "source_labels": [1], "target": ["A.", "B."]}


TESTED = ["train", "test"]
POEMS = "google-research-datasets/poem_sentiment"
PRESETS = {  # the task, where the hub has it, a row, and the answers of that row
    "sst2": ("choice", "nyu-mll/glue", "sst2", BOTH, labelled("sentence", "label"), ["positive"]),
    "trec": (
        *("choice", "CogComp/trec", "default", TESTED),
        *(labelled("text", "coarse_label"), ["entity"]),
    ),
    "poem_sentiment": (
        *("choice", POEMS, "default", BOTH),
        *(labelled("verse_text", "label"), ["positive"]),
    ),
    "arc_easy": ("choice", "allenai/ai2_arc", "ARC-Easy", TESTED, arc, ["y"]),
    "gsm8k": ("reasoning", "openai/gsm8k", "main", TESTED, gsm8k, ["2"]),
    "scitldr": ("long_answer", "allenai/scitldr", "Abstract", TESTED, scitldr, ["A.", "B."]),
}


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_of_another_task_reads_its_schema(name):
    shape, *layout, answers = PRESETS[name]
    (parquet_copy if name in ("trec", "scitldr") else local_copy)(*layout)
    data = option(name).load(Shape(shape))
    assert {e.question or e.context for e in data.questions} == {f"T{n}" for n in range(10, 20)}
    assert (len(data.pool), list(data.pool[0].answers)) == (10, answers)
    assert data.normalization == "squad"


@pytest.mark.parametrize(
    ("name", "size", "choices"),
    [
        ("sst2", 872, {2}),
        ("trec", 500, {6}),
        ("poem_sentiment", 105, {4}),
        ("arc_easy", 2376, {3, 4, 5}),
        ("gsm8k", 1319, {0}),
        ("scitldr", 618, {0}),
    ],
)
def test_a_preset_reads_its_real_data_whole(real_data, name, size, choices):
    source = option(name, f"data_dir={real_data}")
    questions = source.load(Shape(PRESETS[name][0])).questions
    assert (len(questions), {len(each.choices) for each in questions}) == (size, choices)
    assert all(each.answers[0] in each.choices for each in questions if each.choices)
    assert all(bool(each.rationale) == (name == "gsm8k") for each in questions)


def test_the_origin_is_where_the_data_is_really_read(tmp_path):
    assert option("squad", "dataset.revision=v1").origin() == "rajpurkar/squad/plain_text@v1"
    files = [tmp_path.resolve() / "squad" / name for name in ("eval.json", "train.json")]
    files[0].parent.mkdir()
    for file in files:
        file.touch()
    assert option("squad", "data_dir=.").origin() == f"{files[0]}, {files[1]}"


def test_xquad_follows_the_language_and_holds_out_a_pool():
    local_copy("google/xquad", "xquad.zh", ["validation"], squad)
    data = option("xquad", "dataset.language=zh-CN").load()
    assert (data.language, len(data.pool), len(data.questions)) == ("zh", 2, 8)


def test_any_dataset_is_read_by_its_columns_and_shows_its_real_name():
    local_copy("lab/quiz", "main", BOTH, lambda n: {"ask": f"Q{n}", "key": {"best": "007"}})
    columns = ["dataset.question_column=ask", "dataset.answer_column=key.best"]
    data = option("hub", "dataset.name=lab/quiz", *columns).load()
    assert (data.name, data.questions[0].answers) == ("lab/quiz", ("007",))
    assert data.normalization == "general"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.eval_split=dev", "validation.*dataset.eval_split"),
        ("dataset.config=other", "main.*dataset.config"),
        ("dataset.answer_column=gold", "Available: answer, question"),
        ("dataset.name=lab/elsewhere", "HF_HUB_OFFLINE"),
    ],
)
def test_a_wrong_hub_setting_names_what_exists(override, message):
    local_copy("lab/quiz", "main", BOTH, nq)
    with pytest.raises(UserError, match=message):
        option("hub", "dataset.name=lab/quiz", override).load()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_a_hub_table_keeps_its_text_also_offline(suffix):
    Path("quiz").mkdir()
    answers = ["2024-02-01", "1999-12-31"] if suffix == "jsonl" else ["0028", "1.10"]
    for split in BOTH:
        table = pd.DataFrame({"id": ["01", "02"], "question": [split, "NA"], "answer": answers})
        if suffix == "jsonl":
            table.to_json(f"quiz/{split}.jsonl", orient="records", lines=True)
        else:
            table.to_csv(
                f"quiz/{split}.{suffix}", sep={"csv": ",", "tsv": "\t"}[suffix], index=False
            )
    source = option("hub", "dataset.name=quiz")
    pool, questions = source.read()
    assert [(e.id, *e.answers) for e in questions] == [("01", answers[0]), ("02", answers[1])]
    Path("quiz").rename("gone")  # only the library's cache is left
    assert source.read() == (pool, questions)


class Serve(BaseHTTPRequestHandler):
    """The parts of the hub's API that a download needs, for the files in `copy`."""

    def do_GET(self):
        path, commit = unquote(urlsplit(self.path).path), "a" * 40
        files = {str(f.relative_to("copy")): f.read_bytes() for f in Path("copy").rglob("*.*")}
        if "/resolve/" in path:
            body = files[path.partition(f"{commit}/")[2]]
        elif "/tree/" in path:
            listed = [{"type": "file", "path": f, "size": len(files[f]), "oid": "b"} for f in files]
            body = json.dumps(listed).encode()
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "scitldr", "sha": commit, "siblings": siblings}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_scitldr_is_read_offline_after_its_download(tmp_path, monkeypatch):
    parquet_copy("copy", "Abstract", TESTED, scitldr)
    constants, source = huggingface_hub.constants, option("scitldr")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    source = replace(source, shape=Shape.LONG_ANSWER)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        source.read()
    with ThreadingHTTPServer(("127.0.0.1", 0), Serve) as server, monkeypatch.context() as online:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        online.setattr(constants, "HF_HUB_OFFLINE", False)
        online.setattr(constants, "ENDPOINT", address)
        online.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        downloaded = source.read()
        server.shutdown()
    assert [len(part) for part in downloaded] == [10, 10]
    assert source.read() == downloaded


class Refuse(BaseHTTPRequestHandler):
    def do_GET(self):
        status, code = (403, "GatedRepo") if "gated" in self.path else (404, "RepoNotFound")
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.end_headers()

    do_HEAD = do_GET


LOAD_EACH = """
from icl.data.hub import Hub
from icl.types import Shape
from icl.errors import UserError
for name in ("lab/unknown", "lab/gated"):
    try:
        Hub(name=name).load()
    except UserError as error:
        print(error)
"""


def test_an_unknown_and_a_gated_dataset_each_get_one_message(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {  # the libraries read the endpoint on import, so this needs a new process
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "PYTHONPATH": str(CONF.parent),
        }
        output = subprocess.check_output([sys.executable, "-c", LOAD_EACH], env=environment)
        server.shutdown()
    unknown, gated = output.decode().splitlines()
    assert "Check dataset.name" in unknown
    assert "Accept its terms" in gated


def test_a_data_dir_without_the_files_says_what_it_needs():
    with pytest.raises(UserError, match=r"nq/eval\.\*"):
        option("nq", "data_dir=nowhere").load()
