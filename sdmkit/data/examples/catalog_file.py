"""Read and check a catalog file."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from sdmkit.core.names import list_names
from sdmkit.core.types import FilePath
from sdmkit.data.records.reader import naming
from sdmkit.data.records.text_layout import guess_encoding
from sdmkit.data.records.values import tidy_name

MAX_CATALOG_BYTES = 1 << 20

#: Paths or patterns, or a path for each layer's name.
type LayerPaths = list[str] | dict[str, str]


@dataclass(frozen=True)
class Region:
    crs: str
    #: From a group's name to its codes in the files.
    groups: dict[str, list[str]]
    categorical: list[str]


@dataclass(frozen=True)
class Entry:
    """A data set as its catalog describes it. docs/catalog.md explains the fields."""

    name: str
    #: Set if the files are the user's own.
    folder: Path | None
    #: The field ``name``, for tables that name no species.
    species_name: str | None
    title: str = ""
    citation: str = ""
    license: str = ""
    crs: str | None = None
    url: str | None = None
    #: From a path to its SHA-256.
    files: dict[str, str] = field(default_factory=dict)
    unpack: list[str] = field(default_factory=list)
    records: str | None = None
    surveys: str | None = None
    background: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    cube: LayerPaths = field(default_factory=list)
    future: LayerPaths = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    regions: dict[str, Region] = field(default_factory=dict)


def read_catalog(path: FilePath | None) -> dict[str, Entry]:
    """The entries of a catalog file, by default sdmkit's own."""
    path = _own_catalog() if path is None else Path(path).expanduser()
    with naming(path):
        if path.stat().st_size > MAX_CATALOG_BYTES:
            raise ValueError(f"Expected a catalog of at most {MAX_CATALOG_BYTES >> 20} MB.")
        content = path.read_bytes()
        try:
            text = content.decode(guess_encoding(content))
            catalog = yaml.safe_load(text)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"Expected YAML: {' '.join(str(error).split())}") from error
        datasets = catalog.get("datasets") if isinstance(catalog, dict) else None
        if not isinstance(datasets, dict):
            found = "an empty file" if catalog is None else "no such list"
            raise ValueError(f"Expected named data sets under 'datasets:', found {found}.")
        _require_distinct_names(text)
        entries = [_entry(tidy_name(name), given, path.parent) for name, given in datasets.items()]
    return {entry.name: entry for entry in entries}


def _require_distinct_names(text: str) -> None:
    """Of two keys with the same name, YAML's loader silently keeps the last."""
    catalog = yaml.compose(text, yaml.SafeLoader)
    lists = [value for key, value in (catalog.value if catalog else ()) if key.value == "datasets"]
    lists = [value for value in lists if isinstance(value, yaml.MappingNode)]
    names = Counter(tidy_name(key.value) for datasets in lists for key, _ in datasets.value)
    repeated = [name for name, count in names.items() if count > 1]
    if repeated:
        raise ValueError(
            f"Expected each data set once, found {list_names(repeated)} again. Rename one of them."
        )


def _own_catalog() -> Path:
    packaged = Path(__file__).with_name("data_catalog.yaml")
    # Only a wheel has the file in the package. A checkout has it at its root.
    return packaged if packaged.exists() else Path(__file__).parents[3] / packaged.name


def _entry(name: str, given: object, beside: Path) -> Entry:
    fields = _read_fields(name, given)
    folder = fields.pop("folder", None if "url" in fields else ".")
    entry = Entry(
        name,
        folder=None if folder is None else beside / Path(folder).expanduser(),
        species_name=fields.pop("name", None),
        **fields,
    )
    if outside := [path for path in (name, *entry.files) if not _is_inside(path)]:
        raise ValueError(f"Expected a path within the data set's folder, found {outside[0]!r}.")
    if entry.url and not entry.files:
        raise ValueError(f"Expected 'files:' with checksums in {name!r}, as it has a url.")
    if unlisted := [path for path in entry.unpack if path not in entry.files]:
        raise ValueError(f"Expected {unlisted[0]!r} of {name!r} among its files, to unpack it.")
    if unknown := entry.columns.keys() - {"species", "x", "y"}:
        raise ValueError(f"Expected species, x or y under 'columns:', found {list_names(unknown)}.")
    return entry


def _is_inside(path: str) -> bool:
    """Whether a relative path stays in its folder, on Windows too."""
    parts = PureWindowsPath(path)
    return bool(path) and not parts.anchor and ".." not in parts.parts


def _read_fields(name: str, given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"Expected fields under {name!r}, found none. Check the indentation.")
    fields = {}
    for written_key, value in given.items():
        key = str(written_key).lower().replace("licence", "license")
        if value in (None, "") or key.startswith("x-") or key in ("description", "notes"):
            continue
        if key not in _READERS:
            raise ValueError(
                f"Found an unknown field {key!r} in {name!r}. Expected {list_names(_READERS, 20)}, "
                "or a name that starts with 'x-' for a field of your own."
            )
        try:
            fields[key] = _READERS[key](value)
        except ValueError as error:
            raise ValueError(f"In {key!r} of {name!r}: {error}") from None
    return fields


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"Expected text, found a {type(value).__name__}.")
    if not isinstance(value, str):
        raise ValueError(
            f"Expected text, found {value}. Put it in quotes: without them, YAML reads digits as "
            "a number, and words such as NO or on as true or false."
        )
    return value.strip()


def _one_line(value: object) -> str:
    return tidy_name(_text(value))


def _crs(value: object) -> str:
    return str(value) if type(value) is int else _one_line(value)


def _names(value: object) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _pairs[Value](value: object, read: Callable[[object], Value]) -> dict[str, Value]:
    if not isinstance(value, dict):
        raise ValueError(f"Expected 'name: value' lines, found a {type(value).__name__}.")
    return {_text(key): read(item) for key, item in value.items()}


def _layer_paths(value: object) -> LayerPaths:
    return _pairs(value, _text) if isinstance(value, dict) else _names(value)


def _checksum(value: object) -> str:
    digest = _text(value).lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError(f"Expected a SHA-256 of 64 hexadecimal digits, found {digest!r}.")
    return digest


def _region(value: object) -> Region:
    if not (isinstance(value, dict) and {"crs", "groups"} <= value.keys()):
        raise ValueError("Expected 'crs:' and 'groups:' in each region.")
    groups = _pairs(value["groups"], _names)
    return Region(_crs(value["crs"]), groups, _names(value.get("categorical", [])))


#: For each field, the function that checks what YAML found and gives the field's value.
_READERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(("title", "citation", "license", "name"), _one_line),
    **dict.fromkeys(("url", "folder", "records", "surveys", "background"), _text),
    **dict.fromkeys(("cube", "future"), _layer_paths),
    **dict.fromkeys(("categorical", "unpack"), _names),
    "crs": _crs,
    "columns": lambda value: _pairs(value, _text),
    "files": lambda value: _pairs(value, _checksum),
    "regions": lambda value: _pairs(value, _region),
}
