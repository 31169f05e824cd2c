"""One safetensors file with a JSON description: the container of models and checkpoints."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
lazy from torch import Tensor

from sdmkit.core.files import PathKind, atomic_write
from sdmkit.core.types import FilePath

type Arrays = Mapping[str, np.ndarray]
FORMAT_VERSION = 1


def digest(description: object, arrays: Arrays) -> str:
    """A SHA-256 of the content, the same in every process."""
    sha = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        sha.update(name.encode())
        sha.update(np.ascontiguousarray(arrays[name]).data)
    return sha.hexdigest()


def path_kind(kind: str) -> PathKind:
    """The files that one of ``kind`` may replace: those of the same kind, and empty ones."""
    return PathKind(f"an {kind}", lambda path: not path.stat().st_size or _kind(path) == kind)


def write_file(
    path: FilePath, kind: str, description: object, arrays: Arrays, *, overwrite: bool
) -> None:
    """Write atomically. ``overwrite`` replaces only a file of the same ``kind``."""
    metadata = {
        "kind": kind,
        "format_version": str(FORMAT_VERSION),
        "description": json.dumps(description),
        "sha256": digest(description, arrays),
    }
    content = save({name: np.asarray(a, order="C") for name, a in arrays.items()}, metadata)
    with (
        atomic_write(path, path_kind(kind), overwrite=overwrite) as draft,
        draft.open("wb") as file,
    ):
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def read_file(path: FilePath, kind: str) -> tuple[Any, dict[str, np.ndarray]]:
    """The description and the arrays. Nothing in the file is ever run."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"Expected an {kind} at {path}, found no such file.")
    if _kind(path) != kind:
        raise ValueError(
            f"{path} is not a whole {kind}: it is another kind of file, or was cut short "
            "in copying."
        )
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
        if metadata.get("format_version") != str(FORMAT_VERSION):
            raise ValueError(
                f"{path} has format version {metadata.get('format_version')}, and this sdmkit "
                f"reads version {FORMAT_VERSION}. Upgrade sdmkit to open a newer file."
            )
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    try:
        description = json.loads(metadata["description"])
        if digest(description, arrays) == metadata["sha256"]:
            return description, arrays
    except KeyError, json.JSONDecodeError:
        pass
    raise ValueError(f"{path} is damaged: its content does not match its checksum.")


def grouped(arrays: Arrays) -> dict[str, dict[str, np.ndarray]]:
    """Arrays named ``group/name``, by group."""
    groups: dict[str, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    return groups


def ungrouped(groups: Mapping[str, Mapping[str, np.ndarray | Tensor]]) -> dict[str, np.ndarray]:
    """The inverse of :func:`grouped`, from arrays or tensors on any device."""
    return {
        f"{group}/{name}": values if isinstance(values, np.ndarray) else values.numpy(force=True)
        for group, members in groups.items()
        for name, values in members.items()
    }


def _kind(path: Path) -> str | None:
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("kind")
    except SafetensorError, OSError:
        return None
