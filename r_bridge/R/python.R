# The Python side is not on PyPI, where its name may belong to a stranger. So it is only ever
# installed from a place: the one that this R package came from, or one that the user names.

# Evaluated on installing, when the working directory is the package's source.
installed_from <- if (file.exists("../sdmkit/r/bridge.py")) normalizePath("..", "/")

needed_python <- "3.15"

.onLoad <- function(libname, pkgname) {
  load_processx()
  if (!is.null(python <- python_beside_r())) {
    reticulate::use_python(python, required = FALSE)
  } else if (!is.null(source <- python_source())) {
    reticulate::py_require(requirement(source), python_version = paste0(">=", needed_python))
  }
}

.onUnload <- function(libpath) {
  stop_worker()
}

# Without this variable, which processx reads as it loads, the parallel package never learns that
# its forks have ended. They stay as zombies, and R ends late and with an error message.
load_processx <- function() {
  if (!nzchar(Sys.getenv("PROCESSX_NOTIFY_OLD_SIGCHLD"))) {
    Sys.setenv(PROCESSX_NOTIFY_OLD_SIGCHLD = "true")
    on.exit(Sys.unsetenv("PROCESSX_NOTIFY_OLD_SIGCHLD"))
  }
  loadNamespace("processx")
}

# In a conda environment such as that of environment.yml, R lies in PREFIX/lib/R.
python_beside_r <- function() {
  prefix <- dirname(dirname(R.home()))
  folders <- file.path(prefix, c("lib/python*", "Lib"), "site-packages", "sdmkit-*.dist-info")
  if (length(Sys.glob(folders))) python_at(prefix)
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
  path <- named_python()
  if (is.null(path)) path <- c(discovered_python(), python_beside_r())[1]
  if (is.null(path)) path <- provide_python()
  script <- "import sys; print('%d.%d' % sys.version_info[:2])"
  ran <- processx::run(path, c("-c", script), error_on_status = FALSE, env = worker_variables())
  version <- c(utils::tail(strsplit(ran$stdout, "[\r\n]+")[[1]], 1), "")[1]
  if (!grepl("^\\d+[.]\\d+$", version)) fail("Could not run ", path, " as Python. ", ran$stderr)
  if (numeric_version(version) < needed_python) {
    fail("Expected Python ", needed_python, ", found ", version, " at ", path, ".")
  }
  # A virtual environment's Python is a link that must not be followed.
  list(path = file.path(normalizePath(dirname(path), "/"), basename(path)), version = version)
}

# reticulate passes over a Python that it can't examine, such as conda's without conda on the PATH.
named_python <- function() {
  named <- Sys.getenv("RETICULATE_PYTHON")
  if (named == "managed") {
    provide_python()
  } else if (nzchar(named)) {
    path <- python_at(named)
    if (is.null(path) || !utils::file_test("-x", path)) {
      fail("The Python in RETICULATE_PYTHON, ", named, ", does not exist or is not a program.")
    }
    path
  }
}

# The file at `path`, or the Python in that folder.
python_at <- function(path) {
  inside <- file.path(path, c("bin/python", "python", "python.exe", "Scripts/python.exe"))
  Find(function(file) utils::file_test("-f", file), path.expand(c(path, inside)))
}

discovered_python <- function() {
  if (!is.null(python_beside_r())) {
    # That Python works even if reticulate prints an error about it.
    old <- options(try.outFile = nullfile())
    on.exit(options(old))
  }
  reticulate::py_discover_config()$python
}

# py_require() installs only when Python starts inside R. This makes the same kind of environment.
provide_python <- function() {
  source <- python_source()
  if (is.null(source)) {
    fail("Found no Python with sdmkit, and no clone to install it from in SDMKIT_SOURCE.")
  }
  message("Setting up Python for sdmkit. The first time, this takes some minutes.")
  path <- suppressWarnings(reticulate::uv_run_tool(
    "python", c("-c", shQuote("import sys; print(sys.executable)")),
    with = requirement(source), python_version = paste0(">=", needed_python), stdout = TRUE
  ))
  if (length(path) != 1) fail("Could not install sdmkit from ", source, ": see the lines above.")
  path
}
