import json
from base64 import b64encode
from copy import deepcopy
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from icl.backends.hf import lines
from icl.backends.hf.loading.tokenizer import CopiedTokenizer, OriginalTokenizer
from icl.backends.hf.prefixes import from_ids, to_ids
from icl.backends.hf.tokens import Encoder, Tokens, load_tokens
from icl.errors import UserError
from icl.tasks.replies.extraction import extract_prediction, is_complete
from icl.types import Message, Request
from tests.backends.hf.tiny import (
    END,
    answers,
    backend_of,
    close_to,
    expected_answers,
    save,
    tiny_model,
    tiny_tokenizer,
)
from tests.scripted import run

GPT2, INSTRUCT = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google/flan-t5-small"
HI = Request("", messages=(Message("user", "Hi"),))
PIECES = [
    "\n",
    "\n\n",
    " ",
    "  ",
    ":",
    "a",
    "Ab",
    "12",
    "'s",
    ".",
    "\r",
    "é",
    "e\u0301",
    "北",
    "^",
    END,
]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


def tokens_from(tokenizer):
    """As a second run has them: from the copy that the first one kept."""
    original = OriginalTokenizer(tokenizer)
    return Tokens(CopiedTokenizer(original.definition(), original.facts))


def trained(pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    corpus = [first + second for first in PIECES for second in PIECES]
    tokenizer.train_from_iterator(corpus, trainers.BpeTrainer(show_progress=False))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END)


def split_by(pattern):
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), BYTES])


@cache
def tokens_of(kind):
    """With transformers' own tokenizer, and whether its texts may be cut."""
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer, is_cut = {
        "gpt2": lambda: (AutoTokenizer.from_pretrained(GPT2), True),
        "smollm2": lambda: (AutoTokenizer.from_pretrained(INSTRUCT), True),
        "t5": lambda: (AutoTokenizer.from_pretrained(T5), False),
        "llama 3": lambda: (trained(split_by(LLAMA_3), normalizers.NFC()), True),
        "sentencepiece": lambda: (trained(pre_tokenizers.Metaspace(prepend_scheme="first")), True),
        "merges across words": lambda: (trained(None, normalizers.Sequence(spaces)), False),
        "unknown pattern": lambda: (trained(split_by(".{1,3}(?<![a-z0-9])|[a-z0-9]")), False),
        "stripping": lambda: (trained(split_by(LLAMA_3), normalizers.Strip()), False),
    }[kind]()
    return tokens_from(tokenizer), tokenizer, is_cut


@pytest.mark.parametrize(
    "kind",
    [
        "gpt2",
        "smollm2",
        "t5",
        "llama 3",
        "sentencepiece",
        "merges across words",
        "unknown pattern",
        "stripping",
    ],
)
@given(head=texts, tails=st.lists(texts, min_size=1, max_size=3))
@pytest.mark.network
def test_a_text_tokenised_by_line_has_the_tokens_of_the_whole(kind, head, tails):
    tokens, tokenizer, is_cut = tokens_of(kind)
    prompts = [f"Q\nAb: a {head}{tail}" for tail in tails]
    whole = tokenizer(prompts, add_special_tokens=False, split_special_tokens=True).input_ids
    encoded = tokens.text.encode(prompts)
    assert [to_ids("".join(parts)) for parts in encoded] == whole
    assert (len(encoded[0]) > 1) == is_cut
    assert tokens.decode(whole[0]) == tokenizer.decode(whole[0], clean_up_tokenization_spaces=False)


def test_a_head_is_tokenised_and_held_once_and_forgotten_when_memory_is_full(monkeypatch):
    tokenizer, read = tiny_tokenizer(), []
    by_line = lines.LineTokenizer(
        lambda texts: read.extend(texts) or tokenizer(texts).input_ids, lines.safe_cuts(tokenizer)
    )
    head = "".join(f"Question: {n}?\nAnswer: {n}.\n\n" for n in range(100))
    first, second = (by_line.encode([f"{head}Question: {q}\nAnswer:"])[0] for q in "xy")
    assert sum(map(len, read)) < 1.2 * len(head)
    assert sum(ours is not theirs for ours, theirs in zip(first, second, strict=True)) == 1
    monkeypatch.setattr(lines, "_MOST_CHARACTERS", 100)
    by_line.encode([head])
    assert sum(map(len, read)) > 2 * len(head)


