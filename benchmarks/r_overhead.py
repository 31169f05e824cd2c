"""Fit and predict 10 million cells from R and from Python, file to file, start-up aside.

Run it in the environment of environment.yml.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sdmkit as sdm

R_JOB = """
library(sdmkit)
arguments <- commandArgs(TRUE)
setwd(arguments[1])
job <- function(name) {
  records <- read.csv(paste0(name, ".csv"))
  start <- Sys.time()
  env <- terra::rast(paste0(name, ".tif"))
  model <- deepmaxent(records, env, categorical = "soil", random_state = 0)
  fitted <- Sys.time()
  predict(model, env, filename = "from_r.tif", overwrite = TRUE)
  diff(as.numeric(c(start, fitted, Sys.time())))
}
invisible(job("small"))
for (run in seq_len(arguments[2])) cat(job("large"), "\\n")
"""


def python_job(folder, name):
    records = pd.read_csv(folder / f"{name}.csv")
    start = time.perf_counter()
    cube = sdm.open_covariates(folder / f"{name}.tif", categorical=["soil"])
    sites = sdm.sample_sites(records, cube, progress=False)
    model = sdm.DeepMaxent(random_state=0, progress=False).fit(sites)
    fitted = time.perf_counter()
    sdm.write(model.predict(cube), folder / "from_python.tif", overwrite=True, progress=False)
    return fitted - start, time.perf_counter() - fitted


def prepare(folder, name, shape):
    world = sdm.simulate(n_species=10, n_records=5000, shape=shape, n_layers=10, n_surveys=10)
    sdm.write(world.cube, folder / f"{name}.tif", progress=False)
    points = world.records.geometry
    table = pd.DataFrame({"species": world.records["species"], "x": points.x, "y": points.y})
    table.to_csv(folder / f"{name}.csv", index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a million cells, once")
    shape, runs = ((1000, 1000), 1) if parser.parse_args().quick else ((2500, 4000), 3)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(folder, "small", (100, 100))
        prepare(folder, "large", shape)
        python_job(folder, "small")
        python = [python_job(folder, "large") for _ in range(runs)]
        (script := folder / "job.R").write_text(R_JOB)
        package = Path(__file__).parents[1] / "r_bridge"
        subprocess.check_call(["R", "CMD", "INSTALL", "-l", folder, package], stdout=sys.stderr)
        printed = subprocess.check_output(
            ["Rscript", script, folder, str(runs)],
            env=os.environ | {"RETICULATE_PYTHON": sys.executable, "R_LIBS": scratch},
            text=True,
        )
        maps = [sdm.open_result(folder / f"from_{side}.tif") for side in ("r", "python")]
        gap = float(abs(maps[0].data - maps[1].data)[maps[1].notnull().data].max())
    times = {"Python": python, "R": np.loadtxt(printed.splitlines(), ndmin=2)}
    medians = {side: np.median(seconds, axis=0) for side, seconds in times.items()}
    print(f"{shape[0] * shape[1]:,} cells, 10 species, median of {runs}.", end=" ")
    print(f"The two maps differ by at most {gap:.2g}.\n")
    print("| from | fit, s | predict, s | total, s | times Python's |\n" + "| --- " * 5 + "|")
    for side, (fit, predict) in medians.items():
        ratio = (fit + predict) / medians["Python"].sum()
        print(f"| {side} | {fit:.2f} | {predict:.2f} | {fit + predict:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
