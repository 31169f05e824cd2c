import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sdmkit as sdm
from sdmkit.view.report.analyses import Maps


@pytest.fixture(scope="module")
def scores(model, sites):
    return sdm.cross_validate(model, sites, 2)


@pytest.fixture(scope="module")
def full(study, sites, model, scores, awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    data = {"cube": study.cube, "future": study.future, "surveys": study.surveys}
    words = {"title": awkward[0], "citations": awkward}
    return sdm.report(model, sites, path, scores=scores, **data, **words)


def species_table(page):
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    header, *rows = page.locator("#all-species").evaluate(script)
    return pd.DataFrame(rows, columns=header).set_index("species")


def value_under_pointer(frame, x, y):
    """The map's read-out, once it speaks of a cell with a value."""
    for _ in range(50):
        frame.locator("#map").hover(position={"x": x + 1, "y": y})
        frame.locator("#map").hover(position={"x": x, "y": y})
        text = frame.locator("#readout").text_content()
        if found := re.fullmatch(r"([\d.]+) at x (.+), y (.+)", text):
            return tuple(map(float, found.groups()))
    pytest.fail(f"The read-out says {text!r}.")


def test_the_report_states_the_studys_figures_and_names(visit, full, study, model, scores, awkward):
    page = visit(full)
    assert page.title() == page.text_content("h1") == awkward[0]
    assert page.locator("#species option").all_text_contents() == list(model.species_)
    assert page.locator("#curves figure").count() == 3
    assert "<b>$_$" in page.locator("#curves b").all_text_contents()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    assert page.locator("img[alt^='The folds']").count() == 1
    assert "arXiv:2602.11771" in page.text_content("ul")
    table = species_table(page).replace(",", "", regex=True).astype(float)
    probability = model.predict_proba(study.cube)
    ranges = sdm.MaxExp("f1", average="macro").transform(probability)
    expected = {
        "CV AUC": scores.groupby("species")["auc"].mean(),
        "survey AUC": sdm.evaluate(probability, study.surveys).set_index("species")["auc"],
        "range km²": ranges.sum(["y", "x"]).to_series(),
    }
    for column, values in expected.items():
        assert table[column].to_dict() == pytest.approx(values.to_dict(), abs=6e-4)
    assert not plt.get_fignums()


def test_the_picker_and_the_zoom_show_the_right_value(visit, full, study, model):
    page, name = visit(full), model.species_[2]
    curves = page.inner_html("#curves")
    page.locator("#all-species td button").nth(2).click()
    page.click("#zoom-in")
    page.wait_for_timeout(200)
    assert page.inner_html("#curves") != curves
    value, x, y = value_under_pointer(page, 450, 300)
    true = model.predict(study.cube, species=name).sel(x=x, y=y, method="nearest")
    assert value == pytest.approx(float(true.squeeze()), abs=0.0051)


def test_the_interactive_map_runs_in_a_notebooks_frame(visit, study, model, tmp_path):
    predicted = model.predict(study.cube)
    explorer = sdm.plot.interactive(
        {"now": predicted, "half": predicted / 2}, records=study.records
    )
    (tmp_path / "notebook.html").write_text(explorer._repr_html_(), encoding="utf-8")
    frame = visit(tmp_path / "notebook.html").frame_locator("iframe")
    value, x, y = value_under_pointer(frame, 480, 260)
    true = predicted[0].sel(x=x, y=y, method="nearest")
    assert value == pytest.approx(float(true), abs=0.0051)
    assert explorer.save(tmp_path / "map.html").read_text(encoding="utf-8") == explorer.html


def test_five_thousand_species_stay_usable(visit, tmp_path):
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.normal(size=(500, 2)), columns=["heat", "rain"])
    counts = sparse.random_array((500, 5000), density=0.03, rng=rng).ceil()
    sites = sdm.Sites(covariates, counts, [f"Carex {i:04}" for i in range(5000)])
    model = sdm.DeepMaxent(steps=2, n_members=1, width=8, progress=False).fit(sites)
    path = sdm.report(model, sites, tmp_path / "many.html")
    assert path.stat().st_size < 2_000_000
    page = visit(path)
    assert "not cross-validated" in page.text_content("body")
    assert page.locator("#species option").count() == 50
    page.locator("#all-species th").nth(1).click()
    records = species_table(page)["records"].astype(int)
    assert records.tolist() == sorted(counts.sum(axis=0))
    page.fill("#search", "carex 4321")
    assert page.locator("#all-species tbody tr:not([hidden])").count() == 1


