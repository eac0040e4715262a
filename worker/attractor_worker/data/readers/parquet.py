"""Parquet. Its size is checked from its footer, before any value is read."""

import polars as pl

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_COLUMNS, TABLE_COPIES, check_size, within
from attractor_worker.data.readers.base import File, Reader, Sheet, unreadable
from attractor_worker.data.readers.header import column_names


def read(file: File, reader: Reader) -> Sheet:
    try:
        scan = pl.scan_parquet(file.path, glob=False)
        schema = scan.collect_schema()
        within(len(schema), MOST_COLUMNS, "columns", file.name)
        if nested := [name for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Binary]:
            if not set(nested) <= set(reader.options.drop):
                message = f"In {file.name!r}, {some(nested)} hold lists, records or bytes. Leave them out."
                raise InvalidInput(message, field="drop")
            scan = scan.with_columns(pl.lit(None, pl.String).alias(name) for name in nested)
        narrow = all(dtype in (pl.UInt8, pl.Int8, pl.Boolean) for dtype in schema.values())
        check_size(
            scan.select(pl.len()).collect().item(), len(schema), 1 if narrow else 8, file.name, TABLE_COPIES
        )
        frame = scan.with_columns(pl.col(pl.Duration).dt.total_microseconds() / 1e6).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable(file.name, "Parquet", error) from None
    frame.columns = column_names(frame.columns)
    return Sheet(name=file.name, frame=frame, header=True, decimal=".", typed=True)
