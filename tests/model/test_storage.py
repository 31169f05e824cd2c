import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sdmkit as sdm


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.sdm")
    return tmp_path / "model.sdm"


def test_a_loaded_model_is_the_saved_one(study, model, tmp_path):
    model = copy.copy(model).calibrate(study.X, study.observed)
    model.save(tmp_path / "new folder" / "model.sdm")
    loaded = sdm.load_model(tmp_path / "new folder" / "model.sdm")
    for method in "predict", "predict_proba", "predict_spread":
        ours, theirs = (getattr(each, method)(study.X) for each in (model, loaded))
        assert ours.equals(theirs)
        assert ours.attrs == theirs.attrs
    assert loaded.get_params() == {**model.get_params(), "progress": True}
    assert (loaded.recipe_, loaded.calibration_) == (model.recipe_, "surveys")
    assert loaded.fitted_on_["background"] == study.sites.background
    assert loaded.history_.equals(model.history_)
    again = [each.calibrate(richness=2).predict_proba(study.X) for each in (model, loaded)]
    assert again[0].equals(again[1])


def test_a_file_of_format_1_keeps_giving_its_predictions():
    """Never write these two files anew: they stand for the models that users have saved."""
    files = Path(__file__).parent / "files"
    model = sdm.load_model(files / "format-1.sdm")
    stored = pd.read_csv(files / "format-1.csv")
    assert (model.calibration_, model.schema_.categorical) == ("surveys", ["soil"])
    for output, predicted in {
        "cloglog": model.predict(stored),
        "raw": model.predict(stored, "raw"),
        "probability": model.predict_proba(stored),
        "spread": model.predict_spread(stored),
        "richness": model.calibrate(richness=0.5).predict_proba(stored),
    }.items():
        expected = stored[[f"{name} {output}" for name in predicted]]
        np.testing.assert_allclose(predicted, expected, rtol=1e-3, atol=1e-6)


def test_names_survive_as_they_are(quick, tmp_path):
    X = pd.DataFrame({"pluie/an": np.arange(9.0), 7: pd.Categorical(list("éNAéNAéNA"))})
    Y = pd.DataFrame(np.eye(9)[:, :3], columns=["NA", 1234, "Æsculus × '=1'"])
    model = quick().fit(X, Y)
    model.save(tmp_path / "m")
    assert sdm.load_model(tmp_path / "m").predict(X).equals(model.predict(X))


def test_saving_replaces_a_model_but_no_other_file(model, saved, tmp_path):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.save(saved)
    model.save(saved, overwrite=True)
    (tmp_path / "records.csv").write_text("precious")
    with pytest.raises(FileExistsError, match="never replaced"):
        model.save(tmp_path / "records.csv", overwrite=True)
    assert (tmp_path / "records.csv").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.sdm", "records.csv"]


def test_a_failed_save_leaves_the_old_model_whole(model, saved):
    resource = pytest.importorskip("resource")
    before, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(saved, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: pickle.dumps({"weights": 1}), "another kind of file"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: content.replace(b"sp01", b"sp99"), "checksum"),
    ],
)
def test_a_damaged_or_foreign_file_gets_a_clear_error(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match=message):
        sdm.load_model(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    with safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(saved), saved.with_name("newer"), {**metadata, "format_version": "2"})
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        sdm.load_model(saved.with_name("newer"))
