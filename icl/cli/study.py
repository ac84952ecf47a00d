"""icl-study: see what a study lacks, run it, settle it, repeat it, or score it again."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from icl.cli.main import collecting_seldom, exiting_on_ctrl_c

_COMMANDS = {
    "status": "list the cells that are missing or out of date; exit 0 only if there are none",
    "resume": "run what is missing or out of date, and write the report",
    "settle": "add seeds until every open verdict is decided",
    "rerun": "run it afresh, with no cache, and say what differs: output_dir=NEW",
    "rescore": "score the stored replies again: +metrics.NAME=module.function, judge=...",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    with exiting_on_ctrl_c(), collecting_seldom():
        from icl.cli.mistakes import exiting_on_mistakes
        from icl.sweep import terminal

        terminal.show_warnings(afresh=True)
        command = getattr(import_module(f"icl.cli.studies.{arguments.command}"), arguments.command)
        with exiting_on_mistakes():
            folder = arguments.folder.expanduser().absolute()
            return int(command(folder, arguments.overrides, arguments.config_dir))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="icl-study",
        description=__doc__,
        epilog="\n".join(f"{name:8} {purpose}" for name, purpose in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's output_dir")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for icl")
    parser.add_argument(
        "--config-dir",
        type=_folder,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of your own options and modules, beside those that the study was run with",
    )
    return parser


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)
