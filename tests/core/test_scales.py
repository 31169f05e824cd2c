import numpy as np
import pytest
import xarray as xr

import sdmkit as sdm
from sdmkit.core.scales import scale_of

SUITABILITY = xr.DataArray(
    np.full((2, 3), 0.6),
    {"species": ["oak", "elm"]},
    ("species", "site"),
    attrs={"scale": "cloglog"},
)


def test_a_dataset_has_the_scale_of_its_variable_of_species():
    dataset = xr.Dataset({"map": SUITABILITY, "effort": ("site", [1, 2, 3])})
    assert scale_of(dataset) == "cloglog"
    assert scale_of(dataset.assign_attrs(scale="presence")) == "cloglog"
    assert scale_of(dataset.drop_attrs().assign_attrs(scale="presence")) == "presence"
    assert scale_of(dataset.assign(other=SUITABILITY)) is None
    assert scale_of(SUITABILITY.to_numpy()) is None


@pytest.mark.parametrize(
    "function", [sdm.richness, sdm.range_sizes, lambda maps: sdm.range_change(maps, maps)]
)
def test_suitability_inside_a_dataset_is_not_summed(function):
    with pytest.raises(ValueError, match="found the 'cloglog' scale"):
        function(SUITABILITY.to_dataset(name="map"))
