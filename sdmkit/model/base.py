"""The public base class of species models: what a subclass provides, and what it inherits."""

import copy
import warnings
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

import sdmkit
from sdmkit.core.arrays import is_xarray
from sdmkit.core.checks import require_option
from sdmkit.core.lift import map_covariates
from sdmkit.core.names import as_list, list_names, require_names
from sdmkit.core.summary import Summary
from sdmkit.core.types import Attrs, Covariates, Memory, Names, Predictions, Table
from sdmkit.data.sites.sites import Sites
from sdmkit.model import units
from sdmkit.model.calibration import Calibration
from sdmkit.model.contract import ModelContract
from sdmkit.model.gain import mean_gain
from sdmkit.model.inputs import Counts, as_sites, covariates_at, renamed, survey_table
from sdmkit.model.outputs import INVERSE_LINKS, Predictor
from sdmkit.model.presence_curves import Curve, curve_from_records, shift_to_richness
from sdmkit.model.summary import summarise
from sdmkit.model.tensorfile import digest


class SpeciesModel(ModelContract):
    """The base class of every model. Subclass it to add a model of your own.

    A subclass provides :meth:`fit_sites` and :meth:`log_intensity`. It inherits every scale,
    probabilities, calibration and rasters, and it works with every analysis. As in scikit-learn,
    ``__init__`` only stores its arguments, and what is learned has a name that ends in ``_``.

    Attributes
    ----------
    species_
        The species, in the order of the output.
    feature_names_in_, n_features_in_
        The covariates, in training order.
    schema_
        Their scaling, ranges and categories.
    normalisers_
        Each species' total intensity and entropy over the training sites.
    calibration_
        What the level of ``predict_proba`` is based on: "records", "surveys", "richness", or the
        last two.
    failed_
        Why each species could not be fitted. These are left out of ``species_`` and of all maps.
    fitted_on_
        The training sites, their background and the records dropped, in words.
    tuning_
        The settings that :func:`tune` tried, or None.
    """

    def fit(self, X: Sites | Covariates, Y: Counts | None = None, **options: Any) -> Self:
        """Fit on ``Sites``, or on covariates ``X`` and counts ``Y``, sites by species.

        Any ``options`` are passed on to :meth:`fit_sites`. If the sites have true absences,
        the probabilities are calibrated on them.
        """
        super().fit(X, Y, **options)
        if isinstance(X, Sites) and X.absences is not None:
            self.calibrate(X, X.observed()[self.species_])
        return self

    def predict(
        self,
        data: Sites | Covariates,
        output: str = "cloglog",
        *,
        species: Names = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: Memory = None,
    ) -> Predictions:
        """The suitability of each site for each species. It can't be compared between species.

        Parameters
        ----------
        data
            Covariates, matched by name. An array gives an array, a DataFrame or ``Sites`` a
            DataFrame, and a Dataset a lazy DataArray. A missing covariate gives NaN.
        output
            Maxent's ``"cloglog"`` or ``"logistic"``, in 0..1; ``"raw"``, which sums to 1 over
            the training sites; ``"link"``, its logarithm; or ``"probability"``, which is the
            same as :meth:`predict_proba`.
        species
            The name or names to predict. The others are not computed.
        rename
            From names in ``data`` to the names that the model was fitted with.
        clamp
            Hold each covariate within its training range, as Maxent does.
        check_units
            Stop if a covariate seems to be in other units than at training.
        memory
            A budget for the blocks in which a raster is predicted, such as ``"2GB"``.
        """
        return self._predict(data, output, species, rename, clamp, check_units, memory)

    def predict_proba(
        self,
        data: Sites | Covariates,
        *,
        species: Names = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: Memory = None,
    ) -> Predictions:
        """Probability of presence, comparable across species: the input of the binarizers.

        Its level is a guess from the records until you call :meth:`calibrate`. The parameters
        are those of :meth:`predict`.
        """
        return self._predict(data, "probability", species, rename, clamp, check_units, memory)

    def predict_spread(
        self,
        data: Sites | Covariates,
        output: str = "cloglog",
        *,
        species: Names = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: Memory = None,
    ) -> Predictions:
        """The standard deviation between the members of an ensemble, on the scale ``output``.

        The parameters are those of :meth:`predict`. All members see the same records, so this
        shows where the model is unsure. It does not show the sampling error.
        """
        check_is_fitted(self)
        if self.n_members_ < 2:
            raise ValueError("A spread needs an ensemble: fit with n_members of 2 or more.")
        return self._predict(data, output, species, rename, clamp, check_units, memory, spread=True)

    def calibrate(
        self,
        X: Sites | Covariates | None = None,
        observed: Table | None = None,
        *,
        richness: float | None = None,
    ) -> Self:
        """Fit :meth:`predict_proba` to surveys, to a known mean richness, or to both.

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
        curve = curve_from_records(self.normalisers_)
        if X is not None:
            everyone = self._positions(None)
            linear = self._lift(
                covariates_at(X, observed), self._predictor("link", curve, everyone)
            )
            if isinstance(linear, np.ndarray) and not isinstance(self.species_, pd.RangeIndex):
                # The species have names, even if the covariates have none.
                linear = pd.DataFrame(linear, columns=self.species_)
            observed = survey_table(observed, self.species_)
            calibration = Calibration(richness=richness, scale="link").fit(linear, observed)
            self.curve_ = curve.then(calibration.curve_)
        elif richness is not None:
            self.curve_ = shift_to_richness(curve, self.normalisers_.histogram, richness)
        given = {"surveys": observed, "richness": richness}
        self.calibration_ = " and ".join(name for name, value in given.items() if value is not None)
        return self

    def score(self, X: Sites | Covariates, Y: Counts | None = None) -> float:
        """Maxent's gain on these sites, averaged over the fitted species with a record in them.

        It is the mean log-likelihood of a record above that under a flat map: higher is better.
        """
        check_is_fitted(self)
        sites = as_sites(X, Y)
        numbered = isinstance(sites.species, pd.RangeIndex)
        if self.failed_:
            sites = sites.select([name for name in sites.species if name not in self.failed_])
        if numbered and len(sites.species) != len(self.species_):
            raise ValueError(
                f"Expected counts of {len(self.species_)} species, found {len(sites.species)}."
            )
        chosen = self._positions(None if numbered else sites.species)
        return mean_gain(self._predictor("link", self._curve_for("link"), chosen), sites)

    def summary(self) -> Summary:
        """What the model was given, what it chose and what it learned from, in a few lines."""
        return summarise(self)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        summary = self.summary()
        return {"text/plain": repr(summary), "text/html": summary._repr_html_()}

    def _predict(
        self,
        data: Sites | Covariates,
        output: str,
        species: Names,
        rename: Mapping[Hashable, Hashable] | None,
        clamp: bool,
        check_units: bool,
        memory: Memory,
        spread: bool = False,
    ) -> Predictions:
        require_option("output", output, INVERSE_LINKS)
        check_is_fitted(self)
        data = renamed(data, rename)
        model, fingerprint = self, self.fingerprint_
        if is_xarray(data):
            # The fingerprint names the blocks in dask and on disk, so it must be up to date.
            model, fingerprint = self._snapshot(), self.fingerprint()
        chosen = self._positions(species)
        predictor = model._predictor(output, self._curve_for(output), chosen, clamp, spread)
        attrs = {
            "scale": f"spread of {output}" if spread else output,
            "model": digest(fingerprint, vars(self.curve_))[:16],
            "clamped" if self.clamps else "clamp_asked": int(clamp),
            "sdmkit_version": sdmkit.__version__,
        }
        predicted = self._lift(data, predictor, attrs, check_units, memory)
        if self.failed_ and species is None and isinstance(predicted, np.ndarray):
            warnings.warn(
                f"The array's columns are those of species_, without {list_names(self.failed_)}, "
                "which failed to fit. Predict a DataFrame to get them by name.",
                stacklevel=3,
            )
        return predicted

    def _snapshot(self) -> Self:
        """A copy for a lazy result, which a later fit or change of settings must not reach."""
        snapshot = copy.copy(self)
        # A fit replaces the learned attributes, so those need no copy, however large they are.
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        snapshot.__dict__.update(copy.deepcopy(settings))
        return snapshot

    def _lift(
        self,
        data: Covariates,
        predictor: Predictor,
        attrs: Attrs = frozendict(),
        check_units: bool = True,
        memory: Memory = None,
    ) -> Predictions:
        layout = self.schema_.layout
        if isinstance(data, pd.DataFrame) and not all(isinstance(name, str) for name in layout):
            require_names(layout, data.columns, "covariates (fitted without names)")
        return map_covariates(
            predictor,
            self.schema_.arrange(data),
            layout=layout,
            species=self.species_[predictor.species],
            attrs=attrs,
            check=partial(units.check_units, self.schema_) if check_units else None,
            memory=memory,
        )

    def _predictor(
        self,
        scale: str,
        curve: Curve,
        species: np.ndarray,
        clamp: bool = True,
        spread: bool = False,
    ) -> Predictor:
        return Predictor(
            schema=self.schema_,
            category_values=self.category_values_,
            encode=self.encode,
            log_intensity=self.member_log_intensities if spread else self.log_intensity,
            species=species,
            fit_positions=self.fit_positions_[species],
            curve=curve.select(species),
            scale=scale,
            clamp=clamp,
            dtype=self.prediction_dtype,
            spread=spread,
        )

    def _curve_for(self, output: str) -> Curve:
        if output == "probability":
            return self.curve_
        entropy = self.normalisers_.entropy if output in ("cloglog", "logistic") else 0
        return Curve(np.ones(len(self.species_)), entropy - self.normalisers_.log_total)

    def _positions(self, species: Names) -> np.ndarray:
        if species is None:
            return np.arange(len(self.species_))
        names = as_list(species)
        if not names:
            raise ValueError("Expected at least one name in species=, found none.")
        for name in names:
            if name in self.failed_:
                raise ValueError(f"No model of {name!r} was fitted ({self.failed_[name]}).")
        require_names(names, self.species_, "species")
        require_names(names, names, "species")
        return self.species_.get_indexer(names)
