"""Tables of text wherever they lie: plain, compressed, zipped or in a Darwin Core archive."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sdmkit.core.memory import free_memory
from sdmkit.data.records import darwin_core, delimited, text_layout
from sdmkit.data.records.cells import infer_numbers
from sdmkit.data.records.columns import name_key, role_of
from sdmkit.data.records.text_layout import Layout

#: Real tables shrink about tenfold in a zip file. Deflate's own limit is near 1,000.
MAX_EXPANSION = 500
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

#: What Cyrillic, Greek, Asian, Polish, Czech and old Mac names turn into as Windows-1252.
_GARBLED = re.compile(
    r"[^\0-\x7f\xa0×]{3}|ƒ|[£¥³¹¼¾¿±¶][a-z]|[a-z][¹³ŠŽŸ]|ì[a-z]|[øè][áíý]|[øèù].*[ýšž]"
)

_UNITS = r"[(\[]?(° ?[ensw]?|(decimal )?deg(rees)?(_east|_north)?|dd|wgs ?84|k?m|met(er|re)s)[)\]]?"

type File = Path | zipfile.Path


@dataclass(frozen=True)
class Request:
    """What the caller of `read_table` has asked for."""

    choose: Callable[[list[str]], Collection[str]] | None
    expected: Collection[str]
    text: Collection[str]
    encoding: str | None

    def chosen(self, names: list[str]) -> list[int]:
        wanted = set(names if self.choose is None else self.choose(names))
        return [place for place, name in enumerate(names) if name in wanted]

    def to_frame(self, table: pa.Table, separator: str) -> pd.DataFrame:
        """A frame in which names and ids stay text and other columns of numbers are numbers."""
        table = _without_headings(table)
        text = {name_key(name) for name in self.text}
        untyped = [
            field.name
            for field in table.schema
            if field.type == pa.string()
            and role_of(field.name) not in ("species", "site")
            and name_key(field.name) not in text
        ]
        return infer_numbers(table, untyped, separator).to_pandas(split_blocks=True)


def _without_headings(table: pa.Table) -> pa.Table:
    """Drop a row of units under the header, and the headers of files that were joined."""
    marks = [
        pc.match_substring_regex(column, rf"^\s*({_UNITS}|\Q{name}\E)\s*$", ignore_case=True)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if role_of(name) in ("longitude", "latitude", "x", "y") and column.type == pa.string()
    ]
    if len(marks) < 2 or not pc.any(headings := pc.and_(*marks[:2]).fill_null(False)).as_py():
        return table
    return table.filter(pc.invert(headings))


def read_delimited(file: File, request: Request) -> pd.DataFrame:
    """A CSV, TSV or the like."""
    with _open(file) as stream:
        layout = text_layout.find_layout(stream, request.expected, request.encoding)
    table = request.to_frame(_read(file, layout, request.chosen(layout.names)), layout.separator)
    if request.encoding is None and layout.encoding == "cp1252":
        _refuse_garbled_names(table, request.text)
    return table


def _refuse_garbled_names(table: pd.DataFrame, named: Collection[str]) -> None:
    """Any bytes pass for Windows-1252, and a few names are too little to guess another from."""
    for label, column in table.items():
        if role_of(label) == "species" or label in named:
            names = column.dropna().unique().tolist()
        else:  # a wide table of surveys has its species in the header
            names = [label] if column.dtype.kind in "iuf" and column.max() == 1 else []
        if garbled := [name for name in names if _GARBLED.search(str(name))]:
            raise ValueError(
                f"Expected UTF-8 or Windows-1252 text, found the garbled name {garbled[0]!r}. Save "
                'the file as UTF-8, or pass encoding= "cp1250" (Central European), "cp1251" '
                '(Cyrillic), "cp932" (Japanese) or the like, or "cp1252" if the name is right.'
            )


def read_darwin_core(folder: File, request: Request) -> pd.DataFrame:
    """The occurrences of an archive. Those of sampling events take what they lack from these."""
    with _open(folder / "meta.xml") as stream:
        occurrences, core = darwin_core.occurrence_parts(
            stream.read(darwin_core.MAX_META_BYTES + 1)
        )
    parts = [occurrences] if core is None else [occurrences, core]
    offered = [name for part in parts for name in [*part.layout.names, *part.defaults]]
    wanted = [offered[place] for place in request.chosen(offered)]
    columns, links = _read_part(folder, occurrences, wanted, core is not None)
    if core is not None:
        shared, ids = _read_part(folder, core, wanted, True)
        rows = pc.index_in(links.cast(pa.string()), ids.cast(pa.string()))
        for name, column in shared.items():
            columns[name] = _fill(columns.get(name), column.take(rows))
    return request.to_frame(pa.table(columns), occurrences.layout.separator)


def _read_part(
    folder: File, part: darwin_core.Part, wanted: Collection[str], linked: bool
) -> tuple[dict[str, Any], Any]:
    """The wanted columns of a part, by name, and its column of links if ``linked``."""
    names = part.layout.names
    if linked and part.link is None:
        raise ValueError("Expected id and coreid in meta.xml, to join occurrences to the core.")
    places = {name: names.index(name) for name in wanted if name in names}
    chosen = sorted({*places.values(), part.link or 0})
    files = [folder / name for name in part.files]
    if outside := [
        n for n in part.files if n.startswith(("/", "..")) or not (folder / n).is_file()
    ]:
        raise ValueError(f"Expected {outside[0]!r} in the archive, as meta.xml says, found none.")
    table = delimited.stack([_read(file, _widened(file, part.layout), chosen) for file in files])
    columns = {name: table.column(chosen.index(place)) for name, place in places.items()}
    for name in part.defaults.keys() & set(wanted):
        columns[name] = _fill(columns.get(name), pa.repeat(part.defaults[name], len(table)))
    return columns, table.column(chosen.index(part.link or 0))


def _fill(column: Any, fallback: Any) -> Any:
    if column is None:
        return fallback
    return pc.coalesce(column.cast(pa.string()), fallback.cast(pa.string()))


def _widened(file: File, layout: Layout) -> Layout:
    """A file may have further columns, which meta.xml doesn't mention."""
    with _open(file) as stream:
        line = stream.readline(text_layout.MAX_LINE_BYTES).decode(layout.encoding, "replace")
    cells = (
        text_layout.split_line(line, layout.separator)
        if layout.quote
        else line.split(layout.separator)
    )
    return replace(layout, names=layout.names + [""] * (len(cells) - len(layout.names)))


