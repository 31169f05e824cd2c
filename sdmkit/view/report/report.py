"""A whole study in one HTML file."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sdmkit.analysis.explaining.importance import importance
from sdmkit.analysis.explaining.responses import response_curves
from sdmkit.analysis.samples import require_sites
from sdmkit.analysis.scoring.evaluate import count_records
from sdmkit.binarize import MaxExp
from sdmkit.binarize.base import Binarizer
from sdmkit.binarize.rules import RuleLike, resolve_rule
from sdmkit.core.checks import require_count
from sdmkit.core.names import choose_names, require_names
from sdmkit.core.types import FilePath, Names
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.view.pages import render
from sdmkit.view.plot.interactive_map import map_data, new_page
from sdmkit.view.report import odmap, sections
from sdmkit.view.report.analyses import CubeSource, Maps, ReportFolds, Validation, open_cube


def report(
    model: SpeciesModel,
    sites: Sites,
    path: FilePath,
    *,
    cube: CubeSource | None = None,
    future: CubeSource | None = None,
    surveys: pd.DataFrame | None = None,
    cv: ReportFolds = "auto",
    scores: pd.DataFrame | None = None,
    threshold: RuleLike = "max-tss",
    binarizer: Binarizer | None = None,
    species: Names = None,
    max_species: int = 50,
    show_records: bool = True,
    title: str = "Species distribution models",
    citations: str | Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write one self-contained HTML file: data, settings, validation, maps, curves and methods.

    Parameters
    ----------
    model, sites
        Any fitted species model, and the ``Sites`` that it was fitted on.
    path
        The file to write. It appears only when it is complete.
    cube, future
        The covariates to map, and those of another time in the same area. Each is a cube, or
        anything that `open_covariates` accepts. Large rasters are sampled.
    surveys
        Presence-absence surveys to test on. They need ``cube``, or columns of covariates.
    cv
        Folds, as for :func:`cross_validate`, or False for none. ``"auto"`` runs ten spatial folds
        for up to 200 species and 100,000 sites, and otherwise notes that it did not.
    scores
        The result of an earlier :func:`cross_validate`, which is then not run again.
    threshold
        The rule for TSS, omission and F1, as in `SpeciesThreshold`. It cannot be a number, because
        the folds are scored on suitability and the surveys on probability.
    binarizer
        The binarizer that turns probabilities into ranges. If it learns from surveys, fit it first.
        The default is ``MaxExp("f1", average="macro")``. Its thresholds for the present are also
        used for the future.
    species, max_species
        The species that get maps and curves; by default the ``max_species`` with most records.
        Tables cover all species.
    show_records
        Whether to show where the records lie. Turn it off for sensitive species.
    title, citations
        The heading, and the sources of the data.
    overwrite, progress
        Whether to replace an existing file; whether long steps show a progress bar.

    Returns
    -------
    The path written.
    """
    require_sites(sites, "a report")
    check_is_fitted(model)
    require_names(model.species_, sites.species, "species of the model in the sites")
    if future is not None and cube is None:
        raise ValueError("Expected the present as cube=, to compare the future with, found none.")
    resolve_rule(threshold)
    shown = _choose_species(model, sites, species, max_species)
    sources = [citations] if isinstance(citations, str) else list(citations)
    with new_page(path, overwrite) as draft:
        # The quick steps come first, so that a wrong input fails before the folds are fitted.
        maps, validation = None, Validation()
        present = None if cube is None else open_cube(model, cube)
        if present is not None:
            binarizer = MaxExp("f1", average="macro") if binarizer is None else binarizer
            maps = Maps.compute(model, sites, present, future, binarizer, shown)
        if surveys is not None:
            validation.score_surveys(model, sites, surveys, present, threshold)
        if scores is None:
            validation.cross_validate(model, sites, cv, threshold, progress)
        else:
            validation.adopt(scores, model, sites, cv)
        if not show_records:
            validation.splits = None
        records = sites if show_records and sites.coords is not None else None
        page = render(
            "report.html",
            title=title,
            subtitle=f"{type(model).__name__} for {len(model.species_):,} species. {date.today()}.",
            shown={str(name): position for position, name in enumerate(shown)},
            species=sections.species_table(sites, validation, maps),
            maps=None if maps is None else map_data(maps.layers, records),
            odmap=odmap.odmap(model, sites, validation, maps, sources),
            software=odmap.software(),
            citations=[*odmap.citations(model, validation, maps), *sources],
            **_explain(model, sites, shown, validation, maps, progress),
        )
        draft.write_text(page, encoding="utf-8")
    return Path(path).expanduser()


def _choose_species(model: SpeciesModel, sites: Sites, species: Names, most: int) -> pd.Index:
    require_count("max_species", most)
    if species is not None:
        return choose_names(species, model.species_, "species")
    commonest = count_records(sites).loc[model.species_].nlargest(most).index
    return model.species_[model.species_.isin(commonest)]


def _explain(
    model: SpeciesModel,
    sites: Sites,
    shown: pd.Index,
    validation: Validation,
    maps: Maps | None,
    progress: bool,
) -> dict[str, object]:
    importances = importance(model, sites, species=shown, n_repeats=3, progress=progress)
    curves = None
    if not all(model.schema_.layout.values()):
        curves = response_curves(model, sites, species=shown, at="records", n_points=41)
    parts = {
        "Data": sections.data_section(model, sites),
        "Model": sections.model_section(model, sites, importances),
        "Validation": sections.validation_section(model, sites, validation),
    }
    if maps is not None:
        parts["Maps"] = sections.maps_section(model, maps)
    return {"sections": parts, "curves": sections.curve_data(curves, importances)}
