"""The decoder's bookkeeping, against a stand-in model whose output depends on all that it sees."""

import zlib

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.backends.hf.decoding import batches
from icl.backends.hf.decoding.continuation import Continuation
from icl.backends.hf.decoding.plans import plan_blocks, within_window, written_slots
from icl.backends.hf.decoding.scheduler import Scheduler
from icl.backends.hf.decoding.slots import SlotTree
from icl.backends.hf.prefixes import count_nodes, from_ids, to_ids

tokens = st.text("\1\2\3", min_size=1, max_size=12)
calls = st.lists(
    st.lists(st.tuples(tokens, st.just("") | tokens), min_size=1, max_size=10),
    min_size=1,
    max_size=3,
)


def output(seen):
    return zlib.crc32(bytes(seen))


def greedy(prompt, most, window):
    answer = []
    while len(answer) < most and 0 not in answer:
        answer.append(output((prompt + answer)[-window:]) % 4)
    return answer


def continuation(prompt, target="", most=1):
    if target:
        return Continuation((prompt,), target=target)
    return Continuation((prompt,), most, lambda answer: answer[-1] == 0)


def seen_by_row(cover):
    for block in cover:
        for row in range(block.rows):
            yield block.columns if block.visible is None else block.columns[block.visible[row]]


def decode(work, tree, store, step_rows=512, call_cost=0, window=99, ahead=False, check=None):
    """A target's "log-probabilities" are the stand-in's outputs."""
    scheduler = Scheduler(work, tree, step_rows)
    while pieces := scheduler.next_step():
        rows = [row for p in pieces for row in enumerate(p.tokens, len(p.slots) - len(p.tokens))]
        read = sum(len(p.tokens) for p in pieces if not p.owner.answer)
        assert read <= step_rows
        store.update(zip(written_slots(pieces), rows, strict=True))
        if ahead:
            scheduler.read_ahead()
        if check:
            check(pieces)
        trunks, branches = within_window(plan_blocks(pieces, call_cost), pieces, window)
        outputs = {
            slot: output([token for _, token in sorted(store[s] for s in np.append(trunk, branch))])
            for slot, trunk, branch in zip(
                written_slots(pieces), seen_by_row(trunks), seen_by_row(branches), strict=True
            )
        }
        for piece in pieces:
            wanted = [outputs[slot] for slot in piece.slots[len(piece.slots) - piece.wanted :]]
            if piece.owner.target:
                piece.owner.logprobs += wanted
            elif wanted:
                piece.owner.accept([each % 4 for each in wanted], piece.draft)
            if piece.owner.finished:
                scheduler.release(piece.owner)
    return sum(each.computed for each in work)


@settings(max_examples=120)
@given(
    calls,
    st.integers(1, 8),
    st.integers(0, 80),
    st.integers(1, 40),
    st.sampled_from([0, 40, 10**6]),
    st.sampled_from([1, 4, 99]),
    st.booleans(),
)
def test_any_capacity_step_size_and_window_gives_exact_answers_and_scores(
    calls, most, spare, step_rows, call_cost, window, ahead
):
    tree, store = SlotTree(0), {}
    for asked in calls:
        work = [continuation(prompt, target, most) for prompt, target in asked]
        tree.grow(max(tree.capacity, max(each.length for each in work) + spare))
        decode(work, tree, store, step_rows, call_cost, window, ahead)
        for each, (prompt, target) in zip(work, asked, strict=True):
            before = [to_ids(prompt + target[:n])[-window:] for n in range(len(target))]
            assert each.logprobs == list(map(output, before))
            assert each.answer == ([] if target else greedy(to_ids(prompt), most, window))


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    calls,
    st.integers(1, 40),
    st.sampled_from([1, 50, 1000]),  # the more heads share keys, the smaller the blocks
    st.sampled_from([batches.Reach(), batches.Reach(1), batches.Reach(4), batches.Reach(chunk=3)]),
)
def test_a_mask_made_from_the_plan_shows_each_row_its_ancestors_once(
    calls, step_rows, group, reach
):
    def check(pieces):
        ancestors = [
            piece.slots[at - at % (reach.chunk or 99) : at + 1][-(reach.window or 99) :].tolist()
            for piece in pieces
            for at in range(len(piece.slots) - len(piece.tokens), len(piece.slots))
        ]
        seen = []
        for rows, slots, paths in batches.plan_batches(pieces, group, reach):
            mask = batches.visible(torch.from_numpy(paths), slots.shape[1]).numpy()
            by_block = zip(slots, mask, strict=True)
            seen += [own[row].tolist() for own, block in by_block for row in block][:rows]
            # Either would give a NaN: a row that sees nothing, or a slot that was never written.
            assert mask.any(-1).all() and set(slots.flat) <= set(store)
        assert seen == ancestors

    tree, store = SlotTree(120), {}
    for asked in calls:
        work = [continuation(prompt, target, 6) for prompt, target in asked]
        decode(work, tree, store, step_rows, ahead=True, check=check)


@given(st.sets(tokens, min_size=1, max_size=14), st.integers(0, 30), st.integers(1, 40))
def test_each_distinct_token_is_computed_once_however_small_the_store(prompts, spare, step_rows):
    nodes = {prompt[:end] for prompt in prompts for end in range(1, len(prompt) + 1)}
    assert count_nodes([(prompt[:3], prompt[3:]) for prompt in prompts]) == len(nodes)
    tree = SlotTree(max(map(len, prompts)) + 1 + spare)
    assert decode(list(map(continuation, prompts)), tree, {}, step_rows) == len(nodes)


def test_demonstrations_outlast_the_questions_that_came_after_them():
    tree, store, heads = SlotTree(200), {}, ["\1" * 30, "\2" * 30]
    for head in heads:
        decode([continuation(head + chr(n) * 10) for n in range(3, 30)], tree, store, 20)
    assert decode([continuation(head + "\xff") for head in heads], tree, store) == 2


def test_a_draft_continues_a_copy_or_a_loop_within_the_token_limit():
    prompt = from_ids([7, 1, 2, 3, 4, 9])
    writing = Continuation((prompt,), 12, answer=[1, 2])
    assert writing.draft(prompt, 0) == [3, 4]
    writing.answer = [5, 6, 5, 6, 5]
    assert writing.draft(prompt, 2) == [6, 5, 6, 5, 6]
    assert len(writing.draft(prompt, 20)) == 6
