"""Covariates at a million points from 19 GeoTIFFs, beside terra::extract; then sampling at scale.

Both tools start from file names and a matrix of coordinates, with their packages loaded.
Usage: python benchmarks/extraction.py [--quick] [--rscript "micromamba run -p ./.conda Rscript"]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from measuring import measure
from rasterio.transform import Affine

from sdmkit import extract, open_covariates, sample_sites

LAYERS = 19
LAYOUTS = {"striped, LZW": {"compress": "lzw"}, "tiled, uncompressed": {"tiled": True}}
TERRA = """
suppressMessages(library(terra))
args <- commandArgs(TRUE)
numbers <- readBin(file.path(args[1], "points.bin"), "double", 2 * as.numeric(args[2]))
points <- matrix(numbers, ncol = 2, byrow = TRUE)
files <- sort(Sys.glob(file.path(args[1], "*.tif")))
seconds <- Inf
for (i in seq_len(as.integer(args[3]))) {
  seconds <- min(seconds, system.time(values <- extract(rast(files), points))[["elapsed"]])
}
writeBin(as.vector(as.matrix(values)), file.path(args[1], "terra.bin"))
cat(seconds)
"""


def write_layers(folder, side, layout):
    """Noisy waves over 10° by 10°, with sea in the east."""
    rng = np.random.default_rng(0)
    axis = np.linspace(0, 9, side, dtype="f4")
    grid = {"crs": "EPSG:4326", "transform": Affine(10 / side, 0, 0, 0, -10 / side, 50)}
    grid |= {"width": side, "height": side, "count": 1, "dtype": "float32", "nodata": -9999}
    for i in range(LAYERS):
        values = np.sin(axis + i) * np.cos(axis[:, None] - i) + rng.random((side, side), "f4") / 9
        values[:, -side // 10 :] = -9999
        with rasterio.open(folder / f"bio{i + 1:02}.tif", "w", **grid, **layout) as file:
            file.write(values.round(2), 1)


def random_points(n):
    return np.random.default_rng(1).uniform((0, 40), (10, 50), (n, 2))


def beside_terra(folder, points, repeats, rscript):
    """The best seconds of each tool, once their values are seen to agree."""
    ours = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        values = extract(open_covariates(folder), points)
        ours = min(ours, time.perf_counter() - start)
    points.tofile(folder / "points.bin")
    (folder / "terra.R").write_text(TERRA)
    command = [*rscript, folder / "terra.R", folder, str(len(points)), str(repeats)]
    theirs = float(subprocess.check_output(command, text=True).split()[-1])
    np.testing.assert_array_equal(values, np.fromfile(folder / "terra.bin").reshape(LAYERS, -1).T)
    return ours, theirs


def sampling(folder, n_records, n_species):
    """Sites, seconds, and the process's peak resident bytes with the records in it."""
    names = pd.Index([f"species {i}" for i in range(n_species)])
    codes = np.random.default_rng(2).integers(n_species, size=n_records)
    records = gpd.GeoDataFrame(
        {"species": pd.Categorical.from_codes(codes, names)},
        geometry=gpd.points_from_xy(*random_points(n_records).T),
    )
    sites, seconds, _, peak = measure(lambda: sample_sites(records, folder, progress=False))
    return len(sites), seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs, to check the script")
    parser.add_argument("--rscript", default="Rscript", type=shlex.split, help="R with terra")
    args = parser.parse_args()
    if not shutil.which(args.rscript[0]):
        sys.exit(f"{args.rscript[0]} was not found: activate the R environment, or pass --rscript.")
    n, sides, repeats = (20_000, (100, 200), 1) if args.quick else (1_000_000, (1000, 3000), 3)
    print(f"{n:,} points, {LAYERS} layers, {os.cpu_count()} cores, best of {repeats}\n")
    print("| cells | files | sdmkit, s | terra, s | ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for side in sides:
            for label, layout in LAYOUTS.items():
                write_layers(folder, side, layout)
                ours, theirs = beside_terra(folder, random_points(n), repeats, args.rscript)
                print(
                    f"| {side**2:,} | {label} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |"
                )
        sites, seconds, peak = sampling(folder, 5 * n, n // 100)
    print("\n| records | species | sites | sample_sites, s | peak resident, GB |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| {5 * n:,} | {n // 100:,} | {sites:,} | {seconds:.1f} | {peak / 1e9:.2f} |")


if __name__ == "__main__":
    main()
