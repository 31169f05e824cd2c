"""Which raster files a path, folder, glob or URL stands for."""

import glob
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import override
from urllib.parse import unquote, urlsplit

import rasterio
from dask.tokenize import tokenize
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader
lazy import pooch
lazy import requests

from sdmkit.core.types import FilePath
from sdmkit.data.snapshots import Snapshot

KINDS = {
    **dict.fromkeys([".tif", ".tiff", ".gtiff", ".cog", ".vrt", ".asc", ".bil", ".bip"], "gdal"),
    **dict.fromkeys([".bsq", ".flt", ".grd", ".img", ".sdat", ".rst", ".jp2", ".envi"], "gdal"),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], "NetCDF"),
    **dict.fromkeys([".csv", ".tsv", ".parquet", ".xlsx", ".rds"], "table"),
    ".zarr": "zarr",
}
#: Files by which a folder is itself one raster.
MARKERS = {"zarr.json": "zarr", ".zgroup": "zarr", "hdr.adf": "gdal"}
SIDECARS = (".xml", ".ovr", ".msk", ".prj", ".hdr", ".tfw", ".gri", ".dbf", ".cpg", ".stx", ".json")


@dataclass(frozen=True)
class Source:
    """One file, store or URL. ``member`` names a file inside a zip archive."""

    path: str
    member: str = ""

    @property
    def is_url(self) -> bool:
        return "://" in self.path

    @property
    def _name(self) -> PurePosixPath:
        path = unquote(urlsplit(self.path).path) if self.is_url else Path(self.path).name
        return PurePosixPath(self.member or path)

    @property
    def stem(self) -> str:
        return self._name.stem

    @property
    def kind(self) -> str:
        return _kind_of_folder(Path(self.path)) or KINDS.get(self._name.suffix.lower(), "gdal")

    @property
    def is_raster(self) -> bool:
        """Whether its suffix, or the files in it, are those of a raster."""
        return bool(_of_kind([Path(self._name if self.is_url else self.path)], tables=False))

    def gdal_path(self) -> str:
        if self.member:
            # GDAL remembers where the members lie by the archive's path, size and mtime in whole
            # seconds. So each state of an archive gets its own spelling of the same path.
            bits = f"{int(self.snapshot().token[:8], 16):b}"
            spelling = bits.replace("0", "/").replace("1", "./")
            archive = Path(self.path)
            return f"/vsizip/{archive.parent}/{spelling}{archive.name}/{self.member}"
        if self._headers and self._headers["status"] != "206":  # the server sends no ranges
            # GDAL looks for sidecars by adding to the URL. After a "?", it finds them without end.
            return self.local_path() if "?" in self.path else f"/vsicurl_streaming/{self.path}"
        return self.path

    def local_path(self) -> str:
        """The file on this machine, downloaded to the user's cache if need be."""
        return self._download if self.is_url else self.path

    @cached_property
    def _download(self) -> str:
        cache, snapshot = pooch.os_cache("sdmkit") / "covariates", self.snapshot()
        file = pooch.retrieve(self.path, None, fname=snapshot.token + self._name.suffix, path=cache)
        if snapshot.has_version:
            return file
        # It is fetched each time. Named after its content, it fills the cache only once.
        return str(Path(file).replace(cache / (pooch.file_hash(file) + self._name.suffix)))

    def snapshot(self, files: Sequence[str] = ()) -> Snapshot:
        """Its present state, and that of all the ``files`` that it is made of."""
        if not self.is_url:
            snapshot = Snapshot.of(_outer_file(self.path), map(_outer_file, files))
            return replace(snapshot, token=tokenize(snapshot.token, self.path, self.member))
        # The headers of a VRT say nothing about its sources.
        if len(files) > 1 or not (self._headers.get("ETag") or self._headers.get("Last-Modified")):
            return Snapshot.without_version(str(self), {})
        return _UrlSnapshot(str(self), tokenize(self.path, self._headers), {}, url=self.path)

    @cached_property
    def _headers(self) -> dict[str, str]:
        if not self.path.startswith(("http://", "https://")) or self.kind == "zarr":
            return {}
        try:
            reply = requests.get(self.path, headers={"Range": "bytes=0-0"}, stream=True, timeout=60)
        except requests.RequestException as error:
            raise OSError(f"Could not reach {self}: {type(error).__name__}.") from error
        with reply:
            if not reply.ok:
                failure = FileNotFoundError if reply.status_code == 404 else OSError
                raise failure(f"Expected a raster at {self}, found HTTP {reply.status_code}.")
            wanted = ("ETag", "Last-Modified", "Content-Range", "Content-Length")
            found = {name: reply.headers.get(name, "") for name in wanted}
            return {"status": str(reply.status_code), **found}

    def __str__(self) -> str:
        if self.is_url:  # without the password or signature that it may carry
            url = urlsplit(self.path)
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        return f"{self.path}/{self.member}" if self.member else self.path


