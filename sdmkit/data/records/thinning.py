"""Thin clustered records, by the cells of a raster or by distance."""

from typing import Any

import geopandas
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from sdmkit.core.types import Crs, Seed
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.locating import locate
from sdmkit.data.records.coordinates import read_points
from sdmkit.data.records.distances import chord, geocentric_km, require_km
from sdmkit.data.records.dropped import drop_faulty
from sdmkit.data.records.occurrences import read_occurrences
from sdmkit.data.records.reader import TableSource


def thin(
    records: TableSource,
    cube: Any = None,
    *,
    distance_km: float | None = None,
    by_species: bool = True,
    crs: Crs | None = None,
    random_state: Seed = 0,
) -> geopandas.GeoDataFrame:
    """Keep one record of a species in each cell, or none closer together than a distance.

    Records are visited in random order. Each is kept unless it is too close to one that was kept.

    Parameters
    ----------
    records
        The result of `read_occurrences`, or anything that it accepts.
    cube
        Thin by the cells of this raster. Records outside it are kept, and `sample_sites` drops
        them later.
    distance_km
        Thin by distance on the ground. If ``cube`` is given too, both rules hold.
    by_species
        Whether each species is thinned on its own. If False, records of all species compete.
    crs
        The CRS of records that carry none. By default it is that of the cube.
    random_state
        The seed of the random order.

    Returns
    -------
    geopandas.GeoDataFrame
        The kept rows, in their order. ``attrs["dropped"]`` and later ``Sites.dropped`` count the
        others, with the reason "thinned".

    Examples
    --------
    >>> table = pd.DataFrame({"species": "oak", "lon": [5, 5.001, 6], "lat": [45, 45, 45]})
    >>> len(thin(table, distance_km=1))
    2
    """
    if cube is None and distance_km is None:
        raise ValueError("Expected a cube, to thin by its cells, or distance_km=; found neither.")
    if not (isinstance(records, geopandas.GeoDataFrame) and "dropped" in records.attrs):
        records = read_occurrences(records, crs=crs)
    points, species = read_points(records, crs), pd.Categorical(records["species"])
    groups = species.codes.astype(np.int64) if by_species else np.zeros(len(records), np.int64)
    order = np.random.default_rng(random_state).permutation(len(records))
    if cube is not None:
        grid = grid_of(open_covariates(cube))
        cells = locate(points, grid, "records")[order]
        repeated = pd.DataFrame({"group": groups[order], "cell": cells}).duplicated().to_numpy()
        order = order[~repeated | (cells < 0)]
        points = points.to_crs(points.crs or grid.crs)
    if distance_km is not None:
        require_km("distance_km", distance_km)
        reach = chord(distance_km)
        # A fourth axis sets the species out of each other's reach.
        positions = np.column_stack([geocentric_km(points), groups * 2 * reach])
        order = order[_far_apart(positions[order], reach)]
    thinned = np.ones(len(records), bool)
    thinned[order] = False
    kept, dropped = drop_faulty(species, {"thinned": thinned})
    result = records[kept].copy()
    result.attrs = {**records.attrs, "dropped": [*records.attrs["dropped"], *dropped]}
    return result


def _far_apart(positions: np.ndarray, reach: float) -> np.ndarray:
    """The rows that have no earlier kept row within ``reach``.

    Batches double in size. The rows kept so far rule out most of a cluster, so that few pairs
    have to be listed.
    """
    kept, start = np.empty(0, np.intp), 0
    while start < len(positions):
        batch = np.arange(start, min(2 * start + 64, len(positions)))
        start = batch[-1] + 1
        gaps, _ = KDTree(positions[kept]).query(positions[batch], distance_upper_bound=reach)
        batch = batch[gaps >= reach]
        pairs = KDTree(positions[batch]).query_pairs(reach, output_type="ndarray")
        stays = [True] * len(batch)
        for earlier, later in pairs[np.argsort(pairs[:, 0])].tolist():
            if stays[earlier]:
                stays[later] = False
        kept = np.concatenate([kept, batch[np.array(stays, bool)]])
    return kept
