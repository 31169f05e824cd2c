"""Read the occurrences of a Darwin Core archive, as its meta.xml describes them."""

import posixpath
from collections.abc import Collection
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sdmkit.data.records.delimited import File, open_bytes, read_columns
from sdmkit.data.records.text_layout import TextLayout, first_lines, split_rows
from sdmkit.data.records.text_table import ReadOptions, to_frame

type Column = pa.Array | pa.ChunkedArray

#: A real meta.xml has a line for each column. The XML parser itself limits entities.
MAX_META_BYTES = 4 << 20


def read_darwin_core(folder: File, options: ReadOptions) -> pd.DataFrame:
    """The occurrences. Where they extend sampling events, they take what they lack from these."""
    occurrences, events = _find_parts(folder)
    parts = [occurrences] if events is None else [occurrences, events]
    offered = [name for part in parts for name in [*_positions(part), *_defaults(part)]]
    wanted = options.wanted(list(dict.fromkeys(offered)))
    columns, links = _read_part(folder, occurrences, wanted)
    if events is not None:
        event_columns, event_ids = _read_part(folder, events, wanted)
        if links is None or event_ids is None:
            raise ValueError("Expected id and coreid in meta.xml, to join occurrences to the core.")
        event_rows = pc.index_in(links.cast(pa.string()), event_ids.cast(pa.string()))
        for name, column in event_columns.items():
            columns[name] = _filled(columns.get(name), column.take(event_rows))
    return to_frame(pa.table(columns), options, _separator(occurrences))


def _find_parts(folder: File) -> tuple[Element, Element | None]:
    """The occurrences, and the core that they extend if they are not the core themselves."""
    with open_bytes(folder / "meta.xml") as stream:
        content = stream.read(MAX_META_BYTES + 1)
    if len(content) > MAX_META_BYTES:
        raise ValueError(f"Expected a meta.xml of at most {MAX_META_BYTES >> 20} MB, found more.")
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ValueError(f"Expected XML in meta.xml ({error}). Download it again.") from error
    core = root.find("{*}core")
    for part in [*root.findall("{*}core"), *root.findall("{*}extension")]:
        if _last_word(part.get("rowType", "")) in ("Occurrence", "SimpleDarwinRecord"):
            return part, None if part is core else core
    raise ValueError(
        "Expected occurrences in the Darwin Core archive, found none in meta.xml. "
        "It may be a checklist."
    )


def _read_part(
    folder: File, part: Element, wanted: Collection[str]
) -> tuple[dict[str, Column], Column | None]:
    """The wanted columns of the core or of an extension, and the ids that link the two."""
    names = [(location.text or "").strip() for location in part.findall("{*}files/{*}location")]
    if not names:
        raise ValueError("Expected meta.xml to name the files of the archive, found none.")
    link = _link_position(part)
    terms = {position: term for term, position in _positions(part).items()}
    link_name = None if link is None else terms[link]
    read = {*wanted, link_name} if link_name else wanted
    files = [_file_inside(folder, name) for name in names]
    table = pa.concat_tables(read_columns(file, _layout(file, part, terms), read) for file in files)
    columns = {name: table[name] for name in table.column_names if name in wanted}
    for name, default in _defaults(part).items():
        if name in wanted:
            columns[name] = _filled(columns.get(name), pa.repeat(default, len(table)))
    return columns, table[link_name] if link_name else None


def _file_inside(folder: File, name: str) -> File:
    name = posixpath.normpath(name)
    if name.startswith(("/", "..")) or not (folder / name).is_file():
        raise ValueError(f"Expected {name!r} in the archive, as meta.xml says, found none.")
    return folder / name


def _layout(file: File, part: Element, terms: dict[int, str]) -> TextLayout:
    """Where meta.xml says nothing, the defaults are those of the Darwin Core text guide."""
    separator, quote = _separator(part), part.get("fieldsEnclosedBy", '"')
    with open_bytes(file) as stream:
        lines, encoding = first_lines(stream, part.get("encoding", "UTF-8"))
    skip = int(part.get("ignoreHeaderLines", 0))
    rows, _ = split_rows(lines[skip:] or lines, separator, quote)
    # The file may have more columns than meta.xml mentions.
    width, needed = len(rows[0]) if rows else 0, max(terms, default=0) + 1
    if width < needed:
        raise ValueError(
            f"Expected {needed:,} columns in {file.name!r}, as meta.xml says, found {width}. "
            "Download the archive again."
        )
    names = [terms.get(position, "") for position in range(width)]
    return TextLayout(names, separator, quote, skip, encoding)


def _positions(part: Element) -> dict[str, int]:
    """The column of each term. The column of links is called ``id`` unless it has a term."""
    fields = part.findall("{*}field[@index]")
    positions = {_last_word(field.get("term", "")): int(field.attrib["index"]) for field in fields}
    link = _link_position(part)
    return positions if link is None or link in positions.values() else positions | {"id": link}


def _link_position(part: Element) -> int | None:
    links = [*part.findall("{*}id"), *part.findall("{*}coreid")]
    return int(links[0].get("index", 0)) if links else None


def _defaults(part: Element) -> dict[str, str]:
    fields = [field for field in part.findall("{*}field") if field.get("default")]
    return {_last_word(field.get("term", "")): field.attrib["default"] for field in fields}


def _separator(part: Element) -> str:
    return part.get("fieldsTerminatedBy", ",").replace("\\t", "\t")


def _filled(column: Column | None, fallback: Column) -> Column:
    if column is None:
        return fallback
    return pc.coalesce(column.cast(pa.string()), fallback.cast(pa.string()))


def _last_word(address: str) -> str:
    return address.rstrip("/").replace("#", "/").rpartition("/")[2]
