import shutil
from dataclasses import replace

import pytest

import sdmkit as sdm

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def awkward():
    """Names that HTML, a script, matplotlib's formulas and its legends would each misread."""
    return ["</script><img src=x onerror=alert(1)>", r"$\frac$ & 'co' \"", "_Æble {{ 7*7 }}"]


@pytest.fixture(scope="package")
def study(awkward):
    study = sdm.simulate(3, 600, shape=(40, 60), n_layers=2, n_surveys=300)
    species, layers = dict(zip(study.species, awkward, strict=True)), {"precipitation": "<b>$_$"}
    return replace(
        study,
        cube=study.cube.rename(layers),
        future=study.future.rename(layers),
        records=study.records.assign(species=study.records.species.cat.rename_categories(species)),
        surveys=study.surveys.rename(columns=species),
    )


@pytest.fixture(scope="package")
def sites(study):
    return sdm.sample_sites(study.records, study.cube)


@pytest.fixture(scope="package")
def model(sites):
    return sdm.DeepMaxent(steps=40, n_members=2, random_state=0, progress=False).fit(sites)


@pytest.fixture(scope="package")
def browser(missing):
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("needs playwright")
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    if (program := next(filter(None, found), None)) is None:
        missing("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser):
    """Open a file, and fail if it raises, alerts, or asks for anything but itself."""
    page, troubles = browser.new_page(), []
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
    page.on(
        "request", lambda r: r.url.endswith(".html") or r.url[:5] == "data:" or troubles.append(r)
    )
    yield lambda path: (page.goto(path.as_uri()), page)[1]
    page.close()
    assert troubles == []
