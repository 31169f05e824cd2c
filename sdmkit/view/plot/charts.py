"""Charts of what a model learned, and of how well."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sdmkit.analysis.explaining.collinearity import Collinearity
from sdmkit.analysis.scoring.evaluate import (
    evaluate,
    paired,
    require_surveys,
    species_tests,
)
from sdmkit.analysis.scoring.metrics import SpeciesTest, Undefined, auc
from sdmkit.core.checks import require_count
from sdmkit.core.names import choose_names, require_names
from sdmkit.core.scales import SUITABILITY_SCALES, require_probability_scale, scale_named
from sdmkit.core.types import Names, Predictions
from sdmkit.data.pairing import Observations
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.view.plot import style

#: With more species than this, their names are left out.
MOST_NAMED = 30


def response_curves(
    curves: pd.DataFrame,
    species: Names = None,
    covariates: Names = None,
    *,
    ax: style.Panels | None = None,
) -> Axes | np.ndarray:
    """Draw the table of `response_curves`: a panel for each covariate, a line for each species.

    Grey bars show where the sites lie. A line is faint outside the range of its species' records.
    If the table has no records, it is faint outside the training range.

    Returns
    -------
    The axes, or an array of them if there are several panels.
    """
    _require_table(curves, ["species", "covariate", "response"], "response_curves")
    names = style.few(species, curves["species"].unique(), "species", len(style.PALETTE))
    shown = style.few(covariates, curves["covariate"].unique(), "covariates", 24)
    curves = curves[curves["species"].isin(names) & curves["covariate"].isin(shown)]
    axes = [style.chart(panel) for panel in style.panels(len(shown), ax, (3.3, 2.5))]
    for panel, covariate in zip(axes, shown, strict=True):
        own = curves[curves["covariate"] == covariate]
        each = (own[own["species"] == name] for name in names)
        lines = [_curve(panel, curve, i, len(names)) for i, curve in enumerate(each)]
        panel.set_xlabel(style.literal(covariate))
        panel.set_ylim(*_padded(curves["response"], curves.attrs.get("scale")))
        spec = panel.get_subplotspec()
        if spec is None or spec.is_first_col():
            panel.set_ylabel(curves.attrs.get("scale", "response"))
    if ax is None:
        labels = [f" {style.literal(name)}" for name in names]
        is_wide = len(axes) > 4 or len(axes) == 3
        axes[0].figure.legend(
            lines,
            labels,
            loc="outside upper center",
            frameon=False,
            ncols=5 if is_wide else 3,
            fontsize="small",
        )
    else:
        style.legend(axes[-1], lines, names)
    return style.returned(axes)


def importance(table: pd.DataFrame, species: Names = None, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `importance`: bars for the mean of the species, and a dot for each."""
    _require_table(table, ["species", "covariate", "importance"], "importance")
    names = choose_names(species, table["species"].unique(), "species")
    table = table[table["species"].isin(names)]
    grouped = table.groupby("covariate", sort=False)
    means = grouped["importance"].mean().sort_values()
    axes = style.chart(ax, (4, 0.8 + 0.2 * len(means)))
    errors = grouped["sd"].first()[means.index] if len(names) == 1 else None
    axes.barh(range(len(means)), means, xerr=errors, color=style.SKY)
    if len(names) > 1:
        rows = means.index.get_indexer(table["covariate"])
        _dots(axes, table["importance"], rows)
    axes.set_yticks(range(len(means)), map(style.literal, means.index))
    axes.set_xlabel("decrease in AUC when shuffled")
    return axes


def scores(table: pd.DataFrame, metric: str = "auc", *, ax: Axes | None = None) -> Axes:
    """Draw one metric of `cross_validate` or `evaluate`: by species, or as a histogram."""
    _require_table(table, ["species", metric], "cross_validate or evaluate")
    means = table.groupby("species", observed=True)[metric].mean().dropna().sort_values()
    if len(means) > MOST_NAMED:
        axes = style.chart(ax)
        axes.hist(means, 30, color=style.BLUE)
        axes.set_ylabel("species")
    else:
        axes = style.chart(ax, (4, 0.8 + 0.17 * len(means)))
        scored = table.dropna(subset=metric)
        if "fold" in table:
            _dots(axes, scored[metric], means.index.get_indexer(scored["species"]))
        axes.plot(means, range(len(means)), "o", color=style.BLUE, zorder=4)
        axes.set_yticks(range(len(means)), map(style.literal, means.index), fontstyle="italic")
    axes.axvline(0.5 if metric == "auc" else 0, color=style.GREY, linestyle=":")
    axes.set_xlabel(metric.upper() if metric in ("auc", "tss", "f1") else metric)
    return axes


