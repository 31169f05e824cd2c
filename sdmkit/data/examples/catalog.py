"""Real data sets by name, from ``data_catalog.yaml`` or from a catalog file of your own."""

import glob
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.core.names import as_list, list_names
from sdmkit.core.summary import Summary
from sdmkit.data.examples import downloads, nceas
from sdmkit.data.examples.catalog_file import ABOUT, Entry, read_catalog
from sdmkit.data.records.occurrences import read_occurrences
from sdmkit.data.records.reader import read_table
from sdmkit.data.records.surveys import read_surveys
from sdmkit.data.records.values import tidy_name
lazy from sdmkit.data.rasters.covariates import open_covariates

__all__ = ["Data", "available", "fetch", "groups", "load"]


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """A data set of the catalog. What it doesn't have is None.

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
    records: Any = None
    surveys: Any = None
    background: Any = None
    cube: Any = None
    future: Any = None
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


def available(*, catalog: str | Path | None = None) -> pd.DataFrame:
    """The data sets by name, with their title, licence and citation.

    Examples
    --------
    >>> "new-caledonia" in available().index
    True
    """
    fields = {name: entry.fields for name, entry in read_catalog(catalog).items()}
    rows = pd.DataFrame(list(fields.values()), index=pd.Index(list(fields), name="name"))
    return rows.reindex(columns=["title", "license", "citation"])


def groups(name: str = "nceas", *, catalog: str | Path | None = None) -> list[tuple[str, str]]:
    """The pairs of region and group that `load` takes for a data set.

    Examples
    --------
    >>> groups()[:3]
    [('AWT', 'birds'), ('AWT', 'plants'), ('CAN', 'birds')]
    """
    return nceas.list_groups(_entry(name, catalog))


def fetch(
    name: str, *, catalog: str | Path | None = None, progress: bool = True
) -> dict[str, Path]:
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
    catalog: str | Path | None = None,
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
    about = {key: entry.fields[key] for key in ABOUT if key in entry.fields}
    if "regions" in entry.fields:
        parts = nceas.load_group(
            entry, region, group, lambda path: downloads.obtain(entry, path, progress)
        )
    elif region is None and group is None:
        files = _fetch(entry, progress)
        parts = {"name": name, **_read_tables(entry, files), **_open_rasters(entry, files)}
    else:
        raise ValueError(f"Expected no region= or group=, as {name!r} has none.")
    return Data(**about | parts)


def _entry(name: str, catalog: str | Path | None) -> Entry:
    entries = read_catalog(catalog)
    name = tidy_name(name)
    if name not in entries:
        raise ValueError(
            f"Expected one of the data sets {list_names(entries, 50)}, found {name!r}."
        )
    return entries[name]


def _fetch(entry: Entry, progress: bool) -> dict[str, Path]:
    files = {path: downloads.obtain(entry, path, progress) for path in entry.files}
    for path in entry.names("unpack"):
        files |= downloads.unpack(entry, path, files[path])
    if entry.folder is not None:
        for key in ("records", "surveys", "background", "cube", "future"):
            for pattern in _patterns(entry.fields.get(key, ())):
                literal = [pattern] if (entry.folder / pattern).exists() else []
                found = literal or glob.glob(pattern, root_dir=entry.folder)  # noqa: PTH207
                files |= {Path(path).as_posix(): entry.folder / path for path in sorted(found)}
    return files


def _patterns(spec: Any) -> list[str]:
    paths = spec.values() if isinstance(spec, dict) else map(str, as_list(spec))
    return [path.replace("\\", "/") for path in paths]


def _matching(entry: Entry, files: dict[str, Path], spec: Any) -> list[Path]:
    found = []
    for pattern in _patterns(spec):
        wanted = PurePosixPath(pattern)
        depth = [path for path in files if len(PurePosixPath(path).parts) == len(wanted.parts)]
        paths = (
            [str(wanted)]
            if str(wanted) in files
            else [p for p in depth if PurePosixPath(p).match(pattern)]
        )
        if not paths:
            where = entry.folder or "its files"
            raise FileNotFoundError(f"Found no {pattern!r} of {entry.name!r} in {where}.")
        found += [files[path] for path in paths]
    return found


def _one(entry: Entry, files: dict[str, Path], pattern: str) -> Path:
    found = _matching(entry, files, pattern)
    if len(found) > 1:
        raise ValueError(f"Expected one file {pattern!r} in {entry.name!r}, found {len(found)}.")
    return found[0]


def _read_tables(entry: Entry, files: dict[str, Path]) -> dict[str, Any]:
    paths = {
        key: _one(entry, files, entry.fields[key])
        for key in ("records", "surveys", "background")
        if key in entry.fields
    }
    name, crs = entry.fields.get("name"), entry.fields.get("crs")
    tables = {}
    if "surveys" in paths:
        tables["surveys"] = read_surveys(paths["surveys"], name=name)
    if "records" in paths and paths["records"] == paths.get("surveys"):
        tables["records"] = read_occurrences(_presences(tables["surveys"]))
    elif "records" in paths:
        columns = entry.fields.get("columns", {})
        tables["records"] = read_occurrences(paths["records"], name=name, **columns)
    # Longitudes, and files that state their CRS, keep their own.
    tables |= {key: table.set_crs(crs) for key, table in tables.items() if crs and not table.crs}
    if "background" in paths:
        tables["background"] = read_table(paths["background"])
    return tables


def _presences(surveys: Any) -> Any:
    found = surveys.drop(columns="geometry")
    rows, columns = np.nonzero(found.to_numpy() == 1)
    return surveys.iloc[rows][["geometry"]].assign(species=found.columns[columns])


def _open_rasters(entry: Entry, files: dict[str, Path]) -> dict[str, Any]:
    categorical = entry.names("categorical")
    parts: dict[str, Any] = {"categorical": categorical}
    if "cube" in entry.fields:
        parts["cube"] = _open(entry, files, "cube", categorical)
        parts["covariates"] = list(parts["cube"].data_vars)
    if "future" in entry.fields:
        parts["future"] = _open(entry, files, "future", [])
        # A projection often lacks the layers that don't change, such as soil.
        if present := [name for name in categorical if name in parts["future"]]:
            parts["future"] = _open(entry, files, "future", present)
    return parts


def _open(entry: Entry, files: dict[str, Path], key: str, categorical: list[str]) -> Any:
    spec = entry.fields[key]
    source: Any = _matching(entry, files, spec)
    if isinstance(spec, dict):
        source = {name: _one(entry, files, path) for name, path in spec.items()}
    return open_covariates(source, categorical=categorical, crs=entry.fields.get("crs"))
