"""Find where a table starts among titles and notes, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Sequence

from sdmkit.data.records.columns import name_key, role_of
from sdmkit.data.records.values import tidy_name

#: The header is looked for in this many rows.
HEADER_ROWS = 200

type Rows = Sequence[Sequence[object]]


def count_filled(row: Sequence[object]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in row)


def recognised_header(rows: Rows, expected: Collection[str]) -> int | None:
    """The first row that names both coordinates, or two of the ``expected`` columns."""
    wanted = {name_key(name) for name in expected}
    for position, row in enumerate(rows):
        roles = {role_of(cell) for cell in row}
        if roles >= {"longitude", "latitude"} or roles >= {"x", "y"}:
            return position
        if len(wanted) > 1 and len(wanted.intersection(map(name_key, row))) > 1:
            return position
        if sum(map(_is_number, row)) > 2:  # the data have begun, and an x in them marks a presence
            break
    return None


def find_header(rows: Rows, expected: Collection[str]) -> int:
    """The position of the header: a recognised one, or the first row about as full as most."""
    if (position := recognised_header(rows, expected)) is not None:
        return position
    filled = [count_filled(row) for row in rows]
    if not any(filled):
        raise ValueError("Expected a table, found an empty file. Its export may have failed.")
    usual = Counter(filter(None, reversed(filled))).most_common(1)[0][0]
    return next(
        position for position, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))
    )


def column_names(header: Sequence[object]) -> list[str]:
    """Tidied names. A nameless column is called ``Unnamed: 0`` and so on, as in pandas."""
    names = ("" if cell is None else tidy_name(cell) for cell in header)
    return [name or f"Unnamed: {position}" for position, name in enumerate(names)]


def _is_number(cell: object) -> bool:
    return str(cell).strip(" -").replace(".", "", 1).replace(",", "", 1).isdecimal()
