"""The whole job on a simulated landscape, from files to maps and a report."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import sdmkit as sdm
from sdmkit.core.types import Predictions

FILES = [
    "records.csv",
    "covariates.tif",
    "model.sdm",
    "suitability.tif",
    "ranges.tif",
    "maps.png",
    "report.html",
]


def run_demo(folder: Path, overwrite: bool, say: Callable[[object], None]) -> None:
    """Leave ``FILES`` in ``folder``, and ``say`` what happens."""
    path = {name: folder / name for name in FILES}
    taken = [each for each in path.values() if each.exists()]
    if taken and not overwrite:
        raise FileExistsError(f"{taken[0]} exists. Name another folder, or pass --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)

    world = sdm.simulate(n_species=12, n_records=3000, shape=(200, 260))
    points = world.records.to_crs("EPSG:4326")
    table = {"species": points["species"], "lon": points.geometry.x, "lat": points.geometry.y}
    inputs = [path["records.csv"], path["covariates.tif"]]
    sdm.write([pd.DataFrame(table), world.cube], inputs, overwrite=True)

    cube = sdm.open_covariates(path["covariates.tif"], categorical=["soil"])
    records = sdm.read_occurrences(path["records.csv"])
    sites = sdm.sample_sites(records, cube)
    say(sites)
    model = sdm.DeepMaxent(random_state=0).fit(sites)
    model.save(path["model.sdm"], overwrite=True)
    suitability = model.predict(cube)
    binarizer = sdm.MaxExp("f1", average="macro")
    ranges = binarizer.transform(model.predict_proba(cube))
    sdm.write([suitability, ranges], [path["suitability.tif"], path["ranges.tif"]], overwrite=True)

    ours, truth = (
        sdm.evaluate(predicted, world.surveys, "auc")["auc"].mean()
        for predicted in (suitability, world.probability())
    )
    say(f"Mean AUC on independent surveys: {ours:.2f} (the true niches reach {truth:.2f})")
    _draw(suitability, ranges, records).savefig(path["maps.png"], dpi=110)
    sdm.report(
        model,
        sites,
        path["report.html"],
        cube=cube,
        future=world.future,
        surveys=world.surveys,
        cv=3,
        binarizer=binarizer,
        title="Twelve virtual species",
        overwrite=True,
    )
    say(f"Wrote {', '.join(FILES)} in {folder}. Open {path['report.html']} in a browser.")


def _draw(suitability: Predictions, ranges: Predictions, records: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    top, bottom = figure.subplots(2, 3)
    species = list(records["species"].value_counts().index[:3])
    sdm.plot.suitability(suitability, species, records, ax=top)
    sdm.plot.ranges(ranges, species, ax=bottom)
    return figure
