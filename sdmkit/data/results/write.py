"""Write results and covariates to disk, chunk by chunk."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from sdmkit.core.types import FilePath
from sdmkit.data.results.compute import compute_missing_blocks
from sdmkit.data.results.output import Output, Result

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
#: GDAL and HDF5 report a failed write as one of these, without its cause.
_UNEXPLAINED = (RasterioError, CPLE_BaseError, RuntimeError, SystemError, PermissionError)


def write(
    result: Result | Sequence[Result],
    path: FilePath | Sequence[FilePath],
    *,
    overwrite: bool = False,
    per_species: bool = False,
    compression: str = "deflate",
    progress: bool = True,
) -> Path | list[Path]:
    """Compute a result chunk by chunk and store it, on dask's threads or on the active cluster.

    The output appears only when it is whole. Until then the work stays in ``PATH.partial``. If a
    run is killed, the same call resumes it from there.

    Parameters
    ----------
    result
        A DataArray, a Dataset such as a cube of covariates, or a DataFrame. The results in a list
        are computed in one pass, so steps that they have in common run once.
    path
        Its ending gives the format: ``.zarr``, ``.tif`` (cloud-optimised GeoTIFF), ``.nc``, or for
        tables ``.csv`` and ``.parquet``. A list of results takes a list of paths.
    overwrite
        Replace an earlier output of sdmkit, and discard the unfinished run of another job. The
        files that the result is made from, and rasters from other software, are never replaced.
    per_species
        A path with none of those endings becomes a folder with a GeoTIFF for each species. Zarr
        and NetCDF get a variable for each species, which gives terra the names of its layers.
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
    results, given_paths = _as_list(result), _as_list(path)
    if len(results) != len(given_paths):
        raise ValueError(
            f"Expected a path for each of {len(results)} results, found {len(given_paths)}."
        )
    pairs = zip(results, given_paths, strict=True)
    outputs = [Output(one, its_path, per_species, overwrite) for one, its_path in pairs]
    paths = [output.path for output in outputs]
    if len(set(paths)) < len(paths):
        raise ValueError(f"Expected a different path for each result, found {path}.")
    input_paths = {*output.inputs.paths for output in outputs}
    for output in outputs:
        output.require_not_an_input(input_paths)
    with ExitStack() as stack:
        for output in outputs:
            stack.enter_context(output.workspace.claimed())
        with _explaining_a_full_disk(paths):
            _compute(outputs, progress)
        for output in outputs:
            output.warn_if_empty()
        with _explaining_a_full_disk(paths, *_UNEXPLAINED):
            drafts = [output.assemble(compression, progress) for output in outputs]
        for output in outputs:  # something may have appeared at a path in the meantime
            output.workspace.require_replaceable()
        _publish(outputs, drafts)
    return paths if isinstance(path, list | tuple) else paths[0]


def _as_list(value: object) -> list:
    return list(value) if isinstance(value, list | tuple) else [value]


def _compute(outputs: list[Output], progress: bool) -> None:
    _require_same_inputs(outputs)
    jobs = [job for output in outputs for job in output.open_store()]
    try:
        compute_missing_blocks(jobs, progress)
    except ValueError:
        # The chunks made from bad input must not stand in the way of the corrected job.
        for output in outputs:
            output.workspace.mark_discardable()
        raise
    _require_same_inputs(outputs)


def _require_same_inputs(outputs: list[Output]) -> None:
    try:
        for output in outputs:
            output.inputs.require_unchanged()
    except OSError:
        for output in outputs:
            output.workspace.mark_discardable()
        raise


def _publish(outputs: list[Output], drafts: list[Path]) -> None:
    for output in outputs:
        output.workspace.mark_finished()
    try:
        for output, draft in zip(outputs, drafts, strict=True):
            output.workspace.publish(draft)
    except OSError as error:
        states = [_state(one.path, draft) for one, draft in zip(outputs, drafts, strict=True)]
        raise type(error)(f"{error} Now {'; '.join(states)}.") from error


def _state(path: Path, draft: Path) -> str:
    if not draft.exists():
        return f"{path} is new"
    return f"{path} is still old" if path.exists() else f"{path} is absent"


@contextmanager
def _explaining_a_full_disk(paths: list[Path], *unexplained: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        code = getattr(error, "errno", None)
        if code not in _NO_ROOM and not isinstance(error, unexplained):
            raise
        raise OSError(
            code if code in _NO_ROOM else errno.ENOSPC,  # GDAL has error numbers of its own
            f"Could not write {', '.join(map(str, paths))} ({error.__cause__ or error}): the disk "
            "is probably full, or a quota reached. Any old output is untouched. Make room, then "
            "repeat the call to resume.",
        ) from error
