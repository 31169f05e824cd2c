"""The names that the two axes of a grid have in users' files and arrays."""

from collections.abc import Hashable, Iterable

AXIS_NAMES = frozendict(
    y=("y", "lat", "latitude", "northing", "projection_y_coordinate"),
    x=("x", "lon", "long", "longitude", "easting", "projection_x_coordinate"),
)


def grid_dims(dims: Iterable[Hashable]) -> list[Hashable]:
    """Those of ``dims`` that are axes of a grid, with y before x."""
    dims = list(dims)
    return [dim for names in AXIS_NAMES.values() for dim in dims if str(dim).lower() in names]
