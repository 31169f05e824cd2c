"""maxnet and maxent.jar as estimators for many species."""

import hashlib
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from sdmkit.core.names import list_names
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import Species, SpeciesModel
from sdmkit.model.inputs import as_sites, require_contrast
from sdmkit.model.normalisers import Levels, Reference
from sdmkit.model.outputs import Link
from sdmkit.model.schema import Categorical, Schema, as_numbers
from sdmkit.model.summary import account_of
from sdmkit.r import session
from sdmkit.r.maxent.formulas import Formula, FormulaLink, read_lambdas, read_maxnet
from sdmkit.r.transfer.tables import covariate_table, pack_table

SCHEMA_BYTES = 1 << 28
FEATURES = {"l": "linear", "q": "quadratic", "p": "product", "h": "hinge", "t": "threshold"}


class RModel(SpeciesModel):
    """A model that R fits to one species at a time.

    R sees the covariates as ``v0001``, ``v0002``... and their categories as 1, 2..., and never
    sees a species' name, because its models paste names into formulas and file names.

    Attributes
    ----------
    failed_
        Why each species could not be fitted. These are left out of ``species_`` and of all maps.
    """

    classes: str
    regmult: float
    progress: bool
    failed_: dict[Hashable, str]
    _dtype = np.float64
    #: Our R functions for this model end in it.
    _kind: ClassVar[str]
    _read: ClassVar[Callable[..., Formula]]

    def fit(self, X: Any, Y: Any = None) -> Self:
        """Fit each species on ``Sites``, or on covariates ``X`` and counts ``Y``.

        A site with records of a species is one presence, and all sites are its background.
        """
        settings = self._settings()
        sites = as_sites(X, Y)
        sites = replace(sites, covariates=covariate_table(sites.covariates))
        # A species without records fails below.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            require_contrast(sites)
        schema = Schema.measure(sites.covariates, SCHEMA_BYTES)
        table, names = _aliased(sites.covariates, schema)
        self._call_r(f"require_{self._kind}")
        fits, failed, counts = {}, {}, sites.counts.tocsc()
        packed = pack_table(table)
        bar = tqdm(sites.species, "Species", disable=not self.progress, delay=1, leave=False)
        for position, species in enumerate(bar):
            present = counts[:, [position]].toarray()[:, 0] > 0
            try:
                if not present.any():
                    raise ValueError("no record")
                rows, p = self._sample(table, present)
                fits[species] = self._call_r(f"fit_{self._kind}", packed, rows + 1.0, p, settings)
            except ValueError as error:
                failed[species] = f"{present.sum()} presences: {' '.join(str(error).split())}"
        _report(failed, len(fits))
        formulas = {
            species: type(self)._read(fit, names.__getitem__, lambda _, code: int(float(code)) - 1)
            for species, fit in fits.items()
        }
        self._adopt(sites, schema, formulas, [fit["object"] for fit in fits.values()], names)
        self.failed_ = failed
        return self

    def score(self, X: Any, Y: Any = None) -> float:
        """Maxent's gain on these sites, averaged over the fitted species with a record in them."""
        check_is_fitted(self)
        sites = as_sites(X, Y)
        kept = np.flatnonzero(~sites.species.isin(list(self.failed_)))
        return super().score(Sites(sites.covariates, sites.counts[:, kept], sites.species[kept]))

    def _settings(self) -> dict[str, Any]:
        """The checked settings, for R."""
        if not re.fullmatch("default|[lqpht]+", str(self.classes)):
            raise ValueError(
                f"Expected classes='default' or letters of 'lqpht', found {self.classes!r}."
            )
        if not (isinstance(self.regmult, int | float | np.number) and 0 < self.regmult < np.inf):
            raise ValueError(f"Expected a regmult above 0, found {self.regmult!r}.")
        return {"classes": self.classes, "regmult": float(self.regmult)}

    def _sample(self, table: pd.DataFrame, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that R is given, and which of them are presences."""
        return np.arange(len(table)), present.astype(float)

    def _call_r(self, function: str, *arguments: Any) -> Any:
        return session.call(function, *arguments)

    def _adopt(
        self,
        sites: Sites,
        schema: Schema,
        formulas: Mapping[Hashable, Formula],
        objects: list[bytearray],
        aliases: dict[str, Hashable] | None,
    ) -> None:
        """``objects`` are R's own, serialised, with ``aliases`` for names unless that is None."""
        self._formulas, self._objects, self._aliases = list(formulas.values()), objects, aliases
        self.failed_ = {}
        species = sites.species[sites.species.get_indexer(list(formulas))]
        counts = sites.counts[:, sites.species.get_indexer(species)]
        reference = Reference.draw(counts)
        columns = {
            name: sites.covariates[name].to_numpy()[reference.sites] for name in schema.layout
        }
        levels = Levels.measure(
            lambda chosen: FormulaLink([self._formulas[i] for i in chosen], schema, True)(columns),
            reference,
            counts,
        )
        # R's own normalisers, so that every scale is R's to the last digits.
        entropy = np.array([formula.entropy for formula in self._formulas])
        levels = replace(levels, log_total=np.zeros(len(species)), entropy=entropy)
        content = hashlib.sha256(repr((formulas, schema.describe()[0])).encode()).hexdigest()
        self._set_fitted(species, schema, levels, content)
        self.fitted_on_ = account_of(sites)

    def _link(self, species: np.ndarray, clamp: bool) -> Link:
        return FormulaLink([self._formulas[i] for i in species], self.schema_, clamp)

    def _positions(self, species: Species) -> np.ndarray:
        if pd.api.types.is_list_like(species):
            species = list(species)  # type: ignore[arg-type]
        asked = species if isinstance(species, list) else [species]
        if failed := [name for name in asked if name in self.failed_]:
            raise ValueError(f"No model of {failed[0]!r} was fitted ({self.failed_[failed[0]]}).")
        return super()._positions(species)

    def _predict(self, data: Any, output: str, species: Species, *options: Any) -> Any:
        predicted = super()._predict(data, output, species, *options)
        if self.failed_ and species is None and isinstance(predicted, np.ndarray):
            warnings.warn(
                f"The array's columns are those of species_, without {list_names(self.failed_)}, "
                "which failed to fit. Predict a DataFrame to get them by name.",
                stacklevel=3,
            )
        return predicted


class Maxnet(RModel):
    """R's maxnet: for each species, what ``maxnet(p, data)`` gives. Fitting needs R; predicting
    does not.

    Parameters
    ----------
    classes
        Feature classes, as letters for linear, quadratic, product, hinge and threshold.
        ``"default"`` chooses them from the number of presences.
    regmult
        The multiplier of the regularisation.
    addsamplestobackground
        Whether the presences count as background too.
    progress
        Whether a fit that takes over a second shows a progress bar.
    """

    _kind, _read = "maxnet", read_maxnet

    def __init__(
        self,
        *,
        classes: str = "default",
        regmult: float = 1.0,
        addsamplestobackground: bool = True,
        progress: bool = True,
    ) -> None:
        self.classes = classes
        self.regmult = regmult
        self.addsamplestobackground = addsamplestobackground
        self.progress = progress

    def _sample(self, table: pd.DataFrame, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, p = super()._sample(table, present)
        if not self.addsamplestobackground:
            return rows, p
        # maxnet adds those that no background row equals, but compares every pair to find them.
        kinds = table.groupby(list(table), observed=True, sort=False).ngroup().to_numpy()
        added = rows[present & ~np.isin(kinds, kinds[~present])]
        return np.append(rows, added), np.append(p, np.zeros(len(added)))


class DismoMaxent(RModel):
    """The Java program maxent.jar: for each species, what ``dismo::maxent(data, p)`` gives.
    Fitting needs R and Java; predicting does not.

    Parameters
    ----------
    classes
        Feature classes, as letters for linear, quadratic, product, hinge and threshold.
        ``"default"`` chooses them from the number of presences.
    regmult
        Maxent's ``betamultiplier``.
    args
        Further settings in Maxent's own words, such as ``["maximumiterations=2000"]``.
    progress
        Whether a fit that takes over a second shows a progress bar.
    """

    _kind, _read = "maxent", read_lambdas

    def __init__(
        self,
        *,
        classes: str = "default",
        regmult: float = 1.0,
        args: Sequence[str] = (),
        progress: bool = True,
    ) -> None:
        self.classes = classes
        self.regmult = regmult
        self.args = args
        self.progress = progress

    def _settings(self) -> dict[str, Any]:
        flags = [
            f"betamultiplier={super()._settings()['regmult']}",
            "pictures=false",
            "plots=false",
        ]
        if self.classes != "default":
            flags += [f"{name}={key in self.classes}".lower() for key, name in FEATURES.items()]
            flags.append("autofeature=false")
        own: Iterable[str] = [self.args] if isinstance(self.args, str) else self.args
        for flag in own:
            if re.match("replicates=(?!1$)|doclamp|prevalence|defaultprev|outputformat", flag):
                raise ValueError(
                    f"Expected settings of one fit in args, found {flag!r}. Use cross_validate "
                    "for replicates, and predict's output= and clamp= for the output."
                )
        return {"args": [*flags, *own]}


def _aliased(covariates: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, dict[str, Hashable]]:
    """The table for R, and the covariate that each of its columns stands for."""
    columns: dict[str, Any] = {}
    names = {}
    # maxent.jar sorts the covariates by name, and where it stops depends on their order.
    ranks = {name: rank for rank, name in enumerate(sorted(schema.covariates, key=str), 1)}
    for name, covariate in schema.covariates.items():
        values, alias = covariates[name].to_numpy(), f"v{ranks[name]:04}"
        if isinstance(covariate, Categorical):
            values = pd.Categorical(covariate.codes(values) + 1)
        else:
            values = as_numbers(name, values).astype(np.float64)
        if (values != values[0]).any():  # a constant tells nothing, and breaks maxnet's hinges
            columns[alias], names[alias] = values, name
    if not names:
        raise ValueError("Expected a covariate that varies between sites, found only constants.")
    return pd.DataFrame(columns), names


def _report(failed: Mapping[Hashable, str], n_fitted: int) -> None:
    if not failed:
        return
    name, reason = next(iter(failed.items()))
    if not n_fitted:
        raise ValueError(f"R could fit no species. For {name!r}, with {reason}")
    warnings.warn(
        f"R could not fit {list_names(failed)}, so the model and its maps leave them out; "
        f"failed_ has the reasons. For {name!r}, with {reason}",
        stacklevel=3,
    )
