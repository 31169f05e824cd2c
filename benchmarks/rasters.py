"""Prediction from 19 GeoTIFFs to a file, beside elapid and terra::predict with maxnet.

Every tool starts from file names, with its packages loaded and its default model fitted to the
same records. The peers model one species at a time: they are timed on one and scaled to 30.
Usage: python benchmarks/rasters.py [--quick] [--elapid-python PATH] [--rscript COMMAND]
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

import numpy as np

import sdmkit as sdm

LAYERS, SPECIES = 19, 30
ELAPID = """
import sys, time
import elapid, pandas as pd
folder, repeats = sys.argv[1], int(sys.argv[2])
table = pd.read_csv(f"{folder}/training.csv")
present = table.pop("present")
model = elapid.MaxentModel()
model.fit(table.to_numpy(), present.to_numpy())
files = [f"{folder}/layers/{name}.tif" for name in table]
seconds = []
for _ in range(repeats):
    start = time.perf_counter()
    elapid.apply_model_to_rasters(model, files, f"{folder}/elapid.tif", quiet=True)
    seconds.append(time.perf_counter() - start)
print(min(seconds))
"""
TERRA = """
suppressMessages({library(terra); library(maxnet)})
args <- commandArgs(TRUE)
table <- read.csv(file.path(args[1], "training.csv"))
covariates <- table[names(table) != "present"]
model <- maxnet(table$present, covariates)
files <- file.path(args[1], "layers", paste0(names(covariates), ".tif"))
seconds <- replicate(as.integer(args[2]), system.time(terra::predict(
  rast(files), model, type = "cloglog", na.rm = TRUE,
  filename = file.path(args[1], "terra.tif"), overwrite = TRUE
))[["elapsed"]])
cat("\\n", min(seconds))
"""


def virtual_study(n_species, n_records, side):
    return sdm.simulate(n_species, n_records, shape=(side, side), n_layers=LAYERS, n_soils=0)


def write_layers(cube, folder, compression):
    """A GeoTIFF for each layer, unless an earlier run made it."""
    for name, layer in cube.items():
        if not (path := folder / f"{name}.tif").exists():
            sdm.write(layer, path, compression=compression, progress=False)


def fit(records, cube, quick):
    sites = sdm.sample_sites(records, cube, progress=False)
    return sdm.DeepMaxent(steps=20 if quick else "auto", random_state=0, progress=False).fit(sites)


def time_ours(model, folder, name, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        suitability = model.predict(sdm.open_covariates(folder / "layers"))
        sdm.write(suitability, folder / name, overwrite=True, progress=False)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def time_peer(program, script, output, repeats):
    (output.parent / "peer").write_text(script)
    command = [*program, output.parent / "peer", output.parent, str(repeats)]
    seconds = float(subprocess.check_output(command, text=True).split()[-1])
    if not np.isfinite(sdm.open_result(output)).mean() > 0.5:
        sys.exit(f"{output.name} holds no map.")
    return seconds


def write_training_table(records, cube, path, quick):
    sites = sdm.sample_sites(
        records, cube, background="random", n_background=500 if quick else 10_000, progress=False
    )
    present = (sites.counts.sum(axis=1) > 0).astype(int)
    sites.covariates.assign(present=present).to_csv(path, index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs, to check the script")
    parser.add_argument("--elapid-python", default=sys.executable, help="a Python that has elapid")
    parser.add_argument("--rscript", default="Rscript", type=shlex.split, help="R with maxnet")
    args = parser.parse_args()
    if not shutil.which(args.rscript[0]):
        sys.exit(f"{args.rscript[0]} was not found: activate the R environment, or pass --rscript.")
    side, repeats, peer_repeats = (100, 1, 1) if args.quick else (1000, 3, 2)
    study = virtual_study(SPECIES, 6000, side)
    counts = study.records["species"].value_counts()
    typical = study.records[study.records["species"] == (counts - 200).abs().idxmin()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_layers(study.cube, folder / "layers", "deflate")
        cube = sdm.open_covariates(folder / "layers")
        write_training_table(typical, cube, folder / "training.csv", args.quick)
        elapid = time_peer([args.elapid_python], ELAPID, folder / "elapid.tif", peer_repeats)
        terra = time_peer(args.rscript, TERRA, folder / "terra.tif", peer_repeats)
        print(f"{side**2:,} cells (a fifth are sea), {LAYERS} layers, {os.cpu_count()} cores.")
        print(f"Best of {repeats}. Peers: best of {peer_repeats} on one species, then scaled.\n")
        print("| species | output | sdmkit, s | elapid, s | terra, s | ratio to the faster |")
        print("| --- | --- | --- | --- | --- | --- |")
        for n, records in ((1, typical), (SPECIES, study.records)):
            model = fit(records, cube, args.quick)
            for label, ending in (("GeoTIFF", "tif"), ("Zarr", "zarr")):
                ours = time_ours(model, folder, f"ours.{ending}", repeats)
                ratio = n * min(elapid, terra) / ours
                peers = f"{n * elapid:.1f} | {n * terra:.1f}"
                print(f"| {n} | {label} | {ours:.2f} | {peers} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
