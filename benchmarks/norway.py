"""One species with the defaults: AUC on the independent surveys of norway-grassland, over seeds."""

import pandas as pd

import sdmkit as sdm


def auc(data, seed):
    sites = sdm.sample_sites(data.records, data.cube, random_state=seed, progress=False)
    model = sdm.DeepMaxent(random_state=seed, progress=False).fit(sites)
    return sdm.evaluate(model.predict(data.cube), data.surveys, "auc")["auc"].item()


if __name__ == "__main__":
    norway = sdm.catalog.load("norway-grassland")
    print(pd.Series([auc(norway, seed) for seed in range(30)]).describe().round(4).to_string())
