#' Fit DeepMaxent
#'
#' One neural Maxent model for any number of species, from presence records alone.
#'
#' The data come in one of four forms:
#' * `deepmaxent(records, env)`: points and a raster, in either order.
#' * `deepmaxent(p, data)`, as for maxnet: 1 for a presence and 0 for background, and a data frame
#'   of covariates. For several species, `p` is a matrix with a named column for each. Rows with a
#'   missing covariate are left out and counted. The column `ID` of `terra::extract()` is ignored.
#' * `deepmaxent(records)`: records that carry their covariates, such as a samples-with-data file,
#'   with `background =` a table of the same kind.
#' * `deepmaxent(sites)`, with the result of [sample_sites()].
#'
#' Factor columns and factor layers are categorical. A model holds no pointer, so it can be kept
#' with [base::saveRDS()] and sent to parallel workers.
#'
#' @param p Records: a data frame, matrix, `sf` or `SpatVector` of points, or the path of a file,
#'   such as a GBIF download. Or a vector of 1 and 0.
#' @param data Covariates: a `SpatRaster`, a `RasterStack` or paths; or a data frame.
#' @param ... Options, by name, as in the Python package.
#'   * To read the records: `species`, `x`, `y` and `presence` name columns that are not
#'     recognised; `name` names a lone species; `crs`, `years` and `max_uncertainty`.
#'   * `categorical`: covariates that hold class codes and are not factors.
#'   * `nodata`: stored values that mean missing, as `c(layer = 255)`, or `NA` if all are real.
#'   * `background`: `"auto"`, `"target-group"`, `"random"`, points, or a raster of sampling effort;
#'     and `n_background`.
#'   * `x` (the covariates), `a`, `nbg` and `factors` mean what they do in `dismo::maxent()`.
#'   * Settings of the model, such as `steps`, `width`, `n_members` and `device`. The defaults
#'     follow from the size of the data.
#' @param random_state A seed. By default it is drawn from R's generator, so [set.seed()] works.
#' @param progress Whether long steps show a progress bar.
#' @return A `deepmaxent` object. Its `species`, `records`, `covariates` and `history` describe the
#'   fit, and `dropped` counts every record left out, by species and reason.
#' @seealso [predict.deepmaxent()], [binarize()], [compare_models()]
#' @examplesIf sdmkit_check(quiet = TRUE)
#' elevation <- terra::rast(system.file("ex/elev.tif", package = "terra"))
#' set.seed(1)
#' records <- terra::spatSample(elevation^6, 60, "weights", xy = TRUE)[c("x", "y")]
#' model <- deepmaxent(records, elevation, steps = 50)
#' summary(model)
#' terra::plot(predict(model, elevation))
#' @export
deepmaxent <- function(p, data = NULL, ..., random_state = NULL, progress = interactive()) {
  request <- site_request(p, data, ..., random_state = random_state, progress = progress)
  model <- delegate("fit", request = request)
  if (nrow(model$dropped)) {
    message(sum(model$dropped$records), " records were left out. See model$dropped for why.")
  }
  model
}

#' Records and background, with their covariates
#'
#' The table that a model is fitted on. Make it once to fit several models on the same sites.
#'
#' @inheritParams deepmaxent
#' @param ... Options for the records and the background, as for [deepmaxent()].
#' @return An `sdm_sites` list: `covariates` and `coords`, a row per site; `counts`, a row per site
#'   and species with records; and `dropped`.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' elevation <- terra::rast(system.file("ex/elev.tif", package = "terra"))
#' records <- data.frame(lon = c(6, 6.1, 7), lat = c(49.8, 49.7, 49.7))
#' sample_sites(records, elevation, background = "random", n_background = 100)
#' @export
sample_sites <- function(p, data = NULL, ..., random_state = NULL, progress = interactive()) {
  request <- site_request(p, data, ..., random_state = random_state, progress = progress)
  delegate("sample_sites", request = request)
}

#' @export
print.sdm_sites <- function(x, ...) {
  writeLines(delegate("describe_sites", sites = pack(x)))
  invisible(x)
}

