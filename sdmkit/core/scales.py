"""The scales that a result can be on. A labelled result names its scale in ``attrs["scale"]``."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Scale:
    """``label`` goes on a colour bar, and ``meaning`` in a summary. Values lie in the range."""

    label: str
    meaning: str
    lowest: float = -inf
    highest: float = inf
    is_probability: bool = False


_SUITABILITY = "suitability from 0 to 1; it cannot be compared between species"
SCALES = frozendict(
    cloglog=Scale("suitability (cloglog)", _SUITABILITY, 0, 1),
    logistic=Scale("suitability (logistic)", _SUITABILITY, 0, 1),
    raw=Scale(
        "suitability (raw)", "relative intensity, which sums to 1 over the training sites", 0
    ),
    link=Scale("suitability (link)", "the logarithm of relative intensity"),
    probability=Scale(
        "probability of presence",
        "probability of presence, comparable across species",
        lowest=0,
        highest=1,
        is_probability=True,
    ),
    presence=Scale("presence", "1 present, 0 absent, NaN unknown", 0, 1, is_probability=True),
    richness=Scale("richness", "species in each cell", 0),
    similarity=Scale("similarity", "below 0 where conditions are novel", highest=100),
)
SUITABILITY_SCALES = ("cloglog", "logistic", "raw", "link")
#: What a model can give as its ``output``.
OUTPUT_SCALES = (*SUITABILITY_SCALES, "probability")


def scale_of(result: object) -> str | None:
    """The name of a result's scale, or None if it has no label.

    A Dataset may have the label on itself or on its one variable of species, which comes first.
    """
    variables = list(getattr(result, "data_vars", {}).values())
    main = [variable for variable in variables if "species" in variable.dims] or variables
    if len(main) == 1 and "scale" in main[0].attrs:
        return main[0].attrs["scale"]
    return getattr(result, "attrs", {}).get("scale")


def scale_named(name: str | None) -> Scale:
    """The row of ``SCALES``. Any other name gets a row that has no meaning and no limits."""
    if name in SCALES:
        return SCALES[name]
    name = name or ""
    return Scale(name, "", lowest=0 if name.startswith("spread") else -inf)


def is_probability(scale: str | None) -> bool:
    """Whether values on this scale may be read as probabilities. Unlabelled ones may."""
    return scale is None or scale_named(scale).is_probability


def require_probability_scale(result: object, purpose: str) -> None:
    scale = scale_of(result)
    if not is_probability(scale):
        raise ValueError(
            f"Expected probabilities or presence for {purpose}, found the {scale!r} scale, which "
            "cannot be compared between species. Use the model's predict_proba instead of predict."
        )


def require_presence_scale(result: object, purpose: str) -> None:
    scale = scale_of(result)
    if scale not in (None, "presence"):
        raise ValueError(
            f"Expected presence for {purpose}, found the {scale!r} scale. "
            "Binarize it first, for example with MaxExp."
        )
