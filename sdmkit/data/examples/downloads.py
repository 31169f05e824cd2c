"""Find a data set's files, or download them. Only whole, verified files are ever kept."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pooch
from tqdm.auto import tqdm

from sdmkit.data.examples.catalog_file import Entry, is_inside

MAX_MEMBERS = 100_000


def cache_folder() -> Path:
    return Path(os.environ.get("SDMKIT_CACHE") or pooch.os_cache("sdmkit")).expanduser()


def obtain(entry: Entry, path: str, progress: bool) -> Path:
    """Where the verified file lies: in the user's folder, under SDMKIT_DATA, or in the cache."""
    digest = entry.files[path]
    shared = os.environ.get("SDMKIT_DATA")
    folders = [entry.folder, Path(shared).expanduser() / entry.name if shared else None]
    for folder in folders:
        if folder is not None and (file := folder / path).is_file():
            if pooch.file_hash(str(file)) != digest:
                raise ValueError(
                    f"{file}: Expected SHA-256 {digest}, found another. The file is damaged or "
                    "was changed: replace it, or move it away to have it downloaded."
                )
            return file
    if "url" not in entry.fields:
        raise FileNotFoundError(
            f"Found no {path!r} in {entry.folder}, and {entry.name!r} has no url."
        )
    file = cache_folder() / entry.name / path
    if not file.is_file() or pooch.file_hash(str(file)) != digest:
        _download(f"{entry.fields['url'].rstrip('/')}/{quote(path)}", digest, file, progress)
    return file


def _download(url: str, digest: str, file: Path, progress: bool) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"Expected an http or https url, found {url!r}. Use 'folder:' for a path.")
    cache_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache_folder()) as scratch:
        part = Path(scratch, "part")
        # pooch sets the total, but first asks for the bar's truth, which needs one.
        bar = tqdm(
            total=1, desc=file.name, unit="B", unit_scale=True, leave=False, disable=not progress
        )
        with bar:
            try:
                pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16)(url, str(part), None)
            except OSError as error:
                raise OSError(
                    f"Could not download {url} ({error}). Try again, or set SDMKIT_DATA to a "
                    "folder that holds the data."
                ) from error
        if (found := pooch.file_hash(str(part))) != digest:
            raise ValueError(
                f"Expected SHA-256 {digest} of {url}, found {found}, so nothing was kept. "
                "The download was cut short, or the file has changed at its source."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        part.replace(file)


def unpack(entry: Entry, path: str, archive: Path) -> dict[str, Path]:
    """The files of an archive, by their path beside it. They are unpacked once, into the cache."""
    folder = cache_folder() / entry.name / f"unpacked-{entry.files[path][:16]}"
    if not folder.is_dir():
        cache_folder().mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache_folder()) as scratch:
            part = Path(scratch, "part")
            part.mkdir()
            _extract(archive, part)
            folder.parent.mkdir(parents=True, exist_ok=True)
            if not folder.is_dir():  # another process may have been quicker
                part.rename(folder)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {(Path(path).parent / file.relative_to(folder)).as_posix(): file for file in files}


def _extract(archive: Path, folder: Path) -> None:
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                members = [(m.filename, m.file_size, True) for m in zipped.infolist()]
                _check_members(archive, members, folder)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                _check_members(
                    archive, [(m.name, m.size, m.isfile() or m.isdir()) for m in tar], folder
                )
                tar.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise ValueError(f"{archive}: Expected a whole zip or tar archive to unpack.") from error


def _check_members(archive: Path, members: list[tuple[str, int, bool]], folder: Path) -> None:
    """Members are given by name, size and whether they are plain files or folders."""
    if unsafe := [name for name, _, plain in members if not (plain and is_inside(name))]:
        raise ValueError(
            f"{archive}: Expected plain files within the archive's folder, found {unsafe[0]!r}, "
            "which is a link or lies outside it. Nothing was unpacked."
        )
    if len(members) > MAX_MEMBERS:
        raise ValueError(
            f"{archive}: Expected at most {MAX_MEMBERS:,} files, found {len(members):,}."
        )
    needed, free = sum(size for _, size, _ in members), shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(
            f"{archive} needs {needed / 1e9:.1f} GB unpacked, and {free / 1e9:.1f} GB are free. "
            "Set SDMKIT_CACHE to a folder on a larger disk."
        )
