"""Read delimited text: find its layout from the first lines, then parse it in blocks."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO

import charset_normalizer
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sdmkit.data.headers import (
    HEADER_ROWS,
    column_names,
    count_filled,
    find_header,
    recognised_header,
)

#: In order of preference. A free guess takes small Western files for Big5 or Icelandic.
ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252")
MAX_LINE_BYTES = 16 << 20
#: A block stays in the processor's cache while it is parsed.
BLOCK_BYTES = 2 << 20
_SAMPLE_BYTES = 4 << 20
_MAX_THREADS = 8
#: What a row takes on its way to a GeoDataFrame, beyond its cells: mostly its point.
ROW_BYTES = 250


@dataclass(frozen=True)
class Layout:
    """How a file is laid out. ``skip`` counts the lines above the first row of data."""

    names: list[str]
    separator: str
    quote: str
    skip: int
    encoding: str
    #: R quotes all text, so there a bare NA is missing while "NA" is a name.
    bare_na_is_missing: bool = False
    #: Quotes that the parser leaves in place are stripped from around a cell.
    strip_quotes: bool = False


def guess_encoding(sample: bytes) -> str:
    """The first of `ENCODINGS` that decodes ``sample``."""
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(ENCODINGS), threshold=1.0, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in fitting), "utf_8")


def find_layout(stream: IO[bytes], expected: Collection[str], encoding: str | None) -> Layout:
    """The layout of a file, from its first lines."""
    sample = stream.read(_SAMPLE_BYTES) + _rest_of_line(stream)
    if sample.endswith(b"\n") and stream.read(1):
        sample += b"\0" * (len(sample) % 2)  # the other half of a UTF-16 line end
    encoding = encoding or guess_encoding(sample)
    text = sample.decode(encoding, "replace").removeprefix("\ufeff")
    lines = list(islice(io.StringIO(text, newline=""), HEADER_ROWS))
    if lines and lines[0].count("\0") > 1:
        raise ValueError(
            "Expected a table, found binary data. If it is text, pass its encoding, such as "
            'encoding="utf-16-le".'
        )
    separator = _find_separator(lines, expected)
    rows = _split(lines, separator)
    place = find_header(rows, expected)
    header = lines[place]
    quoted = '"' in header
    # Tab-separated files are seldom quoted, and GBIF's hold stray quotes that would swallow rows.
    tabs = {line.count("\t") for line in lines[place:] if line.strip()}
    unquoted = separator == "\t" and not quoted and (len(tabs) == 1 or "gbifID" in header)
    data = [line.split("\t") for line in lines] if unquoted else rows
    layout = Layout(
        names=column_names(_align(rows[place], data[place + 1 :])),
        separator=separator,
        quote="" if unquoted else '"',
        skip=place + 1,
        encoding=encoding,
        bare_na_is_missing=quoted and all(map(_is_quoted, header.split(separator)[:1])),
    )
    spaced = any(f'{separator} "' in line for line in lines[place:]) and separator != " "
    return replace(layout, strip_quotes=spaced or (unquoted and "gbifID" not in header))


def read_text(
    stream: IO[bytes], layout: Layout, chosen: Sequence[int], repeated: Collection[int]
) -> pa.Table:
    """The columns at ``chosen`` as text, of which the ``repeated`` ones are dictionary-encoded."""
    few = pa.dictionary(pa.int32(), pa.string())
    types = {
        str(p): few if p in repeated and not layout.strip_quotes else pa.string() for p in chosen
    }
    tables = [pa.schema(types).empty_table()]
    room = psutil.virtual_memory().available
    for parsed in _parse_ahead(_blocks(stream, layout), layout, types):
        table = parsed.result()
        if isinstance(table, pyarrow.csv.InvalidRow):
            raise _ragged_row(table, sum(map(len, tables)), layout)
        tables.append(table)
        room -= 2 * table.nbytes + ROW_BYTES * len(table)
        if room < 0:
            raise too_large(f"the first {sum(map(len, tables)):,} rows fill it")
    names = [layout.names[place] for place in chosen]
    return pa.concat_tables(tables).rename_columns(names)


def too_large(finding: str) -> MemoryError:
    return MemoryError(
        f"Expected a table that fits in the free memory, but {finding}. "
        "Split it by region or by group of species, or use a machine with more memory."
    )


def _is_quoted(cell: str) -> bool:
    return cell.startswith('"')


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """The cells of each line on its own, so that a stray quote in a title spoils no other."""
    return [split_line(line, separator) for line in lines]


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell past the module's size limit, which is global and not ours to raise
        return line.split(separator)


def _find_separator(lines: list[str], expected: Collection[str]) -> str:
    """The separator under which a header is recognised, or else the first that splits most rows."""
    splitting = []
    for separator in "\t;,| ":
        if any(separator in line for line in lines):
            rows = _split(lines, separator)
            if separator == " " and splitting:
                break
            if recognised_header(rows, expected) is not None:
                return separator
            widths = Counter(len(row) for row in rows if count_filled(row))
            if widths and widths.most_common(1)[0][0] > 1:
                splitting.append(separator)
    return splitting[0] if splitting else ","


def _align(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, with a nameless cell for row names and for separators that end every row."""
    rows = [row for row in rows if count_filled(row)]
    if not rows:
        return header
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    if not count_filled(header[width:]) and len(header) > width:
        return header[:width]
    if not any(count_filled(row[len(header) :]) for row in rows):
        return header + [""] * (width - len(header))
    if width == len(header) + 1 and len({row[0] for row in rows}) == len(rows):
        return ["", *header]
    return header


