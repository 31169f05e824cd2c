"""Recognise what a column holds from its name, whatever its case and punctuation."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names

#: For each role, the names that have it, as `name_key` spells them. Earlier names are preferred.
#: The clipped ones are what shapefiles make of long names.
ROLE_NAMES = {
    "species": "species speciesname scientificname acceptedscientificname scientific sciname "
    "latinname binomial taxon taxonname taxa sp spp spname especie especies espece specie "
    "nomscientifique nombrecientifico artname art soort gatunek specificepithet epithet "
    "spid speciesid speciescode spcode specieskey taxonid taxonkey commonname vernacularname genus",
    "longitude": "decimallongitude longitude lon long lng xwgs84 decimallon dcmllng declon "
    "declong ddlon ddlong longitud lonx",
    "latitude": "decimallatitude latitude lat ywgs84 decimallat dcmlltt declat ddlat latitud laty",
    "x": "x pointx xcoord xcoordinate coordx coordsx1 easting utmx xutm utme utmeasting",
    "y": "y pointy ycoord ycoordinate coordy coordsx2 northing utmy yutm utmn utmnorthing",
    "geometry": "geometry wkt geom thegeom",
    "presence": "occurrencestatus presenceabsence presabs prab presence presencia presenca "
    "presenza prasenz praesenz presenciaausencia",
    # These may mean something else (lead, protected area), so their values have to agree.
    "flag": "occurrence occ present pres pa pb detected detection observed found seen status "
    "response resp value ispresent speciespresent speciespresence speciesobserved presentabsent "
    "occupied occupancy presente vorkommen nachweis vorhanden anwesend aanwezig forekomst "
    "ocurrencia ocorrencia",
    "label": "class type label category pointtype recordtype kind case used outcome result tipo "
    "typ classe clase klasse statut estado target",
    "count": "individualcount observationcount count abundance individuals organismquantity counts "
    "abund howmany nind nindividuals numindividuals numberofindividuals noofindividuals cpue "
    "anzahl individuen abundanz abondance effectif abundancia individuos aantal antal antall",
    # These may be amounts of the species, or of something else at its place.
    "amount": "n number num quantity qty cover density biomass catch cantidad nobs",
    "year": "year yr",
    "date": "eventdate date surveydate observationdate observedon datetime obsdt fecha datum",
    "calendar": "month day",
    "clock": "time eventtime",
    # These tell visits apart, and may be covariates too.
    "season": "season week doy dayofyear julianday timeobservationsstarted starttime",
    "uncertainty": "coordinateuncertaintyinmeters coordinateuncertainty positionalaccuracy "
    "publicpositionalaccuracy uncertainty",
    "site": "eventid samplingeventidentifier checklistid subid submissionid surveyid survey siteid "
    "site plotid plot sampleid sample releve releveid stationid station transect quadrat sitename "
    "plotname locationid",
    "visit": "visit visitid visitno visitnumber surveyno surveynumber replicate rep round occasion "
    "session checklist haul tow deploymentid durchgang",
    "fold": "cvfold cvfolds spatialfold occsgrp occgrp bggrp grp cvgroup",
    "origin": "datasetkey basisofrecord group coordinateprecision",
    "id": "id gbifid occurrenceid recordid objectid fid oid uid uuid cellid pointid cell cells "
    "cellnumber index systemindex row rowid rownames rownumber record nr",
}
_ROLES = {
    key: (role, rank) for role, keys in ROLE_NAMES.items() for rank, key in enumerate(keys.split())
}
_UNIT = re.compile(r"\s*[(\[].*[)\]]\s*$")
_MINUTES_OR_SECONDS = re.compile(r"(?i)^l[ao][a-z]+[ _(]*(['′\"″]+|min|sec|minutes|seconds)\)?$")
_DEGREES = re.compile(
    r"(?:deg|degrees)?(lon|long|longitude?|lat|latitude?)"
    r"(d|dd|deg|degrees?|grad|grados|graus|dec|decimal|wgs84)*"
)
# The folds of flexsdm (.part1), blockCV and biomod2 (_allData_RUN1), and numbered folds.
_FOLDS = re.compile(
    r"\.part\d*|(.*_)?RUN\d+|(?i:(.*[\W_])?(k?folds?|partition)[\W_]?(\d*|id|no|number))"
)
_IDENTIFIER = re.compile(r"(?i:[\W_](id|key|no|nr)$|^id[\W_])|[a-z](ID|Id|Key)$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_TWINS = {"x": "y", "lon": "lat", "long": "lat", "longitude": "latitude", "easting": "northing"}
# What people, pandas, readr, read.csv and GDAL call a table's row numbers.
_ROW_NAMES = re.compile(
    r"Unnamed: \d+|\.\.\.\d+|X\.\d+|[Nn]o\.?|field_1|level_0|__index_level_\d+__|"
)


def name_key(name: Hashable) -> str:
    """A name without case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", str(name)).casefold()
    return "".join(filter(str.isalnum, letters))


