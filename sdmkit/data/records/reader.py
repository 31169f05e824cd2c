"""One reader for every kind of table that people bring."""

import errno
import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names
from sdmkit.data.records import binary_tables
from sdmkit.data.records.cells import tidy_name
from sdmkit.data.records.columns import role_of
from sdmkit.data.records.text_tables import Request, read_darwin_core, read_delimited

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml", ".gdb", ".dbf")
_DAMAGE = (zipfile.BadZipFile, OSError, zlib.error, lzma.LZMAError, EOFError)
_TOTAL = re.compile(r"\s*(grand total|totals?|sum|summe|gesamt)\s*:?\s*", re.IGNORECASE)


def read_table(
    source: Any,
    *,
    choose: Callable[[list[str]], Collection[str]] | None = None,
    expected: Collection[Any] = (),
    text: Collection[Any] = (),
    encoding: str | None = None,
    layer: str | None = None,
) -> pd.DataFrame:
    """A table from a file or a data frame, with tidy column names and numbers as numbers.

    Parameters
    ----------
    source
        A data frame, or the path of delimited text (plain, compressed or zipped), a Darwin Core
        archive, or an Excel, Parquet, Feather, ``.rds``, GeoPackage, shapefile or GeoJSON file.
        A file with geometry gives a GeoDataFrame.
    choose
        Given a file's column names, returns those needed, so that the others can be skipped.
    expected
        Names that the header is known to hold, to tell it from the notes above it.
    text
        Columns that stay text even if they hold only digits, as species and site ids always do.
    encoding
        Of a text file that is in none of UTF-8, UTF-16 and Windows-1252.
    layer
        The sheet, layer or zipped file to read, where there are several.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "No such table", str(path))
    text = [name for name in text if isinstance(name, str)]
    expected = [name for name in expected if isinstance(name, str)]
    with naming(source):
        try:
            table = _read_file(path, Request(choose, [*expected, *text], text, encoding), layer)
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the system's own, such as a lack of permission
                raise
            raise ValueError(
                f"Expected a whole file, found a damaged one ({error}). Download or save it again."
            ) from error
    return _without_padding(_from_memory(table))


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put the file's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | os.PathLike) or str(error).startswith(f"{source}: "):
            raise
        raise ValueError(f"{source}: {error}") from error.__cause__


def _from_memory(source: Any) -> pd.DataFrame:
    if hasattr(source, "to_pandas"):  # Arrow and Polars
        source = source.to_pandas()
    if isinstance(source, pd.Series) and source.dtype.name == "geometry":
        source = source.to_frame("geometry")
    if isinstance(source, dict):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise ValueError(
            f"Expected a data frame or the path of a table, found {type(source).__name__}. "
            'Wrap an array as pandas.DataFrame(array, columns=["x", "y"]).'
        )
    if any(name and role_of(name) and name not in source.columns for name in source.index.names):
        source = source.reset_index()
    tidy = {name: tidy_name(name) for name in source.columns if isinstance(name, str)}
    same = all(type(old) is str and old == new for old, new in tidy.items())
    return source if same else source.rename(columns=tidy)


def _read_file(path: Path, request: Request, layer: str | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError("Expected a table, found an empty file. Its export may have failed.")
    if path.name == "meta.xml":
        return read_darwin_core(path.parent, request)
    if (path / "meta.xml").is_file():
        return read_darwin_core(path, request)
    if suffix in VECTOR_SUFFIXES:
        return binary_tables.read_vector(str(path), layer)
    if suffix in (".parquet", ".geoparquet", ".pq", ".feather", ".arrow"):
        return binary_tables.read_arrow(path, request)
    if path.is_dir():
        raise ValueError(
            "Expected a file or a Darwin Core archive, found a folder with no meta.xml."
        )
    if suffix in (".xlsx", ".xlsm", ".xls"):
        return binary_tables.read_excel(path, request, layer)
    if suffix in (".ods", ".numbers", ".xlsb"):
        raise ValueError(f"Expected .xlsx or .csv, found {suffix}. Save the sheet as one of those.")
    if suffix in (".rds", ".rda", ".rdata"):
        return binary_tables.read_r(path, layer)
    if suffix == ".zip" or zipfile.is_zipfile(path):
        return _read_zip(path, request, layer)
    return read_delimited(path, request)


def _read_zip(path: Path, request: Request, layer: str | None) -> pd.DataFrame:
    """Members are read where they lie: nothing is ever unpacked."""
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
        members = [member for member in members if not member.name.startswith(".")]
        metas = [member for member in members if member.name == "meta.xml"]
        if metas and layer is None:
            folder = str(metas[0]).removesuffix("meta.xml")
            return read_darwin_core(zipfile.Path(archive, folder), request)
        tables = [str(m) for m in members if m.suffix.lower() in (*TEXT_SUFFIXES, ".shp", ".gpkg")]
        if layer is None:  # beside a table, a .txt file is a read-me
            tables = [name for name in tables if not name.lower().endswith(".txt")] or tables
        name = binary_tables.pick(tables, layer, "table in the zip file")
        if name.lower().endswith(TEXT_SUFFIXES):
            return read_delimited(zipfile.Path(archive, name), request)
    return binary_tables.read_vector(f"/vsizip/{{{path.resolve()}}}/{name}", None)


def _without_padding(table: pd.DataFrame) -> pd.DataFrame:
    """Drop what a spreadsheet leaves around a table: empty rows and columns, and a total."""
    empty = np.ones(len(table), bool)
    for _, column in table.items():
        if not empty.any():
            break
        blank = column.isna()
        if column.dtype.kind == "O" and column.dtype.name != "geometry":
            blank |= column.isin(["", " "])
        empty &= blank.to_numpy()
    if empty.any():
        table = table[~empty].reset_index(drop=True)
    spare = [n for n, c in table.items() if str(n).startswith("Unnamed: ") and c.isna().all()]
    table = table.drop(columns=spare)
    last = table.iloc[-1].dropna() if len(table) > 1 else []
    if labels := [cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(cell)]:
        warnings.warn(f"The last row, {list_names(labels)}, is left out as a total.", stacklevel=4)
        return table.iloc[:-1]
    return table
