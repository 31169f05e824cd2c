"""``sdmkit fit``: from records and rasters to a model file."""

from pathlib import Path
from typing import Any

import click
lazy import pandas as pd
lazy import xarray as xr

import sdmkit as sdm
from sdmkit.cli.options import OneLineErrors, Options, coordinate_options, open_cube, shared_options
lazy from sdmkit.core.files import require_replaceable
lazy from sdmkit.model import presence_curves, tensorfile
lazy from sdmkit.model.deepmaxent import storage

NAMED_BACKGROUNDS = ["auto", "target-group", "random"]


@click.command(cls=OneLineErrors)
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
@click.option("--species-column", metavar="NAME", help="If it is not recognised.")
@click.option("--presence-column", metavar="NAME", help="The column that marks absences.")
@click.option(
    "--absences/--no-absences",
    "presence",
    default=True,
    help="With --no-absences, every record is a presence.",
)
@click.option("--years", nargs=2, type=int, metavar="FIRST LAST", help="Keep these years only.")
@click.option("--max-uncertainty", type=float, metavar="METRES", help="Drop less precise records.")
@click.option("--surveys", metavar="FILE", help="Also fit on these presence-absence surveys.")
@click.option("--richness", type=float, help="Known mean number of these species in a cell.")
@click.option("--paper", is_flag=True, help="Use the published recipe.")
@click.option("--checkpoint", type=Path, help="Save the run here, and resume from it.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@shared_options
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
    cube = open_cube(given["covariates"], given, given["categorical"])
    records = sdm.read_occurrences(
        given["records"],
        species=given["species_column"],
        presence=given["presence"] and given["presence_column"],
        years=given["years"],
        max_uncertainty=given["max_uncertainty"],
        **coordinate_options(given),
    )
    surveys = given["surveys"] and sdm.read_surveys(given["surveys"], **coordinate_options(given))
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
        background, name="background", presence=False, **coordinate_options(given)
    )