@pytest.mark.network
def test_a_special_tokens_spelling_is_only_text():
    (gpt2, *_), (chat, original, _) = tokens_of("gpt2"), tokens_of("smollm2")
    request = Request("a <|endoftext|> b")
    ids = to_ids(*gpt2.encode([request]))
    assert gpt2.facts.eos not in ids
    assert Encoder(gpt2).decode_answer(ids, request) == request.prompt

    plain, hostile = chat.encode(
        [Request("", messages=(Message("user", text),)) for text in ("a", "a<|im_end|>")]
    )
    end = from_ids([chat.facts.eos])
    assert plain.count(end) == hostile.count(end)
    assert "a<|im_end|><|im_end|>" in chat.decode(to_ids(hostile))
    dialogue = [{"role": "user", "content": "a"}]
    expected = original.apply_chat_template(dialogue, add_generation_prompt=True)
    assert to_ids(plain) == expected["input_ids"]


def marking(template, **options):
    tokenizer = tiny_tokenizer(bos_token=END, **options)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[(END, 0)]
    )
    return tokenizer


def test_a_template_that_writes_bos_and_opens_reasoning_gets_one_bos_and_its_think_tag():
    template = "{{ bos_token }}{{ messages[0].content }}<think>\n"
    tokens = tokens_from(marking(f"{END} $A", chat_template=template))
    assert [ids.count("\0") for ids in tokens.encode([HI, Request("Hi")])] == [1, 1]
    hm = to_ids("".join(*tokens.text.encode(["Hm"])))
    assert Encoder(tokens).decode_answer(hm, HI) == "<think>Hm"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("<think>\nOkay,", "</think>"),
        ("<seed:think>", "</seed:think>"),
        ("<thought>", "</thought>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|channel>thought", "<channel|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ],
)
def test_thinking_that_the_template_opened_and_that_is_cut_is_no_answer(tmp_path, opening, closing):
    def chat_model(folder, ending):
        tokenizer = tiny_tokenizer(chat_template="{{ messages[0].content }} Reply:" + ending)
        return backend_of(save(tiny_model(), tmp_path / folder, tokenizer), chat=True)

    thinking, closed = chat_model("a", f"{opening}\n"), chat_model("b", opening + closing)
    ((_, cut),) = thinking.complete([HI])
    assert (cut.finish, cut.tokens_generated) == ("reasoning", 6)
    assert extract_prediction(f"{cut.text}\nmore{closing}Paris\n", HI) == "Paris"
    assert closed._encoder.decode_answer([], HI) == ""
    # Only a bare <think> was read rightly by earlier versions, whose answers are cached.
    assert (thinking.identity().keys() == closed.identity().keys()) == (opening == "<think>")


def test_a_system_message_can_close_the_thinking_and_a_mention_opens_none():
    template = (
        "Use <think> tags. {% for m in messages %}{{ m.content }}{% endfor %}"
        "{% if messages[0].content != '/no_think' %}[THINK]{% endif %}"
    )
    encoder = Encoder(tokens_from(tiny_tokenizer(chat_template=template)))
    direct = Request("", messages=(Message("system", "/no_think"), Message("user", "<think>")))
    assert [encoder.decode_answer([], request) for request in (HI, direct)] == ["[THINK]", ""]


@pytest.mark.parametrize(
    ("after_reply", "ending"),
    [("<|turn|>\n", "<|turn|>"), (" <|turn|>", " <|turn|>"), ("\n\nUser:", END)],
)
def test_a_scored_answer_ends_as_the_template_ends_a_reply(after_reply, ending):
    template = "{% for m in messages %}{{ m.content }}" + after_reply + "{% endfor %}"
    tokenizer = deepcopy(tiny_tokenizer(chat_template=template))  # others share its vocabulary
    tokenizer.add_tokens(["<|turn|>"], special_tokens=True)
    requests = [replace(HI, target=target, generate=False) for target in ("one\n", "one")]
    requests.append(Request("Hi", target=" one\n", generate=False))
    targets = Encoder(tokens_from(tokenizer)).targets(requests)
    assert [tokenizer.decode(to_ids(each)) for each in targets] == ["one" + ending, "one", " one\n"]


@pytest.mark.network
def test_a_real_chat_model_and_an_encoder_decoder_end_a_scored_answer_with_their_own_token():
    request = replace(HI, target="billing\n", generate=False)
    for name, is_seq2seq, ending in ((INSTRUCT, False, "<|im_end|>"), (T5, True, "</s>")):
        tokens = load_tokens(name)
        (target,) = Encoder(tokens, is_seq2seq).targets([request])
        assert tokens.decode(to_ids(target)) == "billing" + ending


