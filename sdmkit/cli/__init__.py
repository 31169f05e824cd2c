"""The ``sdmkit`` command: the main job for a shell or a batch queue."""

import atexit
import gc
import io
import sys
from pathlib import Path

import click

import sdmkit as sdm
from sdmkit.cli import fit, predict
from sdmkit.cli.options import OneLineErrors
lazy from sdmkit.demo import run_demo


@click.group(
    commands=[fit.fit, predict.predict], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--traceback", is_flag=True, help="Show an error's full traceback.")
@click.version_option(sdm.__version__)
def main(traceback: bool) -> None:
    """Species distribution models from presence records and rasters."""
    # A name that the console can't show, as on Windows, must not end the job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command(cls=OneLineErrors)
@click.argument("folder", type=Path, default="sdmkit-demo")
@click.option("--overwrite", is_flag=True, help="Replace files of the same names in FOLDER.")
def demo(folder: Path, overwrite: bool) -> None:
    """Run the whole job on a simulated landscape, without a network.

    It leaves the inputs, a model, maps, a picture and a report in FOLDER (sdmkit-demo).
    """
    run_demo(folder, overwrite, click.echo)


def run() -> None:
    """``main``, in a process of its own."""
    # Searching the libraries' objects for garbage, during import and at exit, would be a fifth
    # of a small job's time.
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)
    main()
