library(testthat)
library(sdmkit)

test_check("sdmkit")
