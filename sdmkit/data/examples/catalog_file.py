"""Read and check a catalog file."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from sdmkit.core.names import as_list, list_names
from sdmkit.data.records.reader import naming
from sdmkit.data.records.text_layout import guess_encoding
from sdmkit.data.records.values import tidy_name

MAX_CATALOG_BYTES = 1 << 20
ABOUT = ("title", "citation", "license", "crs")
#: Field to the kinds of value it may have.
_FIELDS: dict[str, Any] = {
    **dict.fromkeys((*ABOUT, "name", "url", "folder"), str),
    **dict.fromkeys(("records", "surveys", "background"), str),
    **dict.fromkeys(("cube", "future"), str | list | dict),
    **dict.fromkeys(("categorical", "unpack"), str | list),
    **dict.fromkeys(("files", "regions", "columns"), dict),
}


@dataclass(frozen=True)
class Entry:
    """A data set as its catalog describes it. ``folder`` is set if its files are the user's own."""

    name: str
    fields: dict[str, Any]
    #: Path to SHA-256.
    files: dict[str, str]
    folder: Path | None

    def names(self, field: str) -> list[str]:
        return [str(name) for name in as_list(self.fields.get(field, ()))]


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, as a checksum of digits or a layer called NO must be."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        own, shared = {}, {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node)).strip()
            value = self.construct_object(value_node, deep=True)
            if key in own:
                line = key_node.start_mark.line + 1
                raise ValueError(f"Expected {key!r} once, found it again on line {line}.")
            if key == "<<" and isinstance(value, dict):
                shared = value
            elif value not in ("", "~", "null"):
                own[key] = value.strip() if isinstance(value, str) else value
            else:
                own[key] = None
        return shared | own


def read_catalog(path: str | Path | None) -> dict[str, Entry]:
    """The entries of a catalog file, by default sdmkit's own."""
    path = _own_catalog() if path is None else Path(path).expanduser()
    with naming(path):
        if path.stat().st_size > MAX_CATALOG_BYTES:
            raise ValueError(f"Expected a catalog of at most {MAX_CATALOG_BYTES >> 20} MB.")
        content = path.read_bytes()
        text = content.decode(guess_encoding(content)).replace(":\xa0", ": ")
        try:
            catalog = yaml.load(text, _Loader)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"Expected YAML: {' '.join(str(error).split())}") from error
        datasets = catalog.get("datasets") if isinstance(catalog, dict) else None
        if not isinstance(datasets, dict):
            found = "an empty file" if catalog is None else "no such list"
            raise ValueError(f"Expected named data sets under 'datasets:', found {found}.")
        return {
            tidy_name(name): _entry(name, fields, path.parent) for name, fields in datasets.items()
        }


def is_inside(path: str) -> bool:
    """Whether a relative path stays in its folder, on Windows too."""
    parts = PureWindowsPath(path)
    return bool(path) and not parts.anchor and ".." not in parts.parts


def _own_catalog() -> Path:
    packaged = Path(__file__).with_name("data_catalog.yaml")
    # Only a wheel has the file in the package. A checkout has it at its root.
    return packaged if packaged.exists() else Path(__file__).parents[3] / packaged.name


def _entry(name: str, fields: Any, beside: Path) -> Entry:
    if not isinstance(fields, dict):
        raise ValueError(f"Expected fields under {name!r}, found none. Check the indentation.")
    fields = {
        key.lower().replace("licence", "license"): value
        for key, value in fields.items()
        if value is not None
    }
    for key, value in fields.items():
        _check_field(name, key, value)
    fields |= {key: tidy_name(fields[key]) for key in (*ABOUT, "name") if key in fields}
    files = {
        path: _checksum(name, path, digest) for path, digest in fields.get("files", {}).items()
    }
    if outside := [path for path in (name, *files) if not is_inside(path)]:
        raise ValueError(f"Expected a path within the data set's folder, found {outside[0]!r}.")
    if "url" in fields and not files:
        raise ValueError(f"Expected 'files:' with checksums in {name!r}, as it has a url.")
    if unlisted := [path for path in as_list(fields.get("unpack", ())) if path not in files]:
        raise ValueError(f"Expected {unlisted[0]!r} of {name!r} among its files, to unpack it.")
    if unknown := fields.get("columns", {}).keys() - {"species", "x", "y"}:
        raise ValueError(f"Expected species, x or y under 'columns:', found {list_names(unknown)}.")
    for region in fields.get("regions", {}).values():
        if not (isinstance(region, dict) and {"crs", "groups"} <= region.keys()):
            raise ValueError(f"Expected 'crs:' and 'groups:' in each region of {name!r}.")
    own = "folder" in fields or "url" not in fields
    folder = beside / Path(fields.get("folder", ".")).expanduser() if own else None
    return Entry(name, fields, files, folder)


def _check_field(name: str, key: str, value: Any) -> None:
    if key not in _FIELDS:
        if key.startswith("x-") or key in ("description", "notes"):
            return
        raise ValueError(
            f"Found an unknown field {key!r} in {name!r}. Expected {list_names(_FIELDS, 20)}, "
            "or a name that starts with 'x-' for a field of your own."
        )
    items = value.values() if isinstance(value, dict) else as_list(value)
    nested = key not in ("regions", "files") and not all(isinstance(item, str) for item in items)
    if nested or not isinstance(value, _FIELDS[key]):
        kind = {str: "text", dict: "'name: value' lines"}.get(_FIELDS[key], "names")
        raise ValueError(f"Expected {kind} in {key!r} of {name!r}, found a {type(value).__name__}.")


def _checksum(name: str, path: str, digest: Any) -> str:
    found = (
        re.fullmatch("(?:sha256:)?([0-9a-f]{64})", digest.lower())
        if isinstance(digest, str)
        else None
    )
    if found is None:
        raise ValueError(f"Expected a SHA-256 of 64 hexadecimal digits for {path!r} in {name!r}.")
    return found[1]