#' Predict from DeepMaxent
#'
#' A raster in a file is read and written in chunks, so it may be larger than memory.
#' `terra::predict(env, model)` works too, but is slower: it passes every cell through R.
#'
#' @param object A model from [deepmaxent()].
#' @param newdata Covariates, matched by name: a data frame, a raster, or paths of rasters.
#' @param type Suitability on one of maxnet's scales, of which `"exponential"` (or `"raw"`) sums to
#'   1 over the training sites. Or the `"probability"` of presence, which alone compares across
#'   species: see [calibrate()]. Unlike maxnet's, the default is `"cloglog"`.
#' @param ... Must be empty.
#' @param species The species to predict; by default all.
#' @param ext The part of a raster to predict: an extent, in the raster's coordinates.
#' @param clamp Whether to hold covariates within their training range.
#' @param rename New names for covariates, as `c(name_in_newdata = "name_in_model")`.
#' @param nodata Stored values that mean missing, as `c(layer = 255)`, or `NA` if all are real.
#' @param check_units Whether to stop if a covariate seems to be in other units than at training.
#' @param filename,overwrite A `.tif`, `.nc` or `.zarr` for a raster, and whether to replace it.
#' @param memory A budget for a raster's chunks, such as `"2GB"`.
#' @inheritParams deepmaxent
#' @return For a raster, a `SpatRaster` with a layer per species, in a file if `newdata` is. For a
#'   table, a matrix with a column per species, or a vector for one species, as
#'   `dismo::evaluate()` needs. A site with a missing covariate is `NA`.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' data <- data.frame(warmth = 1:100)
#' model <- deepmaxent(cbind(olive = data$warmth > 70, birch = data$warmth < 40), data, steps = 50)
#' predict(model, data.frame(warmth = c(10, 90, NA)))
#' @importFrom stats predict
#' @export
predict.deepmaxent <- function(
    object, newdata, type = c("cloglog", "logistic", "exponential", "raw", "link", "probability"),
    ..., species = NULL, ext = NULL, clamp = TRUE, rename = NULL, nodata = NULL, check_units = TRUE,
    filename = "", overwrite = FALSE, memory = NULL, progress = interactive()) {
  refuse_dots(...)
  if (is_raster(newdata)) newdata <- as_spat_raster(newdata)
  if (!is.null(ext)) newdata <- terra::crop(newdata, terra::ext(ext))
  predicted <- delegate(
    "predict",
    model = pack(object), data = pack_values(newdata), output = as_scale(match.arg(type)),
    species = if (!is.null(species)) texts(species), clamp = clamp,
    rename = covariate_names(object, newdata, rename), nodata = option(nodata),
    check_units = check_units, memory = option(memory),
    .output = raster_output(newdata, filename, overwrite, progress)
  )
  if (is_raster(predicted)) {
    return(predicted)
  }
  in_form_of(predicted, if (ncol(predicted) > 1) as.matrix(predicted))
}

covariate_names <- function(model, data, rename = NULL) {
  wanted <- setdiff(model$covariates$covariate, rename)
  option(c(rename, respelled(wanted, setdiff(labels_of(data), names(rename)))))
}

as_scale <- function(type) {
  if (identical(type, "exponential")) "raw" else type
}

#' Model files that Python reads too
#'
#' The file holds numbers and names only, so loading it never runs code. It leaves out the account
#' of the records, which [base::saveRDS()] keeps.
#'
#' @param model A model from [deepmaxent()].
#' @param path The file.
#' @param overwrite Whether to replace an earlier model at `path`. No other file is ever replaced.
#' @return `load_model()` gives a `deepmaxent` object, and `save_model()` its `path`, invisibly.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' model <- deepmaxent(1:100 > 70, data.frame(warmth = 1:100), steps = 50)
#' load_model(save_model(model, tempfile()))
#' @export
save_model <- function(model, path, overwrite = FALSE) {
  stopifnot(inherits(model, "deepmaxent"))
  delegate(
    "save_model",
    model = pack(model), path = option(path.expand(path)), overwrite = option(overwrite)
  )
  invisible(path)
}

#' @rdname save_model
#' @export
load_model <- function(path) {
  delegate("load_model", path = option(path.expand(path)))
}
