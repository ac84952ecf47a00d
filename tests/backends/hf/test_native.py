import platform
import shutil
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.backends.hf.decoding.attention import Method, Step, Store, tree_attention
from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.scheduler import Scheduler
from icl.backends.hf.decoding.slots import SlotTree
from icl.backends.hf.kernels import native
from icl.backends.hf.kernels.layers import PanelLinear
from icl.backends.hf.kernels.native import compile_kernel
from icl.backends.hf.prefixes import to_ids

# The kernel has a shape for each width of vector. These flags narrow the machine's own.
NARROWER = ["-mno-avx512f", "-mno-avx"] if platform.machine() == "x86_64" else []
# Lines on both sides of the lengths at which the planner and the kernel change their ways.
LINES = [letter * length for letter, length in zip("abcde", (1, 7, 33, 64, 90), strict=True)]
PROMPTS = st.lists(st.lists(st.sampled_from(LINES), min_size=1, max_size=4), min_size=1, max_size=6)
KV_HEADS, KEY_SIZE = 2, 12
VALUE_SIZE = 83  # several vectors at once, then single vectors, then single numbers


@pytest.fixture(scope="module", params=["-O2", *NARROWER])
def kernel(request):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the kernel needs Linux and a C compiler")
    compiled = compile_kernel(["cc", "-march=native", request.param])
    assert compiled
    return compiled


@settings(max_examples=25, derandomize=True, deadline=None)
@given(PROMPTS, st.sampled_from([1, 3]), st.sampled_from([None, 1, 40]), st.sampled_from([50, 999]))
def test_each_row_attends_to_its_own_prompt_alone(kernel, prompts, group, window, step_rows):
    torch.manual_seed(0)
    shapes = (KV_HEADS * group, KEY_SIZE), (KV_HEADS, KEY_SIZE), (KV_HEADS, VALUE_SIZE)
    tables = [3 * torch.randn(heads, len(LINES), 360, size) for heads, size in shapes]

    def states(tokens, positions):
        """A query, key and value for each token, which depend on it and on its position."""
        return [
            table[None, :, torch.tensor(tokens).long() - ord("a"), positions] for table in tables
        ]

    work = [Continuation(("".join(lines),), 1) for lines in prompts]
    scheduler, store, unread = Scheduler(work, SlotTree(2200), step_rows), Store(2200), len(work)
    while unread:
        step = Step(store, scheduler.next_step(), Method(0, True, kernel))
        tokens = [token for piece in step.pieces for token in piece.tokens]
        inputs = states(tokens, step.positions)
        found, _ = tree_attention(None, *inputs, None, sliding_window=window, tree_step=step)
        by_piece = found[0].split([len(piece.tokens) for piece in step.pieces])
        for piece, rows in zip(step.pieces, by_piece, strict=True):
            at = torch.arange(len(piece.slots))
            own = [each.double() for each in states(to_ids(piece.owner.prompt[0][: len(at)]), at)]
            distance = at[len(at) - len(rows) :, None] - at
            expected = torch.nn.functional.scaled_dot_product_attention(
                own[0][:, :, len(at) - len(rows) :],
                *own[1:],
                (distance >= 0) & (distance < (window or len(at))),
                enable_gqa=True,
            )
            torch.testing.assert_close(
                rows.double(), expected[0].transpose(0, 1), atol=5e-5, rtol=0
            )
            if piece.wanted:
                scheduler.release(piece.owner)
                unread -= 1


@pytest.mark.parametrize(("in_size", "out_size"), [(1, 1), (24, 64), (1400, 131)])
def test_a_linear_layer_is_exact_and_a_row_does_not_depend_on_the_others(kernel, in_size, out_size):
    torch.manual_seed(0)
    plain, hidden = torch.nn.Linear(in_size, out_size), torch.randn(in_size, 530).T[None]
    layer = PanelLinear(kernel, plain.weight, plain.bias)
    whole = layer(hidden)
    torch.testing.assert_close(whole, plain(hidden), atol=1e-5, rtol=0)
    for rows in range(8):
        assert torch.equal(layer(hidden[0, 510:][:rows]), whole[0, 510:][:rows])
    for wrong in (hidden.double(), hidden[..., 1:]):
        with pytest.raises(RuntimeError, match=f"A layer of {in_size} floats"):
            layer(wrong)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_large_layer_is_the_same_in_short_calls(kernel, monkeypatch, is_transposed):
    torch.manual_seed(0)
    plain, hidden = torch.nn.Linear(600, 901), torch.randn(110, 600)
    whole = PanelLinear(kernel, plain.weight, plain.bias)(hidden)
    torch.testing.assert_close(whole, plain(hidden), atol=1e-5, rtol=0)
    monkeypatch.setattr(native, "_WEIGHTS_AT_ONCE", 100_000)
    monkeypatch.setattr(native, "_PRODUCTS_AT_ONCE", 1)
    weight = plain.weight.T.contiguous().T if is_transposed else plain.weight
    assert torch.equal(PanelLinear(kernel, weight, plain.bias)(hidden), whole)


def test_the_fused_gelu_is_that_of_gpt2_even_far_from_zero(kernel):
    hidden = torch.cat([torch.linspace(-15, 15, 999), torch.tensor([-1e20, -300, 300, 1e20])])
    layer = PanelLinear(kernel, torch.ones(1, 1), None)
    layer.has_gelu = True
    expected = torch.nn.functional.gelu(hidden.double(), approximate="tanh").float()
    torch.testing.assert_close(layer(hidden[:, None])[:, 0], expected, atol=1e-7, rtol=3e-7)


def test_keys_of_any_layout_reach_their_slots_and_others_are_refused(kernel):
    slots = torch.randperm(30)[:20]
    for new in (torch.randn(20, 2, 9)[..., :5].transpose(0, 1), torch.randn(2, 5, 20).mT):
        expected = torch.zeros(2, 30, 5).index_copy_(1, slots, new)
        assert torch.equal(kernel.store(torch.zeros(2, 30, 5), slots, new), expected)
    with pytest.raises(RuntimeError, match="19 slots of"):
        kernel.store(expected, slots[1:], new)


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")
def test_a_cpp_compiler_builds_the_same_kernels():
    plain, hidden = torch.nn.Linear(24, 70), torch.randn(3, 24)
    layer = PanelLinear(compile_kernel(["g++"]), plain.weight, plain.bias)
    torch.testing.assert_close(layer(hidden), plain(hidden), atol=1e-5, rtol=0)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_or_failing_compiler_costs_one_warning(caplog, compiler):
    assert compile_kernel([compiler]) is None
    assert f"{compiler} could not compile the CPU kernels" in caplog.text
