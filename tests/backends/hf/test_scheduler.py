"""The decoder's bookkeeping, against a stand-in model whose output depends on all that it sees."""

import zlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.backends.hf.blocks import plan_blocks
from icl.backends.hf.prefixes import count_nodes
from icl.backends.hf.query import Query
from icl.backends.hf.scheduler import Scheduler

token_lists = st.lists(st.integers(1, 3), min_size=1, max_size=12)


def next_token(seen):
    return zlib.crc32(bytes(seen)) % 4


def greedy(prompt, most):
    answer = []
    while len(answer) < most and 0 not in answer:
        answer.append(next_token(prompt + answer))
    return answer


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(token_lists, st.lists(st.integers(0, 3), max_size=9)), min_size=1, max_size=14
    ),
    st.integers(1, 8),
    st.integers(0, 80),
    st.integers(1, 40),
    st.sampled_from([0, 40, 10**6]),
)
def test_any_capacity_and_step_size_gives_greedy_answers_from_each_token_once(
    asked, most, spare, step_rows, call_cost
):
    queries = [
        Query(np.array(p, np.int32), most, lambda answer: answer[-1] == 0, t) for p, t in asked
    ]
    capacity = max(query.length for query in queries) + spare
    scheduler, store, prompt_rows = Scheduler(queries, capacity, step_rows), {}, 0

    while pieces := scheduler.next_step():
        for piece in pieces:
            start = len(piece.slots) - len(piece.tokens)
            prompt_rows += max(len(piece.query.prompt) - start, 0)
            for position, token in enumerate(piece.tokens, start):
                store[piece.slots[position]] = position, token
        trunks, branches = plan_blocks(pieces, call_cost)
        views = (
            sorted(store[slot] for slot in (*trunk, *branch))
            for trunk, branch in zip(
                [block.columns for block in trunks for _ in range(block.rows)],
                [block.columns[row] for block in branches for row in block.visible],
                strict=True,
            )
        )
        for piece in pieces:
            choices = [next_token([token for _, token in next(views)]) for _ in piece.tokens]
            piece.query.accept(choices[-len(piece.draft) - 1 :], piece.draft)
            if piece.query.finished:
                scheduler.release(piece.query)

    assert [query.answer for query in queries] == [greedy(prompt, most) for prompt, _ in asked]
    nodes = {tuple(p[:end]) for p, _ in asked for end in range(1, len(p) + 1)}
    assert count_nodes([query.prompt for query in queries]) == len(nodes)
    assert prompt_rows == len(nodes) + len(asked) - len({tuple(p) for p, _ in asked})


def test_a_draft_continues_a_copy_or_a_loop_within_the_token_limit():
    query = Query(np.array([7, 1, 2, 3, 4, 9], np.int32), 12, lambda _: False, answer=[1, 2])
    assert query.draft(0) == [3, 4]
    query.answer = [5, 6, 5, 6, 5]
    assert query.draft(2) == [6, 5, 6, 5, 6]
    assert len(query.draft(20)) == 6