def roc(
    predicted: Predictions,
    observed: Observations | Sites,
    species: Names = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves, a line for each species. The inputs are those of `evaluate`."""
    each = _tests_by_name(predicted, observed, species)
    axes = _square(ax, "false positive rate", "true positive rate")
    lines: list[Line2D] = []
    labels = []
    for name, test in each.items():
        try:
            labels.append(f"{name} (AUC {auc(test):.2f})")
        except Undefined:
            continue
        omitted, specificity = test.rates(np.append(np.unique(test.all), np.nan))
        lines += axes.plot(1 - specificity, 1 - omitted, **_look(len(lines), len(each)))
    if not lines:
        raise ValueError("Expected a species with both presences and absences, found none.")
    if len(each) <= len(style.PALETTE):
        style.legend(axes, lines, labels, loc="lower right")
    return axes


def calibration(
    predicted: Predictions,
    observed: Observations | Sites,
    species: Names = None,
    *,
    n_bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw observed frequency against predicted probability, in bins of equal size.

    All species are pooled, unless some are named. The inputs are those of `evaluate`.
    """
    require_probability_scale(predicted, "a calibration plot")
    require_surveys(observed)
    require_count("n_bins", n_bins)
    if species is None:
        pair = paired(predicted, observed)
        each: dict[Hashable, SpeciesTest] = {
            "all species": SpeciesTest(pair.predicted.ravel(), pair.observed.ravel())
        }
    else:
        each = _tests_by_name(predicted, observed, species)
    for name, test in each.items():
        try:
            test.require_probability()
        except Undefined as reason:
            raise ValueError(f"Expected probabilities of {name!r}, found {reason}.") from None
    bins = (test.bins(n_bins) for test in each.values())
    curves = [np.array([expected, found]) / sites for sites, expected, found in bins]
    top = min(1.1 * max(curve.max() for curve in curves), 1) or 1
    axes = _square(ax, "predicted probability", "observed frequency", top)
    lines = [
        axes.plot(*curve, marker="o", markersize=4, **style.line_style(position))[0]
        for position, curve in enumerate(curves)
    ]
    style.legend(axes, lines, each, loc="upper left")
    return axes


def prevalence(
    predicted: Predictions, observed: Observations | Sites, *, ax: Axes | None = None
) -> Axes:
    """Draw each species' predicted share of the surveys against its observed one.

    ``predicted`` is presence or probability. The inputs are those of `evaluate`.
    """
    require_probability_scale(predicted, "a prevalence plot")
    table = evaluate(predicted, observed, ["prevalence", "predicted_prevalence"]).dropna()
    if table.empty:
        raise ValueError("Expected presence or probability at some surveys, found none.")
    top = min(1.1 * table[["prevalence", "predicted_prevalence"]].max(axis=None), 1) or 1
    axes = _square(ax, "observed prevalence", "predicted prevalence", top)
    size = np.clip(2000 / len(table), 3, 24)
    axes.scatter(table["prevalence"], table["predicted_prevalence"], size, style.BLUE, alpha=0.7)
    return axes


def history(model: SpeciesModel, *, ax: Axes | None = None) -> Axes:
    """Draw the loss during a model's training, and the validation loss if there is one."""
    if model.history_ is None:
        raise ValueError(f"Expected a fitted DeepMaxent, found {model!r}, which has no history_.")
    axes = style.chart(ax)
    table = model.history_.dropna(axis=1, how="all")
    losses = {"loss": "training", "validation_loss": "validation"}
    losses = {column: label for column, label in losses.items() if column in table}
    lines = [
        axes.plot(table["step"], table[column], marker=".", **style.line_style(i))[0]
        for i, column in enumerate(losses)
    ]
    style.legend(axes, lines, losses.values())
    axes.set(xlabel="step", ylabel="loss")
    return axes


def correlation(result: Collinearity, *, ax: Axes | None = None) -> Axes:
    """Draw the correlations that `collinearity` found."""
    matrix = result.correlation
    side = 2 + 0.13 * len(matrix)
    (axes,) = style.panels(1, ax, (side, side))
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    names = [style.literal(name) for name in matrix.index]
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize="small")
    axes.set_yticks(range(len(names)), names, fontsize="small")
    axes.figure.colorbar(image, ax=axes, label="correlation", shrink=0.8)
    return axes


