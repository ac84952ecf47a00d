"""How much input is read. Each limit is well above real use."""

from icl.errors import UserError

MAX_BYTES = 1_000_000_000  # of one file, after decompression
MAX_FIELD = 1_000_000  # characters in a question, an answer, a passage or an id
MAX_NESTED_FIELD = 2_000  # characters of a list or a dictionary that `Example.fields` keeps
MAX_COLUMNS = 5_000
MAX_NESTING = 100  # levels of JSON


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{name} is over the limit of {MAX_BYTES:,} bytes, counted after decompression. "
            "Use a part of it, or remove the columns that you do not need."
        )