def name_words(name: Hashable) -> list[str]:
    """The words of a name in lower case, whether punctuation or capitals separate them."""
    letters = unicodedata.normalize("NFKD", str(name)).encode("ascii", "ignore").decode()
    return [word.lower() for word in _WORD.findall(letters)]


@lru_cache(maxsize=4096)
def _recognise(name: str) -> tuple[str | None, int]:
    if _FOLDS.fullmatch(name):
        return "fold", 0
    if _MINUTES_OR_SECONDS.search(name):
        return None, 0
    key = name_key(_UNIT.sub("", name.removeprefix("dwc:")))
    if degrees := _DEGREES.fullmatch(key):
        key = degrees[1]
    return _ROLES.get(key, (None, 0))


def role_of(name: Hashable) -> str | None:
    """The key of `ROLE_NAMES` that a column's name suggests, or None.

    Examples
    --------
    >>> role_of("Longitude (°)"), role_of("POINT_Y"), role_of("bio1")
    ('longitude', 'y', None)
    """
    return _recognise(str(name))[0]


def is_bookkeeping(name: Hashable) -> bool:
    """Whether a name is that of an id, a place, a date or the like, and not of a measurement."""
    text = str(name)
    known = role_of(text) not in (None, "flag", "label", "amount", "visit", "season")
    return known or bool(_IDENTIFIER.search(text) or _ROW_NAMES.fullmatch(text))


def named_column(columns: Iterable[Hashable], name: Hashable) -> Hashable:
    """The column that a user means by ``name``, which may differ from it in case or spacing."""
    columns = list(columns)
    exact = [column for column in columns if column == name]
    found = exact or [column for column in columns if name_key(column) == name_key(name)]
    if len(found) != 1:
        raise ValueError(
            f"Expected one column called {name!r}, found {len(found) or 'none'} among "
            f"{list_names(columns)}."
        )
    return found[0]


def find_column(
    columns: Iterable[Hashable], role: str, given: Hashable | None = None
) -> Hashable | None:
    """The column called ``given``, or else the one whose name best fits ``role``, or None."""
    if given is not None:
        return named_column(columns, given)
    return _only(_best(columns, role), role)


def find_coordinates(
    columns: Iterable[Hashable], x: Hashable | None = None, y: Hashable | None = None
) -> tuple[Hashable, Hashable] | None:
    """The columns of x and y, or None. Longitude and latitude are preferred to other pairs.

    Examples
    --------
    >>> find_coordinates(["X", "Species", "LAT", "Lon"])
    ('Lon', 'LAT')
    """
    columns = list(columns)
    for x_role, y_role in (("longitude", "latitude"), ("x", "y")):
        xs = _best(columns, x_role) if x is None else [named_column(columns, x)]
        ys = _best(columns, y_role) if y is None else [named_column(columns, y)]
        if xs and ys and xs != ys:
            # read.csv calls row names X, which then stand beside x and y.
            xs = ["x"] if set(xs) == {"X", "x"} and ys == ["y"] else xs
            return _only(xs, x_role), _only(ys, y_role)
    if x is not None or y is not None:
        raise ValueError(f"Expected two columns in x= and y=, found x={x!r} and y={y!r}.")
    return None


def coordinate_lookalikes(columns: Iterable[Hashable]) -> set[Hashable]:
    """Pairs of names that differ as x does from y, which may be coordinates under other names.

    Examples
    --------
    >>> sorted(coordinate_lookalikes(["X_UTM33", "Y_UTM33", "long_term_rain", "max", "may"]))
    ['X_UTM33', 'Y_UTM33']
    """
    by_words = {tuple(name_words(name)): name for name in columns}
    paired = set()
    for words, name in by_words.items():
        # Only alone: aspect_east and aspect_north are covariates.
        twin = ("north",) if words == ("east",) else tuple(_TWINS.get(word, word) for word in words)
        if twin != words and twin in by_words:
            paired |= {name, by_words[twin]}
    return paired


def bad_cell(column: pd.Series, bad: np.ndarray, expected: str, remedy: str) -> ValueError:
    """An error that points at the first of the ``bad`` cells."""
    row, n_others = int(bad.argmax()), int(bad.sum()) - 1
    others = f" and the like in {n_others:,} more" if n_others else ""
    return ValueError(
        f"Expected {expected} in column {column.name!r}, found {str(column.iloc[row])[:60]!r} in "
        f"data row {row + 1}{others}. {remedy}"
    )


def _best(columns: Iterable[Hashable], role: str) -> list[Hashable]:
    ranked = [(name, _recognise(str(name))[1]) for name in columns if role_of(name) == role]
    first = min((rank for _, rank in ranked), default=0)
    return [name for name, rank in ranked if rank == first]


def _only(found: list[Hashable], role: str) -> Hashable | None:
    if len(found) > 1:
        raise ValueError(
            f"Expected one {role} column, found {list_names(found)}. Rename or remove the others."
        )
    return found[0] if found else None
