"""NCEAS: DeepMaxent, maxnet and maxent.jar on the same target-group background.

Run it in the environment of environment.yml. The peers take minutes each and use one core, so
`--peer maxnet` and `--peer maxent.jar` can run side by side. Time is that of fitting and of
predicting at the surveys, start-up aside. The peers' predictions are made by sdmkit from their
coefficients, and maxnet is spared its pairwise search for duplicates: both are faster than in R.
"""

import argparse
import time
import warnings

import psutil
from nceas_tasks import load_tasks, paper_means
from sklearn.base import clone

import sdmkit as sdm

PEERS = {"maxnet": sdm.r.Maxnet, "maxent.jar": sdm.r.DismoMaxent}


def run(model, tasks):
    """Each task's AUCs, the seconds on the clock and of CPU, and the species that failed."""
    clone(model).fit(sdm.Sites.from_table(warm_up(tasks[0])))
    scores, wall, cpu, failed = [], 0.0, 0.0, 0
    for task in tasks:
        sites = task.sites(n_background=0)
        start = time.perf_counter(), time.process_time()
        fitted = clone(model).fit(sites)
        predicted = fitted.predict(task.X, check_units=False)
        wall += time.perf_counter() - start[0]
        cpu += time.process_time() - start[1]
        scores.append(task.auc(predicted))
        failed += len(getattr(fitted, "failed_", ()))
    return scores, wall, cpu, failed


def warm_up(task):
    """Two species' records, to load R, Java or torch before the clock starts."""
    commonest = task.records["species"].value_counts().index[:2]
    return task.records[task.records["species"].isin(commonest)]


def shared_species(results):
    """Every model's scores, for the species that all of them fitted."""
    for parts in zip(*(scores for scores, *_ in results.values()), strict=True):
        common = set.intersection(*(set(part["species"]) for part in parts))
        for part in parts:
            part.drop(part.index[~part["species"].isin(common)], inplace=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", choices=PEERS, help="only this one, beside DeepMaxent")
    parser.add_argument("--quick", action="store_true", help="only the smallest task")
    options = parser.parse_args()
    tasks = load_tasks()
    if options.quick:
        tasks = [min(tasks, key=lambda task: len(task.records))]
    warnings.filterwarnings("ignore", "R could not fit")
    results = {"DeepMaxent": run(sdm.DeepMaxent(random_state=0, progress=False), tasks)}
    # On one core, Java's compiler and collector can't borrow another.
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        cores = process.cpu_affinity()
        process.cpu_affinity([cores[-1 if options.peer == "maxent.jar" else 0]])
    for name in [options.peer] if options.peer else PEERS:
        results[name] = run(PEERS[name](progress=False), tasks)
    shared_species(results)

    ours = results["DeepMaxent"][1]
    columns = list(paper_means(results["DeepMaxent"][0]))
    print("| model |", " | ".join(columns), "| failed | seconds | CPU seconds | times ours |")
    print("| --- " * (len(columns) + 5) + "|")
    for name, (scores, wall, cpu, failed) in results.items():
        aucs = " | ".join(f"{auc:.3f}" for auc in paper_means(scores).values())
        print(f"| {name} | {aucs} | {failed} | {wall:.1f} | {cpu:.1f} | {wall / ours:.0f} |")


if __name__ == "__main__":
    main()
