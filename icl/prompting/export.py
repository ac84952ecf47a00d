"""A cell's prompt as files, with its demonstrations written in and its variables still open."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from icl.prompting.builder import PromptBuilder
from icl.prompting.files.format import FileFormat
from icl.prompting.files.messages import as_dialogue, written_like
from icl.prompting.files.parts import example_turns
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.files.template import escaped, spelled, template_of, variables_in
from icl.prompting.formats import PromptFormat
from icl.tasks.labels import labels_of
from icl.tasks.task import Arrangement
from icl.types import Dataset, Demonstration, Example, Message, Need, Request

_COMPARED = 200  # questions on which an export is tried
_OPEN = re.compile("\0(\\w[^\0]*)\0")  # stands for a variable while a built-in format is filled


def export(builder: PromptBuilder, shown: Sequence[Demonstration] = ()) -> dict[str, str]:
    """The files' texts by name. Write them as UTF-8, with their line breaks as they are.

    Given back as `prompt.path`, with k=0, each sends the requests that `builder` sends with the
    demonstrations `shown`. Where a file cannot do that alone, `caveat` says so.
    """
    file = _best(builder, shown)
    files = {file.path: file.text}
    if builder.chat:
        # Other tools know neither single braces nor {{examples}}.
        plain = (_for_other_tools(file, keeps_examples) for keeps_examples in (False, True))
        files["messages.json"] = _first_exact(list(plain), builder, shown).text
    return files


def caveat(builder: PromptBuilder, shown: Sequence[Demonstration] = ()) -> str | None:
    """A sentence, if the export's requests differ, as where a format ends an answer by "|"."""
    file = _best(builder, shown)
    different = _differences(file, builder, shown)
    if not different:
        if file.answer and _differences(replace(file, answer=None), builder, shown):
            return f"To score the same answers with {file.path}, give prompt.answer again."
        return None
    if all(replace(ours, stop=theirs.stop) == theirs for ours, theirs in different):
        stop = json.dumps(different[0][1].stop)
        return f"{file.path} sends the same prompts. To end replies alike, set task.stop={stop}."
    return f"{file.path} is as near as a file comes: this format's requests differ in details."


def _best(builder: PromptBuilder, shown: Sequence[Demonstration]) -> PromptFile:
    page = replace(builder, k=len(shown)).page(shown)
    answer_first = builder.task.arrangement is Arrangement.ANSWER_FIRST
    if isinstance(page.format, FileFormat):
        return _first_exact(list(_own(page.format, page.shown, answer_first)), builder, shown)
    messages = _built_in(page.format, page.shown, builder, answer_first)
    text = messages[0].content if len(messages) == 1 else as_dialogue(messages)
    return PromptFile(name="", path="prompt.txt", text=f"{text}\n")


def _own(
    own: FileFormat, shown: Sequence[Demonstration], answer_first: bool
) -> Iterator[PromptFile]:
    """Without {{examples}} after the demonstrations, and with it, as it marks the query's start."""
    file, examples = own.file, escaped(own.examples(shown, answer_first))
    for keeps_examples in (False, True):
        messages = own.with_turns(shown)
        turns = example_turns(messages)
        for place, (role, text) in enumerate(messages):
            for slot in variables_in(text) if shown and place not in turns else ():
                if slot.is_examples:
                    end = slot.start + (0 if keeps_examples else len(slot.spelling))
                    messages[place] = Message(role, text[: slot.start] + examples + text[end:])
        is_same = tuple(messages) == file.written
        text = file.text if is_same else written_like(messages, file.text, file.path)
        yield replace(file, path=f"prompt{file.suffix}", text=text, without=(), keep=())


def _built_in(
    own: PromptFormat, shown: Sequence[Demonstration], builder: PromptBuilder, answer_first: bool
) -> list[Message]:
    dataset = builder.dataset
    labels = labels_of(dataset) if Need.LABELS in builder.task.offers(dataset) else ()
    question, context = (f"\0{_name(role, dataset)}\0" for role in ("question", "context"))
    query = Example("", question, (), context if dataset.open_book else None)
    query = replace(query, choices=_the_same_labels(labels, dataset) or ("\0choices\0",))
    request = own.request(shown, query, builder.chat)
    if answer_first:
        asked = own.request([], query, chat=False).prompt.removeprefix(own.channel_opening([]))
        request = Request(own.channel_opening(shown) + asked)
    messages = list(request.messages) or [Message("user", request.prompt)]
    turns = example_turns(messages)
    return [
        Message(role, text if place in turns else _with_variables(text))
        for place, (role, text) in enumerate(messages)
    ]


def _the_same_labels(labels: tuple[str, ...], dataset: Dataset) -> tuple[str, ...]:
    """The labels, unless some row lists them in another order."""
    return labels if all(each.choices in ((), labels) for each in dataset.questions) else ()


def _name(role: str, dataset: Dataset) -> str:
    """The role's own name, unless another column has that."""
    first = dataset.questions[0]
    text = getattr(first, role)
    if first.fields.get(role, text) == text:
        return role
    return next((column for column, cell in first.fields.items() if cell == text), role)


def _with_variables(text: str) -> str:
    pieces = enumerate(_OPEN.split(text))
    return "".join(f"{{{{{piece}}}}}" if place % 2 else escaped(piece) for place, piece in pieces)


def _for_other_tools(file: PromptFile, keeps_examples: bool) -> PromptFile:
    turns, listed = example_turns(file.written), []
    for place, (role, text) in enumerate(file.written):
        template = template_of(text, file.columns)
        pieces = (p for p in template if keeps_examples or isinstance(p, str) or not p.is_examples)
        listed.append({"role": role, "content": text if place in turns else spelled(pieces)})
    text = json.dumps(listed, ensure_ascii=False, indent=2)
    return replace(file, path="messages.json", text=f"{text}\n")


def _first_exact(
    files: Sequence[PromptFile], builder: PromptBuilder, shown: Sequence[Demonstration]
) -> PromptFile:
    return next((file for file in files if not _differences(file, builder, shown)), files[0])


def _differences(
    file: PromptFile, builder: PromptBuilder, shown: Sequence[Demonstration]
) -> list[tuple[Request, Request]]:
    """Each of the file's requests that is not the builder's, with that one."""
    theirs = replace(builder, k=len(shown)).page(shown)
    ours = replace(builder, format=file, k=0).page([])
    pairs = (
        pair
        for query in builder.dataset.questions[:_COMPARED]
        for pair in zip(builder.requests(ours, query), builder.requests(theirs, query), strict=True)
    )
    return [(one, other) for one, other in pairs if one != other]
