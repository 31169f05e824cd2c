# Python, R, Java and everything both sides of sdmkit need.
name: sdmkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - r-base=4.5
  - r-maxnet
  - r-dismo
  - r-rjava
  - r-terra
  - r-sf
  - r-reticulate
  - r-testthat
  - rpy2
  - libopenblas