def _rest_of_line(stream: IO[bytes]) -> bytes:
    rest = stream.readline(MAX_LINE_BYTES)
    if len(rest) == MAX_LINE_BYTES:
        raise ValueError(
            f"Expected lines of at most {MAX_LINE_BYTES >> 20} MB, found a longer one. "
            "This is probably not a table."
        )
    return rest


def _blocks(stream: IO[bytes], layout: Layout) -> Iterator[bytes]:
    """The rows of data in UTF-8, in blocks that end where a row does."""
    if codecs.lookup(layout.encoding).name != "utf-8":
        recoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), layout.encoding, "utf-8")
        stream = io.BufferedReader(recoded)
    skip, quote = layout.skip, layout.quote.encode()
    while block := stream.read(_SAMPLE_BYTES if skip else BLOCK_BYTES):
        parts = [block, _rest_of_line(stream)]
        if skip:
            parts = re.split(rb"\r\n|\r|\n", b"".join(parts), maxsplit=skip)[skip:]
            skip = 0
        # A quoted cell may hold line ends. The limit is for a stray quote that nothing closes.
        quotes = sum(part.count(quote) for part in parts) if quote else 0
        while quotes % 2 and len(parts) < 1000 and (line := _rest_of_line(stream)):
            parts.append(line)
            quotes += line.count(quote)
        block = b"".join(parts)
        if layout.separator == " ":
            block = re.sub(rb"(?m)^ +| +(?= |\r|$)", b"", block)
        if block:
            yield block


def _parse_ahead(
    blocks: Iterator[bytes], layout: Layout, types: dict[str, pa.DataType]
) -> Iterator[Future]:
    """Parse on several threads. Unlike Arrow's own, they never read far ahead of the result."""
    threads = min(pa.cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future] = deque()
        for block in blocks:
            waiting.append(pool.submit(_parse, block, layout, types))
            if len(waiting) > 2 * threads:
                yield waiting.popleft()
        yield from waiting


def _parse(
    block: bytes, layout: Layout, types: dict[str, pa.DataType]
) -> pa.Table | pyarrow.csv.InvalidRow:
    """A block's table, or its first row with the wrong number of cells."""
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t\x1a`"{layout.separator}') or row.text.startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(len(layout.names))]
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=len(block) + 1, column_names=places
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        quote_char=layout.quote or False,
        newlines_in_values=bool(layout.quote),
        invalid_row_handler=on_ragged,
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=["", "NA"] if layout.bare_na_is_missing else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
    except pa.ArrowInvalid as error:
        if ragged:
            return ragged[0]
        raise ValueError(
            f"Expected {layout.encoding} text, found other bytes ({error}). Pass the file's "
            'encoding, such as encoding="cp1252", or save it as UTF-8.'
        ) from error
    if layout.quote and layout.quote.encode() in block:
        _refuse_swallowed_rows(table, layout)
    return _strip_quotes(table) if layout.strip_quotes else table


def _strip_quotes(table: pa.Table) -> pa.Table:
    def strip(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pc.any(pc.match_substring(column, '"')).as_py():
            return column
        return pc.replace_substring(
            pc.replace_substring_regex(column, r'^ *"(.*)" *$', r"\1"), '""', '"'
        )

    return pa.table([strip(column) for column in table.columns], names=table.column_names)


def _refuse_swallowed_rows(table: pa.Table, layout: Layout) -> None:
    """A quote that opens a cell and never closes takes the next rows into that cell."""
    separator = re.escape(layout.separator)
    number = rf"(^|\n|{separator})-?\d+([.,]\d+)?{separator}"
    for column in table.columns:
        cells = column.chunk(0) if column.num_chunks else pa.array([], pa.string())
        cells = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
            if cell.count(layout.separator) >= len(layout.names) - 1 and re.search(number, cell):
                raise ValueError(
                    f"Expected a closing quote, found whole rows inside the cell {cell[:60]!r}. "
                    "Remove the stray quote before it."
                )


def _ragged_row(row: pyarrow.csv.InvalidRow, rows_before: int, layout: Layout) -> ValueError:
    if row.actual_columns < row.expected_columns:
        cause = "The file may be cut short, or the line may be a note or have a stray quote."
    else:
        cause = f"A cell that holds {layout.separator!r}, as a name or a number may, needs quotes."
    return ValueError(
        f"Expected {row.expected_columns} cells in data row {rows_before + row.number}, found "
        f"{row.actual_columns}: {row.text[:80]!r}. {cause}"
    )
