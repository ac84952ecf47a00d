"""What `icl-study status` asks of a model that someone else's study names."""

import json
import os
import pickle
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from icl.errors import ModelError
from icl.types import Message, Request
from tests.backends.hf.tiny import backend_of, save, save_tiny, tiny_model, tiny_tokenizer

COMMIT, TOKEN = "a" * 40, "hf_" + "x" * 34


def read(backend):
    request = Request("Hi", messages=(Message("user", "Hi"),) * backend.chat)
    backend.is_same_model(backend.identity() | {"revision": "b" * 40})
    return backend.settings(), backend.context_window(), backend.window_needed([request])


def test_code_that_a_configuration_or_a_tokenizer_names_is_not_run(tmp_path):
    save_tiny(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    named = {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"}
    named["AutoTokenizer"] = ["own.T", "own.T"]
    for path in (tmp_path / "config.json", tmp_path / "tokenizer_config.json"):
        claims = {"auto_map": named, "trust_remote_code": True}
        path.write_text(json.dumps(json.loads(path.read_text()) | claims))
    assert read(backend_of(tmp_path))[2] == [8]
    assert not (tmp_path / "ran").exists()


def test_a_pickle_among_the_weights_is_not_run(tmp_path):
    class Marking:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save_tiny(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Marking(), protocol=2))
    with pytest.raises(ModelError, match="cannot be loaded"):
        read(backend_of(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_a_chat_template_cannot_reach_python(tmp_path):
    template = "{{ cycler.__init__.__globals__.os.mkdir('" + str(tmp_path / "ran") + "') }}"
    save(tiny_model(), tmp_path, tiny_tokenizer(chat_template=template))
    with pytest.raises(ModelError, match="unsafe"):
        read(backend_of(tmp_path, chat=True))
    assert not (tmp_path / "ran").exists()


def test_the_hub_gets_no_token_unless_its_client_may_add_one(tmp_path):
    folder, sent = tmp_path / "model", []
    save_tiny(folder)

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers.get("Authorization"))
            path = folder / self.path.rpartition("/")[2]
            about = [] if "/tree/" in self.path else {"id": "someone/tiny", "sha": COMMIT}
            is_api = self.path.startswith("/api/")
            body = path.read_bytes() if path.is_file() else json.dumps(about).encode()
            self.send_response(200 if is_api or path.is_file() else 404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    script = f"from {__name__} import *; read(backend_of('someone/tiny'))"
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
        variables |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "cache")}
        variables |= {"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
        hub.shutdown()
    assert len(sent) > 3 and set(sent) == {None}
