"""Make a warning point at the user's own line, however deep in sdmkit it arises."""

import os
from pathlib import Path

#: For ``warnings.warn(..., skip_file_prefixes=OWN_FILES)``.
OWN_FILES = (f"{Path(__file__).parents[1]}{os.sep}",)
