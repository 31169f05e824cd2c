"""One result on its way to one path: checked, computed into a store, and put together."""

import os
import uuid
import warnings
from collections.abc import Hashable, Iterable
from pathlib import Path

import dask.array as da
import pandas as pd
import xarray as xr
from dask.tokenize import tokenize
from tqdm.auto import tqdm

from sdmkit.core.arrays import species_of
from sdmkit.core.files import require_not_an_input
from sdmkit.core.names import list_names
from sdmkit.core.scales import scale_of
from sdmkit.core.types import FilePath, Raster
from sdmkit.data.results import formats, geotiff
from sdmkit.data.results.compute import Job
from sdmkit.data.results.inputs import Inputs
from sdmkit.data.results.labels import (
    FORMAT_VERSION,
    is_grid,
    join_species,
    labelled_dataset,
    split_species,
)
from sdmkit.data.results.names import FORMATS
from sdmkit.data.results.open import open_result
from sdmkit.data.results.replaceable import KINDS
from sdmkit.data.results.store import (
    Reader,
    Readers,
    StoredArray,
    chunk_shape,
    create_store,
    storable,
)
from sdmkit.data.results.workspace import Workspace
from sdmkit.data.zarr_contents import record_contents

type Result = Raster | pd.DataFrame | pd.Series

_TABLES = ("csv", "parquet")
_MOST_TABLE_VALUES = 10**8
_SPECIES_IN_A_CHUNK = 64


class Output:
    """Making one checks all that can be checked before any computing."""

    def __init__(self, result: Result, path: FilePath, per_species: bool, overwrite: bool) -> None:
        if not isinstance(result, pd.DataFrame | pd.Series | xr.DataArray | xr.Dataset):
            raise ValueError(
                f"Expected a DataArray, Dataset or DataFrame to write, found "
                f"{type(result).__name__}. A model is stored with its own .save."
            )
        self.format = _format_of(path, per_species)
        self.path = Path(path).expanduser().resolve()
        #: A data frame has nothing to compute, so its ``dataset`` is empty.
        self.table: pd.DataFrame | None = None
        self.dataset = xr.Dataset()
        if isinstance(result, xr.DataArray | xr.Dataset):
            self.dataset = _checked_dataset(result, self.format, path, per_species)
        elif self.format in _TABLES:
            self.table = result.to_frame() if isinstance(result, pd.Series) else result
        else:
            raise ValueError(f"Expected .csv or .parquet for a data frame, found {path}.")
        self.arrays = _storable_arrays(self.dataset, self.format)
        self.header = self._header()
        self.stored: dict[Hashable, StoredArray] = {}
        self.inputs = Inputs(self.arrays.values())
        self.workspace = Workspace(self.path, KINDS[self.format], overwrite, self._token())

    def require_not_an_input(self, paths: Iterable[str]) -> None:
        """The one input that may be replaced is an earlier version of the same result."""
        try:
            require_not_an_input(self.path, paths)
        except FileExistsError:
            if not self._is_new_version():
                raise
        # A map in memory no longer knows its inputs, so it replaces no covariates at all.
        is_map = any(scale_of(layer) for layer in self.dataset.data_vars.values())
        old = self._stored() if is_map else None
        if old is not None and scale_of(old) is None and species_of(old) is None:
            raise FileExistsError(
                f"{self.path} holds covariates, which a map never replaces. Choose another name."
            )

    def _stored(self) -> Raster | None:
        """The raster that is now at the path, if there is one."""
        if self.format in _TABLES or not self.path.exists():
            return None
        try:
            old = open_result(self.path)
        except OSError, ValueError:
            return None
        return None if isinstance(old, pd.DataFrame) else old

    def _is_new_version(self) -> bool:
        old = self._stored()
        new = join_species(self.dataset) if "sdmkit_split" in self.dataset.attrs else self.dataset
        return old is not None and _outline(labelled_dataset(old)) == _outline(new)

    def _header(self) -> xr.Dataset:
        """The arrays of the store, in the order of ``arrays``, without their values."""
        blanks = {
            name: da.zeros(array.shape, dtype=array.dtype, chunks=-1)
            for name, array in self.arrays.items()
        }
        if self.format == "zarr":
            return formats.zarr_header(self.dataset, blanks)
        # Other formats take their labels from ``dataset``, and hold some that Zarr can't.
        return xr.Dataset(
            {
                str(i): ([f"{i}_{axis}" for axis in range(blank.ndim)], blank)
                for i, blank in enumerate(blanks.values())
            }
        )

    def _token(self) -> str:
        """The same for the same job, in any process. A resumed store keeps its first labels."""
        blocks = [(name, array.name, array.chunks) for name, array in self.arrays.items()]
        inputs = self.inputs.tokens if self.inputs.have_versions else uuid.uuid4().hex
        return tokenize(FORMAT_VERSION, self.format, blocks, self.header, inputs)

    def open_store(self) -> list[Job]:
        """Make the store, unless an earlier run did. Give the work that fills each array."""
        if not self.inputs.have_versions:  # no later run could know that they are the same
            self.workspace.mark_discardable()
        store = self.workspace.store
        stored_names = dict(zip(self.arrays, map(str, self.header), strict=True))
        if self.arrays and not store.exists():
            most_species = geotiff.FILES_TOGETHER if self.format == "tiffs" else _SPECIES_IN_A_CHUNK
            chunks = {
                stored_names[name]: chunk_shape(array, most_species)
                for name, array in self.arrays.items()
            }
            create_store(store, self.header, chunks)
        for name, array in self.arrays.items():
            self.stored[name] = StoredArray(store, stored_names[name], array)
        counter = self.workspace.counter
        return [Job(array, self.stored[name], counter) for name, array in self.arrays.items()]

    def warn_if_empty(self) -> None:
        maps = [name for name, array in self.dataset.items() if is_grid(array)]
        empty = [name for name in maps if self.stored[name].is_all_nodata()]
        if empty:
            warnings.warn(
                f"Every cell of {list_names(empty)} in {self.path} is missing. A covariate may be "
                "empty, or the covariates may have no valid cell in common.",
                stacklevel=3,
            )

    def assemble(self, compression: str, progress: bool) -> Path:
        """Make the whole output in the workspace from the filled store, and say where it lies."""
        if self.format == "zarr":
            record_contents(self.workspace.store)
            formats.name_zarr_bands(self.dataset, self.workspace.store)
            return self.workspace.store
        total = sum(array.nbytes for array in self.arrays.values())
        style = {"unit": "B", "unit_scale": True, "delay": 1, "disable": not progress}
        with tqdm(desc=self.path.name, total=total, **style) as bar:
            readers = {name: Reader(one.array, bar.update) for name, one in self.stored.items()}
            self._copy(readers, self.workspace.draft, compression)
        return self.workspace.draft

    def _copy(self, readers: Readers, draft: Path, compression: str) -> None:
        match self.format:
            case "netcdf":
                formats.to_netcdf(self.dataset, readers, draft)
            case "tiff":
                geotiff.to_tiff(self.dataset, readers, draft, compression)
            case "tiffs":
                geotiff.to_tiffs(self.dataset, readers, draft, compression)
            case "csv":
                formats.to_csv(self._as_table(readers), draft)
            case "parquet":
                self._as_table(readers).to_parquet(draft)

    def _as_table(self, readers: Readers) -> pd.DataFrame:
        return formats.as_table(self.dataset, readers) if self.table is None else self.table


