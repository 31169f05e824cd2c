"""The one way to write a file or a folder, and the one rule for replacing it.

An existing path is replaced only with ``overwrite=True``, only once the new content is whole, and
never if it holds something of another kind than what is being written.
"""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sdmkit.core.types import FilePath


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
            f"{path} exists and is not {kind.description}, so it is never replaced. "
            "Choose another name."
        )
    if not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")


@contextmanager
def atomic_write(path: FilePath, kind: PathKind = ANY_FILE, *, overwrite: bool) -> Iterator[Path]:
    """Give a path at which to make a draft, which becomes ``path`` if the block succeeds.

    >>> with TemporaryDirectory() as folder:
    ...     with atomic_write(f"{folder}/notes.txt", overwrite=False) as draft:
    ...         _ = draft.write_text("whole")
    ...     [file.name for file in Path(folder).iterdir()]
    ['notes.txt']
    """
    path = Path(path).expanduser().absolute()
    require_replaceable(path, kind, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the path, because a rename is one step only within a disk.
    with TemporaryDirectory(prefix=".sdmkit-", suffix=".partial", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        # Something may have appeared at the path while the draft was made.
        require_replaceable(path, kind, overwrite=overwrite)
        move_into_place(draft, path, backup=path.with_name(f"replaced-{uuid.uuid4().hex}"))


def move_into_place(draft: Path, path: Path, backup: Path) -> None:
    """Rename ``draft`` to ``path``. If that is refused, both stay as they were.

    A folder can't be replaced in one step, so the old one waits at ``backup`` in between.
    """
    if not path.is_dir():
        draft.replace(path)
        return
    path.rename(backup)
    try:
        draft.rename(path)
    except BaseException:
        backup.rename(path)
        raise
    shutil.rmtree(backup, ignore_errors=True)
