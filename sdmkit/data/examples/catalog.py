"""Real data sets by name, from ``data_catalog.yaml`` or from a catalog file of your own."""

import glob
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
lazy import geopandas as gpd
lazy import xarray as xr

from sdmkit.core.names import list_names
from sdmkit.core.summary import Summary
from sdmkit.core.types import FilePath
from sdmkit.data.examples import downloads, nceas
from sdmkit.data.examples.catalog_file import Entry, LayerPaths, read_catalog
from sdmkit.data.records.occurrences import read_occurrences
from sdmkit.data.records.reader import read_table
from sdmkit.data.records.surveys import read_surveys
from sdmkit.data.records.values import tidy_name
lazy from sdmkit.data.rasters.covariates import open_covariates

__all__ = ["Data", "available", "fetch", "groups", "load"]


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """A data set of the catalog. A part that it lacks is None.

    Attributes
    ----------
    records, surveys
        As `read_occurrences` and `read_surveys` give them. Those of ``"nceas"``, which has no
        rasters, also have a column for each covariate.
    background
        A table of background points with their covariates, for `Sites.from_table`.
    cube, future
        As `open_covariates` gives them.
    covariates, categorical
        The names of all covariates, and of those that hold categories.
    """

    name: str
    title: str = ""
    citation: str = ""
    license: str = ""
    crs: str | None = None
    records: gpd.GeoDataFrame | None = None
    surveys: gpd.GeoDataFrame | None = None
    background: pd.DataFrame | None = None
    cube: xr.Dataset | None = None
    future: xr.Dataset | None = None
    covariates: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)

    @property
    def species(self) -> list[str]:
        """The species of the records, or else of the surveys."""
        if self.records is not None:
            return list(self.records["species"].cat.categories)
        return [] if self.surveys is None else list(self.surveys.columns.drop("geometry"))

    def __repr__(self) -> str:
        parts = {
            "species": list_names(self.species, 6),
            "covariates": list_names(self.covariates, 6),
        }
        for name in ("records", "background", "surveys"):
            if (table := getattr(self, name)) is not None:
                parts[name] = f"{len(table):,} rows"
        for name in ("cube", "future"):
            if (cube := getattr(self, name)) is not None:
                parts[name] = " × ".join(f"{size:,} {dim}" for dim, size in cube.sizes.items())
        parts |= {"license": self.license, "citation": self.citation}
        return repr(Summary(f"{self.name}: {self.title}", parts))


def available(*, catalog: FilePath | None = None) -> pd.DataFrame:
    """The data sets by name, with their title, licence and citation.

    Examples
    --------
    >>> "new-caledonia" in available().index
    True
    """
    entries = read_catalog(catalog).values()
    rows = [(entry.name, entry.title, entry.license, entry.citation) for entry in entries]
    return pd.DataFrame(rows, columns=["name", "title", "license", "citation"]).set_index("name")


def groups(name: str = "nceas", *, catalog: FilePath | None = None) -> list[tuple[str, str]]:
    """The pairs of region and group that `load` takes for a data set.

    Examples
    --------
    >>> groups()[:3]
    [('AWT', 'birds'), ('AWT', 'plants'), ('CAN', 'birds')]
    """
    return nceas.list_groups(_entry(name, catalog))


def fetch(name: str, *, catalog: FilePath | None = None, progress: bool = True) -> dict[str, Path]:
    """Where each file of a data set lies, by its path in the catalog.

    Files are looked for under ``$SDMKIT_DATA/<name>``, and otherwise downloaded once, to
    ``$SDMKIT_CACHE`` or the user's cache folder. Every file's checksum is verified.
    """
    return _fetch(_entry(name, catalog), progress)


def load(
    name: str,
    *,
    region: str | None = None,
    group: str | None = None,
    catalog: FilePath | None = None,
    progress: bool = True,
) -> Data:
    """A data set, ready to use. Its files are found as `fetch` finds them.

    Parameters
    ----------
    name
        One of `available`.
    region, group
        For ``"nceas"``, one of the pairs of `groups`. A region's only group needs no naming.
    catalog
        The path of a catalog file of your own.
    progress
        Show a bar during downloads.
    """
    entry = _entry(name, catalog)
    about = {key: getattr(entry, key) for key in ("title", "citation", "license", "crs")}
    if entry.regions:
        parts = nceas.load_group(
            entry, region, group, lambda path: downloads.obtain(entry, path, progress)
        )
    elif region is None and group is None:
        files = _fetch(entry, progress)
        parts = {"name": name, **_read_tables(entry, files), **_open_rasters(entry, files)}
    else:
        raise ValueError(f"Expected no region= or group=, as {name!r} has none.")
    return Data(**about | parts)


