"""The folder beside an output in which it is made, so that it appears whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from sdmkit.core.files import PathKind, move_into_place, require_replaceable

PARTIAL = ".partial"
#: Lists the files of a folder with one GeoTIFF per species.
INDEX = "sdmkit.json"
#: GDAL applies these to whatever file bears the name, so the old file's must go with it.
SIDECARS = (".aux.xml", ".aux.json", ".ovr", ".msk")
_LOCK, _FAILED, _FINISHED, _REPLACED = "sdmkit.lock", "failed", "finished", "replaced"


def partial_path(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


@dataclass(frozen=True)
class Workspace:
    """The folder ``PATH.partial``, in which the output at ``path`` is made."""

    path: Path
    kind: PathKind
    overwrite: bool
    #: Names the job. Tasks of an abandoned job that still run can't write into another's folder.
    token: str

    @property
    def root(self) -> Path:
        return partial_path(self.path)

    @property
    def finished_work(self) -> Path:
        """The folder that outlives a killed run."""
        return self.root / f"chunks-{self.token}"

    @property
    def store(self) -> Path:
        return self.finished_work / "store"

    @property
    def counter(self) -> Path:
        """A file with a byte for each block that was written."""
        return self.finished_work / "counter"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def draft(self) -> Path:
        """Where an output is put together. GDAL may add sidecars to the same folder."""
        return self.scratch / "draft" / self.path.name

    def require_replaceable(self) -> None:
        require_replaceable(self.path, self.kind, overwrite=self.overwrite)

    def mark_discardable(self) -> None:
        """Let any later job discard this one's work."""
        (self.root / _FAILED).touch()

    def mark_finished(self) -> None:
        """From now on, an error leaves the new and the old version where it says they are."""
        (self.root / _FINISHED).touch()

    def publish(self, output: Path) -> None:
        """Put ``output``, which is the draft or the store, in its place."""
        move_into_place(output, self.path, backup=self.root / _REPLACED)
        for suffix in SIDECARS:
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        for sidecar in self.draft.parent.iterdir():
            sidecar.replace(self.path.with_name(sidecar.name))
        (self.root / _FINISHED).unlink()
        self.mark_discardable()
        with suppress(OSError):  # the output is in place, and the next run tries again
            self._discard_jobs()

    def _jobs(self) -> list[Path]:
        return list(self.root.glob("chunks-*"))

    def _discard_jobs(self) -> None:
        for folder in self._jobs():
            # Renamed first, so that tasks still running can't add to it.
            discarded = folder.rename(self.root / f"discarded-{uuid.uuid4().hex}")
            shutil.rmtree(discarded, ignore_errors=True)

    def _begin(self) -> None:
        self._tidy()
        (self.root / _FINISHED).unlink(missing_ok=True)
        self.require_replaceable()
        if self._jobs() and not self.finished_work.exists():
            if not self.overwrite and not (self.root / _FAILED).exists():
                raise FileExistsError(
                    f"{self.root} holds an unfinished run with another model, cube, chunking or "
                    "setting. Repeat that call to resume it, or pass overwrite=True to start anew."
                )
            self._discard_jobs()
        (self.root / _FAILED).unlink(missing_ok=True)
        self.draft.parent.mkdir(parents=True)
        self.finished_work.mkdir(exist_ok=True)
        self.counter.touch()

    def _old_version_waits(self) -> bool:
        return (self.root / _REPLACED).exists() and not self.path.exists()

    def _tidy(self) -> None:
        """Undo a replacement that was killed half way, and remove what no run can resume from."""
        replaced = self.root / _REPLACED
        if self._old_version_waits():
            replaced.rename(self.path)
        counters = self.root.glob(f"chunks-*/{self.counter.name}")
        not_begun = [counter.parent for counter in counters if not counter.stat().st_size]
        for leftover in (replaced, self.scratch, *not_begun):
            shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The folder stays behind only if it holds work to resume from."""
        self.require_replaceable()
        lock_file = self.root / _LOCK
        if self.root.exists() and not lock_file.exists() and any(self.root.iterdir()):
            raise FileExistsError(f"{self.root} is in the way and is not sdmkit's. Move it.")
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FileExistsError(
                f"Another run is writing {self.path}. Wait for it to end."
            ) from None
        try:
            self._begin()
            yield
        finally:
            keep_all = (self.root / _FINISHED).exists() or self._old_version_waits()
            if not keep_all:
                self._tidy()
            resumable = keep_all or bool(self._jobs())
            lock.release()
            if resumable:
                lock_file.touch()  # some platforms delete it on release
            else:
                shutil.rmtree(self.root, ignore_errors=True)


def read_index(folder: Path) -> dict:
    return json.loads((folder / INDEX).read_text(encoding="utf-8"))
