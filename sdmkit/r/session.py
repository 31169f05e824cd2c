"""The one way into R through rpy2: a lock, our R functions, and plain values in and out."""

import threading
import warnings
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
lazy from rpy2 import rinterface, robjects

from sdmkit.r.transfer.values import Plain, RObject

SCRIPTS = ("transfer.R", "peers.R", "objects.R")
#: R has one thread. Whatever touches an R object holds this.
LOCK = threading.RLock()


def call(function: str, *arguments: Plain | RObject, convert: bool = True) -> Plain | RObject:
    """Call one of our R functions. Its errors and warnings become Python's.

    Arguments go as data, never as code. With ``convert=False`` the result stays an R object.
    """
    with LOCK:
        value, error, missing, messages = _functions()["attempt"](function, _to_r(list(arguments)))
        for message in dict.fromkeys(messages):
            warnings.warn(f"R: {message}", stacklevel=3)
        if len(error):
            raise (ImportError if missing[0] else ValueError)(error[0])
        return _from_r(value) if convert else value


def interface() -> ModuleType:
    """rpy2's low-level interface, which unlike the high one has no rules that differ by thread."""
    try:
        robjects.r  # noqa: B018  (its first use starts R)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        remedy = (
            "Run `pip install rpy2`"
            if isinstance(error, ModuleNotFoundError)
            else "Use an R that is on the PATH, and a Python from the same source as that R"
        )
        raise ImportError(
            f"Could not start R through rpy2: {error}. {remedy}, or build sdmkit's "
            "environment.yml, which has all three."
        ) from error
    return rinterface


@cache
def _functions() -> RObject:
    base = interface().baseenv
    functions = base["new.env"](parent=base)
    for name in SCRIPTS:
        path = Path(__file__).with_name(name)
        # A wheel has them all here. In a checkout, those shared with the R package lie in it.
        path = path if path.exists() else Path(__file__).parents[2] / "r_bridge" / "R" / name
        base["sys.source"](str(path), envir=functions)
    return functions


# These two give the values that channel.py does, so the R code sees the same in both directions.


def _to_r(value: Plain) -> RObject:
    r = interface()
    if value is None:
        return r.NULL
    if isinstance(value, dict):
        items = r.ListSexpVector([_to_r(item) for item in value.values()])
        items.do_slot_assign("names", r.StrSexpVector(list(value)))
        return items
    if isinstance(value, np.ndarray):
        flat = np.ascontiguousarray(value.ravel("F"), np.float64)
        array = r.FloatSexpVector.from_memoryview(flat.data)
        array.do_slot_assign("dim", r.IntSexpVector(value.shape))
        return array
    if isinstance(value, bytearray):
        return r.ByteSexpVector.from_memoryview(memoryview(value))
    if isinstance(value, list):
        return r.ListSexpVector([_to_r(item) for item in value])
    vectors = {str: r.StrSexpVector, bool: r.BoolSexpVector, int | float: r.FloatSexpVector}
    return next((make([value]) for kind, make in vectors.items() if isinstance(value, kind)), value)


def _from_r(value: RObject) -> Plain:
    r = interface()
    if value is r.NULL or value.typeof == r.RTYPES.NILSXP:
        return None
    slots = set(value.list_attrs())
    if isinstance(value, r.ListSexpVector):
        items = [_from_r(item) for item in value]
        return dict(zip(value.names, items, strict=True)) if "names" in slots else items
    if isinstance(value, r.ByteSexpVector):
        return bytearray(np.asarray(value))
    if "dim" in slots:
        return np.array(value) if len(value) else np.empty(tuple(value.do_slot("dim")))
    return value[0] if len(value) == 1 else list(value)
