"""Training on virtual floras, whose true niches are known.

python benchmarks/flora.py sweep        the default against a sweep of penalty and steps
python benchmarks/flora.py speed        2,000 species: the default against 20 plain epochs
python benchmarks/flora.py throughput   5,000 species: sites a second, on the paper's network
python benchmarks/flora.py huge         5 million records of 10,000 species: time and memory
python benchmarks/flora.py streamed     covariates four times the memory budget
python benchmarks/flora.py gpu          throughput and huge on the GPU, checked against the CPU
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import measure
from plain_loop import PlainLoop

import sdmkit as sdm

#: The defaults were chosen on landscapes 1 to 3, 100 to 104 and 300 to 306.
SEED = 200


class Flora:
    def __init__(self, n_species, n_records, side=1000, n_layers=10, seed=SEED, store=None):
        shape = (side, side)
        world = sdm.simulate(
            n_species, n_records, shape=shape, n_layers=n_layers, n_surveys=3000, random_state=seed
        )
        self.sites = sdm.sample_sites(world.records, world.cube, store=store, progress=False)
        self.X = sdm.extract(world.cube, world.surveys)
        self.observed = pd.DataFrame(world.surveys[list(world.species)])
        self.true_auc = self.auc_of(world.probability(self.X))

    def auc_of(self, predicted):
        return sdm.evaluate(predicted, self.observed, "auc")["auc"].mean()

    def run(self, model):
        started = time.perf_counter()
        model.fit(self.sites)
        seconds = time.perf_counter() - started
        return {"AUC": self.auc_of(model.predict(self.X, "link")), "seconds": seconds}


def default(**changes):
    return sdm.DeepMaxent(random_state=0, progress=False, **changes)


def warm_up(device="cpu"):
    sites = Flora(3, 100, side=50).sites
    for model in PlainLoop(1, device=device), default(steps=1, device=device):
        model.fit(sites)


def sweep():
    rows = {}
    for n_species, n_records, repeats in (
        (1, 300, 5),
        (5, 1000, 5),
        (200, 20_000, 1),
        (2000, 150_000, 1),
    ):
        results = []
        for repeat in range(repeats):
            flora, model = Flora(n_species, n_records, seed=SEED + repeat), default()
            result = {"true niches": flora.true_auc, "default": flora.run(model)["AUC"]}
            recipe = model.recipe_
            for penalty in 0.1, 1 / 3, 1, 3, 10:
                for length in 1 / 3, 1, 3:
                    # The largest flora gets the corners and the centre lines only.
                    if n_species < 2000 or penalty in (0.1, 1, 10):
                        steps, decay = round(recipe.steps * length), recipe.weight_decay * penalty
                        auc = flora.run(default(steps=steps, weight_decay=decay))["AUC"]
                        result[f"penalty × {penalty:.2g}, steps × {length:.2g}"] = auc
            results.append(result)
        means = pd.DataFrame(results).mean()
        swept = means.iloc[2:]
        rows[n_species] = {**means.iloc[:2], "best of sweep": swept.max(), "at": swept.idxmax()}
        print(n_species, rows[n_species], flush=True)
    return pd.DataFrame.from_dict(rows, orient="index")


def speed():
    warm_up()
    flora = Flora(2000, 150_000)
    table = pd.DataFrame(
        {"20 plain epochs": flora.run(PlainLoop(20)), "default": flora.run(default())}
    )
    return table.T.assign(**{"times faster": table.iloc[1, 0] / table.iloc[1]})


def throughput(device="cpu", n_records=100_000, epochs=(1, 10)):
    """Whole fits, set-up included. Both use the paper's network and its softmax over 250 sites."""
    warm_up(device)
    flora, rows = Flora(5000, n_records), {}
    ours = sdm.DeepMaxent.paper(
        epochs=epochs[1], groups_per_step="auto", precision="auto", device=device, progress=False
    )
    for name, model in {"plain loop": PlainLoop(epochs[0], device=device), "sdmkit": ours}.items():
        rows[name] = model.epochs * len(flora.sites) / flora.run(model)["seconds"]
    return pd.DataFrame({"sites/s": rows}).assign(ratio=lambda t: t["sites/s"] / rows["plain loop"])


def in_own_process(flora, **settings):
    """Fit in a fresh process, so that its memory is the fit's and not the simulation's."""
    with tempfile.TemporaryDirectory() as folder:
        job, model = Path(folder, "job"), Path(folder, "model")
        job.write_bytes(pickle.dumps((flora.sites, settings, model)))
        figures = subprocess.check_output([sys.executable, __file__, "--fit", job], text=True)
        auc = flora.auc_of(sdm.load_model(model).predict(flora.X, "link"))
    names = ["seconds", "peak MB", "MB above the start"]
    return {"AUC": auc, **dict(zip(names, map(float, figures.split()), strict=True))}


def fit_job(job):
    sites, settings, path = pickle.loads(Path(job).read_bytes())
    # One small fit first loads the libraries' code, which is no part of the data's budget.
    default(steps=20, groups_per_step=16).fit(sites.take(slice(0, 20_000)))
    model, seconds, start, peak = measure(lambda: default(**settings).fit(sites))
    print(seconds, peak / 1e6, (peak - start) / 1e6)
    model.save(path, overwrite=True)


def huge(devices=("cpu",)):
    flora = Flora(10_000, 5_000_000, side=4000, n_layers=19)
    print(f"{len(flora.sites):,} sites; the true niches reach {flora.true_auc:.3f}")
    return pd.DataFrame({device: in_own_process(flora, device=device) for device in devices}).T


def streamed():
    with tempfile.TemporaryDirectory() as folder:
        flora = Flora(200, 2_500_000, side=3000, n_layers=150, store=Path(folder, "sites.zarr"))
        size = flora.sites.covariates.nbytes
        print(f"{len(flora.sites):,} sorted sites, {size / 1e6:.0f} MB; budget {size / 4e6:.0f} MB")
        runs = {"streamed": in_own_process(flora, memory=size // 4)}
        flora.sites.covariates = flora.sites.covariates.compute()
        runs["in memory"] = in_own_process(flora)
    return pd.DataFrame(runs).T


def gpu():
    print(throughput("cuda", 1_000_000, epochs=(1, 30)).round(1).to_string())
    return huge(["cuda", "cpu"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep, speed, throughput, huge, streamed, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="speed", choices=parts)
    parser.add_argument("--fit", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit:
        fit_job(arguments.fit)
    else:
        print(parts[arguments.part]().round(4).to_string())
