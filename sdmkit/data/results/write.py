"""Write results and covariates to disk, chunk by chunk."""

import errno
import os
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import dask.array as da
import pandas as pd
import xarray as xr
from dask.base import tokenize
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioIOError
from tqdm.auto import tqdm

from sdmkit.core.names import list_names
from sdmkit.data.results import formats, geotiff
from sdmkit.data.results.chunks import ChunkFiles, compute_chunks, storable
from sdmkit.data.results.labels import FORMAT_VERSION, is_grid, labelled_dataset, split_species
from sdmkit.data.results.workspace import Workspace, workspace_for

type PathLike = str | os.PathLike

FORMATS = {
    ".zarr": "zarr",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".nc": "netcdf",
    ".csv": "csv",
    ".parquet": "parquet",
}
_TABLES = ("csv", "parquet")
_MOST_TABLE_VALUES = 10**8
_SPECIES_IN_A_CHUNK = 64
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write(
    result: Any,
    path: PathLike | Sequence[PathLike],
    *,
    overwrite: bool = False,
    per_species: bool = False,
    compression: str = "deflate",
    progress: bool = True,
) -> Any:
    """Compute a result chunk by chunk and store it, on dask's threads or on the active cluster.

    The output appears only when it is whole. Until then the work lies in ``PATH.partial``, from
    which the same call resumes a run that was killed.

    Parameters
    ----------
    result
        A DataArray, a Dataset such as a cube of covariates, or a DataFrame. A list of these is
        computed in one pass, sharing whatever they have in common.
    path
        Its ending gives the format: ``.zarr``, ``.tif`` (cloud-optimised GeoTIFF), ``.nc``, or for
        tables ``.csv`` and ``.parquet``. A list of results takes a list of paths.
    overwrite
        Replace an existing output, and discard the unfinished run of another job.
    per_species
        A path with none of those endings becomes a folder with a GeoTIFF for each species. Zarr
        and NetCDF get a variable for each, by which terra names its layers.
    compression
        For GeoTIFFs: ``"deflate"``, which all software reads, ``"zstd"``, which is quicker but
        missing from some builds of GDAL, or ``"none"``.
    progress
        Show a progress bar if it takes more than a second.

    Returns
    -------
    The path written, or a list of them.

    Examples
    --------
    >>> import tempfile
    >>> import sdmkit as sdm
    >>> study = sdm.simulate(3, 100, shape=(30, 40))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = sdm.write(study.probability(), f"{folder}/truth.zarr")
    ...     sdm.open_result(path).attrs["scale"]
    'probability'
    """
    if compression not in ("zstd", "deflate", "none"):
        raise ValueError(
            f"Expected compression 'zstd', 'deflate' or 'none', found {compression!r}."
        )
    outputs = [_Output.plan(*pair, per_species) for pair in _pairs(result, path)]
    paths = [output.path for output in outputs]
    if len(set(paths)) < len(paths):
        raise ValueError(f"Expected a different path for each result, found {path}.")
    with ExitStack() as stack:
        spaces = []
        for output in outputs:
            folder = output.format in ("zarr", "tiffs")
            claim = workspace_for(output.path, output.token(), overwrite, folder)
            spaces.append(stack.enter_context(claim))
        with _explaining_a_full_disk(paths):
            _compute(outputs, spaces, progress)
        for output, space in zip(outputs, spaces, strict=True):
            output.warn_if_empty(space)
        with _explaining_a_full_disk(paths, RasterioIOError, CPLE_BaseError, RuntimeError):
            _assemble(outputs, spaces, compression, progress)
        for space in spaces:
            space.publish()
    return paths if isinstance(path, list | tuple) else paths[0]


def _pairs(result: Any, path: Any) -> list[tuple[Any, PathLike]]:
    results, paths = (list(x) if isinstance(x, list | tuple) else [x] for x in (result, path))
    if len(results) != len(paths):
        raise ValueError(f"Expected a path for each of {len(results)} results, found {len(paths)}.")
    return list(zip(results, paths, strict=True))


