from .conversion import from_r as from_r
from .conversion import to_r as to_r
from .estimators import DismoMaxent as DismoMaxent
from .estimators import Maxnet as Maxnet
from .export import write_maxent as write_maxent
from .notebook import load_ipython_extension as load_ipython_extension