def _outline(dataset: xr.Dataset) -> dict[Hashable, object]:
    return {name: (dict(array.sizes), array.attrs.get("scale")) for name, array in dataset.items()}


def _checked_dataset(result: Raster, kind: str, path: FilePath, per_species: bool) -> xr.Dataset:
    dataset = labelled_dataset(result)
    if per_species and kind not in _TABLES:
        dataset = _by_species(dataset, kind, path)
    if kind in _TABLES and sum(array.size for array in dataset.values()) > _MOST_TABLE_VALUES:
        advice = ".zarr, .tif or .nc" if is_grid(dataset) else ".zarr or .nc"
        raise ValueError(f"{dict(dataset.sizes)} is too large for a table. Write {advice}.")
    if kind in ("tiff", "tiffs"):
        geotiff.check_fits(dataset, per_species=kind == "tiffs")
    return dataset


def _storable_arrays(dataset: xr.Dataset, kind: str) -> dict[Hashable, da.Array]:
    variables = {name: array.variable for name, array in dataset.items()}
    arrays = {name: storable(one, bytes_allowed=True) for name, one in variables.items()}
    mixed = len({array.dtype for array in arrays.values()}) > 1
    if mixed and kind == "tiff":  # all its bands share one nodata value
        return {name: storable(one, bytes_allowed=False) for name, one in variables.items()}
    return arrays


def _by_species(dataset: xr.Dataset, kind: str, path: FilePath) -> xr.Dataset:
    if "species" not in dataset.dims and kind != "tiffs":  # richness, in a list with the ranges
        return dataset
    if len(dataset) > 1 or "species" not in dataset.dims:
        raise ValueError("Expected one array with a 'species' dimension for per_species=True.")
    if kind == "tiff":
        raise ValueError(f"Expected a folder for a GeoTIFF per species, found {path}.")
    return dataset if kind == "tiffs" else split_species(dataset)


def _format_of(path: FilePath, per_species: bool) -> str:
    if "://" in os.fspath(path):
        raise ValueError(f"Expected a path on a disk, found {path}. Write there, then upload.")
    kind = FORMATS.get(Path(path).suffix.lower(), "tiffs" if per_species else None)
    if kind is None:
        raise ValueError(
            f"Expected a path that ends in one of {list_names(FORMATS)}, found {path}. "
            "For a folder with a file for each species, pass per_species=True."
        )
    return kind