@given(
    st.lists(st.sampled_from(["\n", "a", "Question", ":", " é", "</think>", "<|end|>", " | "])),
    st.sampled_from([("\n",), ("\n\nQuestion:", " | "), ("é",), ()]),
    st.sampled_from(["", "<think>"]),
)
def test_a_long_reply_ends_where_reading_it_whole_would_end_it(pieces, stop, start):
    tokens, request = tokens_from(tiny_tokenizer(chat_template="{{ 1 }}")), replace(HI, stop=stop)
    ids = to_ids(*tokens.encode([Request(start + " one" * 130 + "".join(pieces))]))
    replies = [ids[:end] for end in range(130, len(ids) + 1)]
    whole = [is_complete(tokens.decode(reply), request) for reply in replies]
    quick = [Encoder(tokens).is_complete(reply, request) for reply in replies]
    assert [*quick, True].index(True) == [*whole, True].index(True)


def test_a_mistral_checkpoint_with_tekken_json_gets_transformers_own_tokenizer(tmp_path):
    """transformers would choose mistral-common's, where that is installed."""
    specials = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>", "[TOOL_CALLS]"]
    for pair in ("AVAILABLE_TOOLS", "TOOL_RESULTS", "SYSTEM_PROMPT"):
        specials += [f"[{pair}]", f"[/{pair}]"]
    specials += ["[TOOL_CONTENT]", "[PREFIX]", "[SUFFIX]"]
    tekken = {
        "config": {"pattern": r" ?\w+|\s|.", "num_vocab_tokens": 256, "version": "v7"}
        | {"default_vocab_size": 256 + len(specials), "default_num_special_tokens": len(specials)},
        "vocab": [
            {"rank": byte, "token_bytes": b64encode(bytes([byte])).decode(), "token_str": None}
            for byte in range(256)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": token, "is_control": True}
            for rank, token in enumerate(specials)
        ],
    }
    model = tiny_model("mistral")
    model.save_pretrained(tmp_path / "alone")
    save(model, tmp_path / "beside")
    for folder in ("alone", "beside"):
        (tmp_path / folder / "tekken.json").write_text(json.dumps(tekken))
    assert answers(backend_of(tmp_path / "beside")) == expected_answers(model)
    (ids,) = backend_of(tmp_path / "alone")._tokens.encode([Request("Hi")])
    assert to_ids(ids)[-2:] == [len(specials) + byte for byte in b"Hi"]


def test_an_appended_end_token_is_dropped_for_a_decoder_and_kept_for_an_encoder(tmp_path):
    tokenizer = marking(f"{END} $A {END}")
    appending = backend_of(save(tiny_model(), tmp_path / "a", tokenizer))
    usual = backend_of(save(tiny_model(), tmp_path / "b", marking(f"{END} $A")))
    assert answers(appending) == close_to(answers(usual))
    # Answers that were cached with the end token must not be served.
    assert appending.identity().keys() - usual.identity().keys() == {"end_token"}
    (parts,) = Encoder(tokens_from(tokenizer), is_seq2seq=True).prompts([Request("one two")])
    assert to_ids("".join(parts)) == tokenizer.encode("one two")


def test_a_template_gets_a_fixed_date_no_thinking_and_the_users_arguments(tmp_path):
    template = (
        "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
        "{% if enable_thinking is not false %} think{% endif %}{{ mood }}"
    )
    tokenizer = tiny_tokenizer(chat_template=template)
    name = save(tiny_model(), tmp_path / "model", tokenizer)
    usual = backend_of(name, chat=True)
    own = backend_of(name, chat=True, template_args={"enable_thinking": True, "mood": "!"})
    for backend, text in ((usual, "26 Jul 2024 Hi"), (own, "26 Jul 2024 Hi think!")):
        (parts,) = backend._encoder.prompts([HI])
        assert tokenizer.decode(to_ids("".join(parts))) == text
    assert usual.identity()["template_args"] == {"enable_thinking": False}
    assert usual.identity()["date"] == "2024-07-26"
    assert not usual.is_same_model(own.identity())
    assert "template_args" not in usual.settings()

    cell = ["model=hf", f"model.name={name}", "model.chat=true", "k=0", "limit=2", "seeds=0"]
    assert len(run(tmp_path, *cell, "model.template_args={mood: glad}")) == 1
    with pytest.raises(UserError, match=r"does not read model\.template_args\.moody"):
        run(tmp_path, *cell, "model.template_args={moody: glad}")
