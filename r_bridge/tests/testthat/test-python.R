check_and_call <- quote({
  sdmkit_check()
  tryCatch(binarize(0.5), sdmkit_setup_error = function(error) cat(conditionMessage(error)))
})

test_that("the check passes here, and names the remedy for a Python without sdmkit", {
  needs()
  expect_output(expect_true(sdmkit_check()), "ok +a fit and a map")
  processx::run(find_python()$path, c("-m", "venv", "--without-pip", bare <- tempfile()))
  variables <- c(RETICULATE_PYTHON = reticulate::virtualenv_python(bare), PYTHONPATH = "")
  printed <- printed_by(start_r(check_and_call, variables = variables))
  remedy <- paste0("No module named 'sdmkit'.*", basename(bare), ".* -m pip install \"")
  expect_match(printed, paste0("FAIL sdmkit for Python.*", remedy), all = FALSE)
  expect_match(printed, "Could not start the Python side.*No module.*sdmkit_check", all = FALSE)
})

test_that("the check names a Python that is missing, and a Python side of another version", {
  needs()
  printed <- printed_by(start_r(check_and_call, variables = c(RETICULATE_PYTHON = tempfile())))
  expect_match(printed, "FAIL Python.*does not exist.*RETICULATE_PYTHON.*3.15", all = FALSE)

  dir.create(folder <- tempfile())
  writeLines("import sdmkit; sdmkit.__version__ = '9.9'", file.path(folder, "sitecustomize.py"))
  printed <- printed_by(start_r(check_and_call, variables = c(PYTHONPATH = folder)))
  expect_match(printed, "FAIL sdmkit for Python.*found 9.9.*pip install", all = FALSE)
})

test_that("the check names a file that is no program, and a folder that the locale can't spell", {
  needs("terra")
  skip_on_os(c("windows", "mac"))
  file.create(text_file <- tempfile())
  dir.create(folder <- tempfile(rawToChar(charToRaw("donn\u00e9es"))))
  variables <- c(RETICULATE_PYTHON = text_file, LC_ALL = "C", TMPDIR = folder)
  printed <- printed_by(start_r(quote(sdmkit_check()), variables = variables))
  expect_match(printed, "FAIL Python.*is not a program. Set RETICULATE_PYTHON", all = FALSE)
  expect_match(printed, "FAIL terra.*UTF-8 locale.*TMPDIR", all = FALSE)
})

test_that("a package that is there but fails to load is not called missing", {
  expect_error(require_package("nosuchpackage"), "install.packages..nosuchpackage")
  dir.create(file.path(source <- tempfile(), "R"), recursive = TRUE)
  writeLines(c("Package: broken", "Version: 1.0"), file.path(source, "DESCRIPTION"))
  file.create(file.path(source, "NAMESPACE"))
  writeLines(".onLoad <- function(...) stop('old libstdc++')", file.path(source, "R", "load.R"))
  withr::local_temp_libpaths()
  utils::install.packages(
    source,
    repos = NULL, type = "source", INSTALL_opts = "--no-test-load", quiet = TRUE
  )
  expect_error(require_package("broken"), "old libstdc", class = "sdmkit_missing_package")
})

test_that("the Python side is never asked for by its bare name", {
  withr::local_envvar(SDMKIT_SOURCE = "")
  github <- list(RemoteType = "github", RemoteUsername = "a", RemoteRepo = "b", RemoteSha = "c")
  expect_identical(requirement(python_source(github)), "sdmkit @ git+https://github.com/a/b@c")
  withr::local_envvar(SDMKIT_SOURCE = "/my clone")
  expect_identical(requirement(python_source(github)), "sdmkit @ file:///my%20clone")
  expect_match(requirement("sdmkit"), "^sdmkit @ file:///")
})
