# Python, R, Java and everything both sides of sdmkit need. `make test` builds it.
name: sdmkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # What pyproject.toml depends on. From conda-forge, rasterio and terra share one GDAL;
  # two copies in one process, as pip would bring, can crash it.
  - affine>=2.4
  - aiohttp
  - charset-normalizer>=3.3
  - click>=8.2
  - dask-core>=2025.4
  - distributed>=2025.4
  - filelock>=3.15
  - fsspec
  - geopandas-base>=1.0
  - jinja2>=3.1
  - joblib>=1.4
  - lazy-loader>=0.4
  - matplotlib-base>=3.9
  - libgdal-netcdf
  - netcdf4>=1.7
  # Arrow's orc before 2.3 exports a copy of zlib 1.3.1. Mixed with another version, it crashes
  # GDAL's deflate, and r-sf does not admit a newer orc.
  - libzlib=1.3.1
  - numba>=0.61
  - numcodecs>=0.14
  - numpy>=2.0
  - odc-geo>=0.4.10
  - openpyxl>=3.1
  - pandas>=2.2
  - pooch>=1.8
  - psutil>=6
  - pyarrow>=17
  - pyogrio
  - pyproj>=3.7
  - pytorch-cpu>=2.10
  - pyyaml>=6
  - rasterio>=1.4
  - rdata>=1.0
  - requests
  - rioxarray>=0.18
  - safetensors>=0.5
  - scikit-learn>=1.6
  - scipy>=1.14
  - shapely>=2.0
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - xarray>=2025.1
  - xlrd>=2.0
  - zarr>=3.1
  # Notebooks
  - ipywidgets
  - jupyterlab
  - nbclient
  # R, in both directions. dismo ships maxent.jar, and rJava brings Java.
  - r-base=4.5
  - r-dismo
  - r-maxnet
  - r-reticulate
  - r-rjava
  - r-sf
  - r-terra
  - rpy2
  # rpy2's compiled interface links against it, and falls back to a slower one without it.
  - libopenblas
  # Tests and checks
  - hatchling>=1.27
  - hypothesis
  - mypy
  - pytest
  - python-build
  - ruff
  - types-pyyaml
  - pandoc
  - r-knitr
  - r-lintr
  - r-rmarkdown
  - r-roxygen2
  - r-testthat