@dataclass
class _Output:
    path: Path
    format: str
    data: Any
    arrays: dict[Hashable, da.Array] = field(default_factory=dict)

    @classmethod
    def plan(cls, result: Any, path: PathLike, per_species: bool) -> _Output:
        """Check all that can be checked before computing."""
        if isinstance(result, pd.Series):
            result = result.to_frame()
        if not isinstance(result, pd.DataFrame | xr.DataArray | xr.Dataset):
            raise ValueError(
                f"Expected a DataArray, Dataset or DataFrame to write, found "
                f"{type(result).__name__}. A model is stored with its own .save."
            )
        kind = _format_of(path, per_species)
        target = Path(path).expanduser().resolve()
        if isinstance(result, pd.DataFrame):
            if kind not in _TABLES:
                raise ValueError(f"Expected .csv or .parquet for a data frame, found {path}.")
            return cls(target, kind, result)
        dataset = labelled_dataset(result)
        if per_species and kind not in _TABLES:
            dataset = _by_species(dataset, kind, path)
        if kind in _TABLES and sum(array.size for array in dataset.values()) > _MOST_TABLE_VALUES:
            advice = ".zarr, .tif or .nc" if is_grid(dataset) else ".zarr or .nc"
            raise ValueError(f"{dict(dataset.sizes)} is too large for a table. Write {advice}.")
        variables = {name: array.variable for name, array in dataset.items()}
        arrays = {name: storable(variable, True) for name, variable in variables.items()}
        if kind in ("tiff", "tiffs"):
            geotiff.check_fits(dataset, kind == "tiffs")
            if len({array.dtype for array in arrays.values()}) > 1:  # bands share their nodata
                arrays = {name: storable(variable, False) for name, variable in variables.items()}
        return cls(target, kind, dataset, arrays)

    def token(self) -> str:
        """The same for the same job, in any process."""
        blocks = [(name, array.name, array.chunks) for name, array in self.arrays.items()]
        return tokenize(FORMAT_VERSION, self.format, blocks)

    def files(self, space: Workspace) -> dict[Hashable, ChunkFiles]:
        together = geotiff.FILES_TOGETHER if self.format == "tiffs" else _SPECIES_IN_A_CHUNK
        return {
            name: ChunkFiles.for_array(array, space.chunks / str(i), together)
            for i, (name, array) in enumerate(self.arrays.items())
        }

    def warn_if_empty(self, space: Workspace) -> None:
        maps = {name: one for name, one in self.files(space).items() if is_grid(self.data[name])}
        if empty := [name for name, one in maps.items() if one.is_empty()]:
            warnings.warn(
                f"Every cell of {list_names(empty)} in {self.path} is missing. A covariate may be "
                "empty, or the covariates may have no valid cell in common.",
                stacklevel=3,
            )

    def assemble(self, space: Workspace, compression: str, bar: tqdm) -> None:
        data = self.data
        stored = {name: replace(one, on_read=bar.update) for name, one in self.files(space).items()}
        if self.format in _TABLES and stored:
            data = formats.as_table(data, stored)
        match self.format:
            case "zarr":
                formats.to_zarr(data, stored, space.draft)
            case "netcdf":
                formats.to_netcdf(data, stored, space.draft)
            case "tiff":
                geotiff.to_tiff(data, stored, space.draft, compression)
            case "tiffs":
                geotiff.to_tiffs(data, stored, space.draft, compression)
            case "csv":
                formats.to_csv(data, space.draft)
            case "parquet":
                data.to_parquet(space.draft)


def _by_species(dataset: xr.Dataset, kind: str, path: PathLike) -> xr.Dataset:
    if "species" not in dataset.dims and kind != "tiffs":  # richness, in a list with the ranges
        return dataset
    if len(dataset) > 1 or "species" not in dataset.dims:
        raise ValueError("Expected one array with a 'species' dimension for per_species=True.")
    if kind == "tiff":
        raise ValueError(f"Expected a folder for a GeoTIFF per species, found {path}.")
    return dataset if kind == "tiffs" else split_species(dataset)


def _format_of(path: PathLike, per_species: bool) -> str:
    if "://" in os.fspath(path):
        raise ValueError(f"Expected a path on a disk, found {path}. Write there, then upload.")
    kind = FORMATS.get(Path(path).suffix.lower(), "tiffs" if per_species else None)
    if kind is None:
        raise ValueError(
            f"Expected a path that ends in one of {list_names(FORMATS)}, found {path}. "
            "For a folder with a file for each species, pass per_species=True."
        )
    return kind


def _compute(outputs: list[_Output], spaces: list[Workspace], progress: bool) -> None:
    jobs = [
        (output.arrays[name], files, space.scratch)
        for output, space in zip(outputs, spaces, strict=True)
        for name, files in output.files(space).items()
    ]
    if not jobs:
        return
    try:
        compute_chunks(jobs, progress)
    except ValueError:
        # The chunks made from bad input must not stand in the way of the corrected job.
        for space in spaces:
            space.mark_failed()
        raise


def _assemble(
    outputs: list[_Output], spaces: list[Workspace], compression: str, progress: bool
) -> None:
    # Zarr takes its chunks away, so it waits until no other output can fail.
    pairs = sorted(zip(outputs, spaces, strict=True), key=lambda pair: pair[0].format == "zarr")
    for output, space in pairs:
        total = sum(array.nbytes for array in output.arrays.values())
        quiet = not progress or output.format == "zarr"
        with tqdm(
            desc=output.path.name, total=total, unit="B", unit_scale=True, delay=1, disable=quiet
        ) as bar:
            output.assemble(space, compression, bar)


@contextmanager
def _explaining_a_full_disk(paths: list[Path], *unnumbered: type[Exception]) -> Iterator[None]:
    """GDAL and HDF5 report a failed write as one of ``unnumbered``, without its cause."""
    try:
        yield
    except Exception as error:
        code = getattr(error, "errno", None)
        if code not in _NO_ROOM and not isinstance(error, unnumbered):
            raise
        raise OSError(
            code or errno.ENOSPC,
            f"Could not write {', '.join(map(str, paths))} ({error.__cause__ or error}): the disk "
            "is probably full, or a quota reached. Any old output is untouched. Make room, then "
            "repeat the call to resume.",
        ) from error
