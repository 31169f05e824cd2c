"""What a species model provides and declares, and the fit that calls it."""

import copy
import hashlib
import pickle
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from torch import Tensor

from sdmkit.core.callers import OWN_FILES
from sdmkit.core.cores import usable_cores
from sdmkit.core.memory import free_memory
from sdmkit.core.names import list_names
from sdmkit.core.types import Columns, Covariates, Settings
from sdmkit.data.sites.columns import columns_at
from sdmkit.data.sites.sites import Sites
from sdmkit.model.inputs import Counts, as_sites, describe_training_sites, require_contrast
from sdmkit.model.normalisers import Normalisers, Reference
from sdmkit.model.outputs import Inputs, category_values, checked_intensities
from sdmkit.model.presence_curves import curve_from_records
from sdmkit.model.schema import Schema, reading_bytes
from sdmkit.model.threads import using_cores


class ModelContract(BaseEstimator, ABC):
    """The half of ``SpeciesModel`` that a subclass fills in. docs/own-model.md explains it."""

    #: The paper to cite for this model, which the report lists.
    citation: ClassVar[str | None] = None
    #: The precision of predictions for tables and arrays. Rasters are always float32.
    prediction_dtype: ClassVar[type[np.floating]] = np.float32
    #: Whether ``fit_sites`` is also given the species that have no record.
    fits_unrecorded_species: ClassVar[bool] = False
    #: Whether ``fit_sites`` reads these fields of ``Sites``. If not, sites with them are refused.
    uses_absences: ClassVar[bool] = False
    uses_effort: ClassVar[bool] = False

    failed_: dict[Hashable, str]
    #: For each of ``species_``, its position among the species that ``fit_sites`` was given.
    fit_positions_: np.ndarray
    fitted_on_: Mapping[str, str] = frozendict()
    #: For a model with its own ``encode``: each category as the training sites spelled it.
    category_values_: Mapping[Hashable, np.ndarray] = frozendict()
    history_: pd.DataFrame | None = None
    interrupted_: bool = False
    n_members_: int = 1
    settings_: Settings = frozendict()
    tuning_: pd.DataFrame | None = None

    @abstractmethod
    def fit_sites(self, sites: Sites) -> None:
        """Learn from ``sites``. A subclass provides this method, and :meth:`fit` calls it.

        ``self.encode(sites.columns())`` gives the inputs, and ``sites.counts`` the records. To
        leave a species out, put the reason in ``self.failed_[species]``.
        """

    @abstractmethod
    def log_intensity(self, inputs: Inputs, species: np.ndarray) -> np.ndarray:
        """The log of the relative intensity, sites by species. A subclass provides this method.

        ``inputs`` comes from :meth:`encode`, and has no missing values. ``species`` holds positions
        among the species that :meth:`fit_sites` was given. Adding a constant to a species' values
        changes no result. A site's value must not depend on the other sites, and several threads
        may call this method at once.
        """

    def encode(self, columns: Columns, clamp: bool = True) -> Inputs:
        """The inputs of :meth:`log_intensity`, from a dictionary with an array for each covariate.

        By default they are a float32 array with a row for each site. A continuous covariate is
        standardised, and a categorical one has a column for each category. ``clamp`` holds values
        within their training range. Override this method if a model needs other inputs.
        """
        return self.schema_.encode(columns, clamp)

    def member_log_intensities(self, inputs: Inputs, species: np.ndarray) -> np.ndarray:
        """For an ensemble: :meth:`log_intensity` of each member, as (members, sites, species)."""
        raise NotImplementedError(f"{type(self).__name__} lacks member_log_intensities.")

    def memory_budget(self) -> int:
        """The bytes that a fit may use. By default it is half of the free memory."""
        return free_memory() // 2

    def fingerprint(self) -> str:
        """A text that differs between any two fits whose predictions can differ.

        It labels results, so that an unfinished map is resumed only by the model that began it.
        By default it is a hash of all the attributes of the model.
        """
        sha = hashlib.sha256(type(self).__qualname__.encode())
        attributes = {name: value for name, value in vars(self).items() if name != "fingerprint_"}
        try:
            cloudpickle.dump(attributes, SimpleNamespace(write=sha.update))
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"Expected a model that can be pickled, as dask and cross_validate send it to "
                f"other processes; found that {type(self).__name__} can't be ({error})."
            ) from error
        return sha.hexdigest()

    @property
    def clamps(self) -> bool:
        """Whether ``encode`` is known to clamp when it is asked to. Results say so only then."""
        return type(self).encode is ModelContract.encode

    @property
    def gains_from_processes(self) -> bool:
        """Whether ``cross_validate`` may fit its folds in several processes without being asked."""
        return False

    def fit(self, X: Sites | Covariates, Y: Counts | None = None, **options: Any) -> Self:
        sites = as_sites(X, Y)
        self._require_usable(sites)
        # The work is done on a copy, so that an error leaves an earlier fit whole.
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        with using_cores(usable_cores()):
            draft._fit(sites, options)
        self.__dict__ = draft.__dict__
        return self

    def measure_normalisers(self, sites: Sites) -> Normalisers:
        """Sum each species' intensity over the training sites. Every scale is based on this."""
        budget = self.memory_budget()
        reference = Reference.draw(sites.counts, self.schema_.width, budget)
        inputs = self.encode(columns_at(sites.covariates, reference.sites, self.schema_.layout))

        def at_reference(species: np.ndarray) -> Tensor:
            values = self.log_intensity(inputs, self.fit_positions_[species])
            shape = (len(reference.sites), len(species))
            tensor = checked_intensities(values, shape, self.prediction_dtype)
            nowhere = sites.species[species[tensor.amax(1).isinf().numpy()]]
            if len(nowhere):
                raise ValueError(
                    f"Expected an intensity above 0 at some training site, found none for "
                    f"{list_names(nowhere)}."
                )
            return tensor

        return Normalisers.measure(at_reference, reference, sites.counts, budget)

    def set_fitted(self, species: pd.Index, schema: Schema, normalisers: Normalisers) -> None:
        """Complete a model whose learned attributes were set without ``fit``, as from a file."""
        self.species_ = pd.Index(species, name="species")
        self.schema_, self.normalisers_ = schema, normalisers
        self.failed_ = vars(self).get("failed_", {})
        self.fit_positions_ = vars(self).get("fit_positions_", np.arange(len(species)))
        self.n_features_in_ = len(schema.covariates)
        if all(isinstance(name, str) for name in schema.covariates):
            self.feature_names_in_ = np.array(list(schema.covariates), dtype=object)
        self.curve_, self.calibration_ = curve_from_records(normalisers), "records"
        self.fingerprint_ = self.fingerprint()

    def __sklearn_is_fitted__(self) -> bool:
        return "fingerprint_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.categorical = True
        return tags

    def _require_usable(self, sites: Sites) -> None:
        require_contrast(sites)
        for field, given, used in [
            ("absences", sites.absences, self.uses_absences),
            ("effort", sites.effort, self.uses_effort),
        ]:
            if given is not None and not used:
                raise ValueError(
                    f"{type(self).__name__} can't use the {field} of these sites. To fit on their "
                    f"records alone, pass dataclasses.replace(sites, {field}=None)."
                )

    def _fit(self, sites: Sites, options: Settings) -> None:
        self.schema_ = Schema.measure(sites.covariates, reading_bytes(self.memory_budget()))
        unrecorded = [] if self.fits_unrecorded_species else sites.counts.sum(axis=0) == 0
        self.failed_ = dict.fromkeys(sites.species[unrecorded], "no record")
        given = self._without_failed(sites)
        self.species_ = given.species
        self.fit_sites(given, **options)
        fitted = self._without_failed(sites)
        self.species_ = fitted.species
        self.fit_positions_ = given.species.get_indexer(fitted.species)
        if self.failed_:
            self.failed_ = {n: self.failed_[n] for n in sites.species if n in self.failed_}
            name, reason = next(iter(self.failed_.items()))
            warnings.warn(
                f"{type(self).__name__} could not fit {list_names(self.failed_)}, so the model and "
                f"its maps leave them out. failed_ has the reasons. For {name!r}: {reason}",
                skip_file_prefixes=OWN_FILES,
            )
        self.fitted_on_ = describe_training_sites(sites)
        if type(self).encode is not ModelContract.encode:
            self.category_values_ = category_values(self.schema_, sites)
        normalisers = self.measure_normalisers(fitted)
        self._require_consistent(fitted)
        self.set_fitted(fitted.species, self.schema_, normalisers)

    def _require_consistent(self, sites: Sites) -> None:
        """Two mistakes in ``log_intensity`` would otherwise give wrong maps without an error."""
        rows = np.linspace(0, len(sites) - 1, min(len(sites), 32)).astype(int)
        species = self.fit_positions_[:4]
        sample = columns_at(sites.covariates, rows, self.schema_.layout)

        def at(n_sites: int, species: np.ndarray) -> np.ndarray:
            # Copies, because a model's own encode may change its columns.
            columns = {name: values[:n_sites].copy() for name, values in sample.items()}
            values = self.log_intensity(self.encode(columns), species)
            shape = (n_sites, len(species))
            return checked_intensities(values, shape, self.prediction_dtype).numpy().T

        together = at(len(rows), species)
        finite = together[np.isfinite(together)]
        rounding = 0.01 * (np.ptp(finite) if finite.size else 0) + 1e-4 * abs(finite).max(initial=1)
        few = len(rows) // 4 + 1
        if not np.allclose(at(few, species), together[:few], atol=rounding):
            raise ValueError(
                "Expected log_intensity to give a site the same value in every call, found that it "
                "depends on the other sites or on chance. Learn any scaling in fit_sites."
            )
        if not np.allclose(at(len(rows), species[::-1].copy()), together[:, ::-1], atol=rounding):
            raise ValueError(
                "Expected log_intensity to give its columns in the order of its argument species, "
                "found that it ignores that order."
            )

    def _without_failed(self, sites: Sites) -> Sites:
        remaining = [name for name in sites.species if name not in self.failed_]
        if not remaining:
            name, reason = next(iter(self.failed_.items()))
            raise ValueError(f"{type(self).__name__} could fit no species. For {name!r}: {reason}")
        return sites.select(remaining) if self.failed_ else sites
