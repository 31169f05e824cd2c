"""The ten NCEAS tasks, and the paper's way of averaging over them."""

from dataclasses import dataclass

import pandas as pd

import sdmkit as sdm

REGIONS = ["AWT", "CAN", "NSW", "NZ", "SA", "SWI"]


@dataclass
class Task:
    region: str
    group: str
    records: pd.DataFrame
    background: pd.DataFrame
    X: pd.DataFrame  # covariates at the surveys
    observed: pd.DataFrame  # NaN where a species was not surveyed

    def sites(self, n_background=0, seed=0):
        """The target group, plus ``n_background`` random points: a number, "auto" or None (all)."""
        return sdm.Sites.from_table(
            self.records, background=self.background, n_background=n_background, random_state=seed
        )

    def auc(self, predicted, rows=slice(None)):
        """A row per species, for predictions at the surveys ``rows``."""
        scores = sdm.evaluate(predicted, self.observed.iloc[rows], metrics=["auc"])
        return scores.assign(region=self.region, group=self.group)


def load_tasks():
    tasks = []
    for region, group in sdm.catalog.groups():
        data = sdm.catalog.load("nceas", region=region, group=group)
        surveys = pd.DataFrame(data.surveys)
        X, observed = surveys[data.covariates], surveys[data.species]
        tasks.append(Task(region, group, data.records, data.background, X, observed))
    return tasks


def paper_means(scores, column="auc"):
    """The mean over species, then groups, then regions; and the plain mean over species."""
    scores = pd.concat(scores)
    regions = scores.groupby(["region", "group"])[column].mean().groupby("region").mean()
    return {**regions, "mean": regions.mean(), "over species": scores[column].mean()}
