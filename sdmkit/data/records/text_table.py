"""From the text cells of a file to a data frame, in which numbers are numbers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sdmkit.data.records.columns import name_key, role_of
from sdmkit.data.records.numbers import convert_numbers

_UNITS = r"[(\[]?(° ?[ensw]?|(decimal )?deg(rees)?(_east|_north)?|dd|wgs ?84|k?m|met(er|re)s)[)\]]?"


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`."""

    choose: Callable[[list[str]], Collection[str]] | None
    expected: Collection[str]
    text: Collection[str]
    encoding: str | None
    layer: str | None

    def wanted(self, names: list[str]) -> set[str]:
        """Those of a file's columns that have to be read."""
        return set(names if self.choose is None else self.choose(names))


def to_frame(table: pa.Table, options: ReadOptions, separator: str) -> pd.DataFrame:
    """Names and ids stay text. The separator is a sign of which decimal mark the file uses."""
    table = _without_extra_headers(table)
    text_keys = {name_key(name) for name in options.text}
    candidates = {
        position: table.column(position)
        for position, field in enumerate(table.schema)
        if field.type == pa.string()
        and role_of(field.name) not in ("species", "site")
        and name_key(field.name) not in text_keys
    }
    numbers = convert_numbers(candidates, separator)
    columns = [numbers.get(position, text) for position, text in enumerate(table.columns)]
    return pa.table(columns, table.column_names).to_pandas(split_blocks=True)


def _without_extra_headers(table: pa.Table) -> pa.Table:
    """Drop a row of units under the header, and the headers of files that were joined."""
    holds_label = [
        pc.match_substring_regex(column, rf"^\s*({_UNITS}|\Q{name}\E)\s*$", ignore_case=True)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if role_of(name) in ("longitude", "latitude", "x", "y")
    ]
    if len(holds_label) < 2:
        return table
    is_header = pc.and_(holds_label[0], holds_label[1]).fill_null(False)
    return table.filter(pc.invert(is_header)) if pc.any(is_header).as_py() else table
