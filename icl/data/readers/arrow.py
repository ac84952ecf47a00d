"""Parquet and Arrow files, and the `datasets` library's tables and folders."""

import io
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl.data.rows.layout import plan_for
from icl.data.rows.limits import check_size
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
    for batch in batches:
        if not batch.num_rows:
            continue
        used = used or _used(batch, options)
        size += batch.select(used).nbytes  # a file stores repeated values once, and so understates
        check_size(size, name)
        # Other columns may be large. They keep their names, so that the user can be told of them.
        blank = dict.fromkeys(batch.column_names)
        rows = (blank | row for row in batch.select(used).to_pylist())
        column, words = _class_names(batch.schema, options)
        for row in rows:
            number += 1
            if words:
                row[column] = words.get(row[column])  # -1, a hidden label, becomes a blank
            yield f"{name}, row {number}", row


def _used(batch: Any, options: ReadOptions) -> list[str]:
    """The columns that are read, and the options, by which a wrong task is noticed."""
    [row] = batch.slice(0, 1).to_pylist()
    plans = [plan_for(row, each) for each in (options, replace(options, shape=Shape.CHOICE))]
    used = plans[0].columns() | plans[1].columns()
    return [name for name in row if name in used or plans[0].lacks(options)]


def _class_names(schema: Any, options: ReadOptions) -> tuple[str, dict[int, str]]:
    """The answer's column and its labels' names, where `datasets` stored it as a ClassLabel."""
    answers = options.find("answer", schema.names)
    has_options = options.find("choices", schema.names) or options.option_columns(schema.names)
    if options.shape is not Shape.CHOICE or options.labels or has_options or not answers:
        return "", {}
    column = answers[0][0]
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = described.get("info", {}).get("features", {}).get(column)
    is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return column, dict(enumerate(feature["names"])) if is_class else {}