def supported(curve: pd.DataFrame) -> np.ndarray:
    """Which points of one species' curve along one covariate lie within its data."""
    if "records" not in curve:
        return curve["in_range"].to_numpy()
    recorded = curve["records"].to_numpy() > 0
    if curve["category"].notna().any():
        return recorded
    return (recorded.cumsum() > 0) & (recorded[::-1].cumsum()[::-1] > 0)


def _curve(ax: Axes, curve: pd.DataFrame, position: int, n_curves: int) -> Line2D:
    look, inside = style.line_style(position), supported(curve)
    x = curve["value"].to_numpy()
    if curve["category"].notna().any():
        x = np.arange(len(curve), dtype=float)
        look |= {"linestyle": "none", "marker": "o", "markersize": 5}
        crowded = curve["category"].str.len().sum() > 25
        labels = map(style.literal, curve["category"])
        ax.set_xticks(x, labels, rotation=90 * crowded, fontsize="x-small" if crowded else None)
    if position == 0 and "sites" in curve:
        heights = 0.2 * curve["sites"] / curve["sites"].max()
        width = (x[1] - x[0] if len(x) > 1 else 1) * (0.7 if "marker" in look else 1)
        edges = np.column_stack([x - width / 2, x + width / 2]).ravel()
        steps = np.column_stack([heights, 0 * heights]).ravel()
        floor = ax.get_xaxis_transform()
        ax.fill_between(edges, steps, step="post", transform=floor, color=style.LIGHT, linewidth=0)
    if "marker" in look:  # Side by side, or one species' dot would hide another's.
        x = x + 0.6 * ((position + 0.5) / n_curves - 0.5)
    ax.plot(x, curve["response"], alpha=0.25, **look)
    return ax.plot(x, curve["response"].where(inside), **look)[0]


def _padded(values: pd.Series, scale: str | None) -> tuple[float, float]:
    """Limits for an axis. Probabilities are often all small, so they are not drawn up to 1."""
    finite, limits = values[np.isfinite(values)], scale_named(scale)
    if finite.empty:
        return 0, 1
    low = limits.lowest if np.isfinite(limits.lowest) else finite.min()
    up_to_limit = scale in SUITABILITY_SCALES and np.isfinite(limits.highest)
    high = limits.highest if up_to_limit else finite.max()
    return low, high + (0.03 * (high - low) or 1)


def _dots(ax: Axes, values: pd.Series, rows: np.ndarray) -> None:
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows))
    opacity = float(np.clip(100 / max(len(rows), 1), 0.1, 0.6))
    ax.scatter(values, rows + jitter, 8, style.BLACK, alpha=opacity, linewidths=0, zorder=3)


def _look(position: int, n_lines: int) -> style.Look:
    if n_lines <= len(style.PALETTE):
        return style.line_style(position)
    return {"color": style.BLUE, "alpha": float(np.clip(8 / n_lines, 0.02, 0.5)), "linewidth": 1}


def _square(ax: Axes | None, x: str, y: str, top: float = 1) -> Axes:
    axes = style.chart(ax, (3, 3))
    axes.plot([0, top], [0, top], color=style.GREY, linestyle=":")
    limits = -0.02 * top, 1.02 * top
    axes.set(xlabel=x, ylabel=y, xlim=limits, ylim=limits, aspect=1)
    return axes


def _tests_by_name(
    predicted: Predictions, observed: Observations | Sites, species: Names
) -> dict[Hashable, SpeciesTest]:
    pair = paired(predicted, observed)
    names = choose_names(species, pair.species, "species")
    chosen = pair.species.get_indexer(names)
    tests = species_tests(pair.predicted[:, chosen], pair.observed[:, chosen])
    return dict(zip(names, tests, strict=True))


def _require_table(table: object, columns: list[str], source: str) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"Expected the table from {source}, found {type(table).__name__}.")
    require_names(columns, table.columns, f"columns of the table from {source}")
