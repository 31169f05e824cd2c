"""Folds made of spatial blocks."""

import copy
from collections.abc import Iterator
from math import ceil, isqrt
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.model_selection import BaseCrossValidator

from sdmkit.data.records.distances import chord, equal_area_km, geocentric_km, require_km
from sdmkit.data.records.points import Points
from sdmkit.data.sites.positions import site_points
from sdmkit.data.sites.sites import Sites

type Split = tuple[np.ndarray, np.ndarray]

#: Blocks along each side: the paper's 5, then finer grids for records that fill too few of them.
AUTOMATIC_SIDES = (5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128, 512)
#: Blocks placed in all the random deals together, and the most deals.
PLACEMENTS, DEALS = 20_000, 200


class SpatialBlockCV(BaseCrossValidator):
    """Cross-validation that holds out whole blocks of land.

    Neighbouring sites are alike, so random folds flatter a model. By default a grid of 25 blocks
    is dealt at random into 10 folds with about equal numbers of presences, as in the DeepMaxent
    paper. In scikit-learn, pass the coordinates as ``groups``.

    Parameters
    ----------
    n_splits
        The number of folds: by default 10, or 2 for a checkerboard.
    n_blocks
        The blocks over the sites' extent: a number, or (rows, columns). By default 5 by 5, or as
        much finer as it takes to give each fold a block with records.
    block_km
        The side of square blocks, in place of ``n_blocks``.
    pattern
        ``"balanced"``, or ``"checkerboard"``, in which no two adjoining blocks share a fold.
    buffer_km
        Training sites this close to a test site are left out of that fold's training.
    crs
        The CRS of coordinates that carry none. Only kilometres need it.
    random_state
        Seeds the deal.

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
        crs: Any = None,
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        self.n_splits = n_splits
        self.n_blocks = n_blocks
        self.block_km = block_km
        self.pattern = pattern
        self.buffer_km = buffer_km
        self.crs = crs
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        if self.n_splits is None:
            return 2 if self.pattern == "checkerboard" else 10
        if not isinstance(self.n_splits, Integral) or self.n_splits < 2:
            raise ValueError(
                f"Expected a whole number from 2 as n_splits, found {self.n_splits!r}."
            )
        return int(self.n_splits)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """The positions of the training and the test sites of each fold.

        Parameters
        ----------
        X
            ``Sites``; or a table with a geometry or with x and y; or, with ``groups``, anything.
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

    def folds(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """The fold in which each site is tested. The parameters are those of :meth:`split`."""
        return self._assign(*self._read(X, y, groups))

    def _read(self, X: Any, y: Any, groups: Any) -> tuple[Points, np.ndarray]:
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
        if self.pattern not in ("balanced", "checkerboard"):
            raise ValueError(
                f"Expected the pattern 'balanced' or 'checkerboard', found {self.pattern!r}."
            )
        n_folds, filled = self.get_n_splits(), 0
        for rows, columns in self._grids(places):
            if self.pattern == "checkerboard":
                folds = (rows * max(n_folds // 2, 1) + columns) % n_folds
            else:
                blocks = pd.factorize(rows * (columns.max() + 1) + columns, sort=True)[0]
                # A generator is copied, so that every call gives the same folds.
                rng = np.random.default_rng(copy.deepcopy(self.random_state))
                loads = np.bincount(blocks, presences)
                folds = _deal(loads, np.bincount(blocks), n_folds, rng)[blocks]
            if (filled := len(np.unique(folds[presences > 0]))) == n_folds:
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


def as_splits(cv: Any, sites: Sites) -> list[Split]:
    """Folds from a number of them, a splitter, a label for each site, or (train, test) pairs."""
    if cv is None or isinstance(cv, Integral):
        cv = SpatialBlockCV(cv)  # type: ignore[arg-type]
    if isinstance(cv, SpatialBlockCV):
        return list(cv.split(sites))
    if isinstance(cv, str):
        raise ValueError(f"Expected folds or a number of them as cv, found {cv!r}.")
    everything = np.arange(len(sites))
    pairs = list(cv.split(everything) if hasattr(cv, "get_n_splits") else cv)
    if pairs and pd.api.types.is_scalar(pairs[0]):
        labels, names = pd.factorize(pd.Series(pairs), sort=True)
        if not (given := np.count_nonzero(labels >= 0)) == len(labels) == len(sites):
            raise ValueError(f"Expected a fold for {len(sites):,} sites, found {given:,}.")
        pairs = [(labels != fold, labels == fold) for fold in range(len(names))]
    splits = [(everything[train], everything[test]) for train, test in pairs]
    if not splits:
        raise ValueError("Expected folds in cv, found none. An iterator can be used only once.")
    for fold, (train, test) in enumerate(splits):
        if not (len(train) and len(test)) or np.isin(test, train).any():
            raise ValueError(f"Expected fold {fold} to have training and test sites, none shared.")
    return splits


def _shape(n_blocks: Any) -> tuple[int, int]:
    sizes = np.atleast_1d(n_blocks)
    if sizes.dtype.kind not in "iu" or sizes.shape not in ((1,), (2,)) or (sizes < 1).any():
        raise ValueError(f"Expected a number or (rows, columns) as n_blocks, found {n_blocks!r}.")
    rows = sizes[0] if len(sizes) == 2 else isqrt(sizes[0])
    return rows, sizes[1] if len(sizes) == 2 else ceil(sizes[0] / rows)


def _cut(values: np.ndarray, parts: int) -> np.ndarray:
    share = (values - values.min()) / (np.ptp(values) or 1)
    return np.minimum(share * parts, parts - 1).astype(np.int64)


def _deal(
    loads: np.ndarray, sizes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each block's fold: the most even of many deals, each to the lightest fold so far."""
    filled = np.flatnonzero(loads)
    n_deals = int(np.clip(PLACEMENTS // max(len(filled), 1), 1, DEALS))
    # Heavy blocks tend to go first, which leaves the light ones to even things out.
    orders = filled[np.argsort(-loads[filled] * rng.lognormal(0, 1, (n_deals, len(filled))))]
    deals, totals = np.arange(n_deals), np.zeros((n_deals, n_folds))
    dealt = np.zeros((n_deals, len(loads)), np.int64)
    for blocks in orders.T:
        dealt[deals, blocks] = lightest = totals.argmin(axis=1)
        totals[deals, lightest] += loads[blocks]
    folds = dealt[totals.var(axis=1).argmin()]
    # Blocks of background alone even out the numbers of sites.
    held = np.bincount(folds[filled], sizes[filled], n_folds)
    for block in rng.permutation(np.flatnonzero(loads == 0)):
        folds[block] = held.argmin()
        held[folds[block]] += sizes[block]
    return folds
