"""The ``sdmkit`` command: the main job for a shell or a batch queue."""

import atexit
import gc
import re
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
lazy import pandas as pd
lazy import xarray as xr
lazy from distributed import Client

import sdmkit as sdm
from sdmkit.core.scales import OUTPUT_SCALES, SUITABILITY_SCALES
lazy from sdmkit.binarize.base import Binarizer
lazy from sdmkit.binarize.rules import resolve_rule
lazy from sdmkit.core.files import require_replaceable
lazy from sdmkit.core.names import require_names
lazy from sdmkit.core.types import Predictions
lazy from sdmkit.demo import run_demo
lazy from sdmkit.model import presence_curves, tensorfile
lazy from sdmkit.model.base import SpeciesModel
lazy from sdmkit.model.deepmaxent import storage

NAMED_BACKGROUNDS = ["auto", "target-group", "random"]
#: A keyword of the Python API in a message, such as ``like=`` or ``overwrite=True``.
_KEYWORD = re.compile(r"(?<= )(?P<name>\w+)=(?P<value>True|False)?(?=[ .,]|$)")
#: The values that click found for a command's options. Most have the names of the API's keywords.
type Options = dict[str, Any]


class _OneLineErrors(click.Command):
    """Shows errors and warnings on one line, with options in place of the API's keywords."""

    def invoke(self, context: click.Context) -> object:
        with warnings.catch_warnings():
            warnings.showwarning = self._show_warning
            try:
                return super().invoke(context)
            except (ValueError, OSError, MemoryError) as error:
                if context.find_root().params["traceback"]:
                    raise
                raise click.ClickException(self._reworded(error)) from None

    def _show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        click.echo(f"Warning: {self._reworded(message)}", err=True)

    def _reworded(self, message: object) -> str:
        return _KEYWORD.sub(self._as_option, " ".join(str(message).split()))

    def _as_option(self, keyword: re.Match[str]) -> str:
        for option in self.params:
            if isinstance(option, click.Option) and option.name == keyword["name"]:
                flags = option.secondary_opts if keyword["value"] == "False" else option.opts
                return flags[-1] if flags else keyword[0]
        return keyword[0]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--traceback", is_flag=True, help="Show an error's full traceback.")
@click.version_option(sdm.__version__)
def main(traceback: bool) -> None:
    """Species distribution models from presence records and rasters."""


def run() -> None:
    """``main``, in a process of its own."""
    # Searching the libraries' objects for garbage, during import and at exit, would be a quarter
    # of a small job's time.
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)
    main()


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("covariates", nargs=-1, required=True),
        click.option("--like", metavar="RASTER", help="Align the layers to this raster's grid."),
        click.option("--region", metavar="FILE", help="Crop and mask to these polygons."),
        click.option("--x-column", "x", metavar="NAME", help="For every table of points."),
        click.option("--y-column", "y", metavar="NAME", help="For every table of points."),
        # A message that names crs= may mean the points or the layers, so neither has that name.
        click.option(
            "--crs", "points_crs", metavar="CRS", help="Of the points, such as EPSG:4326."
        ),
        click.option("--raster-crs", metavar="CRS", help="The CRS of layers that declare none."),
        click.option("--device", default="auto", show_default=True, help="cpu, cuda or mps."),
        click.option("--memory", metavar="SIZE", help="A memory budget per process, such as 2GB."),
        click.option("--overwrite", is_flag=True, help="Replace an existing output."),
        click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _open_cube(
    sources: Iterable[str], given: Options, categorical: Iterable[Hashable]
) -> xr.Dataset:
    return sdm.open_covariates(
        list(sources),
        categorical=list(categorical),
        like=given["like"],
        region=given["region"],
        crs=given["raster_crs"],
    )


