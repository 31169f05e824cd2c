"""NCEAS: DeepMaxent, maxnet and maxent.jar on the same target-group background.

Run it in the environment of environment.yml. The peers are called as an R script calls them, with
their own defaults and their own predict, and take minutes each. Time is that of fitting and of
predicting at the surveys; start-up and the conversion of tables are left out.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from nceas_tasks import load_tasks, paper_means
from rpy2 import robjects

import sdmkit as sdm

PEERS = {
    "maxnet": "predict(maxnet::maxnet(p, data), surveys, type = 'cloglog')",
    "maxent.jar": "dismo::predict(dismo::maxent(data, p, path = tempfile()), surveys)",
}
#: A species that fails gives NA.
LOOP = """function(present, data, surveys) vapply(present, function(p) {
  tryCatch(as.vector(suppressWarnings(%s)), error = function(error) {
    message(conditionMessage(error))
    rep(NA_real_, nrow(surveys))
  })
}, numeric(nrow(surveys)))"""


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def deepmaxent(sites, surveys):
    model = sdm.DeepMaxent(random_state=0, progress=False)
    return timed(lambda: model.fit(sites).predict(surveys, check_units=False))


def peer(code, sites, surveys):
    present = pd.DataFrame((sites.counts > 0).toarray().astype(int), columns=sites.species)
    tables = map(sdm.r.to_r, (present, sites.covariates, surveys[list(sites.covariates)]))
    predicted, seconds = timed(robjects.r(LOOP % code), *tables)
    return pd.DataFrame(np.array(predicted), surveys.index, sites.species), seconds


def run(job, tasks):
    """Each task's predictions at its surveys, and the seconds that they all took."""
    records = tasks[0].records
    two = records[records["species"].isin(records["species"].value_counts().index[:2])]
    job(sdm.Sites.from_table(two), tasks[0].X)  # loads torch, R or Java
    predicted, seconds = zip(*(job(task.sites(), task.X) for task in tasks), strict=True)
    return predicted, sum(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", choices=PEERS, help="only this one, beside DeepMaxent")
    parser.add_argument("--quick", action="store_true", help="only the smallest task")
    options = parser.parse_args()
    tasks = load_tasks()
    if options.quick:
        tasks = [min(tasks, key=lambda task: len(task.records))]
    results = {"DeepMaxent": run(deepmaxent, tasks)}
    for name in [options.peer] if options.peer else PEERS:
        results[name] = run(partial(peer, PEERS[name]), tasks)

    fitted = {name: [part.dropna(axis=1) for part in parts] for name, (parts, _) in results.items()}
    shared = [
        sorted(set.intersection(*map(set, parts))) for parts in zip(*fitted.values(), strict=True)
    ]
    rows = {}
    for name, (parts, seconds) in results.items():
        scores = [
            task.auc(part[kept]) for task, part, kept in zip(tasks, parts, shared, strict=True)
        ]
        rows[name] = {
            **{column: f"{auc:.4f}" for column, auc in paper_means(scores).items()},
            "failed": sum(part.isna().any().sum() for part in parts),
            "seconds": f"{seconds:.1f}",
            "times ours": f"{seconds / results['DeepMaxent'][1]:.0f}",
        }
    print(f"AUC of the {sum(map(len, shared))} species that every model fitted.\n")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
