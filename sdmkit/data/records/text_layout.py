"""Find how delimited text is laid out: its encoding, separator, quotes and header."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO

import charset_normalizer

from sdmkit.data.records.headers import (
    HEADER_ROWS,
    column_names,
    count_filled,
    find_header,
    recognised_header,
)

#: In order of preference. A free guess takes small Western files for Big5 or Icelandic.
ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252")
SAMPLE_BYTES = 4 << 20
MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class TextLayout:
    """How a file is laid out. ``skip`` counts the lines above the first row of data."""

    names: list[str]
    separator: str
    quote: str
    skip: int
    encoding: str
    #: R quotes all text, so there a bare NA is missing while "NA" is a name.
    bare_na_is_missing: bool = False
    #: Whether to remove quotes that the parser leaves around a cell.
    strip_quotes: bool = False


def guess_encoding(sample: bytes) -> str:
    """The first of `ENCODINGS` that decodes ``sample``."""
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(ENCODINGS), threshold=1.0, preemptive_behaviour=False
    )
    fitting = {*match.could_be_from_charset for match in matches}
    return next((name for name in ENCODINGS if name in fitting), "utf_8")


def first_lines(stream: IO[bytes], encoding: str | None) -> tuple[list[str], str]:
    """The lines among which the header is looked for, and the file's encoding."""
    sample = stream.read(SAMPLE_BYTES)
    if stream.read(1):
        while sample and sample[-1] > 0x7F:  # half a character would rule out UTF-8
            sample = sample[:-4]
    encoding = encoding or guess_encoding(sample)
    try:
        text = sample.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError as error:
        raise ValueError(f'Expected an encoding such as "cp1252", found {encoding!r}.') from error
    lines = list(islice(io.StringIO(text, newline=""), HEADER_ROWS))
    if any(line.count(separator) >= MAX_COLUMNS for line in lines for separator in "\t;,|"):
        raise ValueError(f"Expected at most {MAX_COLUMNS:,} columns, found more. Use a long table.")
    if lines and lines[0].count("\0") > 1:
        raise ValueError(
            "Expected a table, found binary data. If it is text, pass its encoding, such as "
            'encoding="utf-16-le".'
        )
    return lines, encoding


def find_layout(lines: list[str], encoding: str, expected: Collection[str]) -> TextLayout:
    """The layout of a file that starts with ``lines``. Its header holds the ``expected`` names."""
    separator = _find_separator(lines, expected)
    rows, last_lines = split_rows(lines, separator)
    header_row = find_header(rows, expected)
    start, skip = [0, *last_lines][header_row], last_lines[header_row]
    header, body = "".join(lines[start:skip]).rstrip(), lines[skip:]
    if not body and not lines[-1].endswith(("\n", "\r")):
        raise ValueError("Expected a table, found a header and no rows.")

    # Tab-separated files are seldom quoted, and GBIF's hold stray quotes that would swallow rows.
    from_gbif = "gbifID" in header
    even_tabs = len({line.count("\t") for line in body if line.strip()}) == 1
    unquoted = separator == "\t" and '"' not in header and (even_tabs or from_gbif)
    quote = "" if unquoted else '"'
    space_before_quotes = separator != " " and f'{separator} "' in "".join(lines[start:])
    body_rows, _ = split_rows(body, separator, quote)
    return TextLayout(
        names=column_names(_as_wide_as(body_rows, rows[header_row])),
        separator=separator,
        quote=quote,
        skip=skip,
        encoding=encoding,
        bare_na_is_missing=header.startswith('"') and header.endswith('"'),
        strip_quotes=not from_gbif and (space_before_quotes or unquoted),
    )


def split_rows(
    lines: list[str], separator: str, quote: str = '"'
) -> tuple[list[list[str]], list[int]]:
    """The cells of each row, and the number of the line on which the row ends."""
    reader = csv.reader(lines, delimiter=separator, quotechar=quote or None, skipinitialspace=True)
    rows, last_lines = [], []
    with suppress(csv.Error):  # a wrong separator or a stray quote can make a cell too long
        for row in reader:
            rows.append(row)
            last_lines.append(reader.line_num)
    return rows, last_lines


def _find_separator(lines: list[str], expected: Collection[str]) -> str:
    """The separator under which a header is recognised, or else the first that splits most rows."""
    lines = [line for line in lines if line.strip("\t;,| \r\n")]
    splitting: list[str] = []
    for separator in "\t;,| ":
        if separator == " " and splitting:
            break
        rows, _ = split_rows(lines, separator)
        if recognised_header(rows, expected) is not None:
            return separator
        if _usual_width(rows) > 1:
            splitting.append(separator)
    return splitting[0] if splitting else ","


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if count_filled(row))
    return max(widths, key=lambda width: widths[width], default=0)


def _as_wide_as(rows: list[list[str]], header: list[str]) -> list[str]:
    """The header, fitted to rows that end in a separator or that start with R's row names."""
    width = _usual_width(rows) or len(header)
    rows = [row for row in rows if len(row) == width]
    if len(header) >= width:
        return header if count_filled(header[width:]) else header[:width]
    if not any(count_filled(row[len(header) :]) for row in rows):
        return header + [""] * (width - len(header))
    has_row_names = width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)
    return ["", *header] if has_row_names else header
