"""Colours that hold for colour-blind readers, and axes to draw on."""

import warnings
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy import matplotlib.pyplot as plt

from sdmkit.core.names import choose_names

#: Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW, BLACK = PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00"),
    *("#cc79a7", "#56b4e9", "#f0e442", "#000000"),
)
GREY, LIGHT = "#777777", "#dddddd"
#: Classes of a map, in the order of their codes.
RANGE_CLASSES = {"absent": LIGHT, "present": BLUE}
CHANGE_CLASSES = {"absent": LIGHT, "loss": VERMILION, "stable": BLUE, "gain": YELLOW}
MOST_PANELS = 12


def literal(name: Any) -> str:
    """A name that matplotlib will not read as a formula."""
    return str(name).replace("$", r"\$")


def line_style(position: int) -> dict[str, Any]:
    """A colour, and dashes once the colours run out."""
    dashes = ("-", "--", ":", "-.")[position // len(PALETTE) % 4]
    return {"color": PALETTE[position % len(PALETTE)], "linestyle": dashes}


def few(chosen: Any, known: Any, kind: str, most: int = MOST_PANELS) -> pd.Index:
    """The chosen names, or else as many of the known ones as a picture holds."""
    names = choose_names(chosen, known, kind)
    if chosen is None and len(names) > most:
        warnings.warn(
            f"Showing the first {most} of {len(names):,} {kind}. Name others with {kind}=.",
            stacklevel=3,
        )
        return names[:most]
    return names


def panels(n: int, ax: Any, size: tuple[float, float] = (4.0, 3.0)) -> list[Axes]:
    """The caller's ``n`` axes, or those of a new figure with panels of about ``size`` inches."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < n:
            raise ValueError(
                f"Expected {n} axes, one for each panel, found {len(axes)}. Pass more, or name "
                "the one to draw."
            )
        return axes[:n]
    columns = ceil(n / ceil(n / (4 if n > 9 or n in (7, 8) else 3)))
    rows, zoom = ceil(n / columns), 1.3 if n == 1 else 0.85
    inches = columns * size[0] * zoom + 0.6, rows * size[1] * zoom + 0.3
    figure = plt.figure(figsize=inches, layout="compressed")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(n)]


def chart(ax: Axes | None, size: tuple[float, float] = (4.0, 3.0)) -> Axes:
    (axes,) = panels(1, ax, size)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def returned(axes: list[Axes]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes)


def detached(size: tuple[float, float]) -> Axes:
    """Axes of a figure that pyplot knows nothing of, so that no notebook shows it."""
    return Figure(figsize=size, layout="compressed").add_subplot()


def legend(ax: Axes, handles: list[Any], names: Any, **options: Any) -> None:
    labels = [f" {literal(name)}" for name in names]  # A leading underscore would hide it.
    ax.legend(handles, labels, frameon=False, fontsize="small", **options)
