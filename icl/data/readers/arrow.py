"""Parquet and Arrow files, and the `datasets` library's tables and folders."""

import io
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl.data.rows.layout import columns_for, columns_named, layout_of, options_apart
from icl.data.rows.limits import MAX_NESTED_FIELD, check_size
from icl.data.rows.options import RawRows, ReadOptions
from icl.errors import UserError, require
from icl.types import Shape

_BATCH = 256
_FILE_MARK = b"ARROW1"
ARROW_MARKS = (_FILE_MARK, b"\xff\xff\xff\xff")  # Arrow's file format, and its stream format


def parquet_rows(data: bytes, name: str, options: ReadOptions) -> RawRows:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(sum(group.total_byte_size for group in groups), name)
    yield from _rows(file.iter_batches(_BATCH, use_threads=False), name, options)


def ipc_rows(data: bytes, name: str, options: ReadOptions) -> RawRows:
    from pyarrow import ipc

    if data.startswith(_FILE_MARK):
        file = ipc.open_file(data)
        yield from _rows(map(file.get_batch, range(file.num_record_batches)), name, options)
    else:
        yield from _rows(ipc.open_stream(data), name, options)


def saved_rows(folder: Path, options: ReadOptions) -> RawRows:
    """The rows of a folder that `datasets` wrote with `save_to_disk`."""
    require(
        (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file(),
        f"{folder} is a folder, and not one that save_to_disk wrote. Name a file.",
    )
    import datasets

    datasets.disable_progress_bars()
    saved = datasets.load_from_disk(folder)
    if isinstance(saved, datasets.DatasetDict):
        if len(saved) != 1:
            raise UserError(
                f"{folder} holds the splits {list(saved)}. Name one for each use, as in "
                f"dataset.eval={folder / 'SPLIT'} dataset.train={folder / 'SPLIT'}."
            )
        [saved] = saved.values()
    yield from dataset_rows(saved, str(folder), options)


def dataset_rows(dataset: Any, name: str, options: ReadOptions) -> RawRows:
    return _rows(dataset.with_format("arrow").iter(_BATCH), name, options)


def _rows(batches: Iterable[Any], name: str, options: ReadOptions) -> RawRows:
    number = size = 0
    used: list[str] = []
    kept: list[str] = []
    for batch in batches:
        if not batch.num_rows:
            continue
        if not kept:
            used = _used(batch, options)
            kept = [name for name in batch.column_names if name in used or _is_field(batch[name])]
        size += batch.select(used).nbytes  # a file stores repeated values once, and so understates
        check_size(size, name)
        # The others keep their names, to be listed as unused. As bytes, they become no fields.
        blank = dict.fromkeys(batch.column_names, b"")
        rows = (blank | row for row in batch.select(kept).to_pylist())
        column, words = _class_names(batch.schema, options)
        for row in rows:
            number += 1
            if words:
                row[column] = words.get(row[column])  # -1, a hidden label, becomes a blank
            yield f"{name}, row {number}", row


def _used(batch: Any, options: ReadOptions) -> list[str]:
    """The columns that are read, and the options, by which a wrong task is noticed."""
    [row] = batch.slice(0, 1).to_pylist()
    layouts = [layout_of(row, each) for each in (options, replace(options, shape=Shape.CHOICE))]
    used = layouts[0].columns() | layouts[1].columns()
    names = (*options.variables, *options.possible_variables)
    used |= {path[0] for name in names for path in columns_named(name, row)}
    return [name for name in row if name in used or layouts[0].lacks(options)]


def _is_field(column: Any) -> bool:
    """Whether a column with no role is text, or small. Pictures and token lists are left unread."""
    is_text = isinstance(column[0].as_py(), str)
    return is_text or column.nbytes <= MAX_NESTED_FIELD * len(column)


def _class_names(schema: Any, options: ReadOptions) -> tuple[str, dict[int, str]]:
    """The answer's column and its labels' names, where `datasets` stored it as a ClassLabel."""
    answers = columns_for("answer", schema.names, options)
    has_options = columns_for("choices", schema.names, options) or options_apart(
        schema.names, options
    )
    if options.shape is not Shape.CHOICE or options.labels or has_options or not answers:
        return "", {}
    column = answers[0][0]
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = described.get("info", {}).get("features", {}).get(column)
    is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return column, dict(enumerate(feature["names"])) if is_class else {}
