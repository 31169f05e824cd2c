"""Match, choose and list the names of species and covariates."""

import ast
import re
from collections.abc import Callable, Hashable, Iterable
from typing import cast

import numpy as np
import pandas as pd

from sdmkit.core.types import Names

#: As in bio01, wc2.1_10m_bio_1 and CHELSA_bio1_1981, or the bands of WorldClim's future files.
_BIOCLIM = re.compile(r"(?i)bio(?:clim)?[_ .]?(\d\d?)(?!\d)|^wc2(?:\.1_.*bioc.*)?_(\d\d?)$")
_MAPPING = re.compile(r"\b(nodata|rename)=(\{(?:'[^'\\]*': (?:'[^'\\]*'|None|-?[\d.]+)(?:, )?)+\})")


def require_names(wanted: Iterable[Hashable], found: Iterable[Hashable], kind: str) -> None:
    """Raise unless each wanted name is found exactly once."""
    times = pd.Series(list(found), dtype=object).value_counts().to_dict()
    wanted = list(wanted)
    missing = [name for name in wanted if name not in times]
    if missing:
        remedy = "so rename any that are called something else."
        if same := _same_bioclim(missing, [name for name in times if name not in wanted]):
            remedy = f"and these have the same bioclimatic numbers: pass rename={same!r}."
        raise ValueError(
            f"Missing {kind}: {list_names(missing)}. Found: {list_names(times)}. "
            f"They are matched by name, {remedy}"
        )
    repeated = [name for name in wanted if times[name] > 1]
    if repeated:
        raise ValueError(f"Repeated {kind}: {list_names(repeated)}. Keep one of each.")


def _same_bioclim(wanted: list[Hashable], found: list[Hashable]) -> dict[Hashable, Hashable]:
    """From found names to wanted ones, where just one of each has a bioclimatic number."""
    numbers: dict[int, tuple[list[Hashable], list[Hashable]]] = {}
    for side, names in enumerate((found, wanted)):
        for name in names:
            if match := _BIOCLIM.search(str(name)):
                numbers.setdefault(int(match[1] or match[2]), ([], []))[side].append(name)
    return {old[0]: new[0] for old, new in numbers.values() if len(old) == len(new) == 1}


def reword_mappings(message: str, spell: Callable[[str, dict], str]) -> str:
    """A message with each ``nodata={...}`` and ``rename={...}`` as R or a shell would write it."""
    return _MAPPING.sub(lambda match: spell(match[1], ast.literal_eval(match[2])), message)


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
