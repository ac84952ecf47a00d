"""Against llama.cpp's own server, with tiny GPT-2s of random weights."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
import tenacity

from icl.backends.api.backend import OpenAIBackend
from icl.backends.hf.backend import HuggingFaceBackend
from icl.errors import ModelError, UserError
from icl.tasks.replies.extraction import extract_prediction
from icl.types import Request
from tests.backends.api.asking import ask

if not shutil.which("llama-server"):
    pytest.skip("llama.cpp's llama-server is not on PATH", allow_module_level=True)
gguf = pytest.importorskip("gguf", reason="the gguf package writes llama.cpp's model files")

WINDOW, WIDTH, LAYERS, HEADS = 256, 32, 2, 2
REQUESTS = [Request(f"Question: What is {number} and one?\nAnswer:") for number in range(8)]


def write_model(folder, seed):
    """The same weights for transformers and, as model.gguf, for llama.cpp."""
    import torch
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    torch.manual_seed(seed)
    shape = {"n_positions": WINDOW, "n_embd": WIDTH, "n_layer": LAYERS, "n_head": HEADS}
    model = GPT2LMHeadModel(GPT2Config(**shape, initializer_range=0.3))
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)
    bpe = json.loads((folder / "tokenizer.json").read_bytes())["model"]

    file = gguf.GGUFWriter(folder / "model.gguf", "gpt2")
    file.add_context_length(WINDOW)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(4 * WIDTH)
    file.add_block_count(LAYERS)
    file.add_head_count(HEADS)
    file.add_layer_norm_eps(model.config.layer_norm_epsilon)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    file.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    file.add_eos_token_id(model.config.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, LAYERS)
    for name, tensor in model.transformer.state_dict().items():
        is_transposed = ".c_" in name and tensor.ndim == 2
        values = (tensor.T if is_transposed else tensor).contiguous().numpy()
        file.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return folder


@contextmanager
def serving(folder, port):
    """It is started with a penalty, which our requests must turn off."""
    options = f"--host 127.0.0.1 --port {port} --offline -t 1 --repeat-penalty 2"
    exact = "-fa off -ctk f32 -ctv f32"
    command = ["llama-server", "-m", folder / "model.gguf", *options.split(), *exact.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            patience = {"stop": tenacity.stop_after_delay(60), "wait": tenacity.wait_fixed(0.1)}
            health = f"http://127.0.0.1:{port}/health"
            tenacity.Retrying(**patience)(lambda: httpx2.get(health).raise_for_status())
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("first"), seed=0)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def remote(port):
    url = f"http://127.0.0.1:{port}/v1"
    return OpenAIBackend(name="mine", api="completions", base_url=url, max_new_tokens=8)


def predictions(backend):
    return {r: extract_prediction(answer.text, r) for r, answer in backend.complete(REQUESTS)}


def test_it_gives_the_local_backends_predictions(first, port):
    local = predictions(HuggingFaceBackend(name=str(first), max_new_tokens=8, device="cpu"))
    with serving(first, port):
        assert predictions(remote(port)) == local
    assert len(set(local.values())) > 1


def test_its_context_is_shared_out_or_else_named(first, port):
    crowd = [Request(f"{number}" + " a" * 200) for number in range(6)]
    with serving(first, port):
        assert {answer.tokens_prompt for _, answer in remote(port).complete(crowd)} == {201}
        for length in (WINDOW - 3, WINDOW + 3):
            with pytest.raises(UserError, match=r"model\.window"):
                ask(remote(port), Request(" a" * length))
        with pytest.raises(ModelError, match="logprob=false"):
            remote(port).check_logprob()


def test_a_swap_for_a_model_of_the_same_name_and_size_is_noticed(first, port, tmp_path):
    request, stored = REQUESTS[0], remote(port).identity()
    with serving(first, port):
        cached = ask(remote(port), request)
    with serving(first, port):
        assert remote(port).can_reuse(request, cached, stored)
    with serving(write_model(tmp_path, seed=1), port):
        assert ask(remote(port), request).text != cached.text
        assert not remote(port).can_reuse(request, cached, stored)
        with pytest.raises(UserError, match=r"model\.revision"):
            remote(port).check_records([cached.served_by], stored, has_work=False)
