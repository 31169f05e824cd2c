"""Each public feature, through each interface, beside a peer or a baseline.

The peers model one species at a time, so they run on one of typical abundance, and their time is
multiplied by the number of species (and of folds). `times` holds such a factor.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import elapid
import geopandas as gpd
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rasterio
import rioxarray
import xarray as xr
from feature_study import estimator
from maxexp import SCORES, published
from sklearn import inspection, metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import radius_neighbors_graph

import sdmkit as sdm


@dataclass
class Case:
    feature: str
    interface: str
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    times: float = 1


def reading(s):
    def points(path):
        table = pd.read_csv(path).dropna()
        return gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table.lon, table.lat), crs=4326)

    def values_at(records):
        columns = []
        for path in s.files:
            with rasterio.open(path) as file:
                cell = rasterio.transform.rowcol(
                    file.transform, records.geometry.x, records.geometry.y
                )
                columns.append(file.read(1)[cell])
        return np.column_stack(columns)

    def open_layers():
        layers = {path: rioxarray.open_rasterio(path, masked=True, chunks={}) for path in s.files}
        return xr.Dataset(layers)

    def count_by_site():
        site = table.groupby(list(s.cube)).ngroup()
        return table.groupby(site).first(), pd.crosstab(site, table["species"])

    def thin_by_distance():
        for _, group in s.records.groupby("species", observed=True):
            near, kept = radius_neighbors_graph(group.get_coordinates(), 5000), set()
            for record, others in enumerate(near.tolil().rows):
                if kept.isdisjoint(others):
                    kept.add(record)

    def inflation():
        sample = s.cells.iloc[:: len(s.cells) // 250_000 + 1]
        others = ((sample.drop(columns=name), sample[name]) for name in sample)
        return sample.corr(), [LinearRegression().fit(*pair).score(*pair) for pair in others]

    table = sdm.extract(s.cube, s.records).join(s.records[["species"]])
    some, few = s.records[:: len(s.records) // 200], s.records[:: len(s.records) // 500]
    for name, read in {"records": sdm.read_occurrences, "surveys": sdm.read_surveys}.items():
        path = s.folder / f"{name}.csv"
        yield Case(
            read.__name__, "file", partial(read, path), "pandas, geopandas", partial(points, path)
        )
    yield Case(
        "open_covariates", "raster", lambda: sdm.open_covariates(s.files), "rioxarray", open_layers
    )
    yield Case(
        "extract",
        "raster",
        lambda: sdm.extract(sdm.open_covariates(s.files), s.records),
        "rasterio, whole layers",
        lambda: values_at(s.records),
    )
    yield Case(
        "sample_sites",
        "raster",
        lambda: sdm.sample_sites(s.records, s.files, progress=False),
        "elapid.annotate",
        lambda: elapid.annotate(some.geometry, s.files, quiet=True),
        len(s.sites) / len(some),
    )
    yield Case(
        "Sites.from_table", "frame", lambda: sdm.Sites.from_table(table), "pandas", count_by_site
    )
    yield Case(
        "thin",
        "frame",
        lambda: sdm.thin(s.records, distance_km=5),
        "scikit-learn's neighbours",
        thin_by_distance,
    )
    yield Case(
        "accessible_area",
        "raster",
        lambda: sdm.accessible_area(s.cube, few, 10).compute(),
        "geopandas, rioxarray",
        lambda: s.cube.rio.clip(few.buffer(10_000), drop=False).compute(),
    )
    yield Case(
        "collinearity", "frame", lambda: sdm.collinearity(s.cells), "scikit-learn", inflation
    )


def modelling(s):
    X, Y = s.sites.covariates.to_numpy(), s.sites.counts
    unnamed, cells = estimator().fit(X, Y), s.cells.to_numpy()
    part = cells[:50_000]
    peer = "elapid", lambda: s.peer.predict(part), s.n * len(cells) / len(part)
    yield Case("fit", "array", lambda: estimator().fit(X, Y), "elapid", s.fit_peer, s.n)
    yield Case("fit", "frame", lambda: estimator().fit(s.sites), "elapid", s.fit_peer, s.n)
    yield Case("predict", "array", lambda: unnamed.predict(cells), *peer)
    for name in "predict", "predict_proba", "predict_spread":
        method = getattr(s.model, name)
        yield Case(name, "frame", partial(method, s.cells), *peer)
        yield Case(name, "raster", lambda method=method: method(s.cube).compute(), *peer)
    yield Case(
        "Calibration",
        "frame",
        lambda: sdm.Calibration().fit(s.at_surveys, s.observed),
        "LogisticRegression",
        lambda: [LogisticRegression().fit(s.at_surveys[[n]], s.observed[n]) for n in s.observed],
    )
    yield Case(
        "save, load_model",
        "file",
        lambda: (
            s.model.save(s.folder / "copy.sdm", overwrite=True),
            sdm.load_model(s.folder / "copy.sdm"),
        ),
        "elapid, joblib",
        lambda: joblib.load(*joblib.dump(s.peer, s.folder / "copy.joblib")),
        s.n,
    )


def binarizing(s):
    frame = s.model.predict_proba(s.cells)
    p, q, y = np.ascontiguousarray(frame), s.at_surveys.to_numpy(), s.observed.to_numpy()
    tables = np.zeros((2, s.n + 1, s.n + 1))
    published(p[:2], *SCORES["f1"], tables)  # compiles it

    def most_probable(p, k):
        return (-p).argsort(axis=1).argsort(axis=1) < k

    def best(candidates):
        return max(metrics.f1_score(y, c, average="samples", zero_division=1) for c in candidates)

    def at_presences(level):
        return [np.quantile(q[y[:, i] == 1, i], level) for i in range(s.n)]

    levels = np.linspace(0.05, 0.95, 19)
    learning = {
        sdm.TopK(): lambda: best(most_probable(q, k) for k in range(1, min(s.n, 10))),
        sdm.GlobalThreshold(): lambda: best(q >= level for level in levels),
        sdm.ConformalThreshold(): lambda: best(q >= at_presences(level) for level in levels),
        sdm.PrevalenceThreshold(): lambda: list(
            map(np.quantile, q.T, 1 - y.mean(axis=0), strict=True)
        ),
        sdm.SpeciesThreshold(): lambda: list(map(metrics.roc_curve, y.T, q.T, strict=True)),
    }
    for binarizer, peer in learning.items():
        fit = partial(binarizer.fit, s.at_surveys, s.observed)
        yield Case(f"{type(binarizer).__name__}.fit", "frame", fit, "NumPy, scikit-learn", peer)
    # The threshold methods share one transform.
    applying = {
        sdm.MaxExp(): ("published, one thread", lambda: published(p, *SCORES["f1"], tables)),
        sdm.SSE(): ("NumPy", lambda: most_probable(p, p.sum(axis=1, keepdims=True).round())),
        sdm.TopK(3): ("NumPy", lambda: most_probable(p, 3)),
        sdm.FixedThreshold(): ("NumPy", lambda: np.where(np.isnan(p), p, p >= 0.5)),
    }
    for binarizer, peer in applying.items():
        name, apply = type(binarizer).__name__, binarizer.transform
        yield Case(name, "array", partial(apply, p), *peer)
        yield Case(name, "frame", partial(apply, frame), *peer)
        yield Case(name, "raster", lambda apply=apply: apply(s.probability).compute(), *peer)
    yield Case(
        "score_presence",
        "array",
        lambda: sdm.score_presence(q > 0.3, y),
        "scikit-learn",
        lambda: best([q > 0.3]),
    )
    yield Case(
        "compare_binarizers", "frame", lambda: sdm.compare_binarizers(s.at_surveys, s.observed)
    )


def analysing(s):
    X, quiet = s.sites.covariates.to_numpy(), {"progress": False}
    q, y = s.at_surveys.to_numpy(), s.observed.to_numpy()
    places = gpd.GeoSeries.from_xy(*np.asarray(s.sites.coords).T, crs=s.sites.crs)

    def similarity(cells):
        scores = []
        for name, reference in s.sites.covariates.items():
            ordered, values = np.sort(reference), cells[name].to_numpy()
            share = np.searchsorted(ordered, values, "right") / len(ordered)
            excess = np.minimum(values - ordered[0], ordered[-1] - values) / np.ptp(ordered)
            scores.append(np.where(excess < 0, 100 * excess, 200 * np.minimum(share, 1 - share)))
        return np.min(scores, axis=0), np.argmin(scores, axis=0)

    def partial_dependence():
        sample = np.repeat(X[:200], 50, axis=0)
        sample[:, 0] = np.tile(np.linspace(X[:, 0].min(), X[:, 0].max(), 50), 200)
        return s.peer.predict(sample).reshape(200, 50).mean(axis=0)

    def shuffles():
        def auc(model, X, y):
            return metrics.roc_auc_score(y, model.predict(X))

        return inspection.permutation_importance(
            s.peer, X, s.present, scoring=auc, n_repeats=1, max_samples=min(len(X), 10_000)
        )

    peer = "scikit-learn", lambda: metrics.roc_auc_score(y, q, average=None)
    yield Case("evaluate, AUC", "array", lambda: sdm.evaluate(q, y, "auc"), *peer)
    yield Case(
        "evaluate, AUC", "frame", lambda: sdm.evaluate(s.at_surveys, s.observed, "auc"), *peer
    )
    yield Case(
        "SpatialBlockCV",
        "frame",
        lambda: list(sdm.SpatialBlockCV(4).split(s.sites)),
        "elapid.GeographicKFold",
        lambda: list(elapid.GeographicKFold(4, random_state=0).split(places)),
    )
    # Two folds fit the whole of the data once.
    two = {"linear": estimator().set_params(depth=0), "network": estimator()}
    for name, ours, fits in [
        ("cross_validate", lambda: sdm.cross_validate(estimator(), s.sites, 2, **quiet), 1),
        ("compare", lambda: sdm.compare(two, s.sites, 2, **quiet), 2),
        ("tune", lambda: sdm.tune(estimator(), s.sites, {"depth": [0, 2]}, 2, **quiet), 3),
    ]:
        yield Case(name, "frame", ours, "elapid's fits alone", s.fit_peer, fits * s.n)
    yield Case(
        "response_curves",
        "frame",
        lambda: sdm.response_curves(s.model, s.sites, kind="partial"),
        "elapid",
        partial_dependence,
        s.n * X.shape[1],
    )
    yield Case(
        "importance",
        "frame",
        lambda: sdm.importance(s.model, s.sites, n_repeats=1, **quiet),
        "elapid, scikit-learn",
        shuffles,
        s.n,
    )
    yield Case(
        "mess", "frame", lambda: sdm.mess(s.cells, s.sites), "NumPy", lambda: similarity(s.cells)
    )
    yield Case(
        "mess",
        "raster",
        lambda: sdm.mess(s.cube, s.sites).compute(),
        "NumPy",
        lambda: similarity(s.cube.compute()),
    )


def mapping(s):
    now, then = s.ranges, sdm.FixedThreshold(0.3).transform(s.probability).persist()
    bare = s.probability.drop_vars("species").drop_attrs(deep=False).rename("value")

    def draw(plot):
        plot()
        plt.gcf().canvas.draw()
        plt.close("all")

    yield Case(
        "richness",
        "raster",
        lambda: sdm.richness(now).compute(),
        "xarray",
        lambda: now.sum("species", min_count=s.n).compute(),
    )
    yield Case(
        "range_sizes",
        "raster",
        lambda: sdm.range_sizes(now).compute(),
        "xarray, with our areas",
        lambda: (now * sdm.cell_areas(now)).sum(["y", "x"]).compute(),
    )
    change = {"gain": then > now, "loss": then < now, "stable": then + now == 2}
    yield Case(
        "range_change",
        "raster",
        lambda: sdm.range_change(now, then).compute(),
        "xarray",
        lambda: xr.Dataset(change).where((now + then).notnull()).compute(),
    )
    for ending, name, peer in [
        ("tif", "rioxarray, COG", partial(bare.rio.to_raster, driver="COG", compress="deflate")),
        ("zarr", "xarray", partial(bare.to_zarr, mode="w", consolidated=False)),
        ("nc", "xarray, zlib", partial(bare.to_netcdf, encoding={"value": {"zlib": True}})),
    ]:
        path = s.folder / f"ours.{ending}"
        ours = partial(sdm.write, s.probability, path, overwrite=True, progress=False)
        yield Case(f"write, .{ending}", "raster", ours, name, partial(peer, path.with_stem("peer")))
    yield Case(
        "plot.suitability",
        "raster",
        lambda: draw(lambda: sdm.plot.suitability(s.probability[:4])),
        "xarray",
        lambda: draw(lambda: s.probability[:4].plot(col="species")),
    )
    path, options = s.folder / "report.html", {"overwrite": True, "progress": False}
    yield Case(
        "report", "raster", lambda: sdm.report(s.model, s.sites, path, cube=s.cube, cv=2, **options)
    )


def commands(s):
    def python(script, *arguments):
        command = [sys.executable, "-W", "ignore", "-c", script, *arguments]
        return partial(subprocess.run, command, check=True, capture_output=True, cwd=s.folder)

    def sdmkit(arguments):
        return python("from sdmkit.cli import run; run()", *arguments.split())

    # The peer repeats one species' job inside the process, so its start-up counts once.
    fit = f"""
import elapid, pandas, time
table = pandas.read_csv("swd.csv"); present = table.pop("present"); started = time.perf_counter()
elapid.MaxentModel().fit(table, present)
print(({s.n} - 1) * (time.perf_counter() - started))"""
    predict = f"""
import elapid, joblib, time
model = joblib.load("peer.joblib"); started = time.perf_counter()
elapid.apply_model_to_rasters(model, {s.files}, "peer.tif", quiet=True)
print(({s.n} - 1) * (time.perf_counter() - started))"""
    peer = "import elapid", python("import elapid")
    yield Case("import sdmkit", "command", python("import sdmkit"), *peer)
    yield Case("sdmkit --help", "command", sdmkit("--help"), *peer)
    ours = sdmkit("fit records.csv layers -o fitted.sdm --overwrite")
    yield Case("sdmkit fit", "command", ours, "elapid", python(fit))
    ours = sdmkit("predict model.sdm layers -o predicted.tif --overwrite")
    yield Case("sdmkit predict", "command", ours, "elapid", python(predict))


GROUPS = {g.__name__: g for g in (reading, modelling, binarizing, analysing, mapping, commands)}
