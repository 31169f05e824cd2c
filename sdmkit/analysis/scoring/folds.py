"""Folds made of spatial blocks."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from math import ceil, isqrt
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.model_selection import BaseCrossValidator

from sdmkit.core.checks import require_option
from sdmkit.core.types import Crs, Seed, Table
from sdmkit.data.records.distances import chord, equal_area_km, geocentric_km, require_km
from sdmkit.data.records.points import Points
from sdmkit.data.sites.positions import site_points
from sdmkit.data.sites.sites import Sites

#: The positions of the training sites and of the test sites.
type Split = tuple[np.ndarray, np.ndarray]
#: A splitter, a number of spatial folds, a label for each site, splits, or None for the default.
type Folds = BaseCrossValidator | int | Iterable[Hashable] | Iterable[Split] | None

#: Blocks along each side: the paper's 5, then finer grids for records that fill too few of them.
AUTOMATIC_SIDES = (5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128, 512)
#: Blocks placed in all the random assignments together, and the most assignments that are tried.
PLACEMENTS, MOST_TRIES = 20_000, 200
#: Each fold is a fit, and holds a position for every site.
MAX_FOLDS, MAX_FOLD_POSITIONS = 10_000, 10**9


class SpatialBlockCV(BaseCrossValidator):
    """Cross-validation that holds out whole blocks of land.

    Random folds overestimate accuracy, because of spatial autocorrelation: neighbouring sites are
    alike. By default, the 25 blocks of a grid are assigned at random to 10 folds with about equal
    numbers of presences, as in the DeepMaxent paper. In scikit-learn, pass the coordinates as
    ``groups``.

    Parameters
    ----------
    n_splits
        The number of folds: by default 10, or 2 for a checkerboard.
    n_blocks
        The blocks over the sites' extent: a number, or (rows, columns). The default is 5 by 5,
        or a finer grid if that is needed to give each fold a block with records.
    block_km
        The side of square blocks, in place of ``n_blocks``.
    pattern
        ``"balanced"``, or ``"checkerboard"``, in which no two adjoining blocks share a fold.
    buffer_km
        Training sites this close to a test site are left out of that fold's training.
    crs
        The CRS of coordinates that have none. It is needed only for distances in kilometres.
    random_state
        The seed for assigning blocks to folds.

    Examples
    --------
    >>> coords = np.random.default_rng(0).random((1000, 2))
    >>> [len(test) for _, test in SpatialBlockCV(5).split(coords)]
    [200, 198, 203, 197, 202]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(
        self,
        n_splits: int | None = None,
        *,
        n_blocks: int | tuple[int, int] | None = None,
        block_km: float | None = None,
        pattern: Literal["balanced", "checkerboard"] = "balanced",
        buffer_km: float = 0.0,
        crs: Crs | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_splits = n_splits
        self.n_blocks = n_blocks
        self.block_km = block_km
        self.pattern = pattern
        self.buffer_km = buffer_km
        self.crs = crs
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds."""
        if self.n_splits is None:
            return 2 if self.pattern == "checkerboard" else 10
        if not (isinstance(self.n_splits, Integral) and 2 <= int(self.n_splits) <= MAX_FOLDS):
            raise ValueError(
                f"Expected a whole number from 2 to {MAX_FOLDS:,} as n_splits, "
                f"found {self.n_splits!r}."
            )
        return int(self.n_splits)

    def split(
        self, X: Sites | Table, y: Table | None = None, groups: Table | None = None
    ) -> Iterator[Split]:
        """The positions of the training and the test sites of each fold.

        Parameters
        ----------
        X
            ``Sites``, or a table with a geometry or with x and y. With ``groups``, only its
            number of rows is used.
        y
            Records or presences, by which the folds are balanced. ``Sites`` carry their own.
        groups
            The sites' coordinates, as a table or an array of shape (n, 2).
        """
        require_km("buffer_km", self.buffer_km, zero=True)
        places, presences = self._read(X, y, groups)
        folds = self._assign(places, presences)
        space = geocentric_km(places) if self.buffer_km else None
        for fold in range(self.get_n_splits()):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if space is not None:
                reach = chord(self.buffer_km)
                gaps, _ = KDTree(space[test]).query(space[train], distance_upper_bound=reach)
                train = train[gaps > reach]
            if not presences[train].any():
                raise ValueError(
                    f"Expected records to train on in fold {fold}, found none farther than "
                    f"{self.buffer_km:g} km from its test sites. Lower buffer_km."
                )
            yield train, test

    def folds(
        self, X: Sites | Table, y: Table | None = None, groups: Table | None = None
    ) -> np.ndarray:
        """The fold in which each site is tested. The parameters are those of :meth:`split`."""
        return self._assign(*self._read(X, y, groups))

    def _read(
        self, X: Sites | Table, y: Table | None, groups: Table | None
    ) -> tuple[Points, np.ndarray]:
        # Beside a target, a bare array holds covariates, even if there happen to be two.
        if groups is None and y is not None and not isinstance(X, Sites | pd.DataFrame):
            raise ValueError("Expected the sites' coordinates as groups=, found none.")
        try:
            places = site_points(X if groups is None else groups, self.crs).unwrapped()
        except ValueError as error:
            if groups is not None or isinstance(X, Sites):
                raise
            raise ValueError(f"{str(error).split('. ')[0]}. Pass coordinates as groups=.") from None
        counts = X.counts if isinstance(X, Sites) and y is None else y
        if counts is None:
            presences = np.ones(len(places))
        else:
            counts = counts if sparse.issparse(counts) else np.asarray(counts)
            found = (counts > 0).reshape(counts.shape[0], -1)
            presences = np.asarray(found.sum(axis=1), np.float64).ravel()
        n_sites = X.shape[0] if hasattr(X, "shape") else len(X)
        if not len(places) == len(presences) == n_sites:
            raise ValueError(f"Expected coordinates of {n_sites:,} sites, found {len(places):,}.")
        return places, presences

    def _assign(self, places: Points, presences: np.ndarray) -> np.ndarray:
        require_option("pattern", self.pattern, ("balanced", "checkerboard"))
        n_folds, filled = self.get_n_splits(), 0
        for rows, columns in self._grids(places):
            if self.pattern == "checkerboard":
                folds = (rows * max(n_folds // 2, 1) + columns) % n_folds
            else:
                blocks = pd.factorize(rows * (columns.max() + 1) + columns, sort=True)[0]
                # A generator is copied, so that every call gives the same folds.
                rng = np.random.default_rng(copy.deepcopy(self.random_state))
                fold_of_block = _balance(
                    np.bincount(blocks, presences), np.bincount(blocks), n_folds, rng
                )
                folds = fold_of_block[blocks]
            filled = len(np.unique(folds[presences > 0]))
            if filled == n_folds:
                return folds
        raise ValueError(
            f"Expected a block with records for each of {n_folds} folds, found one for {filled}. "
            "Use fewer folds or smaller blocks."
        )

    def _grids(self, places: Points) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each site's row and column of blocks, for each grid that may be tried."""
        if self.block_km is not None:
            if self.n_blocks is not None:
                raise ValueError("Expected n_blocks or block_km, found both.")
            require_km("block_km", self.block_km)
            east, north = (((km - km.min()) // self.block_km) for km in equal_area_km(places))
            yield north.astype(np.int64), east.astype(np.int64)
            return
        automatic = [(side, side) for side in AUTOMATIC_SIDES]
        for n_rows, n_columns in automatic if self.n_blocks is None else [_shape(self.n_blocks)]:
            yield _cut(places.y, n_rows), _cut(places.x, n_columns)


def as_splits(cv: Folds, sites: Sites) -> list[Split]:
    """Folds from a number of them, a splitter, a label for each site, or (train, test) pairs."""
    if cv is None or isinstance(cv, int | np.integer):
        cv = SpatialBlockCV(None if cv is None else int(cv))
    if isinstance(cv, SpatialBlockCV):
        _require_few_folds(cv.get_n_splits(), len(sites))
        return list(cv.split(sites))
    if isinstance(cv, str):
        raise ValueError(f"Expected folds or a number of them as cv, found {cv!r}.")
    everything = np.arange(len(sites))
    if hasattr(cv, "get_n_splits"):
        _require_few_folds(cv.get_n_splits(everything), len(sites))
    pairs: list = list(cv.split(everything) if hasattr(cv, "split") else cv)
    if pairs and pd.api.types.is_scalar(pairs[0]):
        labels, names = pd.factorize(pd.Series(pairs), sort=True)
        given = np.count_nonzero(labels >= 0)
        if not given == len(labels) == len(sites):
            raise ValueError(f"Expected a fold for {len(sites):,} sites, found {given:,}.")
        _require_few_folds(len(names), len(sites))
        pairs = [(labels != fold, labels == fold) for fold in range(len(names))]
    splits = [(everything[train], everything[test]) for train, test in pairs]
    if not splits:
        raise ValueError("Expected folds in cv, found none. An iterator can be used only once.")
    for fold, (train, test) in enumerate(splits):
        if not (len(train) and len(test)) or np.isin(test, train).any():
            raise ValueError(f"Expected fold {fold} to have training and test sites, none shared.")
    return splits


def _shape(n_blocks: int | tuple[int, int]) -> tuple[int, int]:
    sizes = np.atleast_1d(n_blocks)
    if sizes.dtype.kind not in "iu" or sizes.shape not in ((1,), (2,)) or (sizes < 1).any():
        raise ValueError(f"Expected a number or (rows, columns) as n_blocks, found {n_blocks!r}.")
    if len(sizes) == 2:
        return sizes[0], sizes[1]
    n_rows = isqrt(sizes[0])
    return n_rows, ceil(sizes[0] / n_rows)


def _cut(values: np.ndarray, parts: int) -> np.ndarray:
    share = (values - values.min()) / (np.ptp(values) or 1)
    return np.minimum(share * parts, parts - 1).astype(np.int64)


def _balance(
    presences: np.ndarray, sizes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each block's fold, from its numbers of presences and of sites.

    A try takes the blocks in a random order, and gives each to the fold with the fewest presences
    so far. The most even try wins.
    """
    filled = np.flatnonzero(presences)
    n_tries = int(np.clip(PLACEMENTS // max(len(filled), 1), 1, MOST_TRIES))
    # Blocks with many presences tend to go first, so that the small ones can even out the folds.
    priority = presences[filled] * rng.lognormal(0, 1, (n_tries, len(filled)))
    orders = filled[np.argsort(-priority)]
    tries, totals = np.arange(n_tries), np.zeros((n_tries, n_folds))
    assigned = np.zeros((n_tries, len(presences)), np.int64)
    for blocks in orders.T:
        smallest = totals.argmin(axis=1)
        assigned[tries, blocks] = smallest
        totals[tries, smallest] += presences[blocks]
    folds = assigned[totals.var(axis=1).argmin()]
    # Blocks that hold only background then even out the numbers of sites.
    n_sites = np.bincount(folds[filled], sizes[filled], n_folds)
    for block in rng.permutation(np.flatnonzero(presences == 0)):
        folds[block] = n_sites.argmin()
        n_sites[folds[block]] += sizes[block]
    return folds


def _require_few_folds(n_folds: int, n_sites: int) -> None:
    most = min(MAX_FOLDS, max(MAX_FOLD_POSITIONS // n_sites, 10))
    if n_folds > most:
        raise ValueError(
            f"Expected at most {most:,} folds of {n_sites:,} sites, found {n_folds:,}. "
            "Each fold is a fit of its own, and ten are usual."
        )
