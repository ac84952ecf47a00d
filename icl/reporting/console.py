"""Standard output and standard error, on which text stays text."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

# Control characters but tab and newline, overrides of the writing direction, and half surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")


def printable(text: str) -> str:
    r"""The text with whatever a terminal would obey spelled out, such as \x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def snippet(text: str, letters: int) -> str:
    """The start of a text on one line, for a cell of a table."""
    line = " ".join(text.split())
    return line if len(line) <= letters else f"{line[: letters - 1]}…"


class _Console(Console):
    """Names and answers are only text, never rich's markup or the terminal's escapes."""

    def __init__(self, stderr: bool) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    def render_str(self, text: str, **options: Any) -> Text:
        """Strings are spelled out before they are measured, so that a table stays aligned."""
        return super().render_str(printable(text), **options)

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        """All that is printed passes here, also a path or the label of a progress bar."""
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))

    def recorded(self, show: Callable[[], None]) -> str | None:
        """What `show` has printed, with ANSI styles. None if some of it went nowhere."""
        self.record = True
        try:
            show()
        finally:
            text, self.record = self.export_text(styles=True), False
        return None if self.quiet else text

    def on_broken_pipe(self) -> None:
        """The reader has left, as `head` does. The work goes on, and this stream goes nowhere."""
        self.quiet = True
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, self.file.fileno())
        os.close(nowhere)


stdout, stderr = _Console(stderr=False), _Console(stderr=True)


def show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.padding = (0, 1, 0, 0)  # so that the headlines fit 80 columns
    for row in rows:
        table.add_row(*row)
    stdout.print(f"\n{title}", style="bold")
    # At its natural width: a narrow terminal may wrap a line, but never cut a number.
    table.width = stdout.measure(table, options=stdout.options.update_width(10_000)).maximum
    stdout.print(table, crop=False)
