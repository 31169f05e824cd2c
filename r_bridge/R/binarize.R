#' From predictions to presence and absence
#'
#' For the output of any model, maxnet's included.
#'
#' | `method` | keeps | needs `observed` |
#' | --- | --- | --- |
#' | `"maxexp"` | the species at each site with the best expected `score` | no |
#' | `"sse"` | as many species as the probabilities sum to | no |
#' | `"fixed"` | values from `threshold`, by default 0.5 | no |
#' | `"topk"` | the same number `k` of species at each site | without `k` |
#' | `"global"` | values from one threshold, chosen for the `score` | yes |
#' | `"prevalence"` | for each species, as many sites as it was observed at | yes |
#' | `"conformal"` | values from a quantile of each species' values at its presences | yes |
#' | `"species"` | values from each species' own threshold, chosen by `rule` | yes |
#'
#' `"maxexp"` and `"sse"` need probabilities of presence, from `predict(type = "probability")` or
#' [calibrate()]. They refuse sdmkit's suitability scales, but can't recognise another package's.
#'
#' @param x Predictions: a raster, matrix or data frame with a layer or column per species, or a
#'   vector for one species.
#' @param method See the table.
#' @param ... The method's settings, as in the Python package: for example `score = "f1"`, `"f2"`,
#'   `"jaccard"` or `"tss"`.
#' @param observed Surveys: 1, 0 or `NA`, with a column per species. For a raster they need
#'   coordinates, and may be in long form or the path of a file. For a table they match its rows.
#' @param at_surveys The predictions at the surveys, if `x` is for other sites.
#' @inheritParams predict.deepmaxent
#' @return 1, 0 or `NA`, in the form of `x`. A raster in a file gives one in a file.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' probability <- cbind(oak = c(0.9, 0.1), elm = c(0.45, 0.05), fir = c(0.4, 0.1))
#' binarize(probability, "maxexp", score = "f1")
#' binarize(c(0.2, 0.3, 0.6, 0.9), "species", observed = c(0, 1, 1, 1))
#' @export
binarize <- function(
    x, method = c("maxexp", "sse", "fixed", "topk", "global", "prevalence", "conformal", "species"),
    ..., observed = NULL, at_surveys = NULL, filename = "", overwrite = FALSE,
    progress = interactive()) {
  if (is_raster(x)) x <- as_spat_raster(x)
  presence <- delegate(
    "binarize",
    predicted = pack_values(x), method = match.arg(method), options = named_options(...),
    observed = pack_surveys(observed, labels_of(x)), at_surveys = pack_values(at_surveys),
    .output = raster_output(x, filename, overwrite, progress)
  )
  in_form_of(presence, x)
}

#' A threshold for each species
#'
#' The thresholds that `binarize(method = "species")` applies: the lowest value that is a presence.
#' `dismo::threshold()` reports 0.0001 less, which divides the surveys in the same way.
#'
#' @inheritParams binarize
#' @param rule `"max-tss"` (dismo's `"spec_sens"`), `"max-kappa"`, `"equal-sens-spec"`,
#'   `"prevalence"` or `"min-presence"` (dismo's `"no_omission"`). `"percentile-10"` is the tenth
#'   percentile of the presences, and takes other numbers too. `"max-"` before a score, as in
#'   `"max-f1"`, maximises that score.
#' @return A data frame with the columns `species` and `threshold`.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' species_thresholds(cbind(oak = c(0.2, 0.3, 0.6, 0.9)), cbind(oak = c(0, 1, 1, 1)))
#' @export
species_thresholds <- function(x, observed, rule = "max-tss") {
  delegate(
    "species_thresholds",
    predicted = pack_values(x), observed = pack_surveys(observed, labels_of(x)), rule = rule
  )
}

#' Calibrate probabilities of presence
#'
#' Presence records show where a species is more likely, but not how likely it is. Surveys, or a
#' known mean number of species at a site, add that. The ranking of sites does not change.
#'
#' @param x A model from [deepmaxent()]; or any model's predictions, as for [binarize()].
#' @param data Covariates: a raster, or a data frame with a row per survey. With `richness` alone,
#'   the sites that it is the mean of: by default the training sites.
#' @param richness The mean number of these species at a site.
#' @param type The scale of predictions that sdmkit did not make, as in [predict.deepmaxent()].
#' @param ... Must be empty.
#' @inheritParams binarize
#' @return For a model, a new model whose `predict(type = "probability")` is calibrated. For
#'   predictions, probabilities in the same form.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' data <- data.frame(warmth = 1:100)
#' model <- deepmaxent(cbind(olive = data$warmth > 70, birch = data$warmth < 40), data, steps = 50)
#' model <- calibrate(model, richness = 0.5)
#' mean(rowSums(predict(model, data, type = "probability")))
#'
#' suitability <- cbind(oak = c(0.9, 0.6), elm = c(0.8, 0.9))
#' calibrate(suitability, richness = 1, type = "cloglog")
#' @export
calibrate <- function(x, ...) {
  UseMethod("calibrate")
}

#' @rdname calibrate
#' @export
calibrate.deepmaxent <- function(x, data = NULL, observed = NULL, ..., richness = NULL) {
  refuse_dots(...)
  calibrated <- delegate(
    "calibrate_model",
    model = pack(x), data = option(data), rename = covariate_names(x, data),
    observed = pack_surveys(observed, x$species), richness = richness
  )
  x[c("file", "calibration")] <- calibrated[c("file", "calibration")]
  x
}

#' @rdname calibrate
#' @export
calibrate.default <- function(
    x, observed = NULL, ..., richness = NULL, type = NULL, at_surveys = NULL,
    filename = "", overwrite = FALSE, progress = interactive()) {
  refuse_dots(...)
  if (is_raster(x)) x <- as_spat_raster(x)
  probability <- delegate(
    "calibrate_predictions",
    predicted = pack_values(x),
    options = named_options(richness = richness, scale = as_scale(type)),
    observed = pack_surveys(observed, labels_of(x)), at_surveys = pack_values(at_surveys),
    .output = raster_output(x, filename, overwrite, progress)
  )
  in_form_of(probability, x)
}
