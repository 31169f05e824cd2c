"""Maxent's gain: how much likelier the records are under a model than under a flat map."""

import numpy as np
import pandas as pd

from sdmkit.core.arrays import select_columns
from sdmkit.core.memory import BLOCK_VALUES
from sdmkit.data.sites.columns import iter_blocks
from sdmkit.data.sites.sites import Sites
from sdmkit.model.outputs import Predictor


def mean_gain(predict_link: Predictor, sites: Sites) -> float:
    """The mean over the species with a record. ``predict_link`` gives a column for each species."""
    schema, covariates, n_species = predict_link.schema, sites.covariates, len(sites.species)
    covariates = schema.arrange(covariates)
    if isinstance(covariates, pd.DataFrame) and isinstance(covariates.columns, pd.RangeIndex):
        covariates = pd.DataFrame(select_columns(covariates.to_numpy(), schema.layout))
    block_bytes = 8 * schema.width * max(BLOCK_VALUES // n_species, 1)
    at_records, log_total = np.zeros(n_species), np.full(n_species, -np.inf)
    for start, columns in iter_blocks(covariates, block_bytes, schema.layout):
        link = predict_link(columns).astype(float)
        at_records += sites.counts[start : start + len(link)].multiply(link).sum(axis=0)
        log_total = np.logaddexp(log_total, np.logaddexp.reduce(link, axis=0))
    totals = sites.counts.sum(axis=0)
    recorded = totals > 0
    gains = at_records[recorded] / totals[recorded] - log_total[recorded]
    return float(gains.mean() + np.log(len(sites))) if len(gains) else np.nan
