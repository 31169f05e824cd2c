"""What every species model shares: scales of output, probabilities, and the lift."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import sdmkit
from sdmkit.core.arrays import is_xarray, select_columns
from sdmkit.core.lift import map_covariates
from sdmkit.core.names import require_names
from sdmkit.core.scales import SUITABILITY_SCALES
from sdmkit.data.records.species import ONLY_SPECIES
from sdmkit.data.sites.sites import Sites
from sdmkit.model import units
from sdmkit.model.calibration import Calibration
from sdmkit.model.inputs import as_sites
from sdmkit.model.normalisers import BLOCK_VALUES, Levels
from sdmkit.model.outputs import Link, Predictor
from sdmkit.model.presence_curves import Curve, curve_from_records, shift_to_richness
from sdmkit.model.schema import Schema, iter_blocks
from sdmkit.model.summary import summarise
from sdmkit.model.tensorfile import digest
lazy from sdmkit.data.rasters.extraction import extract

type Species = Hashable | Iterable[Hashable] | None


class SpeciesModel(BaseEstimator):
    """A model of each species' relative intensity over sites.

    A subclass's ``fit`` calls :meth:`_set_fitted`, and it provides :meth:`_link`.

    Attributes
    ----------
    species_
        The species, in the order of the output.
    feature_names_in_, n_features_in_
        The covariates, in training order.
    schema_
        Their scaling, ranges and categories.
    levels_
        The normalisers, fixed over the training sites.
    calibration_
        What anchors ``predict_proba``: "records", "surveys", "richness", or the last two.
    """

    citation: str | None = None
    failed_: Mapping[Hashable, str] = frozendict()
    fitted_on_: Mapping[str, str] = frozendict()
    history_: pd.DataFrame | None = None
    interrupted_ = False
    n_members_ = 1
    tuning_: pd.DataFrame | None = None

    @property
    def gains_from_processes(self) -> bool:
        """Whether ``cross_validate`` should fit the folds in several processes by default."""
        return False

    #: The precision of predictions for tables and arrays.
    _dtype: type = np.float32

    def predict(
        self,
        data: Any,
        output: str = "cloglog",
        *,
        species: Species = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: int | str | None = None,
    ) -> Any:
        """Suitability of each site for each species. It does not compare across species.

        Parameters
        ----------
        data
            Covariates, matched by name. An array gives an array, a DataFrame or ``Sites`` a
            DataFrame, and a Dataset a lazy DataArray. A missing covariate gives NaN.
        output
            Maxent's ``"cloglog"`` or ``"logistic"``, in 0..1; ``"raw"``, which sums to 1 over
            the training sites; or ``"link"``, its logarithm.
        species
            The name or names to predict. The others are not computed.
        rename
            From names in ``data`` to the names that the model was fitted with.
        clamp
            Hold each covariate within its training range, as Maxent does.
        check_units
            Stop if a covariate seems to be in other units than at training.
        memory
            A budget for a raster's blocks, such as ``"2GB"``.
        """
        require_output(output, SUITABILITY_SCALES)
        return self._predict(data, output, species, rename, clamp, check_units, memory)

    def predict_proba(
        self,
        data: Any,
        *,
        species: Species = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: int | str | None = None,
    ) -> Any:
        """Probability of presence, comparable across species: the input of the binarizers.

        Its level is a guess from the records until :meth:`calibrate` anchors it. The parameters
        are those of :meth:`predict`.
        """
        return self._predict(data, "probability", species, rename, clamp, check_units, memory)

    def calibrate(self, X: Any = None, observed: Any = None, *, richness: Any = None) -> Self:
        """Anchor :meth:`predict_proba` on surveys, on a known mean richness, or on both.

        Each call starts afresh. Suitability, and the ranking of sites, stay as they are.

        Parameters
        ----------
        X
            Covariates at the surveys, or the cube if ``observed`` has a geometry. With
            ``richness`` alone, the sites that it is the mean of: by default the training sites.
        observed
            1, 0 or NaN (not surveyed), a row per survey and a column per species. A species
            that is left out gets the level that the others suggest.
        richness
            The mean number of these species at a site.
        """
        check_is_fitted(self)
        if (observed is None and richness is None) or (X is None and observed is not None):
            raise ValueError("Expected surveys, as calibrate(X, observed), or a richness=.")
        curve = curve_from_records(self.levels_)
        if X is None:
            self._curve = shift_to_richness(curve, self.levels_.histogram, richness)
        else:
            linear = self._lift(covariates_at(X, observed), self._predictor("link", curve))
            if isinstance(linear, np.ndarray) and not isinstance(self.species_, pd.RangeIndex):
                # The species have names, even if the covariates have none.
                linear = pd.DataFrame(linear, columns=self.species_)
            observed = survey_table(observed, self.species_)
            calibration = Calibration(richness=richness, scale="link").fit(linear, observed)
            self._curve = curve.then(calibration.curve_)
        given = {"surveys": observed, "richness": richness}
        self.calibration_ = " and ".join(name for name, value in given.items() if value is not None)
        return self

    def score(self, X: Any, Y: Any = None) -> float:
        """Maxent's gain on these sites, averaged over the species with a record in them.

        It is the mean log-likelihood of a record above that under a flat map: higher is better.
        """
        check_is_fitted(self)
        sites = as_sites(X, Y)
        named = not isinstance(sites.species, pd.RangeIndex)
        if not named and len(sites.species) != len(self.species_):
            raise ValueError(
                f"Expected counts of {len(self.species_)} species, found {len(sites.species)}."
            )
        chosen = self._positions(sites.species if named else None)
        predictor = self._predictor("link", self._curve_for("link"), chosen)
        covariates = sites.covariates
        if isinstance(covariates, pd.DataFrame) and isinstance(covariates.columns, pd.RangeIndex):
            covariates = pd.DataFrame(select_columns(covariates.to_numpy(), self.schema_.layout))
        elif is_xarray(covariates):
            covariates = self.schema_.arrange(covariates)
        block_bytes = 8 * self.schema_.width * max(BLOCK_VALUES // len(chosen), 1)
        at_records, log_total = np.zeros(len(chosen)), np.full(len(chosen), -np.inf)
        for start, columns in iter_blocks(covariates, block_bytes, self.schema_.layout):
            link = predictor(columns).astype(float)
            at_records += sites.counts[start : start + len(link)].multiply(link).sum(axis=0)
            log_total = np.logaddexp(log_total, np.logaddexp.reduce(link, axis=0))
        totals = sites.counts.sum(axis=0)
        gains = at_records[totals > 0] / totals[totals > 0] - log_total[totals > 0]
        return float(gains.mean() + np.log(len(sites))) if len(gains) else np.nan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.categorical = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        summary = summarise(self)
        return {"text/plain": repr(summary), "text/html": summary._repr_html_()}

    def _link(self, species: np.ndarray, clamp: bool) -> Link:
        """A picklable snapshot that gives the log intensity of the species at these positions."""
        raise NotImplementedError

    def _set_fitted(self, species: pd.Index, schema: Schema, levels: Levels, content: str) -> None:
        """``content`` is a hash of whatever else determines the predictions."""
        self.species_, self.schema_, self.levels_ = (
            pd.Index(species, name="species"),
            schema,
            levels,
        )
        self.n_features_in_ = len(schema.covariates)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in schema.covariates):
            self.feature_names_in_ = np.array(list(schema.covariates), dtype=object)
        self._content, self._curve = content, curve_from_records(levels)
        self.calibration_ = "records"

    def _predict(
        self,
        data: Any,
        output: str,
        species: Species,
        rename: Mapping[Hashable, Hashable] | None,
        clamp: bool,
        check_units: bool,
        memory: int | str | None,
        spread: bool = False,
    ) -> Any:
        check_is_fitted(self)
        chosen = self._positions(species)
        predictor = self._predictor(output, self._curve_for(output), chosen, clamp, spread)
        attrs = {
            "scale": f"spread of {output}" if spread else output,
            "model": digest(self._content, vars(self._curve))[:16],
            "clamped": int(clamp),
            "sdmkit_version": sdmkit.__version__,
        }
        return self._lift(_renamed(data, rename), predictor, chosen, attrs, check_units, memory)

    def _lift(
        self,
        data: Any,
        predictor: Predictor,
        chosen: np.ndarray | slice = slice(None),
        attrs: Mapping[str, Any] | None = None,
        check_units: bool = True,
        memory: int | str | None = None,
    ) -> Any:
        if isinstance(data, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            require_names(self.schema_.layout, data.columns, "covariates (fitted without names)")
        return map_covariates(
            predictor,
            self.schema_.arrange(data) if is_xarray(data) else data,
            layout=self.schema_.layout,
            species=self.species_[chosen],
            attrs=attrs or {},
            check=partial(units.check_units, self.schema_) if check_units else None,
            memory=memory,
        )

    def _predictor(
        self,
        scale: str,
        curve: Curve,
        chosen: np.ndarray | None = None,
        clamp: bool = True,
        spread: bool = False,
    ) -> Predictor:
        chosen = self._positions(None) if chosen is None else chosen
        link, offsets = (
            self._members(chosen, clamp) if spread else (self._link(chosen, clamp), None)
        )
        curve = Curve(curve.slope[chosen], curve.intercept[chosen])
        return Predictor(link, curve, scale, self.schema_.width, self._dtype, offsets)

    def _members(self, species: np.ndarray, clamp: bool) -> tuple[Link, np.ndarray]:
        """For an ensemble: each member's link, and its offset from the ensemble's."""
        raise NotImplementedError

    def _curve_for(self, output: str) -> Curve:
        if output == "probability":
            return self._curve
        entropy = self.levels_.entropy if output in ("cloglog", "logistic") else 0
        return Curve(np.ones(len(self.species_)), entropy - self.levels_.log_total)

    def _positions(self, species: Species) -> np.ndarray:
        if species is None:
            return np.arange(len(self.species_))
        given: Any = species
        names = list(given) if pd.api.types.is_list_like(given) else [given]
        if not names:
            raise ValueError("Expected at least one name in species=, found none.")
        require_names(names, self.species_, "species")
        require_names(names, names, "species")
        return self.species_.get_indexer(names)


def covariates_at(X: Any, observed: Any) -> Any:
    """Covariates a row per survey, read from the cube if ``X`` is one."""
    if isinstance(X, Sites):
        return X.covariates
    if is_xarray(X) and "site" not in X.dims and observed is not None:
        return extract(X, observed)
    return X


def survey_table(observed: Any, species: pd.Index) -> Any:
    """Surveys as sites by species, where one species' may come flat, or without its name."""
    if isinstance(observed, pd.DataFrame) and len(species) == 1 and species[0] not in observed:
        return observed.rename(columns={ONLY_SPECIES: species[0]})
    if isinstance(observed, pd.Series):
        return observed.to_frame(species[0] if len(species) == 1 else observed.name)
    if isinstance(observed, np.ndarray | list) and np.ndim(observed) == 1:
        return np.asanyarray(observed)[:, None]
    return observed


def _renamed(data: Any, rename: Mapping[Hashable, Hashable] | None) -> Any:
    data = data.covariates if isinstance(data, Sites) else data
    if not rename:
        return data
    if not (isinstance(data, pd.DataFrame) or is_xarray(data)):
        raise ValueError("rename= needs named covariates: a DataFrame or a Dataset.")
    require_names(rename, data, "covariates to rename")
    # A future layer stands in for the present one of the name that it is given.
    replaced = [name for name in rename.values() if name in data and name not in rename]
    if isinstance(data, pd.DataFrame):
        return data.drop(columns=replaced).rename(columns=rename)
    return data.drop_vars(replaced).rename(rename)


def require_output(output: str, options: tuple[str, ...]) -> None:
    if output not in options:
        hint = " For probabilities use predict_proba." if output == "probability" else ""
        raise ValueError(f"Expected output to be one of {options}, found {output!r}.{hint}")
