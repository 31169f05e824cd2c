"""Read delimited text with pyarrow, whether it is plain, compressed or in a zip file."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sdmkit.core.memory import free_memory
from sdmkit.data.records.columns import role_of
from sdmkit.data.records.text_layout import SAMPLE_BYTES, TextLayout, find_layout, first_lines
from sdmkit.data.records.text_table import ReadOptions, to_frame

type File = Path | zipfile.Path

#: The memory that a record needs beside its cells, most of it for its point.
ROW_BYTES = 400
#: Each line of spaces and each comment takes a slow call from the parser to Python.
MAX_SKIPPED_LINES = 100_000
#: Text with spaces between its cells is held in memory as a whole.
MAX_SPACED_BYTES = 256 << 20
_DECOMPRESSORS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: What Cyrillic, Greek, Asian, Polish, Czech and old Mac names turn into as Windows-1252.
_GARBLED = re.compile(
    r"[^\0-\x7f\xa0×]{3}|ƒ|[£¥³¹¼¾¿±¶][a-z]|[a-z][¹³ŠŽŸ]|ì[a-z]|[øè][áíý]|[øèù].*[ýšž]"
)


def read_delimited(file: File, options: ReadOptions) -> pd.DataFrame:
    """A CSV file, a TSV file or the like."""
    with open_bytes(file) as stream:
        lines, encoding = first_lines(stream, options.encoding)
    layout = find_layout(lines, encoding, options.expected)
    text = read_columns(file, layout, options.wanted(layout.names))
    table = to_frame(text, options, layout.separator)
    if options.encoding is None and encoding == "cp1252":
        _refuse_garbled_names(table, options.text)
    return table


def open_bytes(file: File) -> IO[bytes]:
    if isinstance(file, Path) and file.suffix.lower() in _DECOMPRESSORS:
        return _DECOMPRESSORS[file.suffix.lower()](file)
    try:
        return file.open("rb")
    except RuntimeError as error:  # zipfile's error for a password or an unknown compression
        raise ValueError(f"Expected a plain zip file ({error}). Unzip it first.") from error


def read_columns(file: File, layout: TextLayout, wanted: Collection[str]) -> pa.Table:
    """The wanted columns as text. The others are never held in memory."""
    # The parser gets positions as names, because a header may repeat a name.
    names = {str(position): name for position, name in enumerate(layout.names) if name in wanted}

    def tidied(columns: list[pa.Array]) -> pa.Table:
        named = zip(names.values(), columns, strict=True)
        return pa.table([_tidy_column(*pair, layout) for pair in named], list(names.values()))

    blocks = [tidied([pa.array([], pa.string())] * len(names))]  # for a file with no rows
    n_rows, room = 0, free_memory()
    with open_bytes(file) as stream:
        for batch in _parse(stream, layout, list(names)):
            blocks.append(tidied(batch.columns))
            n_rows += len(batch)
            room -= 2 * blocks[-1].get_total_buffer_size() + ROW_BYTES * len(batch)
            if room < 0:
                raise MemoryError(
                    f"Expected a table that fits in the free memory, but its first {n_rows:,} "
                    "rows fill it. Split it by region or by group of species, or use a machine "
                    "with more memory."
                )
    return pa.concat_tables(blocks)


def _parse(stream: IO[bytes], layout: TextLayout, wanted: list[str]) -> Iterator[pa.RecordBatch]:
    uneven_rows, skipped = [], itertools.count(1)

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        is_empty = not row.text.strip(f' \t\x1a`"{layout.separator}')
        is_comment = re.match(r"#\D", row.text)
        if (is_empty or is_comment) and next(skipped) <= MAX_SKIPPED_LINES:
            return "skip"
        uneven_rows.append(row)
        return "error"

    reading = pyarrow.csv.ReadOptions(
        use_threads=False,  # with threads, an uneven row comes without its number
        block_size=SAMPLE_BYTES,
        skip_rows=layout.skip,
        column_names=[str(position) for position in range(len(layout.names))],
        encoding=layout.encoding,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        quote_char=layout.quote or False,
        newlines_in_values=bool(layout.quote),
        invalid_row_handler=on_uneven_row,
    )
    converting = pyarrow.csv.ConvertOptions(
        include_columns=wanted,
        default_column_type=pa.string(),
        null_values=["", "NA"] if layout.bare_na_is_missing else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        if layout.separator == " ":
            stream = _with_single_spaces(stream, layout.encoding)
        yield from pyarrow.csv.open_csv(stream, reading, parsing, converting)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if next(skipped) > MAX_SKIPPED_LINES + 1:
            raise ValueError(
                f"Expected at most {MAX_SKIPPED_LINES:,} lines of spaces or comments, found more. "
                "Remove them."
            ) from None
        if uneven_rows:
            raise _uneven_row_error(uneven_rows[0], layout) from None
        raise ValueError(
            f"Expected rows of {layout.encoding} text, found something else ({error}). Pass the "
            'file\'s encoding, such as encoding="cp1252", or save it again as CSV in UTF-8.'
        ) from error


def _with_single_spaces(stream: IO[bytes], encoding: str) -> IO[bytes]:
    """The parser takes each space for a separator, even where several line up the columns."""
    content = stream.read(MAX_SPACED_BYTES + 1)
    if len(content) > MAX_SPACED_BYTES:
        raise ValueError(
            f"Expected at most {MAX_SPACED_BYTES >> 20} MB of text with spaces between its cells, "
            "found more. Save it with commas or tabs."
        )
    text = content.decode(encoding)
    return io.BytesIO(re.sub(r"(?m)^ +| +(?= |\r|$)", "", text).encode(encoding))


def _uneven_row_error(row: pyarrow.csv.InvalidRow, layout: TextLayout) -> ValueError:
    if row.actual_columns < row.expected_columns:
        cause = "The file may be cut short, or the line may be a note or have a stray quote."
    else:
        cause = f"A cell that holds {layout.separator!r}, as a name or a number may, needs quotes."
    return ValueError(
        f"Expected {row.expected_columns} cells in data row {row.number - layout.skip}, found "
        f"{row.actual_columns}: {row.text[:80]!r}. {cause}"
    )


def _tidy_column(name: str, cells: pa.Array, layout: TextLayout) -> pa.Array:
    if layout.quote:
        _refuse_swallowed_rows(cells, layout)
    if layout.strip_quotes:
        cells = pc.replace_substring_regex(cells, r'^ *"(.*)" *$', r"\1")
        cells = pc.replace_substring(cells, '""', '"')
    has_few_values = role_of(name) in ("species", "presence", "origin")
    return cells.dictionary_encode() if has_few_values else cells


def _refuse_swallowed_rows(cells: pa.Array, layout: TextLayout) -> None:
    """A quote that opens a cell and never closes takes the next rows into that cell."""
    separator = re.escape(layout.separator)
    number = rf"(^|\n|{separator})-?\d+([.,]\d+)?{separator}"
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        if cell.count(layout.separator) >= len(layout.names) - 1 and re.search(number, cell):
            raise ValueError(
                f"Expected a closing quote, found whole rows inside the cell {cell[:60]!r}. "
                "Remove the stray quote before it."
            )


def _refuse_garbled_names(table: pd.DataFrame, name_columns: Collection[str]) -> None:
    """Any bytes are valid in Windows-1252, so only the species' names show that it is wrong."""
    names = []
    for label, column in table.items():
        if role_of(label) == "species" or label in name_columns:
            names += column.dropna().unique().tolist()
        elif column.dtype.kind in "iuf" and column.max() == 1:
            names.append(label)  # a wide table of surveys has its species in the header
    for name in names:
        if _GARBLED.search(str(name)):
            raise ValueError(
                f"Expected UTF-8 or Windows-1252 text, found the garbled name {name!r}. Save "
                'the file as UTF-8, or pass encoding= "cp1250" (Central European), "cp1251" '
                '(Cyrillic), "cp932" (Japanese) or the like, or "cp1252" if the name is right.'
            )
