"""The errors that a user may see. Their messages name the cause and the fix."""

import difflib
import errno
import importlib
import os
import traceback
from collections.abc import Iterable
from types import ModuleType


class UserError(Exception):
    """A mistake that the user can mend; shown as a message, without a traceback."""


class ModelError(UserError):
    """A fault that every cell of one model would meet, such as a wrong key or no quota."""


class NoLogprob(ModelError):
    """A server that turns out to give no log-probabilities of a prompt."""


class NoRoom(UserError):
    """A full disk, which is no mistake of the user's, and so has another exit status."""


def is_disk_full(error: BaseException) -> bool:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_full or isinstance(error, NoRoom)


def explain(error: Exception) -> str:
    """One message for a user's mistake or a full disk; for a bug, also where it struck."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    if os.environ.get("ICL_TRACEBACK"):
        return "".join(traceback.format_exception(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename}:{frame.lineno}; ICL_TRACEBACK=1 shows more"
    return f"{type(error).__name__}: {error} ({place})"


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, and one that lists them all."""
    names = sorted(known)
    nearest = difflib.get_close_matches(wrong, names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Available: {', '.join(names) or 'none'}."


def require(holds: bool, message: str) -> None:
    if not holds:
        raise UserError(message)


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(
        f"{purpose} needs the optional extra '{extra}'. "
        f"Install it from the project's folder: pip install '.[{extra}]'"
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose) from error
