"""The one way to write a file or a folder, and the one rule for replacing it.

An existing path is replaced only with ``overwrite=True``, only once the new content is whole, and
never if it holds something of another kind than what is being written.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sdmkit.core.types import FilePath

#: File managers leave these in the folders that they show.
FILE_MANAGER_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", ".directory")


@dataclass(frozen=True)
class PathKind:
    """A kind of file or folder that sdmkit writes."""

    #: For errors, with its article: "a Zarr store".
    description: str
    #: Whether an existing file or folder is of this kind, and holds nothing else.
    matches: Callable[[Path], bool]
    is_folder: bool = False


ANY_FILE = PathKind("a file", Path.is_file)


def require_replaceable(path: Path, kind: PathKind = ANY_FILE, *, overwrite: bool) -> None:
    """Raise unless a ``kind`` may be written to ``path``. An empty folder has nothing to lose."""
    if not path.exists():
        return
    if kind.is_folder and path.is_dir() and not any(path.iterdir()):
        return
    if path.is_dir() != kind.is_folder or not kind.matches(path):
        raise FileExistsError(
            f"{path} exists and is not {kind.description}, so it is never replaced, even with "
            "overwrite=True. Choose another name, or remove it yourself."
        )
    if not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")


def require_not_an_input(path: Path, inputs: Iterable[FilePath]) -> None:
    """Raise if ``path`` is one of the ``inputs`` under any name, holds one, or lies in one."""
    path = path.expanduser().resolve()
    own, around = _file_id(path), {_file_id(folder) for folder in path.parents}
    for name in filter(os.path.exists, inputs):
        real = Path(name).resolve()
        if _file_id(real) in around or own in map(_file_id, (real, *real.parents)):
            raise FileExistsError(
                f"Writing {path} would replace or change {name}, from which the result is made. "
                "Choose another name."
            )


def _file_id(path: Path) -> tuple[int, int] | Path:
    """The same for all names of a file, on a disk that ignores letter case too."""
    stat = path.stat() if path.exists() else None
    return (stat.st_dev, stat.st_ino) if stat and stat.st_ino else path


@contextmanager
def atomic_write(path: FilePath, kind: PathKind = ANY_FILE, *, overwrite: bool) -> Iterator[Path]:
    """Give a path at which to make a draft, which becomes ``path`` if the block succeeds.

    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_write(f"{folder}/notes.txt", overwrite=False) as draft:
    ...         _ = draft.write_text("whole")
    ...     [file.name for file in Path(folder).iterdir()]
    ['notes.txt']
    """
    path = Path(path).expanduser().absolute()
    require_replaceable(path, kind, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the path, because a rename is one step only within a disk.
    scratch = Path(tempfile.mkdtemp(prefix=".sdmkit-", suffix=".partial", dir=path.parent))
    draft = scratch / path.name
    try:
        yield draft
        # Something may have appeared at the path while the draft was made.
        require_replaceable(path, kind, overwrite=overwrite)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    move_into_place(draft, path, backup=scratch / f"old-{path.name}")
    shutil.rmtree(scratch, ignore_errors=True)


def move_into_place(draft: Path, path: Path, backup: Path) -> None:
    """Rename ``draft`` to ``path``. If that is refused, the error says where both versions are.

    A folder can't be replaced in one step, so the old one waits at ``backup`` in between.
    """
    try:
        if path.is_dir():
            path.rename(backup)
        draft.replace(path)
    except BaseException as error:
        if backup.exists() and not path.exists():
            with suppress(OSError):
                backup.rename(path)
        if not isinstance(error, OSError):
            raise
        old = backup if backup.exists() else path
        old_place = f" The old version is at {old}." if old.exists() else ""
        raise type(error)(
            f"Could not put {path} in place ({error.strerror or error}). The new version is whole "
            f"and lies at {draft}.{old_place} Close any program that has them open, then move "
            "the new version yourself or repeat the call."
        ) from error
    shutil.rmtree(backup, ignore_errors=True)
