"""What a model remembers of its covariates, and how it turns them into numbers."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, fields
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Columns, Layout
from sdmkit.data.rasters.nodata import HUGE, INT32_SENTINELS, SENTINELS

MAX_CATEGORIES = 1000
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
#: Quantiles and correlations come from about this many evenly spaced sites.
SAMPLE_SITES = 20_000
#: The codes for nodata that need no context to be told from a measurement.
NODATA_CODES = [code for code in (*SENTINELS, *INT32_SENTINELS) if code <= -9999]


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
    labels: dict[str, list[Any]]

    @property
    def width(self) -> int:
        return prod(self.dims.values())

    def is_known(self, values: np.ndarray) -> np.ndarray:
        """Where values are neither NaN, infinite, nor a nodata code below the training range."""
        known = np.abs(values) < HUGE
        if (values <= max(NODATA_CODES)).any():
            known &= ~(_is_nodata_code(values) & (values < self.low.min()))
        return known

    def encode(self, values: np.ndarray, clamp: bool, out: np.ndarray) -> np.ndarray:
        """Standardise into ``out`` (width, sites), and return which sites have a value."""
        values = values.reshape(len(values), self.width).T
        known = self.is_known(values).all(axis=0)
        # Subtract in the input's precision: float32 would lose a small spread on a large mean.
        centre = self.mean.astype(np.float32)[:, None]
        np.subtract(values, centre, out=out, casting="same_kind")
        if clamp:
            bounds = (np.stack([self.low, self.high])[..., None] - centre).astype(np.float32)
            np.clip(out, *bounds, out=out)
        with np.errstate(over="ignore", invalid="ignore"):  # at sites that are not known
            out *= (1 / self.scale).astype(np.float32)[:, None]
        return np.asarray(known)


@dataclass
class Categorical:
    """A categorical covariate: its categories, and the share of training sites in each."""

    categories: list[Any]
    shares: np.ndarray

    @property
    def dims(self) -> dict[str, int]:
        return {}

    @property
    def width(self) -> int:
        return len(self.categories)

    def is_known(self, values: np.ndarray) -> np.ndarray:
        """Where values are neither missing, infinite, nor a nodata code unseen in training."""
        if values.dtype.kind not in "if":
            return pd.notna(values)
        known = np.abs(values) < HUGE
        if (suspect := _is_nodata_code(values)).any():
            known[suspect] = self.codes(values[suspect]) >= 0
        return known

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's position among the categories, or -1."""
        codes, found = pd.factorize(values)
        positions = pd.Index(self.categories, dtype=object).get_indexer(_labels(found))
        return np.append(positions, -1)[codes]

    def encode(self, values: np.ndarray, clamp: bool, out: np.ndarray) -> np.ndarray:
        """One-hot encode into ``out`` (width, sites), and return which sites have a value."""
        codes = self.codes(values)
        np.equal(np.arange(self.width)[:, None], codes, out=out)
        # Nothing is known of a new category, so it stands for the average of the known ones.
        out[:, codes < 0] = self.shares[:, None]
        return self.is_known(values)


