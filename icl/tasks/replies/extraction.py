"""The stop rule: from what a model wrote to its prediction.

A base model's text is taken as it is. A chat model may reason, introduce its answer and wrap it.
The answer is always the first line that is none of these, so that a decoder can stop there and
still agree with a server that writes on.

A model that loops can repeat any tag for 200 kB, so each pattern must take linear time.
"""

import re
from collections.abc import Sequence

from icl.errors import UserError, require
from icl.text import holds_answer
from icl.types import Request

THINK_START = "<think>"

_PROMPTED_TAGS = "thinking|thought|reasoning"  # a model writes these if its prompt asks it to
_HARMONY_TURN = r"(?:<\|start\|>assistant)?<\|channel\|>"
_REASONING_START = re.compile(
    rf"<(?:{_PROMPTED_TAGS}|think|seed:think)>|\[THINK\]|◁think▷|<\|channel>thought"
    r"|<\|(?:begin_of_thought|START_THINKING)\|>"
    rf"|{_HARMONY_TURN}(?:analysis|commentary)"
    r"|analysis(?=[A-Z])"  # gpt-oss, behind a server that drops special tokens
)
_TRAINED_END = re.compile(
    r"</(?:seed:)?think>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    rf"|{_HARMONY_TURN}final<\|message\|>|assistantfinal"
)
_REASONING_END = re.compile(rf"</(?:{_PROMPTED_TAGS})>|{_TRAINED_END.pattern}")
_END_OF_TURN = re.compile(r"<\|(?:return|end|end_of_solution|END_RESPONSE|END_TEXT)\|>")

_ANSWER = r"(?:(?:final|correct|short) )?answer"
_INTRODUCTION = re.compile(
    rf"the {_ANSWER} is\b[*:]*(?!\S)"
    rf"|[*# ]*{_ANSWER}[* ]*\r?\n"  # a heading
    r"|(?:```\w*|\$\$|\\\[|\{)[ \r]*\n"  # the opening of a block of code, mathematics or JSON
    r"|<\|(?:begin_of_solution|START_RESPONSE|START_TEXT)\|>",
    re.IGNORECASE,
)
_ANNOUNCEMENT = re.compile(r".*(?::\**|<answer>)[ \r]*\n", re.IGNORECASE)  # a whole line
_SPACE = re.compile(r"\s*")


def _balanced(depth: int) -> str:
    inner = rf"|\{{{_balanced(depth - 1)}\}}" if depth else ""
    return rf"(?:[^{{}}\\]|\\.{inner})*+"


IN_BRACES = _balanced(depth=8)  # LaTeX up to the brace that closes its group
# Each wrapper's first group is what it holds.
_WRAPPERS = tuple(
    re.compile(wrapper, re.IGNORECASE | re.DOTALL)
    for wrapper in (
        r"<answer>(.*?)(?:</answer>|\Z)",
        r"\A(.*?)</answer>",
        r"\A(?>.*?<\|begin_of_box\|>)(.*?)<\|end_of_box\|>",
        rf"\\boxed\{{({IN_BRACES})\}}",
        r"\A\\text(?:bf|rm)?\{([^{}]*)\}\Z",
        r"\A\*\*([^*]+)\*\*\.?\Z",
        r"\A`([^`]+)`\.?\Z",
        r'\A\{?\s*"answer"\s*:\s*"?((?<=")(?:\\.|[^"])*|[^,}]*)',
    )
)


def extract_prediction(text: str, request: Request, pattern: re.Pattern[str] | None = None) -> str:
    """The answer up to the first stop string, or else what the user's `pattern` finds.

    A pattern sees all that follows the reasoning. The prediction is the first group that took
    part in its first match, or the whole match if it has no group. Without a match it is empty.
    """
    if pattern:
        found = pattern.search(without_reasoning(text) if request.messages else text)
        parts = (found.groups() or (found[0],)) if found else ()
        return next((part.strip() for part in parts if part is not None), "")
    answer = _answer_onward(text, request)
    ends = [answer.index(stop) for stop in request.stop if stop in answer]
    answer = answer[: min(ends, default=len(answer))].strip()
    return unwrapped(answer) if request.messages else answer


