"""Which rows of a long table are one survey: one visit to one place."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from sdmkit.data.records.columns import find_column, name_key, name_words, role_of
from sdmkit.data.records.points import Points
from sdmkit.data.records.values import to_names

#: Ids that stand for one visit, and not only for its place.
_EVENT_IDS = {
    "eventid",
    "samplingeventidentifier",
    "checklistid",
    "subid",
    "submissionid",
    "surveyid",
}
_VISIT_WORDS = {
    *("visit", "survey", "event", "checklist", "trip", "session", "period", "replicate"),
    *("date", "time", "timestamp", "datetime", "begehung", "visite", "visita"),
    *("deployment", "campaign", "night"),
}
#: Dates on which a database changed a record say nothing about the visit.
_DATABASE_WORDS = {"edited", "modified", "created", "updated", "identified"}
#: One survey often lists a species once for each of these.
_SUBDIVISIONS = {
    *("sex", "age", "stage", "lifestage", "caste", "size", "length", "behaviour", "behavior"),
    *("layer", "stratum", "schicht", "distance", "cover", "count"),
}
#: Enough rows to show how a table is laid out.
_SAMPLE_ROWS = 20_000


def shared_places(table: pd.DataFrame, points: Points, site: Hashable | None) -> Points:
    """Coordinates that are typed once for a site hold for all its rows."""
    xy = pd.DataFrame({"x": points.x, "y": points.y})
    if not xy.isna().any(axis=None):
        return points
    ids = np.full(len(xy), -1) if site is None else to_names(table[site]).codes
    by_site = xy.groupby(ids)
    one_place = by_site.transform("nunique").eq(1).all(axis=1) & (ids >= 0)
    xy = xy.fillna(by_site.transform("first")[one_place])
    n_unplaced = int((xy.isna().all(axis=1) & (ids < 0)).sum())
    if n_unplaced > max(len(xy) / 3, 1):
        raise ValueError(
            f"Expected coordinates or a site on every row, found neither on {n_unplaced:,} of "
            f"{len(xy):,}. If they belong to the survey above, as in merged cells, fill them down. "
            "Otherwise remove them."
        )
    return replace(points, x=xy["x"].to_numpy(), y=xy["y"].to_numpy())


def number_surveys(
    table: pd.DataFrame,
    points: Points,
    species: pd.Categorical,
    site: Hashable | None,
    is_site_given: bool,
) -> np.ndarray:
    """Rows are one survey if they share their place, and each id, date and visit of the table."""
    keys = {"x": points.x, "y": points.y}
    chosen = {site, find_column(table.columns, "date"), find_column(table.columns, "year")}
    for name, column in table.items():
        if name in chosen or role_of(name) in ("visit", "calendar", "season"):
            keys[f"by {name}"] = to_names(column).codes
    surveys = pd.DataFrame(keys).groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    if not is_site_given and name_key(site) not in _EVENT_IDS:
        rows = pd.DataFrame({"survey": surveys, "species": species.codes})[points.known]
        _refuse_several_visits(table, rows)
    return surveys


def _refuse_several_visits(table: pd.DataFrame, rows: pd.DataFrame) -> None:
    """A further column may belong to a visit, or to one observation during a visit.

    ``rows`` has the survey and the species of each row that has coordinates.
    """
    with_repeats = rows["survey"].isin(rows["survey"][rows.duplicated()])
    repeats = rows[with_repeats].head(_SAMPLE_ROWS)
    for name, column in table.items():
        words, role = set(name_words(name)), role_of(name)
        if words & _DATABASE_WORDS or column.dtype.name == "geometry":
            continue
        if role == "clock":
            tells_visits = _varies(column, rows) and _is_shared_by_species(column, rows)
        elif role == "site" or (words & _VISIT_WORDS and not {"day", "night"} <= words):
            tells_visits = _varies(column, rows)
        elif len(repeats) and role in (None, "label", "id") and not words & _SUBDIVISIONS:
            # Under any name, a visit has a list of its own, with each species once.
            lists_once = not _with_values(column, repeats).duplicated().any()
            tells_visits = lists_once and _is_shared_by_species(column, repeats)
        else:
            continue
        if tells_visits:
            raise ValueError(
                f"Expected one {name!r} for each place and date, found several. Pass "
                f"site={name!r} if each is a survey of its own. Otherwise name the column that "
                "identifies a survey with site=, or remove this column."
            )


def _with_values(column: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
    cells = column.iloc[rows.index]
    # Lists and other objects cannot be compared as they are.
    return rows.assign(value=(cells.astype(str) if cells.dtype == object else cells).array)


def _varies(column: pd.Series, rows: pd.DataFrame) -> bool:
    return bool((_with_values(column, rows).groupby("survey")["value"].nunique() > 1).any())


def _is_shared_by_species(column: pd.Series, rows: pd.DataFrame) -> bool:
    """The species of a visit share its value, whereas each detection has a time of its own."""
    n_species = (
        _with_values(column, rows).groupby(["survey", "value"])["species"].transform("nunique")
    )
    return bool((n_species > 1).mean() > 0.5)
