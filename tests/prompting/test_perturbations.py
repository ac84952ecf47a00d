from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.errors import UserError
from icl.prompting.kinds import answer_kind
from icl.prompting.words import english_words
from icl.text import normalize, sentence_spans, trim_punctuation, word_spans
from tests.options import perturbation_of, settings_of
from tests.prompting.strategies import dataset_of, datasets, demonstrations, seeds

THREE = "Dr. Lee was born in 1950.  She lives in the U.S. with a cat.\nIt is grey."


def apply(name, dataset, *settings, seed=0, k=None):
    return perturbation_of(name, *settings).apply(demonstrations(dataset.pool[:k]), dataset, seed)


def passages_over_seeds(name, answer, passage, *settings, language="en"):
    dataset = dataset_of((answer, passage), language=language)
    return {apply(name, dataset, *settings, seed=seed)[0].context for seed in range(40)}


def check_permute(old, new, language="en"):
    assert Counter(demo.answer for demo in new) == Counter(demo.answer for demo in old)
    said = [normalize(demo.answer, language) for demo in old]
    kept = [b for a, b in zip(said, new, strict=True) if a == normalize(b.answer, language)]
    assert len(kept) == max(0, 2 * max(Counter(said).values()) - len(old))
    assert all(demo in old for demo in kept)


def check_random_answer(old, new, length, language="en"):
    assert normalize(new.answer, language) not in {"", *(normalize(g, language) for g in old.golds)}
    assert len(word_spans(new.answer, language)) == length
    assert new.answer == trim_punctuation(new.answer)
    assert "\n" not in new.answer
    if old.context:
        assert new.answer in old.context
    else:
        assert set(new.answer.split()) <= set(english_words())


def check_repeat(old, new, language="en"):
    text, space = old.context, "" if language == "zh" else " "
    spans = sentence_spans(text, language)
    assert new.context in {text[:b] + (space + text[a:b]) * 2 + text[b:] for a, b in spans}


def check_insert(old, new, language="en"):
    added, spans = len(new.context) - len(old.context), sentence_spans(old.context, language)
    (noise,) = {
        new.context[end : end + added]
        for _, end in spans[:-1] or spans
        if new.context[:end] + new.context[end + added :] == old.context
    }
    assert len(noise.split()) == 10
    assert noise.endswith(".")


@given(datasets(), st.integers(1, 6), seeds)
def test_permute_moves_as_many_answers_as_can_be_moved(dataset, k, seed):
    check_permute(demonstrations(dataset.pool[:k]), apply("permute", dataset, seed=seed, k=k))


def test_permute_reaches_every_derangement_and_a_plain_shuffle_may_change_nothing():
    dataset = dataset_of(*((answer, None) for answer in "wxyz"))

    def orders(k, *settings):
        draws = (apply("permute", dataset, *settings, seed=seed, k=k) for seed in range(200))
        return Counter("".join(demo.answer for demo in draw) for draw in draws)

    assert len(orders(4)) == 9
    assert 70 < orders(2, "derange=false")["wx"] < 130


@given(datasets(), seeds)
def test_a_random_answer_is_wrong_verbatim_and_of_the_right_length(dataset, seed):
    for name in ("random_word", "random_string"):
        for old, new in zip(
            demonstrations(dataset.pool), apply(name, dataset, seed=seed), strict=True
        ):
            if new != old or not dataset.open_book:
                check_random_answer(
                    old, new, 1 if name == "random_word" else len(old.answer.split())
                )


@given(datasets(open_book=True), seeds)
def test_repeat_and_insert_splice_in_place(dataset, seed):
    for name, check in (("repeat", check_repeat), ("insert", check_insert)):
        for old, new in zip(
            demonstrations(dataset.pool), apply(name, dataset, seed=seed), strict=True
        ):
            check(old, new)


@given(datasets(open_book=True), seeds)
def test_a_demonstration_is_perturbed_alike_at_every_k(dataset, seed):
    for name in ("random_string", "insert", "random_answer"):
        assert apply(name, dataset, seed=seed, k=5)[:2] == apply(name, dataset, seed=seed, k=2)


def test_abbreviations_and_line_breaks_are_left_as_they_stand():
    assert passages_over_seeds("repeat", "1950", THREE, "times=2") == {
        THREE.replace("1950.", "1950. Dr. Lee was born in 1950."),
        THREE.replace("cat.", "cat. She lives in the U.S. with a cat."),
        THREE + " It is grey.",
    }


@pytest.mark.parametrize(
    "name", ["random_word", "random_string", "delete_sentence", "shuffle_words"]
)
def test_a_passage_that_is_only_its_answer_is_left_unchanged(name):
    dataset = dataset_of(("Paris", "Paris."))
    assert apply(name, dataset) == demonstrations(dataset.pool)


def test_deletions_tell_the_answers_sentences_from_the_rest():
    passage = "It cost 19 pounds. That was in 1950. He paid 19, no more."
    assert passages_over_seeds("delete_answer", "19", passage) == {"That was in 1950."}
    assert passages_over_seeds("delete_sentence", "19", passage) == {
        "It cost 19 pounds. He paid 19, no more."
    }
    assert passages_over_seeds("delete_answer", "pounds. That", passage) == {"He paid 19, no more."}


def test_shuffles_never_give_the_original_order():
    assert passages_over_seeds("shuffle_sentences", "x", "One is here.  Two is there.") == {
        "Two is there.  One is here."
    }
    assert passages_over_seeds("shuffle_words", "x", "red red fox") == {
        "red fox red",
        "fox red red",
    }


