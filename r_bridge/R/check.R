#' Diagnose the set-up
#'
#' Checks each thing that sdmkit needs, in turn, and says how to mend what is missing.
#'
#' sdmkit runs the Python package of the same name in a separate process, on Python 3.15 or newer.
#' It is looked for in the Python that you have chosen, with `RETICULATE_PYTHON` or
#' [reticulate::use_virtualenv()], or else in the conda environment that R itself lies in. Failing
#' those, reticulate installs it from the path or `git+https://` address in the environment
#' variable `SDMKIT_SOURCE`, or from the clone or git repository that this R package was installed
#' from. It is not on PyPI: never install it by its bare name.
#'
#' Python needs no shared library. If yours has none, give `use_virtualenv()` `required = FALSE`.
#'
#' @param quiet Whether to print nothing.
#' @return Invisibly, whether sdmkit works. The attribute `"checks"` has the details.
#' @examples
#' if (interactive()) sdmkit_check()
#' @export
sdmkit_check <- function(quiet = FALSE) {
  python <- NULL
  checks <- list(check("Python", describe_python(python <- find_python()), python_remedy()))
  if (checks[[1]]$ok) {
    checks[[2]] <- check("sdmkit for Python", started_version(python), install_remedy(python))
  }
  checks <- c(checks, list(check("terra", working_terra(), terra_remedy())))
  if (all(vapply(checks, `[[`, TRUE, "ok"))) {
    checks <- c(checks, list(check("a fit and a map", trial_run(), trial_remedy(python))))
  }
  works <- all(vapply(checks, `[[`, TRUE, "ok"))
  for (name in c("sf", "maxnet", "dismo", "rJava")) {
    checks <- c(checks, list(check(paste(name, "(optional)"), package_found(name), "")))
  }
  checks <- do.call(rbind, checks)
  verdicts <- ifelse(checks$ok, "ok  ", "FAIL")
  if (!quiet) writeLines(paste(verdicts, format(checks$what), checks$detail))
  invisible(structure(works, checks = checks))
}

check <- function(what, detail, remedy) {
  tryCatch(data.frame(what, ok = TRUE, detail = force(detail)), error = function(error) {
    cause <- sub("([^.])$", "\\1.", trimws(gsub("\\s+", " ", conditionMessage(error))))
    data.frame(what, ok = FALSE, detail = paste(cause, remedy))
  })
}

describe_python <- function(python) {
  paste(python$version, "at", python$path)
}

python_remedy <- function() {
  sprintf("Set RETICULATE_PYTHON to the path of a Python %s or newer.", needed_python)
}

install_remedy <- function(python) {
  source <- c(python_source(), "PATH/TO/CLONE")[1]
  sprintf("Run `\"%s\" -m pip install \"%s\"` in a terminal.", python$path, source)
}

trial_remedy <- function(python) {
  paste("If the error names a Python library, it is missing or too old.", install_remedy(python))
}

started_version <- function(python) {
  if (has_worker()) own_worker() else start_worker(python)
  as.character(utils::packageVersion("sdmkit"))
}

terra_remedy <- function() {
  if (is.na(iconv(tempdir(), "", "UTF-8"))) {
    return("Start R in a UTF-8 locale, or set TMPDIR to a folder whose path is plain ASCII.")
  }
  "If R is in a conda environment, activate that first. Otherwise reinstall terra."
}

working_terra <- function() {
  version <- package_found("terra")
  trial_raster()
  version
}

trial_raster <- function() {
  env <- terra::rast(nrows = 10, ncols = 10, vals = 1:100, crs = "EPSG:4326", names = "warmth")
  terra::writeRaster(env, scratch_file())
}

trial_run <- function() {
  env <- trial_raster()
  records <- terra::xyFromCell(env, 1:20)
  model <- deepmaxent(records, env, steps = 5, random_state = 0, progress = FALSE)
  paste(terra::ncell(predict(model, env)), "cells")
}

package_found <- function(name) {
  require_package(name)
  as.character(utils::packageVersion(name))
}
