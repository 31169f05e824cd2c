"""Parse delimited text of a known layout, in blocks and on several threads."""

import codecs
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sdmkit.core.memory import free_memory
from sdmkit.data.records.cells import MAX_THREADS, plain_numbers
from sdmkit.data.records.columns import role_of
from sdmkit.data.records.text_layout import SAMPLE_BYTES, Layout, rest_of_line
lazy from sdmkit.data.records.cutting import cut_columns

BLOCK_BYTES = 4 << 20
#: From this size, the time that `cutting` saves outweighs the import of its compiler.
CUTTING_BYTES = 256 << 20
#: What a row comes to take beyond its cells: mostly its point.
ROW_BYTES = 250


def read_text(stream: Any, size: int, layout: Layout, chosen: Sequence[int]) -> pa.Table:
    """The columns at ``chosen``, as text or, to spare memory, in a more compact form."""
    names = [layout.names[place] for place in chosen]
    cutter = _cutter(size, layout, chosen)

    def encode(columns: list[Any]) -> pa.Table:
        columns = [_strip_quotes(column) for column in columns] if layout.strip_quotes else columns
        pairs = zip(names, columns, strict=True)
        return pa.table([_compact(name, text, cutter is not None) for name, text in pairs], names)

    def parse(block: bytearray) -> pa.Table:
        cut = cutter(block, layout.separator, len(layout.names), chosen) if cutter else None
        return encode(cut or _parse(block, layout, chosen))

    tables = [encode([pa.array([], pa.string())] * len(chosen))]
    room = free_memory()
    try:
        for table in _ahead(parse, _blocks(stream, layout)):
            tables.append(table)
            room -= 2 * table.get_total_buffer_size() + ROW_BYTES * len(table)
            if room < 0:
                raise too_large(f"its first {sum(map(len, tables)):,} rows fill that")
    except _RaggedRowError as error:
        raise _ragged_row(error.args[0], sum(map(len, tables)), layout) from None
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise ValueError(
            f"Expected {layout.encoding} text, found other bytes ({error}). Pass the file's "
            'encoding, such as encoding="cp1252", or save it as UTF-8.'
        ) from error
    return stack(tables)


def stack(tables: list[pa.Table]) -> pa.Table:
    """Join blocks. A column that is numbers in some and text in others becomes text."""
    columns = []
    for parts in zip(*(table.columns for table in tables), strict=True):
        kinds = {part.type for part in parts}
        common = pa.string() if pa.string() in kinds else pa.float64()
        kind = kinds.pop() if len(kinds) == 1 else common
        chunks = [*part.chunks for part in parts]
        columns.append(
            pa.chunked_array([c if c.type == kind else c.cast(kind) for c in chunks], kind)
        )
    return pa.table(columns, tables[0].column_names)


def too_large(finding: str) -> MemoryError:
    return MemoryError(
        f"Expected a table that fits in the free memory, but {finding}. "
        "Split it by region or by group of species, or use a machine with more memory."
    )


class _RaggedRowError(Exception):
    """Carries a row with the wrong number of cells out of its block."""


def _compact(name: str, text: Any, large: bool) -> Any:
    role = role_of(name)
    if role in ("species", "presence", "origin"):
        return text.dictionary_encode()
    # What a number means can depend on the whole table, but not in a large GBIF download.
    if large and role in ("longitude", "latitude", "year", "uncertainty", "other"):
        return text if (numbers := plain_numbers(text)) is None else numbers
    return text


def _cutter(size: int, layout: Layout, chosen: Sequence[int]) -> Callable | None:
    if layout.quote or size < CUTTING_BYTES or len(layout.names) < max(2 * len(chosen), 2):
        return None
    return cut_columns


def _blocks(stream: Any, layout: Layout) -> Iterator[bytearray]:
    """The rows of data in UTF-8, in blocks that end where a row does."""
    if codecs.lookup(layout.encoding).name != "utf-8":
        recoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), layout.encoding, "utf-8")
        stream = io.BufferedReader(recoded)
    skip, quote = layout.skip, layout.quote.encode()
    while block := _whole_lines(stream, SAMPLE_BYTES if skip else BLOCK_BYTES):
        if skip:
            block = bytearray().join(re.split(rb"\r\n|\r|\n", block, maxsplit=skip)[skip:])
            skip = 0
        # A quoted cell may hold line ends. The limit is for a stray quote that nothing closes.
        quotes = block.count(quote) if quote else 0
        for _ in range(1000):
            if quotes % 2 == 0:
                break
            line = rest_of_line(stream)
            block += line
            quotes += line.count(quote)
        if layout.separator == " ":  # columns lined up with spaces
            block = bytearray(re.sub(rb"(?m)^ +| +(?= |\r|$)", b"", block))
        if block:
            yield block


def _whole_lines(stream: Any, size: int) -> bytearray:
    block = bytearray(size + size // 64)  # with room for the rest of the line, to spare a copy
    filled = stream.readinto(memoryview(block)[:size])
    block[filled:] = rest_of_line(stream)
    return block


def _ahead(parse: Callable, blocks: Iterator[bytearray]) -> Iterator[pa.Table]:
    """Parse on several threads. Unlike Arrow's own, they never read far ahead of the result."""
    threads = min(pa.cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future] = deque()
        for block in blocks:
            waiting.append(pool.submit(parse, block))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _parse(block: bytearray, layout: Layout, chosen: Sequence[int]) -> list[pa.ChunkedArray]:
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t\x1a`"{layout.separator}') or re.match(r"#\D", row.text):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(len(layout.names))]
    wanted = [places[place] for place in chosen]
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
        column_types=dict.fromkeys(wanted, pa.string()),
        include_columns=wanted,
        null_values=["", "NA"] if layout.bare_na_is_missing else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        columns = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting).columns
    except pa.ArrowInvalid:
        if ragged:
            raise _RaggedRowError(ragged[0]) from None
        raise
    if layout.quote and layout.quote.encode() in block:
        _refuse_swallowed_rows(columns, layout)
    return columns


def _strip_quotes(column: Any) -> Any:
    if not pc.any(pc.match_substring(column, '"')).as_py():
        return column
    return pc.replace_substring(
        pc.replace_substring_regex(column, r'^ *"(.*)" *$', r"\1"), '""', '"'
    )


def _refuse_swallowed_rows(columns: list[pa.ChunkedArray], layout: Layout) -> None:
    """A quote that opens a cell and never closes takes the next rows into that cell."""
    separator = re.escape(layout.separator)
    number = rf"(^|\n|{separator})-?\d+([.,]\d+)?{separator}"
    for cells in columns:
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