@dataclass(frozen=True)
class _UrlSnapshot(Snapshot):
    url: str = field(default="", repr=False)

    @override
    def require_current(self) -> None:
        if Source(self.url).snapshot().token != self.token:
            raise self.changed()


def gdal_files(dataset: DatasetReader) -> list[str]:
    """All that a raster is read from. GDAL lists a VRT's sources, but not their own parts."""
    files = list(dataset.files)
    for name in files if dataset.driver == "VRT" else ():  # which grows
        # A mosaic may have thousands of tiles, so those that need no other file stay closed.
        if "://" not in name and not name.lower().endswith((".tif", *SIDECARS)):
            with suppress(RasterioIOError), open_quietly(name) as source:
                files += [found for found in source.files if found not in files]
    return files


def open_quietly(path: FilePath) -> DatasetReader:
    """A file that GDAL reads, which need not have a position on the globe."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path)


def find_sources(where: FilePath) -> list[Source]:
    """The rasters at ``where``, in natural order: bio1, bio2, bio10."""
    text = os.fspath(where)
    if "://" in text or text.startswith("/vsi"):
        return [Source(text)]
    path = Path(text).expanduser().absolute()
    if path.is_file() and path.suffix.lower() == ".zip":
        found = _in_archive(path)
    elif path.is_file() or _kind_of_folder(path):
        return [Source(str(path.with_suffix(".grd") if path.suffix == ".gri" else path))]
    elif path.is_dir():
        found = [Source(str(file)) for file in _in_folder(path)]
    else:
        found = [Source(str(file)) for file in _matching(text)]
    if not found:
        raise FileNotFoundError(
            f"Expected rasters (.tif, .asc, .nc, .zarr, .bil, .grd, .vrt) at {text}, found none."
        )
    return sorted(found, key=lambda source: natural_key(str(source)))


def _outer_file(name: str) -> str:
    """The archive that one of GDAL's paths leads into, or else the path itself."""
    found = re.match(r"/vsi(?:zip|gzip|tar)/\{?([^}]+)", name)
    if not found:
        return name
    inner = Path(found[1])
    return next((str(path) for path in (inner, *inner.parents) if path.is_file()), name)


def natural_key(text: str) -> list[str | int]:
    parts = re.split(r"(\d+)", text.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _kind_of_folder(path: Path) -> str | None:
    if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on a long URL)
        return None
    return next((kind for name, kind in MARKERS.items() if (path / name).exists()), None)


def _of_kind(paths: Iterable[Path], *, tables: bool) -> list[Path]:
    kinds = {path: _kind_of_folder(path) or KINDS.get(path.suffix.lower()) for path in paths}
    return [
        path
        for path, kind in kinds.items()
        if kind and (kind == "table") == tables and not path.name.startswith(".")
    ]


def _in_folder(folder: Path) -> list[Path]:
    """A folder's rasters; failing those its subfolders' rasters, and then its tables."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    below = (file for path in entries if path.is_dir() for file in path.iterdir())
    return (
        _of_kind(entries, tables=False)
        or _of_kind(below, tables=False)
        or _of_kind(entries, tables=True)
    )


def _matching(pattern: str) -> list[Path]:
    names = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
    paths = [Path(name).absolute() for name in names]
    return (
        _of_kind(paths, tables=False)
        or [file for path in paths if path.is_dir() for file in _in_folder(path)]
        or [path for path in paths if path.is_file() and path.suffix.lower() not in SIDECARS]
    )


def _in_archive(path: Path) -> list[Source]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist()]
    except zipfile.BadZipFile as error:
        raise ValueError(f"Expected a zip archive in {path}: it may be incomplete.") from error
    return [
        Source(str(path), str(member))
        for member in members
        if KINDS.get(member.suffix.lower()) == "gdal" and not member.name.startswith(".")
    ]
