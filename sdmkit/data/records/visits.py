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
}
#: Dates on which a database changed a record say nothing about the visit.
_DATABASE_WORDS = {"edited", "modified", "created", "updated", "identified"}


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
    table: pd.DataFrame, points: Points, site: Hashable | None, is_site_given: bool
) -> np.ndarray:
    """Rows are one survey if they share their place, and each id, date and visit of the table."""
    keys = {"x": points.x, "y": points.y}
    chosen = {site, find_column(table.columns, "date"), find_column(table.columns, "year")}
    for name, column in table.items():
        if name in chosen or role_of(name) in ("visit", "calendar", "season"):
            keys[f"by {name}"] = to_names(column).codes
    surveys = pd.DataFrame(keys).groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    if not is_site_given and name_key(site) not in _EVENT_IDS:
        _refuse_several_visits(table, surveys, points.known)
    return surveys


def _refuse_several_visits(table: pd.DataFrame, surveys: np.ndarray, located: np.ndarray) -> None:
    """A time of day or a second id may belong to a visit, or to one observation during a visit."""
    for name, column in table.items():
        words = set(name_words(name))
        may_tell_visits = role_of(name) in ("clock", "site") or words & _VISIT_WORDS
        if not may_tell_visits or words & _DATABASE_WORDS:
            continue
        if (column[located].groupby(surveys[located]).nunique() > 1).any():
            raise ValueError(
                f"Expected one {name!r} for each place and date, found several. Pass "
                f"site={name!r} if each is a survey of its own. Otherwise name the column that "
                "identifies a survey with site=, or remove this column."
            )
