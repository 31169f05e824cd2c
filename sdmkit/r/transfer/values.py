"""The two kinds of value that come from R. Their types are known only when they arrive."""

from typing import Any

#: None, a number, a text, bytes, a NumPy array, or a list or dictionary of these.
type Plain = Any
#: An object that lives in R, as rpy2 holds it.
type RObject = Any
