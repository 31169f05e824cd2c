# The Python side is not on PyPI, where its name may belong to a stranger. So it is only ever
# installed from a place: the one that this R package came from, or one that the user names.

# Evaluated on installing, when the working directory is the package's source.
installed_from <- if (file.exists("../sdmkit/r/bridge.py")) normalizePath("..", "/")

.onLoad <- function(libname, pkgname) {
  if (!is.null(python <- python_beside_r())) {
    reticulate::use_python(python, required = FALSE)
  } else if (!is.null(source <- python_source())) {
    reticulate::py_require(requirement(source), python_version = ">=3.11")
  }
}

# In a conda environment such as that of environment.yml, R lies in PREFIX/lib/R.
python_beside_r <- function() {
  prefix <- dirname(dirname(R.home()))
  pythons <- file.path(prefix, c("bin/python", "python.exe"))
  folders <- file.path(prefix, c("lib/python*", "Lib"), "site-packages", "sdmkit-*.dist-info")
  if (length(Sys.glob(folders)) && any(file.exists(pythons))) pythons[file.exists(pythons)][1]
}

python_source <- function(description = utils::packageDescription("sdmkit")) {
  if (nzchar(Sys.getenv("SDMKIT_SOURCE"))) {
    return(Sys.getenv("SDMKIT_SOURCE"))
  }
  remote <- as.list(description)
  if (identical(remote$RemoteType, "github")) {
    repository <- paste0(remote$RemoteUsername, "/", remote$RemoteRepo)
    paste0("git+https://github.com/", repository, "@", remote$RemoteSha)
  } else if (isTRUE(grepl("git", remote$RemoteType)) && !is.null(remote$RemoteUrl)) {
    paste0("git+", remote$RemoteUrl, "@", remote$RemoteSha)
  } else if (!is.null(installed_from) && dir.exists(installed_from)) {
    installed_from
  }
}

requirement <- function(source) {
  if (!grepl("://", source, fixed = TRUE)) {
    path <- normalizePath(source, "/", mustWork = FALSE)
    source <- paste0("file:///", utils::URLencode(sub("^/", "", path)))
  }
  paste("sdmkit @", source)
}

bridge <- function() {
  tryCatch(reticulate::import("sdmkit.r.bridge"), error = function(error) {
    cause <- strsplit(conditionMessage(error), "\n", fixed = TRUE)[[1]][1]
    stop(errorCondition(
      paste0("Could not start the Python side of sdmkit (", cause, "). Run sdmkit_check()."),
      class = c("sdmkit_setup_error", "sdmkit_error")
    ))
  })
}

# Call a function of sdmkit/r/bridge.py. Its warnings and errors become R's own.
delegate <- function(.function, ..., .output = NULL) {
  arguments <- list(...)
  outcome <- bridge()$call(.function, arguments, .output)
  for (text in outcome$warnings) warning(warningCondition(text, class = "sdmkit_warning"))
  if (!is.null(outcome$error)) {
    stop(errorCondition(outcome$error, python_class = outcome$kind, class = "sdmkit_error"))
  }
  unpack(outcome$value)
}

#' Diagnose the set-up
#'
#' Checks each thing that sdmkit needs, in turn, and says how to mend what is missing.
#'
#' sdmkit runs on the Python package of the same name. It is looked for in the Python that you
#' have chosen, with `RETICULATE_PYTHON` or [reticulate::use_virtualenv()], or else in the conda
#' environment that R itself lies in. Failing those, [reticulate::py_require()] installs it from
#' the clone or git repository that this R package was installed from, or from the path or
#' `git+https://` address in the environment variable `SDMKIT_SOURCE`. It is not on PyPI: never
#' install it by its bare name.
#'
#' @param quiet Whether to print nothing.
#' @return Invisibly, whether sdmkit works. The attribute `"checks"` has the details.
#' @examples
#' if (interactive()) sdmkit_check()
#' @export
sdmkit_check <- function(quiet = FALSE) {
  source <- c(python_source(), "PATH/TO/CLONE")[1]
  install <- sprintf("Run `python -m pip install \"%s\"` with that Python.", source)
  checks <- list(check("Python", python_found(), "Set RETICULATE_PYTHON to Python 3.11 or newer."))
  if (checks[[1]]$ok) checks[[2]] <- check("sdmkit for Python", same_version(), install)
  if (all(vapply(checks, `[[`, TRUE, "ok"))) {
    checks[[3]] <- check("a fit and a map", trial_run(), paste(
      "If a library failed to load, R and Python may hold different copies of it.",
      "The conda environment of environment.yml gives them the same ones."
    ))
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
    cause <- strsplit(conditionMessage(error), "\n", fixed = TRUE)[[1]][1]
    data.frame(what, ok = FALSE, detail = paste(cause, remedy))
  })
}

python_found <- function() {
  python <- reticulate::py_config()
  if (python$version < "3.11") stop("Found Python ", python$version, " at ", python$python, ".")
  paste(python$version, "at", python$python)
}

same_version <- function() {
  reticulate::import("sdmkit.r.bridge")
  version <- reticulate::import("sdmkit")[["__version__"]]
  ours <- utils::packageVersion("sdmkit")
  if (version != as.character(ours)) stop("Expected version ", ours, ", found ", version, ".")
  version
}

trial_run <- function() {
  env <- terra::rast(nrows = 10, ncols = 10, vals = 1:100, crs = "EPSG:4326", names = "warmth")
  env <- terra::writeRaster(env, scratch_file())
  records <- terra::xyFromCell(env, 1:20)
  model <- deepmaxent(records, env, steps = 5, random_state = 0, progress = FALSE)
  paste(terra::ncell(predict(model, env)), "cells")
}

package_found <- function(name) {
  require_package(name)
  as.character(utils::packageVersion(name))
}
