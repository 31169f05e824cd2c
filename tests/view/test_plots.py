import dask
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.backend_bases import MouseEvent
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import sdmkit as sdm
from sdmkit import plot


@pytest.fixture
def ax():
    return Figure(dpi=200).add_subplot()


@pytest.fixture(scope="module")
def ranges(study, model):
    cubes = study.cube, study.future
    return [sdm.MaxExp("f1").transform(model.predict_proba(cube)).compute() for cube in cubes]


def shown_at(ax, x, y):
    event = MouseEvent("motion_notify_event", ax.figure.canvas, *ax.transData.transform((x, y)))
    return ax.images[0].get_cursor_data(event)


def test_every_plot_draws_awkward_names_and_leaves_matplotlib_as_it_was(
    study, sites, model, ranges
):
    probability, novelty = model.predict_proba(study.cube), sdm.mess(study.future, sites)
    settings = dict(mpl.rcParams)
    for function, *data in [
        (plot.suitability, probability, None, study.records),
        (plot.ranges, ranges[0], None, sites),
        (plot.richness, ranges[0]),
        (plot.change, sdm.range_change(*ranges)),
        (plot.mess, novelty),
        (plot.mess, novelty, "most_dissimilar"),
        (plot.folds, sites),
        (plot.response_curves, sdm.response_curves(model, sites)),
        (plot.importance, sdm.importance(model, sites, n_repeats=2)),
        (plot.scores, sdm.evaluate(probability, study.surveys)),
        (plot.roc, probability, study.surveys),
        (plot.calibration, probability, study.surveys, model.species_),
        (plot.prevalence, ranges[0], study.surveys),
        (plot.history, model),
        (plot.correlation, sdm.collinearity(sites)),
    ]:
        axes = np.ravel(function(*data))
        assert all(each.has_data() for each in axes)
        axes[0].figure.draw_without_rendering()
        plt.close(axes[0].figure)
    assert dict(mpl.rcParams) | {"backend": None} == settings | {"backend": None}


@pytest.mark.parametrize("flipped", [False, True])
def test_a_map_shows_each_value_and_record_in_its_place(study, model, ax, flipped):
    name = model.species_[1]
    predicted = model.predict(study.cube).compute()
    raster = predicted.sortby("y").transpose("x", "species", "y") if flipped else predicted
    assert plot.suitability(raster, name, study.records.to_crs(4326), ax=ax) is ax
    own = study.records[study.records.species == name]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), own.get_coordinates(), atol=1)
    cells = predicted.sel(species=name).to_series().dropna().iloc[::97]
    assert [shown_at(ax, x, y) for y, x in cells.index] == cells.tolist()
    assert ax.images[0].get_array().mask.sum() == predicted.sel(species=name).isnull().sum()
    assert not plt.get_fignums()


def test_a_large_raster_is_cut_down_before_it_is_gathered(ax):
    layer = sdm.simulate(1, 1, shape=(1500, 2100), n_layers=1).cube.temperature
    shapes = []

    def scheduler(graph, keys, **options):
        blocks = dask.get(graph, keys)
        shapes.extend(map(np.shape, dask.core.flatten(list(blocks))))
        return blocks

    with dask.config.set(scheduler=scheduler):
        plot.suitability(layer, ax=ax, max_pixels=100)
    assert max(map(max, shapes)) <= 100
    west, _, _, north = layer.rio.bounds()
    assert (ax.get_xlim()[0], ax.get_ylim()[1]) == pytest.approx((west, north))


def test_the_colours_of_a_change_follow_its_legend(ranges, model, ax):
    change = sdm.range_change(*ranges).sel(species=model.species_[0])
    plot.change(change, ax=ax)
    colours = ax.images[0].to_rgba(ax.images[0].get_array())
    legend = ax.get_legend()
    for text, patch in list(zip(legend.texts, legend.legend_handles, strict=True))[1:]:
        drawn = np.isclose(colours, patch.get_facecolor()).all(axis=-1)
        assert np.array_equal(drawn, change[text.get_text().strip()] == 1)


def test_the_area_under_a_drawn_roc_curve_is_the_auc(ax):
    rng = np.random.default_rng(0)
    predicted = rng.random(200).round(1)
    observed = rng.random(200) < predicted
    x, y = plot.roc(predicted, observed, ax=ax).lines[-1].get_data()
    assert -np.trapezoid(y, x) == pytest.approx(roc_auc_score(observed, predicted))


def test_a_curve_is_solid_only_among_the_records(model, sites, ax):
    name = model.species_[0]
    plot.response_curves(sdm.response_curves(model, sites), name, "temperature", ax=ax)
    x, y = map(np.asarray, ax.lines[-1].get_data())
    recorded = sites.covariates.temperature[sites.counts.toarray()[:, 0] > 0]
    ends = x[np.isfinite(y)][[0, -1]]
    assert ends == pytest.approx([recorded.min(), recorded.max()], abs=(x[1] - x[0]) / 2 + 1e-5)


def test_the_wrong_kind_of_result_is_refused(study, model, ax):
    suitability = model.predict(study.cube)
    for call, message in [
        (lambda: plot.ranges(suitability), "Binarize"),
        (lambda: plot.richness(suitability), "predict_proba"),
        (lambda: plot.calibration(suitability, study.surveys), "predict_proba"),
        (lambda: plot.suitability(suitability, "yeti"), "'yeti'"),
        (lambda: plot.suitability(suitability, ax=ax), "3 axes"),
        (lambda: plot.suitability(suitability.expand_dims(time=2)), "'time'"),
        (lambda: plot.response_curves(model), "table from response_curves"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_summaries_escape_names_and_compute_nothing(study, sites, model):
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        summaries = [sdm.describe(item) for item in (sites, model, model.predict(study.cube))]
    for summary in summaries:
        assert "&lt;/script&gt;&lt;img" in summary._repr_html_()
        assert "<img" not in summary._repr_html_()
    assert f"width={model.recipe_.width}" in summaries[1].lines["chosen"]
    assert "steps=40" in summaries[1].lines["settings"]
    assert "not computed" in summaries[2].lines["size"]


def test_a_notebook_shows_a_models_choices_and_the_records_it_lost(study):
    sites = sdm.sample_sites(sdm.thin(study.records, distance_km=3), study.cube)
    model = sdm.DeepMaxent(steps=2, progress=False)
    assert "steps=2" in DisplayFormatter().format(model)[0]["text/plain"]
    shown, _ = DisplayFormatter().format(model.fit(sites))
    for text in (shown["text/plain"], shown["text/html"]):
        assert f"width={model.recipe_.width}" in text
        assert f"thinned: {len(study.records) - sites.counts.sum()}" in text
