# R's arguments in the form that sdmkit/r/bridge.py takes, and its results in the caller's form.

option <- function(x) {
  if (is.function(x)) stop("Expected a setting's name or value, found a function.", call. = FALSE)
  if (is.factor(x)) x <- as.character(x)
  if (!is.vector(x)) {
    return(if (is.matrix(x)) pack(as_points(x)) else pack(x))
  }
  if (is.list(x) || !is.null(names(x))) {
    return(lapply(x, option))
  }
  if (is.character(x)) {
    return(unlist(texts(x)))
  }
  # R writes 5 for what Python wants as an integer.
  if (is.double(x) && isTRUE(all(x == round(x) & abs(x) < 2^31))) as.integer(x) else x
}

named_options <- function(...) {
  options <- Filter(Negate(is.null), list(...))
  if (length(options) && (is.null(names(options)) || !all(nzchar(names(options))))) {
    stop("Expected further arguments by name, such as background = points.", call. = FALSE)
  }
  lapply(options, option)
}

# As in dismo, two bare columns are x and y.
as_points <- function(x) {
  if (is.matrix(x) && ncol(x) == 2 && is.null(colnames(x))) colnames(x) <- c("x", "y")
  x
}

# Numbers by species. Without names they stay a bare array, matched by position as in Python.
pack_values <- function(x) {
  bare <- (is.numeric(x) || is.logical(x)) && is.null(colnames(x))
  if (bare) matrix(as.double(x), NROW(x)) else option(x)
}

# read.csv() and data.frame() make "Quercus.robur" of "Quercus robur". This gives the `wanted`
# names that were lost in that way, named by what was `found` in their place.
respelled <- function(wanted, found) {
  lost <- setdiff(wanted, found)
  spare <- setdiff(found, wanted)
  keys <- list(make.names(lost), make.names(spare))
  unclear <- unlist(lapply(keys, function(key) key[duplicated(key)]))
  at <- match(keys[[1]], keys[[2]], incomparables = unclear)
  if (!all(is.na(at))) stats::setNames(lost, spare[at])[!is.na(at)]
}

# Surveys, with their columns spelled as the `species` are.
pack_surveys <- function(observed, species) {
  renamed <- respelled(species, labels_of(observed))
  at <- match(names(renamed), labels_of(observed))
  if (length(at)) {
    if (is.matrix(observed)) colnames(observed)[at] <- renamed else names(observed)[at] <- renamed
  }
  pack_values(observed)
}

labels_of <- function(x) {
  if (is.matrix(x)) colnames(x) else if (!is.atomic(x)) names(x)
}

site_request <- function(p, data, ..., random_state, progress) {
  options <- list(...)
  # dismo::maxent takes the covariates first, as x, and has its own names for some options.
  if (is.null(data) && !is.null(dim(options[["x"]]))) {
    data <- options[["x"]]
    options[["x"]] <- NULL
  }
  ours <- c(a = "background", nbg = "n_background", factors = "categorical")[names(options)]
  if (!all(is.na(ours))) names(options)[!is.na(ours)] <- ours[!is.na(ours)]
  is_indicator <- is.null(dim(data)) && (is.numeric(data) || is.logical(data))
  if (is_raster(p) || is_indicator) {
    covariates <- p
    p <- data
    data <- covariates
    if (is.null(dim(data))) stop("Expected the covariates as a data frame.", call. = FALSE)
  }
  list(
    p = if (is.data.frame(data) || is.matrix(data)) pack_values(p) else option(p),
    data = option(data),
    options = do.call(named_options, options, quote = TRUE),
    random_state = option(if (is.null(random_state)) sample.int(1e9, 1) else random_state),
    progress = progress
  )
}

# Where a result goes if it is a raster: to a file if its input lies in one.
raster_output <- function(input, filename, overwrite, progress) {
  if (!is_raster(input) && !is.character(input)) {
    if (nzchar(filename)) stop("Expected a raster to write to filename.", call. = FALSE)
    return(NULL)
  }
  if (nzchar(filename) && !grepl("[.](tiff?|nc|zarr)$", filename, ignore.case = TRUE)) {
    stop(
      "Expected a filename in .tif, .nc or .zarr, found ", filename,
      ". For other formats, pass the result to terra::writeRaster().",
      call. = FALSE
    )
  }
  on_disk <- nzchar(filename) || is.character(input) || !all(terra::inMemory(input))
  path <- option(if (nzchar(filename)) filename else scratch_file())
  list(path = path, on_disk = on_disk, overwrite = overwrite, progress = progress)
}

# A result by species, as the same kind of table as `input`.
in_form_of <- function(result, input) {
  if (is_raster(result) || is.data.frame(input)) {
    return(result)
  }
  values <- as.matrix(result)
  storage.mode(values) <- "double"
  values[is.na(values)] <- NA
  if (is.null(dim(input))) {
    return(stats::setNames(as.vector(values), names(input)))
  }
  rownames(values) <- rownames(input)
  structure(values, scale = attr(result, "scale"))
}

refuse_dots <- function(...) {
  if (...length()) stop("Unknown arguments: ", toString(...names()), ".", call. = FALSE)
}
