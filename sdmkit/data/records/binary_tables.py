"""Tables in Excel, Parquet, R and GIS files. Each library is imported only when needed."""

import io
import struct
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import geopandas
lazy import openpyxl
lazy import pyarrow.dataset
lazy import pyogrio
lazy import rdata
lazy import xlrd

from sdmkit.core.names import list_names
from sdmkit.data.records.cells import tidy_name
from sdmkit.data.records.headers import (
    HEADER_ROWS,
    column_names,
    count_filled,
    find_header,
    recognised_header,
)
from sdmkit.data.records.text_tables import Request, refuse_expansion


def pick(names: Sequence[str], layer: str | None, kind: str) -> str:
    """The one of ``names`` that ``layer`` names, or the only one."""
    found = [name for name in names if layer in (None, name)]
    if len(found) != 1:
        wanted = f"one {kind}" if layer is None else f"a {kind} called {layer!r}"
        remedy = " Choose one with layer=." if names else ""
        raise ValueError(f"Expected {wanted}, found {list_names(names) or 'none'}.{remedy}")
    return found[0]


def read_excel(path: Path, request: Request, layer: str | None) -> pd.DataFrame:
    """The sheet that has coordinates. Cells go through text, as a column may mix types."""
    with path.open("rb") as stream, warnings.catch_warnings():
        # It warns of styles that it leaves out.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        sheets = _sheets(stream) if zipfile.is_zipfile(path) else _old_sheets(stream)
        tops = {name: list(islice(rows, HEADER_ROWS)) for name, rows in sheets.items()}
        filled = [name for name, top in tops.items() if any(map(count_filled, top))]
        located = [n for n in filled if recognised_header(tops[n], request.expected) is not None]
        name = pick(filled if layer else located or filled, layer, "sheet with a table")
        rows = chain(tops[name][find_header(tops[name], request.expected) :], sheets[name])
        header = next(rows)
        # Cells to the right of the header are notes, and could make the table enormous.
        columns = list(zip_longest(header, *(row[: len(header)] for row in rows if len(row))))
    text = [pa.array([_cell_text(cell) for cell in column[1:]], pa.string()) for column in columns]
    table = pa.table(text, names=column_names([column[0] for column in columns]))
    # Stored numbers always come with a point, whatever mark the typed ones have.
    return request.to_frame(table, ",")


def _sheets(stream: IO[bytes]) -> dict[str, Iterator[Sequence[Any]]]:
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError("Expected an Excel workbook, found another kind of zip file.")
        for member in archive.infolist():
            refuse_expansion(member)
    sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs store a wrong size
    return {sheet.title: sheet.values for sheet in sheets}


def _old_sheets(stream: IO[bytes]) -> dict[str, Iterator[Sequence[Any]]]:
    try:
        book = xlrd.open_workbook(file_contents=stream.read(), logfile=io.StringIO())
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, IndexError, struct.error) as error:
        raise ValueError(
            "Expected an Excel workbook, found a damaged file, one with a password, or text. "
            "Save it again as .xlsx or .csv."
        ) from error
    return {
        sheet.name: ([_old_value(cell, book.datemode) for cell in row] for row in sheet)
        for sheet in book
    }


def _old_value(cell: Any, datemode: int) -> Any:
    """The format has one type for dates, truth values and all numbers."""
    if cell.ctype == xlrd.XL_CELL_DATE:
        return xlrd.xldate_as_datetime(cell.value, datemode)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    return tidy_name(cell.value)


def _cell_text(cell: Any) -> str | None:
    return None if cell in (None, "") else str(cell)


def read_arrow(path: Path, request: Request) -> pd.DataFrame:
    """Parquet or Feather, with or without geometry."""
    kind = "feather" if path.suffix.lower() in (".feather", ".arrow") else "parquet"
    try:
        dataset = pyarrow.dataset.dataset(path, format=kind)
    except pa.ArrowInvalid as error:
        raise ValueError(f"Expected a whole {kind} file, found a damaged or other one.") from error
    names = dataset.schema.names
    columns = [names[place] for place in request.chosen(names)]
    if b"geo" in (dataset.schema.metadata or {}):
        return getattr(geopandas, f"read_{kind}")(path)
    return dataset.to_table(columns).to_pandas(ignore_metadata=True)


def read_vector(path: str, layer: str | None) -> pd.DataFrame:
    """A layer of a GeoPackage, a shapefile or the like."""
    try:
        layers = pyogrio.list_layers(path)
        points = [name for name, kind in layers if "Point" in (kind or "")]
        names = points if points and layer is None else [name for name, _ in layers]
        return pyogrio.read_dataframe(path, layer=pick(names, layer, "layer"))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(f"Expected a GIS file that GDAL can read: {error}") from error


def read_r(path: Path, layer: str | None = None) -> pd.DataFrame:
    """A data frame, tibble, sf object or matrix that R saved. No R code runs."""
    classes: dict[Any, Any] = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    classes |= {"sfc": _r_points, "Date": _r_dates, "POSIXct": _r_dates}
    try:
        with warnings.catch_warnings():
            # It warns of each class that it reads as its parent, such as a tibble.
            warnings.filterwarnings("ignore", category=UserWarning, module="rdata")
            parsed = rdata.parser.parse_file(path)
            found = rdata.conversion.convert(parsed, classes, default_encoding="utf-8")
    except (NotImplementedError, IndexError, KeyError, TypeError, AssertionError) as error:
        raise ValueError(f"Expected a data frame saved by R, found none ({error!r}).") from error
    if isinstance(found, dict):
        frames = {str(name): item for name, item in found.items() if isinstance(item, pd.DataFrame)}
        found = frames[pick(list(frames), layer, "data frame")]
    if getattr(found, "ndim", 0) != 2:
        raise ValueError("Expected a data frame saved by R, found another kind of object.")
    frame = found.to_pandas() if hasattr(found, "to_pandas") else pd.DataFrame(found)
    return frame.reset_index(drop=True)


def _r_dates(times: Any, attrs: Any) -> Any:
    unit = "D" if "Date" in attrs["class"] else "s"
    return pd.to_datetime(np.ma.filled(times.astype(float), np.nan), unit=unit)


def _r_points(points: Any, attrs: Any) -> Any:
    if "sfc_POINT" not in attrs["class"]:
        raise ValueError(f"Expected points, found {attrs['class'][0]}. Use sf::st_centroid first.")
    x, y = np.array([point[:2] for point in points], float).reshape(-1, 2).T
    wkt = attrs["crs"].get("wkt", [None])[0]
    return geopandas.points_from_xy(x, y, crs=None if wkt is None else str(wkt))
