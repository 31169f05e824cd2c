"""One reader for every kind of table that people bring."""

import errno
import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names
from sdmkit.core.types import FilePath
from sdmkit.data.records import formats
from sdmkit.data.records.columns import role_of
from sdmkit.data.records.darwin_core import read_darwin_core
from sdmkit.data.records.delimited import read_delimited
from sdmkit.data.records.parquet import (
    FEATHER_SUFFIXES,
    PARQUET_SUFFIXES,
    is_parquet,
    read_arrow,
    read_zipped_parquet,
)
from sdmkit.data.records.text_table import ReadOptions
from sdmkit.data.records.values import tidy_name

#: A table or the path of its file. Tables of Arrow and Polars are accepted too.
type TableSource = pd.DataFrame | pd.Series | Mapping | FilePath

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml", ".gdb", ".dbf")
#: Real tables shrink about tenfold in a zip file. The limit applies above 100 MB.
MAX_EXPANSION = 500
_DAMAGE = (zipfile.BadZipFile, OSError, zlib.error, lzma.LZMAError, EOFError)
_TOTAL = re.compile(r"\s*(grand total|totals?|sum|summe|gesamt)\s*:?\s*", re.IGNORECASE)


def read_table(
    source: TableSource,
    *,
    choose: Callable[[list[str]], Collection[str]] | None = None,
    expected: Collection[object] = (),
    text: Collection[object] = (),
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
        The encoding of a text file. UTF-8, UTF-16 and Windows-1252 are recognised without it.
    layer
        The sheet, layer or zipped file to read, where there are several.
    """
    if not isinstance(source, str | os.PathLike):
        return _as_frame(source)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "No such table", str(path))
    text_names = [name for name in text if isinstance(name, str)]
    header_names = [name for name in [*expected, *text] if isinstance(name, str)]
    options = ReadOptions(choose, header_names, text_names, encoding, layer)
    with naming(source):
        try:
            table = _read_file(path, options)
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # the system's own, such as a lack of permission
                raise
            raise ValueError(
                f"Expected a whole file, found a damaged one ({error}). Download or save it again."
            ) from error
    return _without_padding(_with_tidy_names(table))


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | os.PathLike) or str(error).startswith(f"{source}: "):
            raise
        raise ValueError(f"{source}: {error}") from error.__cause__


def _as_frame(source: object) -> pd.DataFrame:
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
    return _with_tidy_names(source)


def _with_tidy_names(table: pd.DataFrame) -> pd.DataFrame:
    index_names = [name for name in table.index.names if name and name not in table.columns]
    if any(role_of(name) for name in index_names):
        table = table.reset_index()
    tidied = {name: tidy_name(name) for name in table.columns if isinstance(name, str)}
    # R files give NumPy's subclass of str.
    unchanged = all(type(old) is str and old == new for old, new in tidied.items())
    return table if unchanged else table.rename(columns=tidied)


def _read_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError("Expected a table, found an empty file. Its export may have failed.")
    if path.name == "meta.xml":
        return read_darwin_core(path.parent, options)
    if (path / "meta.xml").is_file():
        return read_darwin_core(path, options)
    if suffix in VECTOR_SUFFIXES:
        return formats.read_vector(str(path), options.layer)
    if suffix in (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES) or is_parquet(path):
        return read_arrow(path, options)
    if path.is_dir():
        names = sorted(table.name for table in path.glob("*.parquet") if table.is_dir())
        if not names:
            raise ValueError(
                "Expected a file, or a folder with a Darwin Core archive or a Parquet download, "
                "found a folder with no meta.xml and no occurrence.parquet."
            )
        return read_arrow(path / formats.choose_layer(names, options.layer, "table"), options)
    if zipfile.is_zipfile(path):  # as an Excel workbook is too
        _require_usual_expansion(path)
    if suffix in (".xlsx", ".xlsm", ".xls"):
        return formats.read_excel(path, options)
    if suffix in (".ods", ".numbers", ".xlsb"):
        raise ValueError(f"Expected .xlsx or .csv, found {suffix}. Save the sheet as one of those.")
    if suffix in (".rds", ".rda", ".rdata"):
        return formats.read_r(path, options.layer)
    if suffix == ".zip" or zipfile.is_zipfile(path):
        return _read_zip(path, options)
    return read_delimited(path, options)


def _require_usual_expansion(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > max(MAX_EXPANSION * path.stat().st_size, 100 << 20):
        raise ValueError(
            f"Expected a zip file to expand at most {MAX_EXPANSION}-fold, found one that becomes "
            f"{size / 1e6:,.0f} MB. If you trust the file, unzip it or save it as CSV first."
        )


def _read_zip(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table is read from inside the zip file, and nothing is unpacked to disk."""
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
        members = [member for member in members if not member.name.startswith(".")]
        metas = [member for member in members if member.name == "meta.xml"]
        if metas and options.layer is None:
            folder = str(metas[0]).removesuffix("meta.xml")
            return read_darwin_core(zipfile.Path(archive, folder), options)
        suffixes = (*TEXT_SUFFIXES, ".shp", ".gpkg")
        tables = [str(member) for member in members if member.suffix.lower() in suffixes]
        # A folder called occurrence.parquet is one table.
        nested = [path for member in members for path in (member, *member.parents)]
        parquet = {path for path in nested if path.suffix.lower() in PARQUET_SUFFIXES}
        tables += sorted(str(path) for path in parquet if parquet.isdisjoint(path.parents))
        if options.layer is None:  # beside a table, a .txt file is a read-me
            tables = [name for name in tables if not name.lower().endswith(".txt")] or tables
        name = formats.choose_layer(tables, options.layer, "table in the zip file")
        if name.lower().endswith(PARQUET_SUFFIXES):
            return read_zipped_parquet(archive, name, options)
        if name.lower().endswith(TEXT_SUFFIXES):
            return read_delimited(zipfile.Path(archive, name), options)
    return formats.read_vector(f"/vsizip/{{{path.resolve()}}}/{name}", None)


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
    nameless = [name for name in table.columns if str(name).startswith("Unnamed: ")]
    table = table.drop(columns=[name for name in nameless if table[name].isna().all(axis=None)])
    last_row = table.iloc[-1].dropna() if len(table) > 1 else []
    labels = [cell for cell in last_row if isinstance(cell, str) and _TOTAL.fullmatch(cell)]
    if labels:
        warnings.warn(f"The last row, {list_names(labels)}, is left out as a total.", stacklevel=4)
        return table.iloc[:-1]
    return table
