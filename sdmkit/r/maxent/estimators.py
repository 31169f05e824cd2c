"""maxnet and maxent.jar as estimators for many species."""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from sdmkit.core.types import Columns, Covariates, Settings
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.inputs import Counts, as_sites, describe_training_sites
from sdmkit.model.normalisers import Normalisers
from sdmkit.model.schema import Categorical, Schema, as_numbers
from sdmkit.r import session
from sdmkit.r.maxent.formulas import Formula, FormulaInputs, read_lambdas, read_maxnet
from sdmkit.r.transfer.tables import covariate_table, pack_table
from sdmkit.r.transfer.values import Plain

FEATURES = {"l": "linear", "q": "quadratic", "p": "product", "h": "hinge", "t": "threshold"}


class RModel(SpeciesModel):
    """A model that R fits to one species at a time.

    R sees the covariates as ``v0001``, ``v0002``... and their categories as 1, 2..., and never
    sees a species' name, because its models paste names into formulas and file names.
    """

    classes: str
    regmult: float
    progress: bool
    prediction_dtype = np.float64
    #: Our R functions for this model end in it.
    kind: ClassVar[str]
    read_formula: ClassVar[Callable[..., Formula]]

    def fit(self, X: Sites | Covariates, Y: Counts | None = None, **options: Any) -> Self:
        """Fit each species on ``Sites``, or on covariates ``X`` and counts ``Y``.

        A site with records of a species is one presence, and all sites are its background.
        """
        sites = as_sites(X, Y)
        return super().fit(replace(sites, covariates=covariate_table(sites.covariates)), **options)

    def fit_sites(self, sites: Sites) -> None:
        settings = self._settings()
        table, self.r_names_ = _aliased(sites.covariates, self.schema_)
        self.call_r(f"require_{self.kind}")
        packed, counts = pack_table(table), sites.counts.tocsc()
        self.formulas_: dict[int, Formula] = {}
        self.r_objects_: list[bytearray] = []
        bar = tqdm(sites.species, "Species", disable=not self.progress, delay=1, leave=False)
        for position, species in enumerate(bar):
            present = counts[:, [position]].toarray()[:, 0] > 0
            try:
                rows, p = self._sample(table, present)
                fit = self.call_r(f"fit_{self.kind}", packed, rows + 1.0, p, settings)
            except ValueError as error:
                self.failed_[species] = f"{present.sum()} presences: {' '.join(str(error).split())}"
                continue
            name_of, code_of = self.r_names_.__getitem__, lambda _, code: int(float(code)) - 1
            self.formulas_[position] = type(self).read_formula(fit, name_of, code_of)
            self.r_objects_.append(fit["object"])

    @classmethod
    def from_formulas(
        cls, sites: Sites, schema: Schema, formulas: list[Formula], objects: list[bytearray]
    ) -> Self:
        model = cls()
        model.schema_, model.fitted_on_ = schema, describe_training_sites(sites)
        model.formulas_, model.fit_positions_ = dict(enumerate(formulas)), np.arange(len(formulas))
        model.r_objects_, model.r_names_ = objects, {}
        model.set_fitted(sites.species, schema, model.measure_normalisers(sites))
        return model

    @property
    def clamps(self) -> bool:
        return True

    def encode(self, columns: Columns, clamp: bool = True) -> FormulaInputs:
        return FormulaInputs.of(columns, self.schema_, clamp)

    def log_intensity(self, inputs: FormulaInputs, species: np.ndarray) -> np.ndarray:
        return inputs.links([self.formulas_[position] for position in species])

    def measure_normalisers(self, sites: Sites) -> Normalisers:
        # R's own figures, so that every scale is R's to the last digits.
        entropy = np.array([formula.entropy for formula in self.formulas_.values()])
        measured = super().measure_normalisers(sites)
        return replace(measured, log_total=np.zeros(len(entropy)), entropy=entropy)

    def fingerprint(self) -> str:
        covariates, _ = self.schema_.describe()
        return hashlib.sha256(repr((self.formulas_, covariates)).encode()).hexdigest()

    def _settings(self) -> Settings:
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

    def call_r(self, function: str, *arguments: Plain) -> Plain:
        return session.call(function, *arguments)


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

    kind, read_formula = "maxnet", read_maxnet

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

    kind, read_formula = "maxent", read_lambdas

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

    def _settings(self) -> Settings:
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
    columns: dict[str, np.ndarray | pd.Categorical] = {}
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
