"""Input files for the Java program Maxent: samples with data, and ASCII grids."""

from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.core.files import PathKind, atomic_write
from sdmkit.core.legends import legend_of
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import FilePath
from sdmkit.data.rasters.covariates import RasterSource, open_covariates
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.results.names import safe_names
from sdmkit.data.results.write import write
from sdmkit.data.sites.sites import Sites
from sdmkit.r.transfer.tables import covariate_table

#: A row of ``names.csv``: the kind of name, the name, and what the files call it.
type Renaming = tuple[str, Hashable, Hashable]

NODATA = -9999
SLAB_VALUES = 1 << 24
_EMPTY_FOLDER = PathKind("an empty folder", lambda path: not any(path.iterdir()), is_folder=True)


def write_maxent(
    folder: FilePath, sites: Sites | None = None, cube: RasterSource | None = None
) -> list[str]:
    """Write the files that maxent.jar reads. It needs no R.

    Parameters
    ----------
    folder
        A new or empty folder. ``names.csv`` in it lists what each species, covariate and text
        category is called in the files, since Maxent makes file names of them.
    sites
        Written as ``samples.csv``, a row per species and site with a record, and
        ``background.csv``, a row per site.
    cube
        Covariates with square cells, written as ``layers/NAME.asc``.

    Returns
    -------
    The arguments that point maxent.jar at these files. Add an ``outputdirectory=``.
    """
    folder = Path(folder).expanduser().absolute()
    if sites is None and cube is None:
        raise ValueError("Expected sites, a cube or both to write, found neither.")
    layers = xr.Dataset() if cube is None else open_covariates(cube)
    table = None if sites is None else covariate_table(sites.covariates)
    if table is not None:
        _require_same_codes(table, layers)
    covariates = _safe_names(layers if table is None else table)
    names: list[Renaming] = [("covariate", name, safe) for name, safe in covariates.items()]
    arguments = []
    with atomic_write(folder, _EMPTY_FOLDER, overwrite=False) as draft:
        draft.mkdir()
        if sites is not None and table is not None:
            names += _write_samples(sites, table, covariates, draft)
            arguments += [f"samplesfile={folder / 'samples.csv'}"]
            arguments += [f"environmentallayers={folder / 'background.csv'}"]
            categorical = list(table.select_dtypes("category"))
        if cube is not None:
            require_names(covariates, layers.data_vars, "covariates")
            _write_grids(layers[list(covariates)], covariates, draft / "layers")
            if sites is None:
                categorical = [name for name in layers if layers[name].attrs.get("categorical")]
            role = "environmentallayers" if sites is None else "projectionlayers"
            arguments.append(f"{role}={folder / 'layers'}")
        write(pd.DataFrame(names, columns=["kind", "name", "written"]), draft / "names.csv")
    return arguments + _toggles([covariates[name] for name in categorical], covariates.values())


def _require_same_codes(table: pd.DataFrame, layers: xr.Dataset) -> None:
    """Maxent's files have no labels, so it would take a class for the one that had its code."""
    for name in layers:
        at_sites, in_cube = legend_of(table, name), legend_of(layers, name)
        changed = [code for code, label in in_cube.items() if at_sites.get(code, label) != label]
        if changed:
            raise ValueError(
                f"Expected the same classes of {name!r} in the sites and the cube, found other "
                f"labels for the codes {list_names(changed)}. Give the cube the sites' codes."
            )


def _safe_names(names: Iterable[Hashable]) -> dict[Hashable, str]:
    names = list(names)
    # The Java program reads its input in the platform's encoding.
    plain = [str(name).encode("ascii", "replace").decode() for name in names]
    return dict(zip(names, safe_names(plain), strict=True))


def _toggles(categorical: list[str], names: Iterable[str]) -> list[str]:
    """Maxent flips every layer whose name starts with a toggle, so longer names may need one."""
    toggles: list[str] = []
    for name in sorted(names):
        flips = sum(name.startswith(toggle) for toggle in toggles)
        is_categorical_so_far = flips % 2 == 1
        if is_categorical_so_far != (name in categorical):
            toggles.append(name)
    return [f"togglelayertype={name}" for name in toggles]


def _write_samples(
    sites: Sites, table: pd.DataFrame, covariates: dict[Hashable, str], folder: Path
) -> list[Renaming]:
    species = _safe_names(sites.species)
    names: list[Renaming] = [("species", *pair) for pair in species.items()]
    columns = {}
    for name, column in table.items():
        if column.dtype == "category":
            categories = column.cat.categories
            codes = pd.to_numeric(categories.astype(object), errors="coerce")
            if codes.hasnans:
                codes = pd.RangeIndex(1, len(categories) + 1)
                pairs = zip(categories, codes, strict=True)
                names += [(f"category of {name}", label, code) for label, code in pairs]
            column = codes[column.cat.codes]
        columns[covariates[name]] = np.asarray(column, np.float64)
    numbers = np.arange(len(sites))
    coords = pd.DataFrame({"x": numbers, "y": numbers}) if sites.coords is None else sites.coords
    rows = pd.concat([coords[["x", "y"]].reset_index(drop=True), pd.DataFrame(columns)], axis=1)
    species_rows, site_rows = sites.counts.T.tocsr().nonzero()
    for file, labels, chosen in (
        ("samples.csv", np.array(list(species.values()))[species_rows], site_rows),
        ("background.csv", ["background"] * len(sites), numbers),
    ):
        part = rows.iloc[chosen].set_axis(pd.Index(labels, name="species"))
        part.to_csv(folder / file, na_rep="0")  # only coordinates can be missing
    return names


def _write_grids(cube: xr.Dataset, covariates: dict[Hashable, str], folder: Path) -> None:
    grid = grid_of(cube)
    if deep := [name for name in cube if cube[name].ndim > 2]:
        raise ValueError(f"Expected plain layers, found further dimensions in {list_names(deep)}.")
    if abs(grid.dx - grid.dy) * grid.height > 0.01 * grid.dy:
        raise ValueError(
            f"Expected square cells for Maxent's grids, found {grid.dx:g} by {grid.dy:g}. "
            "Resample the cube with open_covariates(like=)."
        )
    header = {"ncols": grid.width, "nrows": grid.height, "xllcorner": grid.west}
    header |= {"yllcorner": grid.bounds[1], "cellsize": grid.dx, "NODATA_value": NODATA}
    folder.mkdir()
    height = max(SLAB_VALUES // (grid.width * len(cube)), 1)
    with ExitStack() as stack:
        files = {}
        for name, safe in covariates.items():
            files[name] = stack.enter_context((folder / f"{safe}.asc").open("w", encoding="ascii"))
            files[name].writelines(f"{key} {value}\n" for key, value in header.items())
            if grid.crs is not None:
                (folder / f"{safe}.prj").write_text(grid.crs.to_wkt("WKT1_ESRI"), encoding="utf-8")
        for top in range(0, grid.height, height):
            slab = cube.isel(y=slice(top, top + height)).fillna(NODATA).compute()
            for name, file in files.items():
                np.savetxt(file, slab[name].to_numpy(), "%.9g")
