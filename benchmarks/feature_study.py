"""The inputs of features.py: a virtual study as files and in memory, with both sides' models."""

import elapid
import joblib
import numpy as np
import pandas as pd

import sdmkit as sdm

#: Species, records, cells along a side, layers and surveys.
SIZES = {"small": (5, 500, 100, 6, 500), "large": (30, 30_000, 1000, 19, 10_000)}
#: No default was chosen on this landscape.
SEED = 2027


class Study:
    """The inputs, as files and in memory, and both sides' fitted models."""

    def __init__(self, size, folder):
        n_species, n_records, side, n_layers, n_surveys = SIZES[size]
        options = {"n_layers": n_layers, "n_soils": 0, "n_surveys": n_surveys}
        world = sdm.simulate(n_species, n_records, shape=(side, side), random_state=SEED, **options)
        self.folder, self.n, self.records = folder, n_species, world.records
        self.files = [str(folder / "layers" / f"{name}.tif") for name in world.cube]
        for file, layer in zip(self.files, world.cube.values(), strict=True):
            sdm.write(layer, file, progress=False)
        for name, table in {"records": world.records, "surveys": world.surveys}.items():
            degrees = table.geometry.to_crs(4326)
            table = pd.DataFrame(table.drop(columns="geometry"))
            table.assign(lon=degrees.x, lat=degrees.y).to_csv(folder / f"{name}.csv", index=False)
        self.cube = sdm.open_covariates(self.files)
        self.sites = sdm.sample_sites(self.records, self.cube, progress=False)
        self.model = estimator().fit(self.sites)
        self.model.save(folder / "model.sdm", overwrite=True)
        self.X = sdm.extract(self.cube, world.surveys)
        self.observed = pd.DataFrame(world.surveys[list(self.model.species_)])
        self.at_surveys = self.model.predict_proba(self.X)
        self.cells = self.cube.to_dataframe()[list(self.cube)].dropna().reset_index(drop=True)
        self.probability = self.model.predict_proba(self.cube).persist()
        self.ranges = sdm.MaxExp().transform(self.probability).persist()
        typical = np.argsort(self.sites.counts.sum(axis=0))[n_species // 2]
        self.present = (self.sites.counts[:, [typical]].toarray().ravel() > 0).astype(int)
        self.peer = self.fit_peer()
        joblib.dump(self.peer, folder / "peer.joblib")
        self.sites.covariates.assign(present=self.present).to_csv(folder / "swd.csv", index=False)

    def fit_peer(self):
        model = elapid.MaxentModel()
        model.fit(self.sites.covariates.to_numpy(), self.present)
        return model


def estimator():
    return sdm.DeepMaxent(random_state=0, progress=False)
