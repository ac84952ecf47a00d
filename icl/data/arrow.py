"""Parquet files, and the Arrow tables in which the hub's datasets arrive."""

import io
from collections.abc import Iterable
from typing import Any

from icl.data.limits import check_size
from icl.data.options import ReadOptions, Rows

BATCH = 256


def parquet_rows(data: bytes, name: str, options: ReadOptions) -> Rows:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(sum(group.total_byte_size for group in groups), name)
    return arrow_rows(file.iter_batches(BATCH, use_threads=False), name, options)


def arrow_rows(batches: Iterable[Any], name: str, options: ReadOptions) -> Rows:
    number = size = 0
    for batch in batches:
        if options.is_header(batch.column_names):
            batch = batch.select(options.used(batch.column_names))
        size += batch.nbytes  # repeated values are stored once, so the metadata understate this
        check_size(size, name)
        for row in batch.to_pylist():
            number += 1
            yield f"{name}, row {number}", row
