"""Parquet and Feather tables: one file, or a folder of parts such as a GBIF download."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
lazy import geopandas
lazy import pyarrow.dataset

from sdmkit.core.memory import free_memory
from sdmkit.data.records.delimited import ROW_BYTES, open_bytes
from sdmkit.data.records.text_table import ReadOptions

PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq")
FEATHER_SUFFIXES = (".feather", ".arrow")
#: GBIF's downloads hold this empty file. Any other empty part is a copy that failed.
_EMPTY_PART = "000000"


def is_parquet(path: Path) -> bool:
    """Whether it is a Parquet file or a folder of numbered parts, whatever its name."""
    if path.is_dir():
        return any(
            part.name.isdecimal() and part.is_file() and is_parquet(part) for part in path.iterdir()
        )
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def read_arrow(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A file or a folder of parts, with or without geometry."""
    kind = "feather" if path.suffix.lower() in FEATHER_SUFFIXES else "parquet"
    parts = [path]
    if path.is_dir():
        parts = [part for part in sorted(path.rglob("*")) if _is_part(part.relative_to(path))]
        parts = [p for p in parts if p.is_file() and (p.stat().st_size or p.name != _EMPTY_PART)]
    with _whole_parts(kind):
        dataset = pyarrow.dataset.dataset(
            list(map(str, parts)),
            format=kind,
            # Folders such as species=Abies hold a column that their files lack.
            partitioning="hive" if path.is_dir() else None,
            partition_base_dir=str(path),
        )
        _require_room(dataset.count_rows())
        if b"geo" in (dataset.schema.metadata or {}):
            return (
                geopandas.read_feather(path) if kind == "feather" else geopandas.read_parquet(path)
            )
        table = dataset.to_table(_wanted(dataset.schema, options))
    return table.to_pandas(ignore_metadata=True)


def read_zipped_parquet(archive: zipfile.ZipFile, name: str, options: ReadOptions) -> pd.DataFrame:
    """The file or folder called ``name``. One part at a time is unzipped, into memory."""
    members = [member for member in archive.infolist() if member.file_size]
    paths = sorted(PurePath(member.filename) for member in members)
    parts = [
        path for path in paths if path.is_relative_to(name) and _is_part(path.relative_to(name))
    ]
    tables, n_rows = [], 0
    for part in parts:
        with open_bytes(zipfile.Path(archive, part.as_posix())) as stream:
            content = pa.py_buffer(stream.read())
        with _whole_parts("parquet", f" in {part.name!r}"):
            fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(content)
            if b"geo" in (fragment.physical_schema.metadata or {}) or "=" in str(part):
                raise ValueError("Expected plain Parquet parts in the zip file. Unzip it first.")
            n_rows += fragment.count_rows()
            _require_room(n_rows)
            tables.append(fragment.to_table(columns=_wanted(fragment.physical_schema, options)))
    if not tables:
        raise ValueError(f"Expected Parquet parts in {name!r}, found none. Download it again.")
    return pa.concat_tables(tables, promote_options="default").to_pandas(ignore_metadata=True)


def _is_part(path: PurePath) -> bool:
    """Writers of Parquet keep their own notes under names such as _SUCCESS."""
    is_note = any(name.startswith((".", "_")) for name in path.parts)
    return not is_note and path.suffix.lower() != ".txt"


def _wanted(schema: pa.Schema, options: ReadOptions) -> list[str]:
    wanted = options.wanted(schema.names)
    return [name for name in schema.names if name in wanted]


def _require_room(n_rows: int) -> None:
    if n_rows * ROW_BYTES > free_memory():
        raise MemoryError(
            f"Expected a table that fits in the free memory, found {n_rows:,} rows or more. "
            "Select a region or a group of species first, for example with pyarrow.dataset."
        )


@contextmanager
def _whole_parts(kind: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"Expected a whole {kind} file{where}, found a damaged or other one ({error}). "
            "Download or save it again."
        ) from error
