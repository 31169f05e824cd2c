# The Python side is not on PyPI, where its name may belong to a stranger. So it is only ever
# installed from a place: the one that this R package came from, or one that the user names.

# Evaluated on installing, when the working directory is the package's source.
installed_from <- if (file.exists("../sdmkit/r/bridge.py")) normalizePath("..", "/")

needed_python <- "3.15"

.onLoad <- function(libname, pkgname) {
  reg.finalizer(session, function(session) stop_worker(), onexit = TRUE)
  if (!is.null(python <- python_beside_r())) {
    reticulate::use_python(python, required = FALSE)
  } else if (!is.null(source <- python_source())) {
    reticulate::py_require(requirement(source), python_version = paste0(">=", needed_python))
  }
}

.onUnload <- function(libpath) {
  stop_worker()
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

# The path and version of the worker's Python. One that has worked is kept for the session.
find_python <- function() {
  if (!is.null(session$python)) {
    return(session$python)
  }
  chosen <- reticulate::py_discover_config()
  python <- if (is.null(chosen)) {
    provide_python()
  } else {
    list(path = chosen$python, version = as.character(chosen$version))
  }
  if (numeric_version(python$version) < needed_python) {
    fail("Expected Python ", needed_python, ", found ", python$version, " at ", python$path, ".")
  }
  python
}

# py_require() installs only when Python starts inside R. This makes the same kind of environment.
provide_python <- function() {
  source <- python_source()
  if (is.null(source)) {
    fail("Found no Python with sdmkit, and no clone to install it from in SDMKIT_SOURCE.")
  }
  message("Setting up Python for sdmkit. The first time, this takes some minutes.")
  script <- "import sys; print(sys.executable); print(*sys.version_info[:2], sep=chr(46))"
  printed <- suppressWarnings(reticulate::uv_run_tool(
    "python", c("-c", shQuote(script)),
    with = requirement(source), python_version = paste0(">=", needed_python), stdout = TRUE
  ))
  if (length(printed) != 2) fail("Could not install sdmkit from ", source, ": see the lines above.")
  list(path = printed[1], version = printed[2])
}
