"""The parts of a report: words, tables and figures."""

import io
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sdmkit.analysis.explaining.collinearity import collinearity
from sdmkit.analysis.scoring.evaluate import by_abundance, count_records
from sdmkit.analysis.scoring.metrics import METRICS
from sdmkit.core.summary import Summary
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.schema import Categorical, Continuous
from sdmkit.view import plot
from sdmkit.view.describe import describe
from sdmkit.view.plot.charts import supported
from sdmkit.view.plot.interactive_map import data_url
from sdmkit.view.report.analyses import Maps, SurveyTest, Validation
from sdmkit.view.report.odmap import binarizer_name

#: A species with fewer records than this is pointed out.
FEW_RECORDS = 10
MOST_CURVES = 100
HEADINGS = {
    "f1": "F1",
    "auc": "AUC",
    "tss": "TSS",
    "pearson": "Pearson",
    "boyce": "Boyce",
    "brier": "Brier",
}


@dataclass
class Section:
    warnings: list[str] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)

    def draw(self, caption: str, function: Callable[..., Axes], *data: object) -> None:
        # pyplot knows nothing of this figure, so no notebook shows it.
        figure, png = Figure(figsize=(5.6, 4.0), layout="compressed"), io.BytesIO()
        function(*data, ax=figure.add_subplot())
        figure.savefig(png, format="png", dpi=130, bbox_inches="tight")
        self.figures[caption] = data_url(png)


def data_section(model: SpeciesModel, sites: Sites) -> Section:
    section = Section(summaries=[describe(sites)])
    scarce = int((count_records(sites) < FEW_RECORDS).sum())
    if scarce:
        section.warnings.append(
            f"{scarce:,} of {len(sites.species):,} species have fewer than {FEW_RECORDS} records. "
            "Their maps and scores are very uncertain."
        )
    table = pd.DataFrame([_covariate_row(*pair) for pair in model.schema_.covariates.items()])
    with suppress(ValueError):  # There may be no continuous covariate.
        checked = collinearity(sites, covariates=list(model.schema_.covariates)).table
        table = table.merge(checked.drop(columns="keep"), "left", "covariate")
    section.tables["Covariates at the training sites"] = table.rename(columns={"vif": "VIF"})
    if len(sites.dropped):
        totals = sites.dropped.groupby("reason", as_index=False)["records"].sum()
        section.tables["Records left out"] = totals
    return section


def model_section(model: SpeciesModel, sites: Sites, importances: pd.DataFrame) -> Section:
    about, of_sites = describe(model), describe(sites).lines
    new_lines = {label: text for label, text in about.lines.items() if text != of_sites.get(label)}
    section = Section(summaries=[Summary(about.title, new_lines)])
    if model.interrupted_:
        section.warnings.append("The fit was interrupted, so the model is not fully trained.")
    if model.tuning_ is not None:
        section.tables["Settings tried"] = model.tuning_.map(
            lambda value: value if isinstance(value, float) and value >= 0.01 else str(value)
        )
    caption = (
        f"Permutation importance: the mean of {importances['species'].nunique()} species, and each."
    )
    section.draw(caption, plot.importance, importances)
    if model.history_ is not None and len(model.history_):
        section.draw("The loss during training.", plot.history, model)
    return section


def validation_section(model: SpeciesModel, sites: Sites, validation: Validation) -> Section:
    section = Section()
    scores = validation.scores
    if scores is None:
        section.warnings.append(f"The model was not cross-validated: {validation.skipped}.")
    else:
        others = "its other sites, which are not true absences"
        section.paragraphs.append(
            f"Cross-validation: {scores.attrs.get('cv', 'as given')}. Each fold's records are "
            f"compared with {others if sites.absences is None else 'its absences'}. "
            + scores.attrs.get("threshold", "")
        )
        if model.tuning_ is not None:
            section.warnings.append(
                "The settings were tuned on these sites, so these scores are a little too high."
            )
        section.tables["Cross-validation, by number of records"] = _overall(scores)
        if validation.splits is not None and sites.coords is not None:
            section.draw("The folds. Background is faint.", plot.folds, sites, validation.splits)
        if "auc" in scores:
            unscored = int((scores.groupby("species")["auc"].count() == 0).sum())
            if unscored:
                section.warnings.append(
                    f"{unscored:,} species have no score in any fold, as happens when all their "
                    "records lie in one. Their maps are not validated."
                )
            section.draw("Cross-validated AUC of the species.", plot.scores, scores)
    if validation.surveys is not None:
        _add_surveys(section, model, validation.surveys)
    return section


def maps_section(model: SpeciesModel, maps: Maps) -> Section:
    section, calibrated = Section(), model.calibration_ != "records"
    section.paragraphs.append(
        f"Ranges come from the probabilities of presence, by {binarizer_name(maps.binarizer)}. "
        f"Richness is the sum of the {'probabilities' if calibrated else 'ranges'}."
    )
    if not calibrated:
        section.warnings.append(
            "The probabilities are not calibrated on surveys or on a known richness, so the sizes "
            "of ranges and the level of richness are rough."
        )
    empty = int((maps.areas.get("range km²", pd.Series()) == 0).sum())
    if empty:
        section.warnings.append(
            f"{empty:,} species have no range on these maps: see their suitability instead."
        )
    if maps.step > 1:
        section.paragraphs.append(
            f"Maps, areas and shares here are estimated from one of every {maps.step} rows and "
            "columns."
        )
    richest = max(float(total.max()) for total in maps.richness.values())
    for period, total in maps.richness.items():
        section.draw(f"Species richness, {period}.", _richness, total, richest)
        if period in maps.novelty:
            caption = (
                f"Similarity to the training sites (MESS), {period}: conditions are novel in "
                f"{maps.novel_percent(period):.1f}% of cells."
            )
            section.draw(caption, plot.mess, maps.novelty[period])
    return section


