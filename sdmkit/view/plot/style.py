"""Colours that suit colour-blind readers, and axes to draw on."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
lazy import matplotlib.pyplot as plt

from sdmkit.core.names import choose_names
from sdmkit.core.types import Names

#: One set of axes, or those of several panels.
type Panels = Axes | Sequence[Axes] | np.ndarray
#: Keyword arguments for matplotlib.
type Look = dict[str, Any]

BLUE, VERMILION, SKY, YELLOW, BLACK = "#0072b2", "#d55e00", "#56b4e9", "#f0e442", "#000000"
#: Okabe and Ito's palette.
PALETTE = (BLUE, "#e69f00", "#009e73", VERMILION, "#cc79a7", SKY, YELLOW, BLACK)
GREY, LIGHT = "#777777", "#dddddd"
#: Classes of a map, in the order of their codes.
RANGE_CLASSES = {"absent": LIGHT, "present": BLUE}
CHANGE_CLASSES = {"absent": LIGHT, "loss": VERMILION, "stable": BLUE, "gain": YELLOW}
MOST_PANELS = 12


def literal(name: object) -> str:
    """A name that matplotlib will not read as a formula."""
    return str(name).replace("$", r"\$")


def line_style(position: int) -> Look:
    """A colour, and dashes once the colours run out."""
    dashes = ("-", "--", ":", "-.")[position // len(PALETTE) % 4]
    return {"color": PALETTE[position % len(PALETTE)], "linestyle": dashes}


def few(chosen: Names, known: Iterable[Hashable], kind: str, most: int = MOST_PANELS) -> pd.Index:
    """The chosen names, or else as many of the known ones as a picture holds."""
    names = choose_names(chosen, known, kind)
    if chosen is None and len(names) > most:
        warnings.warn(
            f"Showing the first {most} of {len(names):,} {kind}. Name others with {kind}=.",
            stacklevel=3,
        )
        return names[:most]
    return names


def panels(n: int, ax: Panels | None, size: tuple[float, float] = (4.0, 3.0)) -> list[Axes]:
    """The caller's ``n`` axes, or those of a new figure with panels of about ``size`` inches."""
    if ax is not None:
        axes = list(np.asarray(ax, object).ravel())
        if len(axes) < n:
            raise ValueError(
                f"Expected {n} axes, one for each panel, found {len(axes)}. Pass more, or name "
                "the one to draw."
            )
        return axes[:n]
    most_columns = 4 if n > 9 or n in (7, 8) else 3
    rows = ceil(n / most_columns)
    columns = ceil(n / rows)
    zoom = 1.3 if n == 1 else 0.85
    inches = columns * size[0] * zoom + 0.6, rows * size[1] * zoom + 0.3
    figure = plt.figure(figsize=inches, layout="compressed")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(n)]


def chart(ax: Axes | None, size: tuple[float, float] = (4.0, 3.0)) -> Axes:
    (axes,) = panels(1, ax, size)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def returned(axes: list[Axes]) -> Axes | np.ndarray:
    return axes[0] if len(axes) == 1 else np.array(axes)


def legend(ax: Axes, handles: Sequence[Artist], names: Iterable[object], **options: Any) -> None:
    labels = [f" {literal(name)}" for name in names]  # A leading underscore would hide it.
    ax.legend(handles, labels, frameon=False, fontsize="small", **options)
