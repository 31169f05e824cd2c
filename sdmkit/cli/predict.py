"""``sdmkit predict``: from a model file and rasters to maps."""

import os
from collections.abc import Hashable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
lazy import xarray as xr
lazy from distributed import Client

import sdmkit as sdm
from sdmkit.cli.options import OneLineErrors, Options, coordinate_options, open_cube, shared_options
from sdmkit.core.scales import OUTPUT_SCALES, SUITABILITY_SCALES
lazy from sdmkit.binarize.base import Binarizer
lazy from sdmkit.binarize.rules import resolve_rule
lazy from sdmkit.core.files import require_not_an_input
lazy from sdmkit.core.names import require_names
lazy from sdmkit.core.types import Predictions
lazy from sdmkit.model.base import SpeciesModel


def _number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        resolve_rule(text)
        return text


@click.command(cls=OneLineErrors)
@click.argument("model_file", metavar="MODEL")
@click.option("-o", "--out", type=Path, required=True, help="A .tif, .zarr, .nc or .csv.")
@click.option(
    "--output",
    type=click.Choice([*OUTPUT_SCALES, "presence", "richness", "spread"]),
    help="What to map.  [default: cloglog, or presence with a binarizer]",
)
@click.option(
    "--binarize",
    type=click.Choice(["maxexp", "sse", "threshold"]),
    help="How presence and richness follow from probability.  [default: maxexp]",
)
@click.option("--score", default="f1", show_default=True, help="For MaxExp: f2, jaccard, tss...")
@click.option(
    "--average",
    type=click.Choice(["samples", "macro"]),
    default="samples",
    show_default=True,
    help="For MaxExp: the best assemblage in each cell, or each species' best range on this map "
    "alone, which cannot be compared with another period's.",
)
@click.option(
    "--threshold",
    type=_number_or_rule,
    default=0.5,
    show_default=True,
    metavar="NUMBER|RULE",
    help="A cut-off for the probability, or a rule such as max-tss or percentile-10.",
)
@click.option("--surveys", metavar="FILE", help="For a rule: the surveys that it chooses on.")
@click.option(
    "--survey-covariates",
    multiple=True,
    metavar="RASTER",
    help="For a rule: the layers at the time of the surveys. Repeat for each.",
)
@click.option(
    "-s", "--species", "mapped", multiple=True, metavar="NAME", help="Repeat for each to map."
)
@click.option("--rename", multiple=True, nargs=2, metavar="LAYER NAME", help="Rename a layer.")
@click.option("--per-species", is_flag=True, help="Make OUT a folder of GeoTIFFs.")
@click.option("--clamp/--no-clamp", default=True, help="Hold layers within their training range.")
@click.option("--check-units/--no-check-units", default=True, help="Stop if the units differ.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask cluster.")
@shared_options
def predict(model_file: str, out: Path, **given: Any) -> None:
    """Map the species of MODEL on the rasters COVARIATES.

    Run the same command again to resume a run that was killed.

    \b
    Examples:
      sdmkit predict model.sdm climate/ soil.tif -o suitability.tif
      sdmkit predict model.sdm future/ soil.tif --binarize maxexp -o ranges.zarr
    """
    _settle_output(given)
    # write knows the layers that it reads, but not these files.
    others = [given[option] or "" for option in ("surveys", "region", "like")]
    others += [model_file, *given["survey_covariates"]]
    require_not_an_input(out, filter(os.path.isfile, others))
    model = sdm.load_model(model_file, device=given["device"])
    layer_of = {name: layer for layer, name in given["rename"]}
    with ExitStack() as stack:
        if given["scheduler"]:
            stack.enter_context(Client(given["scheduler"]))
        categorical = [layer_of.get(name, name) for name in model.schema_.categorical]
        cube = open_cube(given["covariates"], given, categorical)
        sdm.write(
            _result(model, cube, given),
            out,
            overwrite=given["overwrite"],
            per_species=given["per_species"],
            progress=not given["quiet"],
        )
    if not given["quiet"]:
        click.echo(f"Wrote {out}")


def _settle_output(given: Options) -> None:
    """No option may be silently ignored. A binarizer's option implies that binarizer."""
    source = click.get_current_context().get_parameter_source
    owners = {"score": "maxexp", "average": "maxexp", "threshold": "threshold"}
    for option, owner in owners.items():
        if source(option) is not ParameterSource.DEFAULT:
            given["binarize"] = given["binarize"] or owner
            if given["binarize"] != owner:
                raise click.UsageError(f"--{option} is for {owner}, not {given['binarize']}.")
    is_rule = isinstance(given["threshold"], str)
    if not is_rule == bool(given["surveys"]) == bool(given["survey_covariates"]):
        raise click.UsageError("Give --threshold RULE, --surveys and --survey-covariates together.")
    if not is_rule and any(coordinate_options(given).values()):
        raise click.UsageError(
            "--crs, --x-column and --y-column are for --surveys. For layers, use --raster-crs."
        )
    output = given["output"] = given["output"] or ("presence" if given["binarize"] else "cloglog")
    if given["binarize"] and output not in ("presence", "richness"):
        raise click.UsageError(f"A binarizer gives presence or richness, not {output}.")


def _result(model: SpeciesModel, cube: xr.Dataset, given: Options) -> Predictions:
    # A model fitted in Python may have numbers for names.
    names = {str(name): name for name in model.species_}
    species = [names.get(name, name) for name in given["mapped"]] or None
    require_names(species or (), model.species_, "species")
    options = {name: given[name] for name in ("clamp", "check_units", "memory")}
    options["rename"] = dict(given["rename"])
    if given["output"] == "probability":
        return model.predict_proba(cube, species=species, **options)
    if given["output"] in SUITABILITY_SCALES:
        return model.predict(cube, given["output"], species=species, **options)
    if given["output"] == "spread":
        return model.predict_spread(cube, species=species, **options)
    # An assemblage is chosen among all species, so a species' map never depends on --species.
    is_assemblage = given["binarize"] != "threshold" and given["average"] == "samples"
    probability = model.predict_proba(cube, species=None if is_assemblage else species, **options)
    presence = _binarizer(model, species, given).transform(probability)
    if is_assemblage and species and isinstance(presence, xr.DataArray):
        presence = presence.sel(species=species)
    return presence if given["output"] == "presence" else sdm.richness(presence)


def _binarizer(model: SpeciesModel, species: list[Hashable] | None, given: Options) -> Binarizer:
    if given["binarize"] == "sse":
        return sdm.SSE()
    if given["binarize"] != "threshold":
        return sdm.MaxExp(given["score"], average=given["average"])
    if not isinstance(given["threshold"], str):
        return sdm.FixedThreshold(given["threshold"])
    # The layers that are mapped may be of the future, where thresholds must not be chosen.
    surveys = sdm.read_surveys(given["surveys"], **coordinate_options(given))
    cube = open_cube(
        given["survey_covariates"], given | {"region": None}, model.schema_.categorical
    )
    predicted = model.predict_proba(
        sdm.extract(cube, surveys),
        species=species,
        clamp=given["clamp"],
        check_units=given["check_units"],
    )
    others = model.species_.difference(species or model.species_)
    return sdm.SpeciesThreshold(given["threshold"]).fit(
        predicted, surveys.drop(columns=others, errors="ignore")
    )
