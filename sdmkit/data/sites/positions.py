"""Where sites lie, for the spatial folds and for maps."""

import numpy as np

from sdmkit.core.types import Crs
from sdmkit.data.records.coordinates import PointSource, read_points
from sdmkit.data.records.points import Points
from sdmkit.data.sites.sites import Sites


def site_points(sites: Sites | PointSource, crs: Crs | None = None) -> Points:
    """The point of every site. ``crs`` is for coordinates that carry none."""
    if not isinstance(sites, Sites):
        points = read_points(sites, crs)
    elif sites.coords is None:
        raise ValueError(
            "Expected sites with coordinates, found none. "
            "Name their columns with x= and y= in Sites.from_table."
        )
    else:
        points = read_points(sites.coords, sites.crs or crs)
    n_unknown = np.count_nonzero(~points.known)
    if n_unknown:
        raise ValueError(f"Expected coordinates in every row, found {n_unknown:,} without.")
    return points
