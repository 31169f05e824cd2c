from .analysis.metrics import evaluate as evaluate
from .binarize import SSE as SSE
from .binarize import ConformalThreshold as ConformalThreshold
from .binarize import FixedThreshold as FixedThreshold
from .binarize import GlobalThreshold as GlobalThreshold
from .binarize import MaxExp as MaxExp
from .binarize import PrevalenceThreshold as PrevalenceThreshold
from .binarize import SpeciesThreshold as SpeciesThreshold
from .binarize import TopK as TopK
from .binarize import compare_binarizers as compare_binarizers
from .binarize import score_presence as score_presence
from .data import catalog as catalog
from .data.covariates import open_covariates as open_covariates
from .data.extraction import extract as extract
from .data.occurrences import read_occurrences as read_occurrences
from .data.results import open_result as open_result
from .data.sampling import sample_sites as sample_sites
from .data.simulation import simulate as simulate
from .data.sites import Sites as Sites
from .data.surveys import read_surveys as read_surveys
from .data.writing import write as write
from .model.calibration import Calibration as Calibration
from .model.estimator import DeepMaxent as DeepMaxent
from .model.storage import load_model as load_model

__version__: str
