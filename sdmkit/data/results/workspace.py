"""The folder beside an output in which it is made, so that it appears whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from sdmkit.core.files import ANY_FILE, PathKind, move_into_place, require_replaceable

PARTIAL = ".partial"
#: Lists the files of a folder with one GeoTIFF per species.
INDEX = "sdmkit.json"
#: GDAL applies these to whatever file bears the name, so the old file's must go with it.
_SIDECARS = (".aux.xml", ".aux.json", ".ovr", ".msk")
_LOCK, _FAILED = "sdmkit.lock", "failed"


def partial_path(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


@dataclass(frozen=True)
class Workspace:
    path: Path
    #: Names the job. Tasks of an abandoned job that still run can't write into another's folder.
    token: str

    @property
    def root(self) -> Path:
        return partial_path(self.path)

    @property
    def chunks(self) -> Path:
        """Finished chunks, which outlive a killed run."""
        return self.root / f"chunks-{self.token}"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def draft(self) -> Path:
        """Where the output is put together."""
        return self.scratch / "draft" / self.path.name

    def mark_failed(self) -> None:
        """Let any later job discard these chunks."""
        (self.root / _FAILED).touch()

    def _forget_chunks(self) -> None:
        for folder in self.root.glob("chunks-*"):
            # Renamed first, so that tasks still running can't add to it.
            doomed = folder.rename(self.root / f"discarded-{uuid.uuid4().hex}")
            shutil.rmtree(doomed, ignore_errors=True)

    def publish(self) -> None:
        """Put the draft in the output's place."""
        move_into_place(self.draft, self.path, backup=self.root / "replaced")
        for suffix in _SIDECARS:
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        for sidecar in self.draft.parent.iterdir():
            sidecar.replace(self.path.with_name(sidecar.name))
        self._forget_chunks()

    def _restore(self) -> None:
        """Undo a replacement that stopped half way."""
        replaced = self.root / "replaced"
        if replaced.exists() and not self.path.exists():
            replaced.rename(self.path)
        for leftover in (replaced, self.scratch):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def workspace_for(path: Path, token: str, overwrite: bool, folder: bool) -> Iterator[Workspace]:
    """Claim ``path``. The workspace stays behind only if it holds chunks to resume from."""
    space = Workspace(path, token)
    kind = PathKind("only a result", _holds_only_a_result, is_folder=True) if folder else ANY_FILE
    require_replaceable(path, kind, overwrite=overwrite)
    if space.root.exists() and not (space.root / _LOCK).exists() and any(space.root.iterdir()):
        raise FileExistsError(f"{space.root} is in the way and is not sdmkit's. Move it.")
    space.root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(space.root / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(f"Another run is writing {path}. Wait for it to end.") from None
    try:
        space._restore()
        require_replaceable(path, kind, overwrite=overwrite)
        if any(space.root.glob("chunks-*/*/*")) and not space.chunks.exists():
            if not overwrite and not (space.root / _FAILED).exists():
                raise FileExistsError(
                    f"{space.root} holds an unfinished run with another model, cube, chunking or "
                    "setting. Repeat that call to resume it, or pass overwrite=True to start anew."
                )
            space._forget_chunks()
        (space.root / _FAILED).unlink(missing_ok=True)
        space.draft.parent.mkdir(parents=True)
        yield space
    finally:
        space._restore()
        resumable = any(space.root.glob("chunks-*/*/*"))
        lock.release()
        if resumable:
            (space.root / _LOCK).touch()  # some platforms delete it on release
        else:
            shutil.rmtree(space.root, ignore_errors=True)


def _holds_only_a_result(path: Path) -> bool:
    def is_zarr(folder: Path) -> bool:
        return any((folder / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))

    entries = [
        entry
        for entry in path.iterdir()
        if not entry.name.endswith(_SIDECARS) and entry.name not in (".DS_Store", "Thumbs.db")
    ]
    if is_zarr(path):
        return all(is_zarr(e) or e.name.startswith((".z", "zarr.json")) for e in entries)
    if not (path / INDEX).is_file():
        return False
    return {entry.name for entry in entries} <= {INDEX, *read_index(path)["files"]}


def read_index(folder: Path) -> dict:
    return json.loads((folder / INDEX).read_text(encoding="utf-8"))