@dataclass
class Schema:
    """The covariates of a fitted model, by name and in training order."""

    covariates: dict[Hashable, Continuous | Categorical]

    @classmethod
    def measure(cls, covariates: Any, block_bytes: int) -> Schema:
        """Learn scaling and categories in one pass, holding ``block_bytes`` at a time."""
        layout = layout_of(covariates)
        if not layout:
            raise ValueError("Expected at least one covariate, found none.")
        stride = -(-count_sites(covariates) // SAMPLE_SITES)
        tallies: dict[Hashable, _Moments | _Frequencies] = {
            name: _Frequencies(name)
            if _is_categorical(covariates[name])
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

    def arrange(self, dataset: Any) -> Any:
        """A Dataset with its bands, seasons and so on in the order of training.

        Names must all be there. Other numbers than at training, such as later years, go in order.
        """
        labels = {
            dim: trained
            for covariate in self.covariates.values()
            for dim, trained in getattr(covariate, "labels", {}).items()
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
            entry = {"name": plain(name)}
            for field, value in vars(covariate).items():
                if isinstance(value, np.ndarray):
                    arrays[f"{position}.{field}"] = value
                else:
                    entry[field] = value
            description.append(entry)
        return description, arrays

    @classmethod
    def restore(cls, description: list[dict[str, Any]], arrays: dict[str, np.ndarray]) -> Schema:
        """The inverse of :meth:`describe`."""
        covariates = {}
        for position, entry in enumerate(description):
            kind: Any = Categorical if "categories" in entry else Continuous
            covariates[entry["name"]] = kind(
                *(entry.get(f.name, arrays.get(f"{position}.{f.name}")) for f in fields(kind))
            )
        return cls(covariates)

    def encode(self, columns: Columns, clamp: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Float32 inputs (sites, width), and which sites have every covariate."""
        n_sites = len(next(iter(columns.values())))
        inputs = np.empty((self.width, n_sites), np.float32)
        known = np.ones(n_sites, bool)
        for name, place in self.slices.items():
            covariate, values = self.covariates[name], columns[name]
            if isinstance(covariate, Continuous):
                values = as_numbers(name, values)
            known &= covariate.encode(values, clamp, inputs[place])
        return inputs.T, known


def plain(name: Any) -> Any:
    """A name as JSON keeps it: numbers stay numbers, and anything else is text."""
    name = name.item() if isinstance(name, np.generic) else name
    return name if isinstance(name, str | int | float) else str(name)


def layout_of(covariates: Any) -> Layout:
    """The layout of a DataFrame, or of a Dataset along ``site``."""
    if isinstance(covariates, pd.DataFrame):
        return {name: {} for name in covariates.columns}
    return {
        name: {dim: size for dim, size in layer.sizes.items() if dim != "site"}
        for name, layer in covariates.data_vars.items()
    }


def count_sites(covariates: Any) -> int:
    return len(covariates) if isinstance(covariates, pd.DataFrame) else covariates.sizes["site"]


def iter_blocks(
    covariates: Any, block_bytes: int, layout: Layout | None = None
) -> Iterator[tuple[int, Columns]]:
    """Consecutive blocks of sites, each with the position of its first site.

    A ``layout`` chooses the covariates and orders their dimensions.
    """
    layout = layout_of(covariates) if layout is None else layout
    require_names(layout, covariates, "covariates")
    size = max(block_bytes // (8 * sum(prod(dims.values()) for dims in layout.values())), 1)
    if isinstance(covariates, pd.DataFrame):
        for start in range(0, len(covariates), size):
            block = covariates.iloc[start : start + size]
            yield start, {name: block[name].to_numpy() for name in layout}
        return
    # A stored chunk is decompressed whole, so blocks end where chunks do.
    chunk = max(max(covariates[name].chunksizes.get("site", (1,))) for name in layout)
    step = max(size // chunk, 1) * chunk
    for first in range(0, count_sites(covariates), step):
        loaded = covariates[list(layout)].isel(site=slice(first, first + step)).compute()
        arrays = {name: loaded[name].transpose("site", *layout[name]).to_numpy() for name in layout}
        for start in range(0, loaded.sizes["site"], size):
            yield first + start, {name: arrays[name][start : start + size] for name in layout}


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


def _is_categorical(layer: Any) -> bool:
    if isinstance(layer, pd.Series):
        return isinstance(layer.dtype, pd.CategoricalDtype)
    return bool(layer.attrs.get("categorical")) and layer.ndim == 1


def _labels(values: Any) -> pd.Index:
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


def _dim_labels(layer: Any, dims: Iterable[str]) -> dict[str, list[Any]]:
    indexes = {dim: layer.indexes[dim] for dim in dims if dim in layer.indexes}
    return {
        dim: index.tolist()
        for dim, index in indexes.items()
        if index.is_unique and all(isinstance(label, str | int | float) for label in index.tolist())
    }


def _is_nodata_code(values: np.ndarray) -> np.ndarray:
    return np.isin(values, np.array(NODATA_CODES, np.result_type(values, np.float32)))


def _refuse_missing(name: Hashable, known: np.ndarray) -> None:
    if not known.all():
        raise ValueError(
            f"Covariate {name!r} has missing or infinite values at training sites. Drop those "
            "rows, or build the sites with sample_sites or Sites.from_table, which account for "
            "them."
        )


class _Moments:
    def __init__(
        self, name: Hashable, dims: dict[str, int], labels: dict[str, list[Any]], stride: int
    ) -> None:
        self.name, self.dims, self.labels = name, dims, labels
        self.stride = stride * prod(dims.values())
        self.parts: list[np.ndarray] = []
        self.sizes: list[int] = []
        self.sample: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        values = as_numbers(self.name, values).reshape(len(values), -1)
        _refuse_missing(self.name, np.abs(values) < HUGE)
        mean, variance = values.mean(0, np.float64), values.var(0, np.float64)
        self.parts.append(np.stack([mean, variance, values.min(0), values.max(0)]))
        self.sample.append(values[-sum(self.sizes) % self.stride :: self.stride].copy())
        self.sizes.append(len(values))

    def result(self) -> Continuous:
        means, variances, lows, highs = np.stack(self.parts, axis=1)
        mean = np.average(means, axis=0, weights=self.sizes)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=self.sizes)
        low, high = lows.min(0), highs.max(0)
        if (codes := low[_is_nodata_code(low)]).size:
            raise ValueError(
                f"Covariate {self.name!r} holds {codes[0]:g}, a code for nodata. Drop those rows."
            )
        # An infinite scale encodes a constant as 0, whatever it is at prediction.
        scale = np.where(high > low, np.sqrt(variance), np.inf)
        quantiles = np.quantile(np.concatenate(self.sample).astype(np.float64), QUANTILES)
        return Continuous(self.dims, mean, scale, low, high, quantiles, self.labels)


class _Frequencies:
    def __init__(self, name: Hashable) -> None:
        self.name = name
        self.counts: dict[Any, int] = {}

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
        return Categorical(categories, counts / counts.sum())
