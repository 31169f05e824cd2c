test_that("the check passes here, and names the remedy for a broken set-up", {
  needs()
  expect_output(expect_true(sdmkit_check()), "ok +a fit and a map")
  system2(reticulate::py_exe(), c("-m", "venv", "--without-pip", shQuote(bare <- tempfile())))
  withr::local_envvar(RETICULATE_PYTHON = reticulate::virtualenv_python(bare), PYTHONPATH = NA)
  code <- "sdmkit::sdmkit_check(); try(sdmkit::binarize(0.5), outFile = stdout())"
  printed <- system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code)), stdout = TRUE)
  expect_match(printed, "FAIL sdmkit for Python.*pip install \"", all = FALSE)
  expect_match(printed, "Could not start the Python side.*sdmkit_check", all = FALSE)
})

test_that("the Python side is never asked for by its bare name", {
  withr::local_envvar(SDMKIT_SOURCE = "")
  github <- list(RemoteType = "github", RemoteUsername = "a", RemoteRepo = "b", RemoteSha = "c")
  expect_identical(requirement(python_source(github)), "sdmkit @ git+https://github.com/a/b@c")
  withr::local_envvar(SDMKIT_SOURCE = "/my clone")
  expect_identical(requirement(python_source(github)), "sdmkit @ file:///my%20clone")
  expect_match(requirement("sdmkit"), "^sdmkit @ file:///")
})
