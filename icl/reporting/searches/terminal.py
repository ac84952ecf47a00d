"""The end of `trim` and `pick` in the terminal: one table, and the answer."""

from pathlib import Path

from icl.reporting.console import show_table, snippet, stdout
from icl.reporting.searches.ending import difference_in_words, ending_of, fate_of
from icl.storage.search_result import SearchResult

_SNIPPET = 28  # letters of a part, so that the table fits 100 columns


def show_search(result: SearchResult, page: Path, prompt: Path) -> None:
    title = f"{result.model} on {result.dataset}"
    if result.parts:
        header = ["part", "", "tokens", "effect [95%]", "verdict", "changed", ""]
        rows = [
            [
                *(str(part.part), snippet(part.text, _SNIPPET), f"{part.tokens:,}"),
                *(difference_in_words(part, result), part.verdict or ""),
                f"{len(part.changed)} of {part.questions}" if part.questions else "",
                fate_of(part).partition(":")[0],
            ]
            for part in result.parts
        ]
        title += f": {result.measure.label} with each part, minus without it"
        show_table(title, header, rows)
    else:
        rows = [
            [
                each.id,
                snippet(each.question or each.context or "", 60),
                snippet(each.answer, _SNIPPET),
            ]
            for each in result.demonstrations
        ]
        show_table(f"{title}: the best set, in order", ["id", "question", "answer"], rows)
    ending = ending_of(result)
    stdout.print("", *ending.answer, sep="\n", style="bold")
    for remark in ending.remarks:
        stdout.print(remark, style="dim")
    stdout.print(f"{ending.export}: {prompt}\nReport: {page}")
