"""Match, choose and list the names of species and covariates."""

from collections.abc import Hashable, Iterable
from typing import cast

import numpy as np
import pandas as pd

from sdmkit.core.types import Names


def require_names(wanted: Iterable[Hashable], found: Iterable[Hashable], kind: str) -> None:
    """Raise unless each wanted name is found exactly once."""
    times = pd.Series(list(found), dtype=object).value_counts().to_dict()
    wanted = list(wanted)
    missing = [name for name in wanted if name not in times]
    if missing:
        raise ValueError(
            f"Missing {kind}: {list_names(missing)}. Found: {list_names(times)}. "
            "They are matched by name, so rename any that are called something else."
        )
    repeated = [name for name in wanted if times[name] > 1]
    if repeated:
        raise ValueError(f"Repeated {kind}: {list_names(repeated)}. Keep one of each.")


def list_names(names: Iterable[Hashable], most: int = 12) -> str:
    """Names for a one-line message."""
    texts = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def choose_names(chosen: Names, known: Iterable[Hashable], kind: str) -> pd.Index:
    """A name, several, or None for all that are ``known``."""
    if chosen is None:
        return pd.Index(list(known))
    names = list(dict.fromkeys(as_list(chosen)))
    if not names:
        raise ValueError(f"Expected at least one name of {kind}, found none.")
    require_names(names, known, kind)
    return pd.Index(names)


def as_list(names: Names) -> list[Hashable]:
    """One name or several, as a list."""
    if isinstance(names, Iterable) and pd.api.types.is_list_like(names):
        return list(names)
    return [cast(Hashable, names)]