def compile_pattern(source: str, key: str = "task.pattern") -> re.Pattern[str]:
    """The user's pattern, in which ^ and $ match at each line. `key` names it in an error."""
    require(bool(source), f"{key} is empty. Give a regular expression, or null.")
    try:
        return re.compile(source, re.MULTILINE)
    except re.error as error:
        raise UserError(f"{key} is not a regular expression ({error}): {source}") from error


def is_complete(text: str, request: Request) -> bool:
    """Whether more text could no longer change the prediction."""
    answer = _answer_onward(text, request)
    return any(stop in answer for stop in request.stop)


def spent_on_reasoning(text: str, request: Request) -> bool:
    """Whether a chat model has reasoned and not yet begun its answer."""
    reasoned = _REASONING_START.search(text) or _REASONING_END.search(text)
    return bool(request.messages and reasoned) and not _answer_onward(text, request)


def marks_reasoning(text: str) -> bool:
    """Whether a chat reply opens with a tag of reasoning, or holds the end of some."""
    return bool(_REASONING_START.match(text.lstrip()) or _TRAINED_END.search(text))


def closes_unopened_reasoning(text: str) -> bool:
    """Whether a reply ends reasoning whose start a chat template wrote into the prompt."""
    end = _TRAINED_END.search(text)
    return bool(end and not _REASONING_START.search(text, 0, end.start()))


def was_ended_too_soon(text: str, request: Request) -> bool:
    """Whether a chat reply ends at a line break that comes before its answer.

    Caches from a version that knew fewer wrappers hold such replies.
    """
    ends_line = text.rstrip(" ").endswith("\n") and bool(text.strip())
    return bool(request.messages) and ends_line and not _answer_onward(text, request)


def has_lost_answer(
    text: str, prediction: str, answers: Sequence[str], request: Request, language: str
) -> bool:
    """Whether the reply holds a gold answer outside its reasoning, and the prediction none."""

    def holds_gold(part: str) -> bool:
        return any(holds_answer(part, answer, language) for answer in answers)

    reply = without_reasoning(text) if request.messages else text
    return not holds_gold(prediction) and holds_gold(reply)


def without_reasoning(text: str) -> str:
    """All of a chat reply that follows its reasoning; empty if the reasoning has not ended."""
    # The end is enough, because a chat template may have written the start into the prompt.
    text = _TRAINED_END.split(text, maxsplit=1)[-1]
    return _END_OF_TURN.sub("\n", text[_after_blocks(text, 0) :]).lstrip()


def unwrapped(answer: str) -> str:
    """A chat model's answer without the tags, box, emphasis or JSON around it."""
    for wrapper in _WRAPPERS:
        if found := wrapper.search(answer):
            answer = found[1].strip()
    return answer


def _after_blocks(text: str, place: int) -> int:
    """The place after the white space and the blocks of reasoning that begin at `place`."""
    while True:
        if space := _SPACE.match(text, place):
            place = space.end()
        if not _REASONING_START.match(text, place):
            return place
        end = _REASONING_END.search(text, place)
        place = end.end() if end else len(text)


def _answer_onward(text: str, request: Request) -> str:
    if not request.messages:
        return text
    text = without_reasoning(text)
    labels = "|".join(filter(None, (re.escape(request.label.rstrip(":")), _ANSWER)))
    label = re.compile(rf"[*# ]*(?:{labels})\** *:\**", re.IGNORECASE)
    # Where the format ends an answer within its line, a line that holds that ending is the answer.
    endings = [stop for stop in request.stop if stop.strip()]
    place = line_end = 0
    while True:
        found = _INTRODUCTION.match(text, place)
        # A line is searched once, however many labels it begins with.
        if not found and place >= line_end:
            found = _ANNOUNCEMENT.match(text, place)
            line_end = text.find("\n", place) + 1 or len(text)
        if not found or any(ending in found[0] for ending in endings):
            found = label.match(text, place)
        if not found:
            return text[place:]
        place = _after_blocks(text, found.end())