@main.command(cls=_OneLineErrors)
@click.argument("records")
@click.option("-o", "--out", type=Path, required=True, help="The model file to write.")
@click.option("-c", "--categorical", multiple=True, metavar="LAYER", help="Repeat for each.")
@click.option(
    "--background",
    default="auto",
    show_default=True,
    metavar="KIND|FILE",
    help="auto, target-group, random, or a file of background points.",
)
@click.option("--bias", metavar="RASTER", help="Draw the background by this sampling effort.")
@click.option("--n-background", type=int, help="The number of background cells to draw.")
@click.option("--species-column", "species", metavar="NAME", help="If it is not recognised.")
@click.option("--years", nargs=2, type=int, metavar="FIRST LAST", help="Keep these years only.")
@click.option("--max-uncertainty", type=float, metavar="METRES", help="Drop less precise records.")
@click.option("--surveys", metavar="FILE", help="Also fit on these presence-absence surveys.")
@click.option("--richness", type=float, help="Known mean number of these species in a cell.")
@click.option("--paper", is_flag=True, help="Use the published recipe.")
@click.option("--checkpoint", type=Path, help="Save the run here, and resume from it.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@_shared_options
def fit(out: Path, **given: Any) -> None:
    """Fit DeepMaxent to the presence RECORDS on the rasters COVARIATES.

    RECORDS is a table, a GBIF download or a file of points. COVARIATES are files, folders or globs.

    \b
    Example:
      sdmkit fit gbif.zip climate/ soil.tif -c soil -o model.sdm
    """
    # What would fail after the training is checked before it.
    require_replaceable(out, tensorfile.path_kind(storage.KIND), overwrite=given["overwrite"])
    if given["checkpoint"] and given["checkpoint"].resolve() == out.resolve():
        raise click.UsageError("Give --checkpoint and --out different files.")
    cube = _open_cube(given["covariates"], given, given["categorical"])
    records = sdm.read_occurrences(
        given["records"],
        species=given["species"],
        years=given["years"],
        max_uncertainty=given["max_uncertainty"],
        **_coordinates(given),
    )
    surveys = given["surveys"] and sdm.read_surveys(given["surveys"], **_coordinates(given))
    settings = {"random_state": given["seed"], "progress": not given["quiet"]}
    sites = sdm.sample_sites(
        records, cube, background=_background(given), n_background=given["n_background"], **settings
    )
    if not given["quiet"]:
        click.echo(sites)
    if given["richness"] is not None:
        presence_curves.require_richness(given["richness"], len(sites.species))
    estimator = sdm.DeepMaxent.paper if given["paper"] else sdm.DeepMaxent
    model = estimator(device=given["device"], memory=given["memory"], **settings)
    surveyed = () if surveys is None else (cube, surveys)
    model.fit(sites, surveys=surveyed or None, checkpoint=given["checkpoint"])
    if given["richness"] is not None:
        model.calibrate(*surveyed, richness=given["richness"])
    model.save(out, overwrite=given["overwrite"])
    if not given["quiet"]:
        click.echo(f"Wrote {out}")


def _coordinates(given: Options) -> Options:
    return {"x": given["x"], "y": given["y"], "crs": given["points_crs"]}


def _background(given: Options) -> str | pd.DataFrame | xr.Dataset:
    background = given["background"]
    if given["bias"]:
        if background != "auto":
            raise click.UsageError("Give --background or --bias, not both.")
        return sdm.open_covariates(given["bias"], crs=given["raster_crs"])
    if background in NAMED_BACKGROUNDS:
        return background
    if not Path(background).exists():
        kinds = ", ".join(NAMED_BACKGROUNDS)
        raise ValueError(f"Expected --background to be {kinds} or a file; found {background!r}.")
    # Only the places count, and a file of background often marks its rows as absences.
    return sdm.read_occurrences(
        background, name="background", presence=False, **_coordinates(given)
    )


def _number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        resolve_rule(text)
        return text


@main.command(cls=_OneLineErrors)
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
@click.option("-s", "--species", multiple=True, metavar="NAME", help="Repeat for each to map.")
@click.option("--rename", multiple=True, nargs=2, metavar="LAYER NAME", help="Rename a layer.")
@click.option("--per-species", is_flag=True, help="Make OUT a folder of GeoTIFFs.")
@click.option("--clamp/--no-clamp", default=True, help="Hold layers within their training range.")
@click.option("--check-units/--no-check-units", default=True, help="Stop if the units differ.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask cluster.")
@_shared_options
def predict(model_file: str, out: Path, **given: Any) -> None:
    """Map the species of MODEL on the rasters COVARIATES.

    Run the same command again to resume a run that was killed.

    \b
    Examples:
      sdmkit predict model.sdm climate/ soil.tif -o suitability.tif
      sdmkit predict model.sdm future/ soil.tif --binarize maxexp -o ranges.zarr
    """
    _settle_output(given)
    model = sdm.load_model(model_file, device=given["device"])
    layer_of = {name: layer for layer, name in given["rename"]}
    with ExitStack() as stack:
        if given["scheduler"]:
            stack.enter_context(Client(given["scheduler"]))
        categorical = [layer_of.get(name, name) for name in model.schema_.categorical]
        cube = _open_cube(given["covariates"], given, categorical)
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
    """A binarizer's own option implies that binarizer, so that no option is silently ignored."""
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
    output = given["output"] = given["output"] or ("presence" if given["binarize"] else "cloglog")
    if given["binarize"] and output not in ("presence", "richness"):
        raise click.UsageError(f"A binarizer gives presence or richness, not {output}.")


def _result(model: SpeciesModel, cube: xr.Dataset, given: Options) -> Predictions:
    # A model fitted in Python may have numbers for names.
    names = {str(name): name for name in model.species_}
    species = [names.get(name, name) for name in given["species"]] or None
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
    surveys = sdm.read_surveys(given["surveys"], **_coordinates(given))
    cube = _open_cube(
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


@main.command(cls=_OneLineErrors)
@click.argument("folder", type=Path, default="sdmkit-demo")
@click.option("--overwrite", is_flag=True, help="Replace files of the same names in FOLDER.")
def demo(folder: Path, overwrite: bool) -> None:
    """Run the whole job on a simulated landscape, without a network.

    It leaves the inputs, a model, maps, a picture and a report in FOLDER (sdmkit-demo).
    """
    run_demo(folder, overwrite, click.echo)
