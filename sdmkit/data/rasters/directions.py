"""Resampling layers whose values go round a circle, where the mean of 355° and 5° is 0°."""

import math
import re

import numpy as np

from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.resampling import ReadWindow, Resampler

_DIRECTION = re.compile(
    r"aspec?t|\basp\b|exposition|orienta[tcz]i|azimut|\bbearing$|direction\b|richtung"
    r"|\bw(ind)? ?dir"
)
_ANGLE_UNITS = re.compile(r"deg(rees?)?([ _]true)?|°|rad(ians?)?")
_DAY = re.compile(r"\bdoy\b|day ?of ?(the )?year|julian")
_MADE_LINEAR = re.compile(r"(\b|aspect|asp)(sine?|cos(ine)?)(\b|asp)|northness|eastness")
#: The aspect that ArcGIS gives to flat ground.
FLAT = -1
#: Values that go round a circle leave less than this part of it empty where its ends meet.
WIDEST_GAP = 0.2


def is_circular(layer: Layer) -> bool:
    """Whether its name or its attributes suggest that it holds directions or days of the year."""
    words = _words(layer)
    named = any(map(_DIRECTION.search, _labels(layer))) or _DAY.search(words)
    in_angles = _ANGLE_UNITS.fullmatch(str(layer.attrs.get("units")).lower())
    return bool(named or in_angles) and not layer.categorical and not _MADE_LINEAR.search(words)


def fill_circular(
    out: np.ndarray, layer: Layer, resampler: Resampler, read: ReadWindow, rows: slice, cols: slice
) -> None:
    """As `Resampler.fill`, but by the mean of unit vectors."""
    low, high = layer.value_range()
    turn = _full_turn(layer, low, high)
    if turn is None:
        resampler.fill(out, read, rows, cols)
        return
    marks_flat = low == FLAT and turn == 360

    def read_vectors(down: slice, across: slice) -> np.ndarray:
        values = read(down, across)
        angles = values.astype(np.float64) * (math.tau / turn)
        vectors = np.stack([np.sin(angles), np.cos(angles)])
        return np.where(values == FLAT, 0, vectors) if marks_flat else vectors

    vectors = np.full((2, *out.shape), np.nan)
    resampler.fill(vectors, read_vectors, rows, cols)
    # Rounding keeps a mean of −1e-15 from becoming a whole turn.
    mean = (np.arctan2(*vectors) * (turn / math.tau)).round(5)
    is_signed = low < 0 and not marks_flat and high <= turn * 0.501
    out[...] = mean if is_signed else mean % turn
    if marks_flat:
        out[(vectors == 0).all(axis=0)] = FLAT


def _full_turn(layer: Layer, low: float, high: float) -> float | None:
    """The length of the circle, or None if the values can be averaged as they are.

    A word in a name is not enough, as in "aspect_sd": the values must reach both ends too.
    """
    if _DAY.search(_words(layer)):
        return 365 if high - low > 365 * (1 - WIDEST_GAP) and high <= 366 else None
    name, standard_name, _ = _labels(layer)
    if max(-low, high) > 361:
        if not _DIRECTION.search(f"{name} {standard_name}".strip()):
            return None
        raise ValueError(
            f"Expected directions in degrees or radians in {layer.name!r} of {layer.origin}, found "
            f"{low:g} to {high:g}, which can't be averaged onto another grid. Convert it to "
            "degrees, or give it another name if it holds no directions."
        )
    in_degrees = str(layer.attrs.get("units")).lower().startswith(("deg", "°"))
    in_radians = not in_degrees and max(-low, high) < math.tau + 0.01 and bool(low % 1 or high % 1)
    turn = math.tau if in_radians else 360
    if high - low <= turn / 2:
        return None
    if high - low > turn * (1 - WIDEST_GAP) or _DIRECTION.search(standard_name):
        return turn
    # The last word says what a layer is, and the words before it may change that.
    *before, last = name.split() or [""]
    if not _DIRECTION.search(last) and last != "dir":
        return None
    if before in ([], ["wind"]):
        return turn
    raise ValueError(
        f"Expected directions all round the circle in {layer.name!r} of {layer.origin}, found "
        f"{low:g} to {high:g}, which may be another quantity. To average it onto another grid, "
        "name it in a mapping of names to paths: 'aspect' or 'direction' if it holds directions, "
        "and a name without such a word if it does not."
    )


def _labels(layer: Layer) -> list[str]:
    """Its name, standard name and long name as words, without any cell size or unit of angles."""
    labels = layer.name, *(layer.attrs.get(key, "") for key in ("standard_name", "long_name"))
    spaced = (re.sub(r"\d+k?m\b|[^a-z]", " ", str(label).lower()) for label in labels)
    return [
        " ".join(word for word in label.split() if not _ANGLE_UNITS.fullmatch(word))
        for label in spaced
    ]


def _words(layer: Layer) -> str:
    return " ".join(_labels(layer))
