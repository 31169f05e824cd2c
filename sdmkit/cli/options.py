"""What the commands share: their common options, and errors on one line."""

import re
import shlex
import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import click
lazy import xarray as xr

import sdmkit as sdm
lazy from sdmkit.core.names import reword_mappings

#: A keyword of the Python API in a message, such as ``like=`` or ``overwrite=True``.
_KEYWORD = re.compile(r"(?<= )(?P<name>\w+)=(?P<value>True|False)?(?=[ .,]|$)")
#: The values that click found for a command's options. Most have the names of the API's keywords.
type Options = dict[str, Any]


class OneLineErrors(click.Command):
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
        text = reword_mappings(" ".join(str(message).split()), _as_repeated_option)
        return _KEYWORD.sub(self._as_option, text)

    def _as_option(self, keyword: re.Match[str]) -> str:
        for option in self.params:
            if isinstance(option, click.Option) and option.name == keyword["name"]:
                flags = option.secondary_opts if keyword["value"] == "False" else option.opts
                return flags[-1] if flags else keyword[0]
        return keyword[0]


def _as_repeated_option(keyword: str, mapping: dict) -> str:
    return " ".join(shlex.join([f"--{keyword}", name, str(mapping[name])]) for name in mapping)


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("covariates", nargs=-1, required=True),
        click.option("--like", metavar="RASTER", help="Align the layers to this raster's grid."),
        click.option("--region", metavar="FILE", help="Crop and mask to these polygons."),
        click.option(
            "--nodata",
            multiple=True,
            nargs=2,
            metavar="LAYER VALUE",
            help="A stored value that means missing, or None if all are real. Repeat for each.",
        ),
        click.option(
            "--continuous", multiple=True, metavar="LAYER", help="Though its file lists classes."
        ),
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


def open_cube(
    sources: Iterable[str], given: Options, categorical: Iterable[Hashable]
) -> xr.Dataset:
    nodata: dict[Hashable, list[float]] = {name: [] for name, _ in given["nodata"]}
    for name, value in given["nodata"]:
        if value.lower() != "none":
            nodata[name].append(float(value))
    return sdm.open_covariates(
        list(sources),
        categorical=dict.fromkeys(categorical, True) | dict.fromkeys(given["continuous"], False),
        nodata=nodata,
        like=given["like"],
        region=given["region"],
        crs=given["raster_crs"],
    )


def coordinate_options(given: Options) -> Options:
    return {"x": given["x"], "y": given["y"], "crs": given["points_crs"]}