def test_records_can_be_kept_out_of_the_file(study, sites, model, scores, tmp_path):
    options = {"cube": study.cube, "scores": scores, "cv": 2, "show_records": False}
    text = sdm.report(model, sites, tmp_path / "r.html", **options).read_text(encoding="utf-8")
    assert '"records":[]' in text
    assert "The folds" not in text


def test_the_threshold_rule_is_used_and_stated(study, sites, model, tmp_path):
    options = {"cube": study.cube, "surveys": study.surveys, "cv": 2, "max_species": 1}
    path = sdm.report(model, sites, tmp_path / "r.html", threshold="min-presence", **options)
    text = path.read_text(encoding="utf-8")
    assert text.count("each threshold is the lowest value at a presence") == 2
    header, overall = re.findall(r"<tr>(.*?)</tr>", text.split("<h3>Surveys")[1], re.S)[:2]
    names, values = (re.findall(r">([^<]*)</t[hd]>", row) for row in (header, overall))
    assert values[names.index("omission")] == "0.000"
    with pytest.raises(ValueError, match="Expected a threshold rule"):
        sdm.report(model, sites, tmp_path / "other.html", threshold=0.1)


def test_sites_without_coordinates_get_a_report_that_says_so(sites, model, tmp_path):
    path = sdm.report(model, replace(sites, coords=None), tmp_path / "r.html")
    assert "Expected sites with coordinates" in path.read_text(encoding="utf-8")


def test_no_file_is_lost_or_left_behind(study, sites, model, tmp_path):
    path = tmp_path / "mine.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        sdm.report(model, sites, path)
    with pytest.raises(ValueError, match="'soil'"):
        sdm.report(model, sites, path, cube=study.cube.drop_vars("soil"), overwrite=True)
    with pytest.raises(ValueError, match=r"\.html"):
        sdm.report(model, sites, tmp_path / "report.pdf")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("mine.html", "mine")]


def test_scores_of_another_model_or_other_sites_are_refused(sites, model, scores, tmp_path):
    linear = sdm.DeepMaxent(depth=0, steps=2, progress=False).fit(sites)
    with pytest.raises(ValueError, match=r"Expected scores of .*depth=0"):
        sdm.report(linear, sites, tmp_path / "r.html", scores=scores)
    with pytest.raises(ValueError, match="on these sites"):
        sdm.report(model, sites.take(slice(None, None, 2)), tmp_path / "r.html", scores=scores)


def test_a_species_whose_habitat_is_gone_loses_its_range(study, sites, model):
    name, cube = model.species_[0], study.cube.compute()
    worst = cube.isel(model.predict(cube).sel(species=name).compute().argmin(["y", "x"]))
    future = cube.copy(data={layer: cube[layer] * 0 + worst[layer].item() for layer in cube})
    macro = sdm.MaxExp("f1", average="macro")
    maps = Maps.compute(model, sites, cube, future, macro, model.species_)
    assert maps.areas.loc[name, "range change %"] == -100
    assert np.array_equal(np.isnan(maps.layers["range"].values[0]), cube.soil.isnull())


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_future_on_another_grid_keeps_its_categories(study, sites, model):
    future = study.cube.isel(x=slice(None, None, 2), y=slice(None, None, 2)).compute()
    del future.soil.attrs["categorical"]
    maps = Maps.compute(model, sites, study.cube, future, sdm.SSE(), model.species_)
    assert maps.novel_percent("future") < maps.novel_percent("present") + 1