def _entry(name: str, catalog: FilePath | None) -> Entry:
    entries = read_catalog(catalog)
    name = tidy_name(name)
    if name not in entries:
        raise ValueError(
            f"Expected one of the data sets {list_names(entries, 50)}, found {name!r}."
        )
    return entries[name]


def _fetch(entry: Entry, progress: bool) -> dict[str, Path]:
    files = {path: downloads.obtain(entry, path, progress) for path in entry.files}
    for path in entry.unpack:
        files |= downloads.unpack(entry, path, files[path])
    if entry.folder is not None:
        for paths in (_table_paths(entry), entry.cube, entry.future):
            for pattern in _patterns(paths):
                literal = [pattern] if (entry.folder / pattern).exists() else []
                found = literal or glob.glob(pattern, root_dir=entry.folder)  # noqa: PTH207
                files |= {Path(path).as_posix(): entry.folder / path for path in sorted(found)}
    return files


def _table_paths(entry: Entry) -> dict[str, str]:
    paths = {"records": entry.records, "surveys": entry.surveys, "background": entry.background}
    return {key: path for key, path in paths.items() if path is not None}


def _patterns(paths: LayerPaths) -> list[str]:
    written = paths.values() if isinstance(paths, dict) else paths
    return [path.replace("\\", "/") for path in written]


def _matching(entry: Entry, files: dict[str, Path], paths: list[str]) -> list[Path]:
    found = []
    for pattern in _patterns(paths):
        wanted = PurePosixPath(pattern)
        if str(wanted) in files:  # such as "records [1].csv", which is no pattern
            matches = [str(wanted)]
        else:
            depth = len(wanted.parts)
            as_deep = [path for path in files if len(PurePosixPath(path).parts) == depth]
            matches = [path for path in as_deep if PurePosixPath(path).match(pattern)]
        if not matches:
            where = entry.folder or "its files"
            raise FileNotFoundError(f"Found no {pattern!r} of {entry.name!r} in {where}.")
        found += [files[path] for path in matches]
    return found


def _one(entry: Entry, files: dict[str, Path], pattern: str) -> Path:
    found = _matching(entry, files, [pattern])
    if len(found) > 1:
        raise ValueError(f"Expected one file {pattern!r} in {entry.name!r}, found {len(found)}.")
    return found[0]


def _read_tables(entry: Entry, files: dict[str, Path]) -> dict[str, pd.DataFrame]:
    paths = {key: _one(entry, files, path) for key, path in _table_paths(entry).items()}
    tables = {}
    if "surveys" in paths:
        tables["surveys"] = read_surveys(paths["surveys"], name=entry.species_name)
    if "records" in paths and paths["records"] == paths.get("surveys"):
        tables["records"] = read_occurrences(_presences(tables["surveys"]))
    elif "records" in paths:
        species, x, y = (entry.columns.get(key) for key in ("species", "x", "y"))
        tables["records"] = read_occurrences(
            paths["records"], name=entry.species_name, species=species, x=x, y=y
        )
    for key, table in tables.items():
        if entry.crs and not table.crs:  # longitudes, and files that state a CRS, keep their own
            tables[key] = table.set_crs(entry.crs)
    if "background" in paths:
        tables["background"] = read_table(paths["background"])
    return tables


def _presences(surveys: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    found = surveys.drop(columns="geometry")
    rows, columns = np.nonzero(found.to_numpy() == 1)
    return surveys.iloc[rows][["geometry"]].assign(species=found.columns[columns])


def _open_rasters(entry: Entry, files: dict[str, Path]) -> dict[str, Any]:
    parts: dict[str, Any] = {"categorical": entry.categorical}
    if entry.cube:
        parts["cube"] = _open_layers(entry, files, entry.cube, entry.categorical)
        parts["covariates"] = list(parts["cube"].data_vars)
    if entry.future:
        parts["future"] = _open_layers(entry, files, entry.future, [])
        # A projection often lacks the layers that don't change, such as soil.
        categorical = [name for name in entry.categorical if name in parts["future"]]
        if categorical:
            parts["future"] = _open_layers(entry, files, entry.future, categorical)
    return parts


def _open_layers(
    entry: Entry, files: dict[str, Path], paths: LayerPaths, categorical: list[str]
) -> xr.Dataset:
    source: list[Path] | dict[str, Path]
    if isinstance(paths, dict):
        source = {name: _one(entry, files, path) for name, path in paths.items()}
    else:
        source = _matching(entry, files, paths)
    return open_covariates(source, categorical=categorical, crs=entry.crs)