def species_table(sites: Sites, validation: Validation, maps: Maps | None) -> pd.DataFrame:
    table = count_records(sites).round().astype(int).to_frame("records")
    for label, scores in (("CV", validation.scores), ("survey", validation.survey_scores)):
        if scores is not None:
            names = [name for name in ("auc", "tss", "boyce") if name in scores]
            grouped = scores.groupby("species", observed=True)
            means = grouped[names].mean().rename(columns=HEADINGS).add_prefix(f"{label} ")
            if label == "CV" and names:
                means["folds scored"] = grouped[names[0]].count()
            table = table.join(means)
    if maps is not None:
        table = table.join(maps.areas)
    return table.set_axis(table.index.map(str)).rename_axis("species").reset_index()


def curve_data(curves: pd.DataFrame | None, importances: pd.DataFrame) -> dict[str, object]:
    """What the page's script draws for each species and covariate."""
    if curves is None:
        return {"covariates": [], "species": [[]] * importances["species"].nunique()}
    percent = importances.set_index(["species", "covariate"])["percent"].round().to_dict()
    covariates: dict[Hashable, dict[str, object]] = {}
    species: dict[Hashable, list[dict[str, object]]] = {}
    for (name, covariate), curve in curves.groupby(["species", "covariate"], sort=False):
        if covariate not in covariates:
            categorical = bool(curve["category"].notna().any())
            labels = curve["category"] if categorical else curve["value"].map(_rounded)
            shares = (curve["sites"] / max(curve["sites"].max(), 1)).round(2)
            covariates[covariate] = {"name": str(covariate), "categorical": categorical}
            covariates[covariate] |= {"labels": labels.tolist(), "sites": shares.tolist()}
        entry = {
            "response": [_or_none(value) for value in curve["response"].round(3)],
            "supported": supported(curve).astype(int).tolist(),
            "percent": _or_none(percent[name, covariate]),
        }
        species.setdefault(name, []).append(entry)
    return {"covariates": list(covariates.values()), "species": list(species.values())}


def _richness(total: xr.DataArray, richest: float, ax: Axes) -> Axes:
    """Both periods share one colour scale."""
    plot.richness(total, ax=ax).images[-1].set_clim(0, richest)
    return ax


def _add_surveys(section: Section, model: SpeciesModel, tested: SurveyTest) -> None:
    scores, predicted, surveys = tested.scores, tested.predicted, tested.observed
    section.paragraphs.append(
        f"The final model is scored on {len(predicted):,} presence-absence surveys. For TSS, "
        f"omission and F1, each threshold {tested.rule.aim} on these surveys."
    )
    if "surveys" in model.calibration_:
        section.warnings.append(
            "The model was fitted or calibrated on surveys. If they are among these, its scores "
            "here are too high."
        )
    section.tables["Surveys, by number of records"] = _overall(scores)
    scored = scores.dropna(subset="auc")["species"]
    if len(scored):
        some = scored.iloc[:: ceil(len(scored) / MOST_CURVES)]
        caption = f"ROC curves of {len(some)} species on the surveys."
        section.draw(caption, plot.roc, predicted, surveys, some)
        section.draw("Calibration on the surveys.", plot.calibration, predicted, surveys)
        section.draw(
            "Each species' prevalence in the surveys.", plot.prevalence, predicted, surveys
        )


def _overall(scores: pd.DataFrame) -> pd.DataFrame:
    classes = by_abundance(scores).astype({"abundance": str})
    metrics = [name for name in classes if name in METRICS]
    overall = {"abundance": "all", **classes[["n_species", "n_scored"]].sum()}
    overall |= {"fewest": classes["fewest"].min(), "most": classes["most"].max()}
    overall |= scores.groupby("species", observed=True)[metrics].mean().mean().to_dict()
    table = pd.concat([pd.DataFrame([overall]), classes]).set_index("abundance")
    table[["fewest", "most"]] = table[["fewest", "most"]].round().astype("Int64")
    names = HEADINGS | {"n_species": "species", "n_scored": "scored"}
    names["predicted_prevalence"] = "predicted prevalence"
    return table.rename(columns=names).reset_index()


def _covariate_row(name: Hashable, covariate: Continuous | Categorical) -> dict[str, object]:
    if isinstance(covariate, Categorical):
        return {"covariate": name, "values": f"{len(covariate.categories)} categories"}
    span = f"{_rounded(covariate.low.min())} to {_rounded(covariate.high.max())}"
    return {"covariate": name, "values": f"{span}, mean {_rounded(covariate.mean.mean())}"}


def _rounded(value: float) -> str:
    """Four digits, with no exponent below a million."""
    return f"{float(f'{value:.4g}'):g}"


def _or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
