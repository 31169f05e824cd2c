# R, Java and Python. The Python libraries come from pip, with the versions in constraints.txt.
name: sdmkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # rpy2 needs this Python: one from elsewhere loads a C++ library that is too old for this R.
  - python=3.15
  - pip
  # dismo ships maxent.jar, and rJava brings Java. These packages have no build for R 4.6.
  - r-base=4.5
  - r-dismo
  - r-maxnet
  - r-processx
  - r-reticulate
  - r-rjava
  - r-secretbase
  - r-sf
  - r-terra
  # terra reads NetCDF through it.
  - libgdal-netcdf
  # pip compiles rpy2 against it. Without it, rpy2 prints an error and uses a slower interface.
  - liblzma-devel
  # Tests and checks
  - pandoc
  - r-knitr
  - r-lintr
  - r-rmarkdown
  - r-roxygen2
  - r-testthat
