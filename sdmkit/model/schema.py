"""What a model remembers of its covariates, and how it turns them into numbers."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields
from math import prod
from typing import Any

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.arrays import count_rows, is_xarray
from sdmkit.core.legends import Legend, legend_of
from sdmkit.core.missing import is_missing, is_nodata_code, is_ordinary
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Columns, Covariates, Layout, Raster
from sdmkit.data.sites.columns import (
    SiteCovariates,
    columns_at,
    count_sites,
    is_categorical,
    iter_blocks,
    layout_of,
)
from sdmkit.model.matching import match_labels

#: Larger blocks of covariates are read no faster.
BLOCK_BYTES = 1 << 26
MAX_CATEGORIES = 1000
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
#: Quantiles and correlations come from about this many evenly spaced sites.
SAMPLE_SITES = 20_000

#: A category, or the name or number of a band.
type Label = str | int | float


@dataclass
class Continuous:
    """A numeric covariate. With extra dimensions, each statistic has one value per element."""

    dims: dict[str, int]
    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    quantiles: np.ndarray
    #: The names or numbers along each extra dimension that has them, such as bands.
    labels: dict[str, list[Label]]

    @property
    def width(self) -> int:
        return prod(self.dims.values())

    def is_known(self, values: np.ndarray) -> np.ndarray:
        """Which of the values are not missing."""
        return ~is_missing(values, lowest=self.low.min())

    def encode(self, values: np.ndarray, clamp: bool, out: np.ndarray) -> None:
        """Standardise into ``out``, which has the shape (width, sites)."""
        values = values.reshape(len(values), self.width).T
        # Subtract in the input's precision: float32 would lose a small spread on a large mean.
        centre = self.mean.astype(np.float32)[:, None]
        np.subtract(values, centre, out=out, casting="same_kind")
        if clamp:
            bounds = (np.stack([self.low, self.high])[..., None] - centre).astype(np.float32)
            np.clip(out, *bounds, out=out)
        out *= (1 / self.scale).astype(np.float32)[:, None]


@dataclass
class Categorical:
    """A categorical covariate: its categories, and the share of training sites in each."""

    categories: list[Label]
    shares: np.ndarray
    #: The labels of the categories, if they are the codes of a layer that had labels.
    legend: Legend = field(default_factory=dict)

    @property
    def dims(self) -> dict[str, int]:
        return {}

    @property
    def width(self) -> int:
        return len(self.categories)

    def is_known(self, values: np.ndarray) -> np.ndarray:
        """Which of the values are not missing. A category of the training sites never is."""
        if values.dtype.kind not in "if":
            return pd.notna(values)
        known = is_ordinary(values)
        nodata = is_nodata_code(values)
        if nodata.any():
            known[nodata] = self.codes(values[nodata]) >= 0
        return known

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's position among the categories, or -1."""
        codes, found = pd.factorize(values)
        positions = pd.Index(self.categories, dtype=object).get_indexer(_labels(found))
        return np.append(positions, -1)[codes]

    def encode(self, values: np.ndarray, clamp: bool, out: np.ndarray) -> None:
        """One-hot encode into ``out``, which has the shape (width, sites)."""
        codes = self.codes(values)
        np.equal(np.arange(self.width)[:, None], codes, out=out)
        # Nothing is known of a new category, so it stands for the average of the known ones.
        out[:, codes < 0] = self.shares[:, None]


