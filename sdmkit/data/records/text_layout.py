"""Find how delimited text is laid out: its encoding, separator, quotes and header."""

import csv
import io
from collections import Counter
from collections.abc import Collection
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
MAX_LINE_BYTES = 16 << 20
SAMPLE_BYTES = 4 << 20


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
    fitting = {*match.could_be_from_charset for match in matches}
    return next((name for name in ENCODINGS if name in fitting), "utf_8")


def find_layout(stream: IO[bytes], expected: Collection[str], encoding: str | None) -> Layout:
    """The layout of a file, from its first lines."""
    lines, encoding = _first_lines(stream, encoding)
    records = _rejoin(lines)
    separator = _find_separator(records, expected)
    rows = _split(records, separator)
    place = find_header(rows, expected)
    header = records[place]
    skip = len(io.StringIO("".join(records[: place + 1]), newline="").readlines())
    # Tab-separated files are seldom quoted, and GBIF's hold stray quotes that would swallow rows.
    tabs = {line.count("\t") for line in lines[skip:] if line.strip()}
    gbif = "gbifID" in header
    unquoted = separator == "\t" and '"' not in header and (len(tabs) == 1 or gbif)
    data = [line.split("\t") for line in lines[skip:]] if unquoted else rows[place + 1 :]
    spaced = separator != " " and any(f'{separator} "' in record for record in records[place:])
    return Layout(
        names=column_names(_align(rows[place], data)),
        separator=separator,
        quote="" if unquoted else '"',
        skip=skip,
        encoding=encoding,
        bare_na_is_missing=header.startswith('"') and header.rstrip().endswith('"'),
        strip_quotes=not gbif and (spaced or unquoted),
    )


def _first_lines(stream: IO[bytes], encoding: str | None) -> tuple[list[str], str]:
    sample = stream.read(SAMPLE_BYTES) + rest_of_line(stream)
    if stream.read(1):
        sample += b"\0" * (len(sample) % 2)  # the other half of a UTF-16 line end
    encoding = encoding or guess_encoding(sample)
    try:
        text = io.TextIOWrapper(io.BytesIO(sample), encoding, "replace", newline="")
    except LookupError as error:
        raise ValueError(f'Expected an encoding such as "cp1252", found {encoding!r}.') from error
    lines = [line.removeprefix("\ufeff") for line in islice(text, HEADER_ROWS)]
    if lines and lines[0].count("\0") > 1:
        raise ValueError(
            "Expected a table, found binary data. If it is text, pass its encoding, such as "
            'encoding="utf-16-le".'
        )
    return lines, encoding


def _rejoin(lines: list[str]) -> list[str]:
    """Join the lines of a quoted cell. A quote that isn't closed within a few is a stray one."""
    odd = [line.count('"') % 2 for line in lines]
    records, start = [], 0
    while start < len(lines):
        closing = odd[start + 1 : start + 5] if odd[start] else []
        end = start + (closing.index(1) + 2 if 1 in closing else 1)
        records.append("".join(lines[start:end]))
        start = end
    return records


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [split_line(line, separator) for line in lines]


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell past the module's size limit, which is global and not ours to raise
        return line.split(separator)


def _find_separator(lines: list[str], expected: Collection[str]) -> str:
    """The separator under which a header is recognised, or else the first that splits most rows."""
    lines = [line for line in lines if line.strip("\t;,| \r\n")]
    splitting: list[str] = []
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


def rest_of_line(stream: IO[bytes]) -> bytes:
    rest = stream.readline(MAX_LINE_BYTES)
    if len(rest) == MAX_LINE_BYTES:
        raise ValueError(
            f"Expected lines of at most {MAX_LINE_BYTES >> 20} MB, found a longer one. "
            "This is probably not a table."
        )
    return rest