def _read(file: File, layout: Layout, chosen: list[int]) -> pa.Table:
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    _refuse_if_too_large(file, size, chosen)
    with _open(file) as stream:
        return delimited.read_text(stream, size, layout, chosen)


def _refuse_if_too_large(file: File, size: int, chosen: list[int]) -> None:
    """Estimate the memory from the size of the file and the length of its first lines."""
    with _open(file) as stream:
        sample = np.frombuffer(stream.read(1 << 20), np.uint8)
    rows = size * np.count_nonzero(sample == ord("\n")) // max(len(sample), 1)
    needed = rows * (delimited.ROW_BYTES + 8 * len(chosen))
    if needed > (free := free_memory()):
        raise delimited.too_large(
            f"about {rows:,} rows need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
        )


def _open(file: File) -> IO[bytes]:
    if isinstance(file, Path):
        return _OPENERS.get(file.suffix.lower(), partial(open, mode="rb"))(file)
    member = file.root.getinfo(file.at)
    refuse_expansion(member)
    if member.flag_bits & 1:
        raise ValueError("Expected an open zip file, found one with a password. Unzip it first.")
    return file.root.open(member)


def refuse_expansion(member: zipfile.ZipInfo) -> None:
    """Raise for a large member of a zip file that expands as no real data do."""
    if member.file_size > max(MAX_EXPANSION * member.compress_size, 100 << 20):
        raise ValueError(
            f"Expected {member.filename!r} to expand at most {MAX_EXPANSION}-fold, found "
            f"{member.compress_size:,} bytes that become {member.file_size:,}. "
            "If you trust the file, unzip it first."
        )