@dataclass
class Schema:
    """The covariates of a fitted model, by name and in training order."""

    covariates: dict[Hashable, Continuous | Categorical]

    @classmethod
    def measure(cls, covariates: SiteCovariates, block_bytes: int = BLOCK_BYTES) -> Schema:
        """Learn scaling and categories in one pass, holding ``block_bytes`` at a time."""
        layout = layout_of(covariates)
        if not layout:
            raise ValueError("Expected at least one covariate, found none.")
        stride = -(-count_sites(covariates) // SAMPLE_SITES)
        tallies: dict[Hashable, _Moments | _Frequencies] = {
            name: _Frequencies(name, legend_of(covariates, name))
            if is_categorical(covariates[name])
            else _Moments(name, dict(dims), _dim_labels(covariates[name], dims), stride)
            for name, dims in layout.items()
        }
        for _, columns in iter_blocks(covariates, block_bytes):
            for name, tally in tallies.items():
                tally.add(columns[name])
        return cls({name: tally.result() for name, tally in tallies.items()})

    @property
    def layout(self) -> Layout:
        return {name: covariate.dims for name, covariate in self.covariates.items()}

    @property
    def categorical(self) -> list[Hashable]:
        return [name for name, each in self.covariates.items() if isinstance(each, Categorical)]

    @property
    def width(self) -> int:
        """The number of encoded inputs."""
        return sum(covariate.width for covariate in self.covariates.values())

    @property
    def slices(self) -> dict[Hashable, slice]:
        """Where each covariate lies among the encoded inputs."""
        edges = np.cumsum([0, *(covariate.width for covariate in self.covariates.values())])
        places = map(slice, edges[:-1], edges[1:], strict=True)
        return dict(zip(self.covariates, places, strict=True))

    def arrange(self, data: Covariates) -> Covariates:
        """Covariates with the class codes of training, and with their bands in its order.

        Classes are matched by label where both sides have labels, and otherwise by code.
        """
        if not (isinstance(data, pd.DataFrame) or is_xarray(data)):
            return data
        is_table = isinstance(data, pd.DataFrame)
        names = list(data) if is_table or isinstance(data, xr.Dataset) else [data.name]
        for name, covariate in self.covariates.items():
            if isinstance(covariate, Categorical) and names.count(name) == 1:
                data = match_labels(data, name, covariate.categories, covariate.legend)
        return data if is_table else self._order_bands(data)

    def columns_at(self, covariates: SiteCovariates, rows: np.ndarray) -> Columns:
        """The model's covariates at some sites, in memory and arranged as in training."""
        return columns_at(self.arrange(covariates), rows, self.layout)

    def _order_bands(self, dataset: Raster) -> Raster:
        """Names must all be there. Other numbers than at training, such as years, go in order."""
        labels = {
            dim: trained
            for covariate in self.covariates.values()
            if isinstance(covariate, Continuous)
            for dim, trained in covariate.labels.items()
            if dim in dataset.indexes
        }
        for dim, trained in labels.items():
            found = dataset.indexes[dim].tolist()
            if found != trained and (isinstance(trained[0], str) or set(found) == set(trained)):
                require_names(trained, found, f"labels along {dim!r}")
                dataset = dataset.isel({dim: [found.index(label) for label in trained]})
        return dataset

    def describe(self) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
        """Names for JSON, and the statistics as arrays named ``position.statistic``."""
        description, arrays = [], {}
        for position, (name, covariate) in enumerate(self.covariates.items()):
            entry: dict[str, Any] = {"name": plain(name)}
            for key, value in vars(covariate).items():
                if isinstance(value, np.ndarray):
                    arrays[f"{position}.{key}"] = value
                elif value or key != "legend":  # which is optional in a file
                    entry[key] = value
            description.append(entry)
        return description, arrays

    @classmethod
    def restore(cls, description: list[dict[str, Any]], arrays: dict[str, np.ndarray]) -> Schema:
        """The inverse of :meth:`describe`."""
        covariates = {}
        for position, entry in enumerate(description):
            kind: Any = Categorical if "categories" in entry else Continuous
            stored: dict[str, Any] = {"legend": {}} | entry
            covariates[entry["name"]] = kind(
                *(stored.get(f.name, arrays.get(f"{position}.{f.name}")) for f in fields(kind))
            )
        return cls(covariates)

    def codes(self, name: Hashable, values: np.ndarray) -> np.ndarray:
        """Each value's position among the categories of the covariate ``name``, or -1."""
        covariate = self.covariates[name]
        if not isinstance(covariate, Categorical):
            raise ValueError(f"Expected a categorical covariate, found the continuous {name!r}.")
        return covariate.codes(values)

    def complete_sites(self, columns: Columns) -> tuple[Columns, np.ndarray]:
        """The columns at the sites that have every covariate, and a mask of those sites."""
        typed = {
            name: as_numbers(name, columns[name]) if isinstance(each, Continuous) else columns[name]
            for name, each in self.covariates.items()
        }
        complete = np.ones(count_rows(typed), bool)
        for name, covariate in self.covariates.items():
            known = covariate.is_known(typed[name])
            complete &= known.all(axis=tuple(range(1, known.ndim))) if known.ndim > 1 else known
        if complete.all():
            return typed, complete
        rows = np.flatnonzero(complete)
        return {name: values.take(rows, axis=0) for name, values in typed.items()}, complete

    def encode(self, columns: Columns, clamp: bool = True) -> np.ndarray:
        """Float32 inputs (sites, width), from columns without missing values."""
        inputs = np.empty((self.width, count_rows(columns)), np.float32)
        for name, place in self.slices.items():
            covariate, values = self.covariates[name], columns[name]
            if isinstance(covariate, Continuous):
                values = as_numbers(name, values)
            covariate.encode(values, clamp, inputs[place])
        return inputs.T


def reading_bytes(budget: int) -> int:
    """The size of a block of covariates for a fit that may use ``budget`` bytes in all."""
    return min(budget // 20, BLOCK_BYTES)


def plain(name: object) -> Label:
    """A name as JSON keeps it: numbers stay numbers, and anything else is text."""
    name = name.item() if isinstance(name, np.generic) else name
    return name if isinstance(name, str | int | float) else str(name)


def as_numbers(name: Hashable, values: np.ndarray) -> np.ndarray:
    """Floating-point values of a continuous covariate."""
    if values.dtype in (np.float32, np.float64):
        return values
    try:
        if values.dtype.kind in "Mm":
            raise TypeError(values.dtype)
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Expected numbers in covariate {name!r} ({error}). Convert it, or give it "
            "the category dtype when fitting."
        ) from None


def _labels(values: np.ndarray | pd.Index) -> pd.Index:
    """Categories in one spelling: a raster's 3.0, a table's 3 and an R factor's "3" agree."""
    # Float32 goes by its digits, or its 5.1 would not be a table's 5.1.
    values = np.asarray(values)
    texts = pd.Series(values.astype(str) if values.dtype == np.float32 else values, dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    # In a hierarchy of habitat codes, "5.10" is not "5.1".
    labels = [
        str(text) if np.isnan(n) or re.fullmatch(r"\d+\.\d*[1-9]0+", str(text)) else n
        for text, n in zip(texts, numbers.tolist(), strict=True)
    ]
    return pd.Index(labels, dtype=object)


def _dim_labels(layer: pd.Series | xr.DataArray, dims: Iterable[str]) -> dict[str, list[Label]]:
    indexes = {dim: layer.indexes[dim] for dim in dims if dim in layer.indexes}
    return {
        dim: index.tolist()
        for dim, index in indexes.items()
        if index.is_unique and all(isinstance(label, str | int | float) for label in index.tolist())
    }


def _refuse_missing(name: Hashable, known: np.ndarray) -> None:
    if not known.all():
        raise ValueError(
            f"Covariate {name!r} has missing or infinite values at training sites. Drop those "
            "rows, or build the sites with sample_sites or Sites.from_table, which leave them "
            "out and count them."
        )


class _Moments:
    def __init__(
        self, name: Hashable, dims: dict[str, int], labels: dict[str, list[Label]], stride: int
    ) -> None:
        self.name, self.dims, self.labels = name, dims, labels
        self.stride = stride * prod(dims.values())
        self.parts: list[np.ndarray] = []
        self.sizes: list[int] = []
        self.sample: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        values = as_numbers(self.name, values).reshape(len(values), -1)
        _refuse_missing(self.name, is_ordinary(values))
        mean, variance = values.mean(0, np.float64), values.var(0, np.float64)
        self.parts.append(np.stack([mean, variance, values.min(0), values.max(0)]))
        self.sample.append(values[-sum(self.sizes) % self.stride :: self.stride].copy())
        self.sizes.append(len(values))

    def result(self) -> Continuous:
        means, variances, lows, highs = np.stack(self.parts, axis=1)
        mean = np.average(means, axis=0, weights=self.sizes)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=self.sizes)
        low, high = lows.min(0), highs.max(0)
        codes = low[is_nodata_code(low)]
        if codes.size:
            raise ValueError(
                f"Covariate {self.name!r} holds {codes[0]:g}, a code for nodata. Drop those rows."
            )
        # An infinite scale encodes a constant as 0, whatever it is at prediction.
        scale = np.where(high > low, np.sqrt(variance), np.inf)
        quantiles = np.quantile(np.concatenate(self.sample).astype(np.float64), QUANTILES)
        return Continuous(self.dims, mean, scale, low, high, quantiles, self.labels)


class _Frequencies:
    def __init__(self, name: Hashable, legend: Legend) -> None:
        self.name, self.legend = name, legend
        self.counts: dict[Label, int] = {}

    def add(self, values: np.ndarray) -> None:
        codes, found = pd.factorize(values)
        _refuse_missing(self.name, codes >= 0)
        for label, count in zip(_labels(found), np.bincount(codes).tolist(), strict=True):
            self.counts[label] = self.counts.get(label, 0) + count
        if len(self.counts) > MAX_CATEGORIES:
            raise ValueError(
                f"Expected at most {MAX_CATEGORIES} categories in {self.name!r}, found more "
                f"({list_names(self.counts, 4)}). Is it a continuous covariate, or an id?"
            )

    def result(self) -> Categorical:
        categories = sorted(self.counts, key=lambda label: (isinstance(label, str), label))
        counts = np.array([self.counts[label] for label in categories])
        return Categorical(categories, counts / counts.sum(), self.legend)
