"""HTML from templates, in which every value is escaped."""

from functools import cache

import jinja2
import pandas as pd


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def cell(value: object) -> str:
    """A table's value for reading: three decimals, or none from 1,000 up."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.3f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sdmkit.view"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = cell
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment
