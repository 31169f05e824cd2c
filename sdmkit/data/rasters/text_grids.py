"""Opening grids that are stored as text, in which GDAL would read any word as 0."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import rasterio
from rasterio.io import DatasetReader

from sdmkit.data.rasters.sources import Source

TEXT_DRIVERS = ("AAIGrid", "GRASSASCIIGrid", "GSAG", "XYZ")

#: NaN and infinity as C, Windows, Java and NumPy print them, and the null of GRASS.
_NAN = rb"[-+]?(?:[qs]?nan[qs]?(?:\(\w*\))?|inf(?:inity)?|1\.\#[a-z]+\d*)|null|\*|--"
_NAN_CELL = re.compile(rb"(?<![^\s,;])(?:%b)(?![^\s,;])" % _NAN, re.IGNORECASE)
#: Lines that start with a keyword. NA and the spellings of NaN start a row of cells.
_HEADER = re.compile(rb'(?:\s*(?!(?:%b|n/?a|none)\s)[a-z"\xef][^\r\n]*)*' % _NAN, re.IGNORECASE)
_NODATA_WORD = re.compile(rb"(?<=nodata_value)\s+[a-z#?]\S*", re.IGNORECASE)
_WORD = re.compile(rb"(?<![^\s,;])(?![-+]?\.?\d[-+.\deE]*(?![^\s,;\0\x1a]))[^\s,;\0\x1a]+")
_IN_NUMBERS = b"0123456789+-.,;eE \t\r\n\0\x1a"
_LONE_SIGNS = (b"- ", b"-\n", b"-\r", b" . ", b" .\n", b"\n. ")


def open_text_grid(source: Source, path: str, driver: str) -> DatasetReader:
    """The grid at GDAL's ``path``, with a missing value for each spelling of NaN."""
    if path.startswith("/vsi") and not (source.member or source.is_url):
        return rasterio.open(path, driver=driver)  # only GDAL can read such a path
    with _open_bytes(source) as file:
        if _has_only_numbers(file):
            return rasterio.open(path, driver=driver)
        file.seek(0)
        # GDAL reads this number in every format, and a value so large is missing.
        text = _NAN_CELL.sub(b"1.0e30", file.read())
    header = _header_length(text)
    if word := _NODATA_WORD.search(text, 0, header) or _WORD.search(text, header):
        found = word[0].strip()[:20].decode(errors="replace")
        raise ValueError(
            f"Expected numbers in {source}, found {found}, which GDAL would read as 0. Replace it "
            "with -9999, in the header too, or save the grid with terra::writeRaster."
        )
    return rasterio.open(io.BytesIO(text), driver=driver, DATATYPE="Float64")


@contextmanager
def _open_bytes(source: Source) -> Iterator[IO[bytes]]:
    if source.member:
        with zipfile.ZipFile(source.path) as archive, archive.open(source.member) as file:
            yield file
    else:
        with Path(source.local_path()).open("rb") as file:
            yield file


def _has_only_numbers(file: IO[bytes]) -> bool:
    start = file.read(4096)
    if _NAN_CELL.search(start) or _NODATA_WORD.search(start):
        return False
    file.seek(_header_length(start))
    pieces = iter(partial(file.read, 2**20), b"")
    return not any(
        piece.translate(None, _IN_NUMBERS) or any(sign in piece for sign in _LONE_SIGNS)
        for piece in pieces
    )


def _header_length(text: bytes) -> int:
    header = _HEADER.match(text)
    return header.end() if header else 0
