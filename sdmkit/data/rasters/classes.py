"""Whether a layer holds classes, judged by what its file lists and by the values in its cells."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sdmkit.core.legends import parse_legend
from sdmkit.core.missing import Coding

#: Any map of classes may have this many codes, and few have more than `MANY_CODES`.
FEW_CODES, MANY_CODES = 20, 64

type Evidence = Literal["flags", "names", "numbered names", "a thematic type", "colours", "counts"]


@dataclass(frozen=True)
class ClassList:
    """What a file has that may describe classes. Files of quantities have such things too."""

    evidence: Evidence
    #: None if the file does not say which codes it means.
    codes: tuple[float, ...] | None = None
    legend: str | None = None

    def holds_classes(self, found: np.ndarray) -> bool | None:
        """Whether the sorted, distinct values ``found`` are classes. None if they may be."""
        listed = found.size if self.codes is None else int(np.isin(found, self.codes).sum())
        unlisted = found.size - listed
        if self.evidence == "names" and listed and found.size <= FEW_CODES:
            return True if unlisted <= max(listed, 2) else None
        if unlisted > 2 * listed:
            return False
        by_spacing = self._by_spacing(found)
        # A list of classes often leaves out a code for the background.
        return None if by_spacing and 3 * unlisted > listed else by_spacing

    def _by_spacing(self, found: np.ndarray) -> bool | None:
        """A quantity takes one whole number after another, and codes often leave gaps."""
        if self.evidence in ("flags", "names"):
            return True
        has_gaps = 5 * (np.diff(found) > 1).sum() > 2 * (found.size - 1)
        if self.evidence == "counts":  # ArcGIS counts the cells of any whole numbers
            if not 2 < found.size <= FEW_CODES:
                return False
            return True if has_gaps else None
        if self.evidence == "colours" and found.size > MANY_CODES:
            return False
        return True if has_gaps or found.size <= FEW_CODES else None

    def in_quantity(self, coding: Coding) -> Coding:
        """In a quantity, flags such as "cloud" and codes that are called nodata are missing."""
        if self.evidence == "flags":
            return replace(coding, nodata=(*coding.nodata, *(self.codes or ())))
        return replace(coding, nodata=coding.with_legend(parse_legend(self.legend)).nodata)
