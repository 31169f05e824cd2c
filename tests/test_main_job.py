"""From real files to maps, with the defaults."""

import numpy as np
import rasterio

import sdmkit as sdm


def test_norway_grassland_predicts_its_independent_surveys(data_dir):
    folder = data_dir / "norway-grassland"
    categorical = [path.stem for path in (folder / "EV_categorical").iterdir()]
    layers = [folder / "EV_continuous", folder / "EV_categorical"]
    cube = sdm.open_covariates(layers, categorical=categorical)
    records = sdm.read_occurrences(folder / "occurrence_PO.csv", name="grassland")
    surveys = sdm.read_surveys(folder / "occurrence_PA.csv", name="grassland")
    sites = sdm.sample_sites(records, cube)
    # One fit's AUC moves by about 0.007 with the seed, and with the processor's rounding.
    models = (sdm.DeepMaxent(random_state=seed, progress=False).fit(sites) for seed in range(10))
    aucs = [sdm.evaluate(model.predict(cube), surveys, "auc")["auc"].item() for model in models]
    assert np.mean(aucs) >= 0.72


def test_new_caledonia_ends_in_five_range_maps_with_the_sea_as_nodata(data_dir, tmp_path):
    folder = data_dir / "new-caledonia"
    cube = sdm.open_covariates(folder / "*.tif", categorical=["SUBSTRATE"])
    records = sdm.read_occurrences(folder / "Occurrences.csv")
    model = sdm.DeepMaxent(random_state=0, progress=False).fit(sdm.sample_sites(records, cube))
    ranges = sdm.MaxExp("f1").transform(model.predict_proba(cube))
    sdm.write(ranges, tmp_path / "ranges.tif")

    sea = False
    for path in folder.glob("*.tif"):
        with rasterio.open(path) as layer:
            sea, grid = sea | layer.read(1, masked=True).mask, (layer.transform, layer.crs)
    with rasterio.open(tmp_path / "ranges.tif") as written:
        assert written.transform.almost_equals(grid[0])
        assert written.crs == grid[1]
        assert list(written.descriptions) == sorted(records["species"].unique())
        maps = written.read(masked=True)
    assert (maps.mask == sea).all()
    assert all(0.02 < share < 0.8 for share in maps.mean(axis=(1, 2)))
    at_records = sdm.extract(ranges, records)
    assert np.mean([at_records.loc[row, name] for row, name in records["species"].items()]) > 0.7


def test_world_mammals_leaves_cells_empty_where_no_species_is_likely(data_dir):
    mammals = sdm.catalog.load("world-mammals")
    sites = sdm.sample_sites(mammals.records, mammals.cube)
    model = sdm.DeepMaxent(random_state=0, progress=False).fit(sites)
    probability = sdm.extract(model.predict_proba(mammals.cube), mammals.surveys)
    empty = sdm.MaxExp().transform(probability).sum(axis=1) == 0
    truly_empty = mammals.surveys[probability.columns].sum(axis=1) == 0
    assert empty[truly_empty].mean() > 0.4
    assert empty[~truly_empty].mean() < 0.15
    assert sdm.MaxExp(empty_score=0).transform(probability).sum(axis=1).min() == 1
