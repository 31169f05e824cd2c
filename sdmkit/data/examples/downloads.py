"""Find a data set's files, or download them. Only whole, verified files are ever kept."""

import os
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pooch

from sdmkit.core.files import PathKind, atomic_write
from sdmkit.data.examples.catalog_file import Entry

_UNPACKED = PathKind("an unpacked archive", Path.is_dir, is_folder=True)


def cache_folder() -> Path:
    return Path(os.environ.get("SDMKIT_CACHE") or pooch.os_cache("sdmkit")).expanduser()


def obtain(entry: Entry, path: str, progress: bool) -> Path:
    """Where the verified file lies: in the user's folder, under SDMKIT_DATA, or in the cache."""
    digest = entry.files[path]
    shared = os.environ.get("SDMKIT_DATA")
    folders = [entry.folder, Path(shared).expanduser() / entry.name if shared else None]
    for file in [folder / path for folder in folders if folder is not None]:
        if not file.is_file():
            continue
        if pooch.file_hash(str(file)) != digest:
            raise ValueError(
                f"{file}: Expected SHA-256 {digest}, found another. The file is damaged or "
                "was changed: replace it, or move it away to have it downloaded."
            )
        return file
    if entry.url is None:
        raise FileNotFoundError(
            f"Found no {path!r} in {entry.folder}, and {entry.name!r} has no url."
        )
    url = f"{entry.url.rstrip('/')}/{quote(path)}"
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"Expected an http or https url, found {url!r}. Use 'folder:' for a path.")
    folder = cache_folder() / entry.name
    try:
        pooch.retrieve(url, digest, fname=path, path=folder, progressbar=progress)
    except OSError as error:
        raise OSError(
            f"Could not download {url} ({error}). Try again, or set SDMKIT_DATA to a folder that "
            "holds the data."
        ) from error
    # pooch leaves it for its owner alone, but those who may read the cache need the file too.
    with suppress(OSError):  # another user's file, or a cache that is read-only
        (folder / path).chmod(folder.stat().st_mode & 0o666)
    return folder / path


def unpack(entry: Entry, path: str, archive: Path) -> dict[str, Path]:
    """The files of an archive, by their path beside it. They are unpacked once, into the cache."""
    folder = cache_folder() / entry.name / f"unpacked-{entry.files[path][:16]}"
    # Both keep every file within the folder: Unzip by changing its path, Untar by an error.
    processor = pooch.Unzip if zipfile.is_zipfile(archive) else pooch.Untar
    try:
        with atomic_write(folder, _UNPACKED, overwrite=False) as draft:
            processor(extract_dir=str(draft))(str(archive), "download", None)
    except FileExistsError:
        if not folder.is_dir():  # else an earlier call, or a quicker process, has unpacked it
            raise
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise ValueError(
            f"{archive}: Expected a whole zip or tar archive whose files stay within its folder, "
            f"found another ({error}). Nothing was unpacked."
        ) from error
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {(Path(path).parent / file.relative_to(folder)).as_posix(): file for file in files}
