"""A list of what sdmkit wrote to a Zarr store, kept in the store's attributes.

Zarr reads an absent chunk as nodata, and lets anyone add to a store. The list shows both.
"""

import json
import re
from pathlib import Path

import zarr

from sdmkit.core.files import FILE_MANAGER_FILES

#: xarray hides attributes that start with _nc. So the list never reaches a copy that xarray
#: writes, which may rightly have other chunks.
_CONTENTS = "_nc_sdmkit_chunks"
_METADATA = (".zgroup", ".zarray", ".zattrs", ".zmetadata", "zarr.json")
#: Files that hold nothing of the user's: those of file managers, and GDAL's notes on an array.
_INCIDENTAL = (*FILE_MANAGER_FILES, ".aux.xml", ".gmac")
_REMEDY = "The store is incomplete: copy it again, with its hidden files."
_CHUNK_KEY = re.compile(r"\d+(\.\d+)*|c(/\d+)*")


def record_contents(store: Path) -> None:
    """Note the number of chunks of each array, once the store is finished."""
    group = zarr.open_group(store, mode="r+", use_consolidated=False)
    group.attrs[_CONTENTS] = {name: _count_chunks(store / name) for name in group.array_keys()}
    if (store / ".zmetadata").exists():
        zarr.consolidate_metadata(store)


def require_all_chunks(store: Path) -> None:
    """Stores of sdmkit 0.1 and of other software have no list, and may leave out empty chunks."""
    summary = store / ".zmetadata"  # which repeats the attributes
    lacks_attrs = summary.exists() and not (store / ".zattrs").exists()
    if lacks_attrs and _CONTENTS.encode() in summary.read_bytes():
        raise OSError(f"Expected .zattrs in {store}. {_REMEDY}")
    for name, written in _attrs(store).get(_CONTENTS, {}).items():
        found = _count_chunks(store / name)
        if found < written or not _is_array(store / name):
            raise OSError(
                f"Expected the metadata and {written:,} chunks in {store / name}, found "
                f"{found:,} chunks. {_REMEDY}"
            )


def holds_only_our_arrays(store: Path, mark: str) -> bool:
    """Whether sdmkit wrote the store, as the attribute ``mark`` shows, and nothing was added."""
    attrs = _attrs(store)
    if mark not in attrs:
        return False
    arrays = attrs.get(_CONTENTS) or [path.name for path in store.iterdir() if _is_array(path)]
    for file in _files(store):
        folder, _, key = file.partition("/")
        in_array = folder in arrays and (key in _METADATA or _CHUNK_KEY.fullmatch(key))
        if not (in_array or file in _METADATA or file.endswith(_INCIDENTAL)):
            return False
    return True


def _attrs(store: Path) -> dict:
    try:
        return zarr.open_group(store, mode="r").attrs.asdict()
    except FileNotFoundError, ValueError:
        return {}


def _is_array(folder: Path) -> bool:
    if (folder / "zarr.json").is_file():
        return json.loads((folder / "zarr.json").read_bytes())["node_type"] == "array"
    return (folder / ".zarray").is_file() and (folder / ".zattrs").is_file()


def _count_chunks(array: Path) -> int:
    return sum(bool(_CHUNK_KEY.fullmatch(file)) for file in _files(array))


def _files(folder: Path) -> list[str]:
    return [
        (parent / name).relative_to(folder).as_posix()
        for parent, _, names in folder.walk()
        for name in names
    ]
