"""Time and peak resident memory from GeoTIFFs to MaxExp maps, as the raster and the flora grow.

Each job runs in a fresh process, so its memory includes Python and every library. The inputs
(about 7 GB) and models are made once in FOLDER and reused. The baseline only reads the layers.
Usage: python benchmarks/continental.py FOLDER [--quick]
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rasters import LAYERS, fit, virtual_study, write_layers

import sdmkit as sdm
from sdmkit.analysis.maps.richness import richness

#: Cells along a side, species, records, and the output.
JOBS = [
    (3162, 30, 6000, "ranges.zarr"),
    (10_000, 30, 6000, "ranges.zarr"),
    (3162, 30, 6000, "ranges.tif"),
    (1000, 5000, 100_000, "richness.tif"),
]
QUICK_JOBS = [(600, 30, 1000, "ranges.zarr"), (100, 500, 5000, "richness.tif")]


def prepare(layers, model, side, n_species, n_records):
    study = virtual_study(n_species, n_records, side)
    write_layers(study.cube, layers, "zstd")
    if not model.exists():
        # Training length changes the weights, and not the cost of predicting with them.
        fitted = fit(study.records, sdm.open_covariates(layers), quick=n_species > 30)
        fitted.calibrate(richness=study.surveys[study.species].sum(axis=1).mean()).save(model)


def run(layers, model_path, output):
    """Seconds, and the peak resident bytes of the process."""
    model, binarizer, write = sdm.load_model(model_path), sdm.MaxExp("f1"), sdm.write
    start = time.perf_counter()
    ranges = binarizer.transform(model.predict_proba(sdm.open_covariates(layers)))
    result = richness(ranges) if output.stem == "richness" else ranges
    write(result, output, overwrite=True, progress=False)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def read_alone(layers):
    open_covariates = sdm.open_covariates
    start = time.perf_counter()
    open_covariates(layers).count().compute()
    return time.perf_counter() - start


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept between runs")
    parser.add_argument("--quick", action="store_true", help="small inputs, to check the script")
    args = parser.parse_args()
    print(f"{LAYERS} layers, a fifth of the cells sea, {os.cpu_count()} cores, one run each\n")
    print("| cells | species | output | s | µs a cell | reading alone, s | peak, GB | output, MB |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for side, n_species, n_records, name in QUICK_JOBS if args.quick else JOBS:
        folder = args.folder / str(side)
        layers, model, output = folder / "layers", folder / f"{n_species}.model", folder / name
        in_fresh_process(prepare, layers, model, side, n_species, n_records)
        reading = in_fresh_process(read_alone, layers)
        seconds, peak = in_fresh_process(run, layers, model, output)
        size = sum(file.stat().st_size for file in [output, *output.rglob("*")] if file.is_file())
        print(
            f"| {side**2:,} | {n_species:,} | {name} | {seconds:.1f} | "
            f"{1e6 * seconds / side**2:.2f} | {reading:.1f} | {peak / 1e9:.2f} | "
            f"{size / 1e6:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
