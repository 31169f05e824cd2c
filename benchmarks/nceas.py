"""NCEAS: the paper's result, our default, and the plain loop, with AUC and time.

python benchmarks/nceas.py            the main table (about 3 minutes)
python benchmarks/nceas.py losses     the eight rows of the paper's Table 2 (about 20 minutes)
python benchmarks/nceas.py joint      surveys in the fit
python benchmarks/nceas.py binarize   probabilities and binarizers
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from nceas_tasks import load_tasks, paper_means
from plain_loop import PlainLoop
from sklearn.ensemble import RandomForestClassifier

import sdmkit as sdm

#: Table 2's mean AUC with random and with target-group background.
PUBLISHED = {
    "cross-entropy": (0.731, 0.745),
    "bce": (0.719, 0.764),
    "poisson": (0.719, 0.759),
    "deepmaxent": (0.720, 0.768),
}


def default(seed, **changes):
    return sdm.DeepMaxent(random_state=seed, progress=False, **changes)


def paper(seed, **changes):
    return sdm.DeepMaxent.paper(random_state=seed, progress=False, **changes)


def run(tasks, make, seeds, n_background):
    """Mean AUC and the seconds that fitting all ten tasks takes, averaged over the seeds."""
    rows = []
    for seed in seeds:
        seconds, scores = 0, []
        for task in tasks:
            sites = task.sites(n_background(task), seed)
            started = time.perf_counter()
            model = make(seed).fit(sites)
            seconds += time.perf_counter() - started
            scores.append(task.auc(model.predict(task.X, "link")))
        rows.append({**paper_means(scores), "seconds": seconds})
    return pd.DataFrame(rows).mean()


def main(tasks):
    for model in PlainLoop(epochs=1), default(0, steps=1):  # imports are not timed
        model.fit(tasks[0].sites())
    table = pd.DataFrame(
        {
            "plain loop": run(tasks, lambda seed: PlainLoop(seed=seed), [0], lambda task: 0),
            "DeepMaxent.paper()": run(tasks, paper, [0], lambda task: 0),
            "DeepMaxent()": run(tasks, default, [0, 1, 2], lambda task: "auto"),
            "DeepMaxent(), unseen seeds": run(tasks, default, [7, 8, 9], lambda task: "auto"),
            "DeepMaxent(), target group only": run(tasks, default, [0, 1, 2], lambda task: 0),
        }
    ).T
    return table.assign(**{"times faster": table["seconds"].iloc[0] / table["seconds"]})


def losses(tasks):
    # The paper draws ten times as many random points as records; NCEAS holds 10,000 at most.
    backgrounds = {"random": lambda task: 10 * len(task.records), "target group": lambda task: 0}
    rows = {}
    for loss, figures in PUBLISHED.items():
        for (name, size), published in zip(backgrounds.items(), figures, strict=True):
            row = run(tasks, lambda seed, loss=loss: paper(seed, loss=loss), [0], size)
            rows[f"{loss}, {name}"] = {**row.drop("seconds"), "published": published}
            print(loss, name, round(row["mean"], 4), flush=True)
    return pd.DataFrame(rows).T


def split(task, seed):
    """Positions of 20% of the surveys, and of the rest."""
    order = np.random.default_rng(seed).permutation(len(task.X))
    return np.split(order, [round(0.2 * len(order))])


def surveys_alone(task, given, scored, seed):
    """Two models of the given surveys only: our network with BCE, and a random forest."""
    predicted = {name: pd.DataFrame(index=task.X.index[scored]) for name in ("network", "forest")}
    observed = task.observed.iloc[given]
    X = pd.get_dummies(task.X)
    # NSW's species come in sets, each with its own surveys.
    for _, species in observed.columns.groupby(observed.isna().apply(bytes)).items():
        answers = observed[species].dropna()
        network = default(seed, loss="bce").fit(task.X.loc[answers.index], answers)
        predicted["network"][species] = network.predict(task.X.iloc[scored], check_units=False)
        for name in species:
            forest = RandomForestClassifier(200, min_samples_leaf=3, random_state=seed)
            forest.fit(X.loc[answers.index], answers[name])
            predicted["forest"][name] = forest.predict_proba(X.iloc[scored]) @ forest.classes_
    return {f"surveys alone, {name}": table for name, table in predicted.items()}


def joint(tasks, seed=0):
    scores = {}
    for task in tasks:
        given, scored = split(task, seed)
        sites, surveys = task.sites("auto", seed), (task.X.iloc[given], task.observed.iloc[given])
        predicted = {
            "records alone": default(seed).fit(sites).predict(task.X.iloc[scored], "link"),
            **surveys_alone(task, given, scored, seed),
            "joint": default(seed).fit(sites, surveys=surveys).predict(task.X.iloc[scored], "link"),
        }
        for name, table in predicted.items():
            scores.setdefault(name, []).append(task.auc(table, scored))
    return pd.DataFrame({name: paper_means(each) for name, each in scores.items()}).T


def binarize(tasks, seeds=(0, 1, 2)):
    """On the 13 survey sets of six species or more, averaged as the paper averages AUC."""
    tables = {}
    for seed, task in ((seed, task) for seed in seeds for task in tasks):
        given, scored = split(task, seed)
        model = default(seed).fit(task.sites("auto", seed))
        predicted = {"records only": model.predict_proba(task.X)}
        model.calibrate(task.X.iloc[given], task.observed.iloc[given])
        predicted["calibrated"] = model.predict_proba(task.X)
        for species in task.observed.columns.groupby(task.observed.isna().apply(bytes)).values():
            if len(species) < 6:
                continue
            observed = task.observed[species].dropna()
            fitting, rest = (observed.index.intersection(task.X.index[r]) for r in (given, scored))
            for kind, p in predicted.items():
                table = sdm.compare_binarizers(
                    p.loc[rest, species],
                    observed.loc[rest],
                    calibration=(p.loc[fitting, species], observed.loc[fitting]),
                    empty_score=0,
                    n_permutations=1,
                )[["f1", "f2", "jaccard", "tss"]]
                ratio = p.loc[rest, species].sum().sum() / observed.loc[rest].sum().sum()
                key = kind, task.region, task.group, species[0], seed
                tables[key] = table.assign(**{"Σp ÷ richness": ratio})
    scores = pd.concat(tables, names=["kind", "region", "group", "set", "seed", "method"])
    means, levels = scores, ["kind", "method", "region", "group"]
    for depth in 4, 3, 2:
        means = means.groupby(levels[:depth], sort=False).mean()
    return means.assign(**{"f1, sets alike": scores["f1"].groupby(levels[:2]).mean()})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (main, losses, joint, binarize)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="main", choices=parts)
    warnings.filterwarnings("ignore", "No record of")
    print(parts[parser.parse_args().part](load_tasks()).round(4).to_string())
