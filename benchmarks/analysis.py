"""AUC beside scikit-learn, MESS beside dismo, and ten-fold spatial cross-validation of SWI.

Each tool starts with its data in memory and its code loaded. The NCEAS data come from the catalog.
Usage: python benchmarks/analysis.py [--quick] [--rscript "micromamba run -p ./.conda Rscript"]
"""

import argparse
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import roc_auc_score

import sdmkit as sdm

LAYERS, REFERENCE_SITES = 19, 10_000
DISMO = """
args <- commandArgs(TRUE)
side <- as.integer(args[2])
n_layers <- as.integer(args[3])
read <- function(name) {
  path <- file.path(args[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), ncol = n_layers)
}
invisible(loadNamespace("dismo"))
raster::rasterOptions(maxmemory = Inf, memfrac = 0.9)
cube <- raster::setValues(raster::brick(nrows = side, ncols = side, nl = n_layers), read("cube"))
reference <- read("reference")
seconds <- system.time(similarity <- dismo::mess(cube, reference))[["elapsed"]]
writeBin(raster::values(similarity), file.path(args[1], "mess"))
cat(seconds)
"""


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def row(job, ours, peer, theirs, check):
    versus = "" if theirs is None else f"{theirs:.2f} | {theirs / ours:.1f}×"
    print(f"| {job} | {ours:.2f} | {peer} | {versus or ' | '} | {check} |", flush=True)


def auc(n_species, n_surveys):
    rng = np.random.default_rng(0)
    predicted = rng.random((n_surveys, n_species), np.float32)
    prevalence = rng.lognormal(-3, 1, n_species).clip(0.01, 0.5).astype(np.float32)
    observed = rng.random(predicted.shape, np.float32) < 2 * prevalence * predicted
    observed[0], observed[1] = True, False
    observed = observed.astype(np.int8)
    sdm.evaluate(predicted[:9], observed[:9], "auc")
    ours, scores = timed(lambda: sdm.evaluate(predicted, observed, "auc"))
    theirs, expected = timed(lambda: roc_auc_score(observed, predicted, average=None))
    gap = np.abs(scores["auc"] - expected).max()
    size = f"{n_species:,} species × {n_surveys:,} surveys"
    row(f"AUC, {size}", ours, "roc_auc_score", theirs, f"differ by {gap:.0e}")
    row(f"all metrics, {size}", timed(lambda: sdm.evaluate(predicted, observed))[0], "", None, "")


def mess(side, rscript):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((LAYERS, side, side), np.float32) * 1.1
    names = [f"bio{i + 1}" for i in range(LAYERS)]
    cube = xr.Dataset({name: (("y", "x"), v) for name, v in zip(names, values, strict=True)})
    reference = rng.standard_normal((LAYERS, REFERENCE_SITES), np.float32)
    table = pd.DataFrame(reference.T, columns=names)
    sdm.mess(cube.isel(x=[0]), table).compute()
    ours, similarity = timed(lambda: sdm.mess(cube, table).compute())
    job = f"MESS, {side**2:,} cells × {LAYERS} layers"
    if not shutil.which(rscript[0]):
        return row(job, ours, "dismo::mess", None, "not compared: no Rscript")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        values.astype(np.float64).tofile(folder / "cube")
        reference.astype(np.float64).tofile(folder / "reference")
        (folder / "mess.R").write_text(DISMO)
        command = [*rscript, str(folder / "mess.R"), name, str(side), str(LAYERS)]
        theirs = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        gap = np.abs(np.fromfile(folder / "mess") - similarity["mess"].values.ravel()).max()
    return row(job, ours, "dismo::mess", theirs, f"differ by {gap:.0e}")


def swiss_folds(quick):
    data = sdm.catalog.load("nceas", region="SWI")
    sites = sdm.Sites.from_table(data.records, background=data.background, n_background="auto")
    model = sdm.DeepMaxent(random_state=0, steps=10 if quick else "auto")
    seconds, scores = timed(lambda: sdm.cross_validate(model, sites, progress=False))
    job = f"ten spatial folds of SWI, {len(sites):,} sites × {len(sites.species)} species"
    row(job, seconds, "", None, f"mean AUC {scores.groupby('species')['auc'].mean().mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the script")
    parser.add_argument("--rscript", default="Rscript", help="the command of an R that has dismo")
    args = parser.parse_args()
    print("| job | sdmkit, s | peer | peer, s | speed-up | check |")
    print("| --- | --- | --- | --- | --- | --- |")
    auc(200 if args.quick else 5000, 20_000)
    mess(300 if args.quick else 1000, shlex.split(args.rscript))
    swiss_folds(args.quick)


if __name__ == "__main__":
    main()
