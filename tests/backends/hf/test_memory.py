"""Keys and values between calls, and running short of memory or cores."""

import os
from dataclasses import replace

import pytest
import torch

from icl.backends.hf import devices
from icl.backends.hf.decoding import tree
from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.tree import TreeDecoder
from icl.backends.hf.loading import loader
from icl.errors import ModelError, UserError
from icl.types import Request
from tests.backends.hf.tiny import (
    REQUESTS,
    TRUNKS,
    answers,
    backend_of,
    expected_answers,
    save,
    tiny_model,
)
from tests.scripted import run

OUT_OF_MEMORY = [
    torch.OutOfMemoryError("CUDA"),
    RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB)"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes."),
    RuntimeError("Invalid buffer size: 24.00 GB"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


@pytest.fixture
def model():
    return tiny_model()


@pytest.fixture
def name(model, tmp_path):
    return save(model, tmp_path)


def computed(backend, prompt):
    ((_, completion),) = backend.complete([Request(prompt)])
    return completion.tokens_computed


def test_a_later_job_pays_only_for_what_extends_an_earlier_ones_prompt(name):
    head = TRUNKS[0].strip()
    assert computed(backend_of(name, max_new_tokens=1), head + " a") == 154
    assert computed(backend_of(name, max_new_tokens=1), head + " b c d") == 3
    assert computed(backend_of(name, max_new_tokens=1), head) == 1


def test_the_store_grows_for_a_longer_head_and_keeps_what_it_held(model, name):
    backend = backend_of(name, batch_size=32)  # a store of 1,024 slots at first
    short, long = ([Request(TRUNKS[0] * n + "x", target=" the end")] for n in (5, 10))
    answers(backend, short)
    ((_, completion),) = backend.complete(long)
    assert [(completion.text, completion.logprob)] == expected_answers(model, long)
    assert completion.tokens_computed < completion.tokens_prompt * 0.6


def test_a_call_that_is_left_halfway_spoils_no_other(model, name):
    backend, expected = backend_of(name, batch_size=50), expected_answers(model)
    first = backend.complete(REQUESTS)
    completions = dict([next(first)])
    assert answers(backend) == expected
    completions.update(first)
    assert [(completions[r].text, completions[r].logprob) for r in REQUESTS] == expected


@pytest.mark.parametrize("error", OUT_OF_MEMORY, ids=["cuda", "mps", "cpu", "buffer", "cublas"])
def test_running_out_of_memory_shrinks_the_steps_of_that_call_only(
    model, name, monkeypatch, caplog, error
):
    backend, forward, rows = backend_of(name, batch_size=100), TreeDecoder._forward, []

    def failing(self, step):
        rows.append(len(step.written))
        if len(rows) in (4, 6):
            raise error
        return forward(self, step)

    monkeypatch.setattr(TreeDecoder, "_forward", failing)
    assert answers(backend) == expected_answers(model)
    assert max(rows[6:]) == 25
    assert "Out of memory" in caplog.text
    computed(backend, "x " * 200)
    assert max(rows[6:]) == 100


@pytest.mark.parametrize("decoder", ["tree", "plain"])
def test_what_ends_in_the_step_that_runs_out_of_memory_is_not_lost(
    model, name, monkeypatch, decoder
):
    backend, accept, errors = backend_of(name, decoder=decoder), Continuation.accept, [MemoryError]
    backend.finish_loading()

    def failing(self, *tokens):
        accept(self, *tokens)
        if self.finished and errors:
            raise errors.pop()

    monkeypatch.setattr(Continuation, "accept", failing)
    backend._model().decoder._batch_size = 512  # so that there is a smaller step to try
    assert answers(backend, REQUESTS[-2:]) == expected_answers(model, REQUESTS[-2:])
    assert not errors


@pytest.mark.parametrize(
    ("error", "raised"), [(OUT_OF_MEMORY[0], ModelError), (RuntimeError("a bug"), RuntimeError)]
)
def test_what_smaller_steps_cannot_mend_is_raised(name, monkeypatch, error, raised):
    def failing(self, step):
        raise error

    computed(backend := backend_of(name), "a")
    monkeypatch.setattr(TreeDecoder, "_forward", failing)
    with pytest.raises(raised):
        answers(backend)


@pytest.mark.parametrize("error", [MemoryError(), *OUT_OF_MEMORY[::4]], ids=repr)
def test_a_model_that_does_not_fit_is_loaded_once_for_all_its_cells(
    name, tmp_path, monkeypatch, capsys, error
):
    tries = []

    def failing(*args):
        tries.append(args)
        raise error

    monkeypatch.setattr(loader, "read_model", failing)
    with pytest.raises(UserError) as raised:
        run(tmp_path, "model=hf", f"model.name={name}", "k=0,1,2", "limit=2", "seeds=0")
    assert len(tries) == 1
    said = " ".join("".join([str(raised.value), *capsys.readouterr()]).split())
    assert "Out of memory while loading" in said and "model.dtype=bfloat16" in said


def test_asking_again_with_more_room_loads_nothing_and_reads_no_prompt_twice(name, monkeypatch):
    backend, request = backend_of(name), Request(TRUNKS[0], stop=())
    ((_, cut),) = backend.complete([request])
    monkeypatch.setattr(loader, "load", lambda options: pytest.fail("weights were read"))
    ((_, longer),) = replace(backend, max_new_tokens=12).complete([request])
    assert (cut.finish, longer.tokens_generated) == ("length", 12)
    assert longer.tokens_computed < longer.tokens_prompt / 4


def test_little_free_memory_means_waves_and_the_same_answers(model, name, monkeypatch):
    monkeypatch.setattr(tree, "free_bytes", lambda model: 0)
    assert answers(backend_of(name)) == expected_answers(model)


@pytest.mark.parametrize(
    ("workers", "own", "threads"), [(3, None, [2]), (9, None, [1]), (3, "4", [])]
)
def test_local_workers_divide_the_cores(monkeypatch, workers, own, threads):
    chosen = []
    variables = {"ICL_WORKERS": str(workers)} | ({"OMP_NUM_THREADS": own} if own else {})
    monkeypatch.setattr(devices.os, "environ", variables)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    devices.share_cores()
    devices.share_cores()  # a second model must not divide them again
    assert chosen == threads


@pytest.mark.parametrize(
    ("own", "spins"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": "9"}, "9"), ({"OMP_WAIT_POLICY": "active"}, None)],
)
def test_threads_spin_briefly_unless_the_user_chose_otherwise(monkeypatch, own, spins):
    monkeypatch.setattr(os, "environ", variables := dict(own))
    backend_of("any")
    assert variables.get("GOMP_SPINCOUNT") == spins
