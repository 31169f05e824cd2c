"""Tables in Excel, R and GIS files. Each library is imported only when it is needed."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import geopandas
lazy import pyogrio
lazy import python_calamine
lazy import rdata

from sdmkit.core.memory import free_memory
from sdmkit.core.names import list_names
from sdmkit.data.records.headers import (
    HEADER_ROWS,
    Rows,
    column_names,
    find_header,
    recognised_header,
)
from sdmkit.data.records.text_table import ReadOptions, to_frame
from sdmkit.data.records.values import tidy_name

#: The memory that a cell of a workbook needs while it is read.
CELL_BYTES = 100


def choose_layer(names: Sequence[str], layer: str | None, kind: str) -> str:
    """The one of ``names`` that ``layer`` names, or the only one."""
    found = [name for name in names if layer in (None, name)]
    if len(found) != 1:
        wanted = f"one {kind}" if layer is None else f"a {kind} called {layer!r}"
        remedy = " Choose one with layer=." if names else ""
        raise ValueError(f"Expected {wanted}, found {list_names(names) or 'none'}.{remedy}")
    return found[0]


def read_excel(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The sheet that has coordinates. Cells are read as text, because a column may mix types."""
    sheets = _read_sheets(path)
    names = [name for name, rows in sheets.items() if rows]
    if options.layer is None:
        tops = {name: sheets[name][:HEADER_ROWS] for name in names}
        located = [n for n in names if recognised_header(tops[n], options.expected) is not None]
        names = located or names
    rows = sheets[choose_layer(names, options.layer, "sheet with a table")]
    header, *body = rows[find_header(rows[:HEADER_ROWS], options.expected) :]
    body = [row for row in body if row.count("") < len(row)]
    columns = [[_cell_text(row[position]) for row in body] for position in range(len(header))]
    table = pa.table([pa.array(cells, pa.string()) for cells in columns], column_names(header))
    # Stored numbers always come with a point, as those of a file with commas between its cells do.
    return to_frame(table, options, separator=",")


def _read_sheets(path: Path) -> Mapping[str, Rows]:
    """pandas.read_excel would empty a cell such as #REF!, which could then pass for an absence."""
    try:
        with path.open("rb") as stream, python_calamine.load_workbook(stream) as book:
            sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names]
            _require_room(sum(sheet.height * sheet.width for sheet in sheets))
            return {sheet.name: sheet.to_python(preserve_errors=True) for sheet in sheets}
    except python_calamine.CalamineError as error:
        raise ValueError(
            "Expected an Excel workbook, found a damaged file, one with a password, text, or a "
            f"sheet with a cell far from its table ({error}). Save the table as .xlsx or .csv."
        ) from error


def _require_room(n_cells: int) -> None:
    if n_cells * CELL_BYTES > free_memory():
        raise MemoryError(
            f"Expected a workbook that fits in the free memory, found {n_cells:,} cells, counting "
            "empty ones. Delete any cell far from the table, or save the table as .csv."
        )


def _cell_text(cell: object) -> str | None:
    if isinstance(cell, python_calamine.CellError):
        return cell.value
    # Excel stores the id 12 as 12.0.
    return tidy_name(cell) if isinstance(cell, float) else str(cell) or None


def read_vector(path: str, layer: str | None) -> pd.DataFrame:
    """A layer of a GeoPackage, a shapefile or the like."""
    try:
        layers = pyogrio.list_layers(path)
        points = [name for name, kind in layers if "Point" in (kind or "")]
        names = points if points and layer is None else [name for name, _ in layers]
        return pyogrio.read_dataframe(path, layer=choose_layer(names, layer, "layer"))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(f"Expected a GIS file that GDAL can read: {error}") from error


def read_r(path: Path, layer: str | None = None) -> pd.DataFrame:
    """A data frame, tibble, sf object or matrix that R saved. No R code runs."""
    classes: dict = dict(rdata.conversion.DEFAULT_CLASS_MAP)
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
        found = frames[choose_layer(list(frames), layer, "data frame")]
    if getattr(found, "ndim", 0) != 2:
        raise ValueError("Expected a data frame saved by R, found another kind of object.")
    frame = found.to_pandas() if hasattr(found, "to_pandas") else pd.DataFrame(found)
    return frame.reset_index(drop=True)


def _r_dates(times: np.ndarray, attrs: Mapping[str, Any]) -> pd.DatetimeIndex:
    unit = "D" if "Date" in attrs["class"] else "s"
    return pd.to_datetime(np.ma.filled(times.astype(float), np.nan), unit=unit)


def _r_points(points: list[np.ndarray], attrs: Mapping[str, Any]) -> geopandas.array.GeometryArray:
    if "sfc_POINT" not in attrs["class"]:
        raise ValueError(f"Expected points, found {attrs['class'][0]}. Use sf::st_centroid first.")
    x, y = np.array([point[:2] for point in points], float).reshape(-1, 2).T
    wkt = attrs["crs"].get("wkt", [None])[0]
    return geopandas.points_from_xy(x, y, crs=None if wkt is None else str(wkt))