def test_a_german_ordinal_ends_no_sentence():
    text = "Sie blieben bis ins 19. Jahrhundert. Das war 1850. Dann gingen sie."
    sentences = [text[start:end] for start, end in sentence_spans(text, "de")]
    assert sentences == [
        "Sie blieben bis ins 19. Jahrhundert.",
        "Das war 1850.",
        "Dann gingen sie.",
    ]


def test_chinese_is_split_into_its_own_sentences_and_characters():
    assert passages_over_seeds("repeat", "猫", "我有猫。他有狗。", "times=2", language="zh") == {
        "我有猫。我有猫。他有狗。",
        "我有猫。他有狗。他有狗。",
    }
    (demo,) = apply("random_string", dataset_of(("有猫", "我有猫。他有狗。"), language="zh"))
    assert demo.answer in {"我有", "他有", "有狗"}


def test_borrowed_answers_and_passages_come_from_other_pool_examples():
    dataset = settings_of().dataset.load()
    answers = {example.answers[0]: example for example in dataset.pool}
    old = demonstrations(dataset.pool)
    for before, after in zip(old, apply("random_answer", dataset), strict=True):
        assert after.answer in answers.keys() - before.golds
    for before, after in zip(old, apply("swap_context", dataset), strict=True):
        assert after.context in {example.context for example in dataset.pool} - {before.context}
    for before, after in zip(old, apply("same_type", dataset), strict=True):
        kinds = {
            answer_kind(e.question, after.answer)
            for e in dataset.pool
            if e.answers[0] == after.answer
        }
        assert answer_kind(before.question, before.answer) in kinds
        assert after.answer != before.answer


def test_random_english_ignores_the_passage_and_takes_the_users_words(tmp_path):
    (tmp_path / "words.txt").write_text("\ufeffzebra\r\nthe\r\n\r\n", encoding="utf-8")
    (demo,) = apply(
        "random_english", dataset_of(("New York", THREE)), f"words={tmp_path}/words.txt"
    )
    assert demo.answer == "zebra zebra"


def test_mix_gives_each_demonstration_one_part_and_chain_gives_it_all():
    dataset = settings_of().dataset.load()
    old = demonstrations(dataset.pool[:8])
    parts = "parts=[random_word,{name:repeat,times:2}]"

    def changes(new):
        return Counter(
            (a.answer != b.answer, a.context != b.context) for a, b in zip(old, new, strict=True)
        )

    assert changes(apply("mix", dataset, parts, k=8)) == {(True, False): 4, (False, True): 4}
    assert changes(apply("mix", dataset, parts, "shares=[3,1]", k=8))[True, False] == 6
    assert changes(apply("chain", dataset, parts, k=8)) == {(True, True): 8}
    assert apply("chain", dataset, "parts=[insert]") == apply("insert", dataset)
    with pytest.raises(UserError, match="one number above 0 for each"):
        apply("mix", dataset, "shares=[1]")


def test_what_is_kept_follows_the_papers_first_table():
    def row(name, open_book=True):
        return " ".join(perturbation_of(name).keeps(open_book).values())

    assert row("gold") == "yes yes yes yes"
    assert row("permute") == "yes partly yes no"
    assert row("random_word") == "yes yes yes no"
    assert row("random_word", open_book=False) == "yes no yes no"
    assert row("repeat") == row("insert") == "yes yes no no"
    assert row("chain") == "yes partly no no"


@pytest.mark.parametrize(
    ("file", "language"),
    [
        ("squad/eval.json", "en"),
        ("squad/train.json", "en"),
        ("xquad/xquad.de.json", "de"),
        ("xquad/xquad.zh.json", "zh"),
    ],
)
def test_the_six_hold_their_invariants_on_every_real_passage(real_data, file, language):
    source = settings_of(
        "dataset=file", f"dataset.eval={real_data / file}", f"dataset.language={language}"
    )
    dataset = source.dataset.load()
    old = demonstrations({e.context: e for e in [*dataset.pool, *dataset.questions]}.values())
    for start in range(0, len(old), 4):
        shown = old[start : start + 4]
        new = {
            name: perturbation_of(name).apply(shown, dataset, start)
            for name in ("gold", "permute", "random_word", "random_string", "repeat", "insert")
        }
        assert new["gold"] == shown
        check_permute(shown, new["permute"], language)
        for i, demo in enumerate(shown):
            check_random_answer(demo, new["random_word"][i], 1, language)
            check_random_answer(
                demo, new["random_string"][i], len(word_spans(demo.answer, language)), language
            )
            check_repeat(demo, new["repeat"][i], language)
            check_insert(demo, new["insert"][i], language)


def test_an_answer_that_the_datas_rules_score_as_right_is_never_drawn_as_wrong():
    dataset = dataset_of(("1900", None), ("1900.0", None), ("1820", None))
    dataset, demos = replace(dataset, normalization="general"), demonstrations(dataset.pool[:1])
    drawn = [perturbation_of("random_answer").apply(demos, dataset, seed) for seed in range(10)]
    assert {demo.answer for (demo,) in drawn} == {"1820"}


def test_a_span_is_as_long_as_a_chinese_answer_though_no_language_is_set():
    dataset = dataset_of(("李小明", "这座磨坊是李小明在很久以前建造的"))
    (demo,) = perturbation_of("random_string").apply(demonstrations(dataset.pool), dataset, 0)
    assert len(demo.answer) == 3 and demo.answer != "李小明"
