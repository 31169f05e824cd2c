# The worker's environment variables: R's, less those that lead to R's own libraries and their data.

r_only_variables <- c(
  "GDAL_DATA", "GDAL_DRIVER_PATH", "GEOTIFF_CSV", "PROJ_DATA", "PROJ_LIB",
  "LD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"
)

worker_variables <- function() {
  variables <- unclass(Sys.getenv())
  # Windows lists its drives' folders as variables with names such as "=C:".
  variables <- variables[!names(variables) %in% r_only_variables & grepl("^[^=]", names(variables))]
  # A cluster's Python, or its GPU driver, may need the folders that the user has added.
  own_folders <- setdiff(split_folders(Sys.getenv("LD_LIBRARY_PATH")), r_library_folders())
  if (length(own_folders)) variables["LD_LIBRARY_PATH"] <- paste(own_folders, collapse = ":")
  # R clears this folder when it ends, with whatever a killed worker has left there.
  variables["TMPDIR"] <- tempdir()
  # Progress bars then keep to characters that R can show.
  if (!l10n_info()[["UTF-8"]]) variables["PYTHONIOENCODING"] <- "ascii"
  variables
}

# R's start-up script adds the folders of its file ldpaths to the user's. Windows has neither.
r_library_folders <- function() {
  if (is.null(session$library_folders)) {
    script <- file.path(R.home("etc"), "ldpaths")
    added <- if (file.exists(script)) {
      listing <- "LD_LIBRARY_PATH=; . \"$0\"; printf %s \"$LD_LIBRARY_PATH\""
      processx::run("/bin/sh", c("-c", listing, script), error_on_status = FALSE)$stdout
    }
    session$library_folders <- c(R.home("lib"), dirname(R.home()), split_folders(added))
  }
  session$library_folders
}

split_folders <- function(path) {
  folders <- unlist(strsplit(as.character(path), ":", fixed = TRUE))
  sub("(.)/+$", "\\1", folders[nzchar(folders)])
}
