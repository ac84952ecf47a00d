from hypothesis import strategies as st

from icl.types import Dataset, Demonstration, Example

WORDS = [
    "Paris",
    "paris",
    "1990",
    "the",
    "Dr.",
    "U.S.",
    "(red)",
    "fox,",
    "-",
    "{answer}",
    "é",
    "ran",
]
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=7).map(
    lambda words: "We saw " + " ".join(words) + " today."
)
passages = st.one_of(
    phrases,
    st.builds(
        str.join, st.sampled_from([" ", "  ", "\n"]), st.lists(sentences, min_size=1, max_size=4)
    ),
)
seeds = st.integers(0, 10_000)


@st.composite
def datasets(draw, open_book=None):
    open_book = draw(st.booleans()) if open_book is None else open_book

    def example(name):
        answers = tuple(draw(st.lists(phrases, min_size=1, max_size=2)))
        return Example(name, f"What of {name}?", answers, draw(passages) if open_book else None)

    pool = [example(f"p{index}") for index in range(draw(st.integers(6, 8)))]
    return Dataset("made up", pool, [example("q0"), example("q1")], "", open_book)


def demonstrations(examples):
    return [Demonstration(e.id, e.question, e.answers[0], e.context, e.answers) for e in examples]


def dataset_of(*rows, language="en"):
    """Rows are (answer, passage)."""
    pool = [Example(f"p{i}", f"Question {i}?", (a,), c) for i, (a, c) in enumerate(rows)]
    return Dataset("given", pool, [], "", rows[0][1] is not None, language)
