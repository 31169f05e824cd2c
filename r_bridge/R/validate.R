#' Score predictions against surveys
#'
#' For any model and every species at once. It has this name so that it does not hide
#' `dismo::evaluate()`.
#'
#' @inheritParams binarize
#' @param metrics Any of `"auc"`, `"pearson"`, `"tss"`, `"omission"`, `"f1"`, `"boyce"`,
#'   `"prevalence"`, `"brier"`, `"calibration"` and `"predicted_prevalence"`. By default all that
#'   suit `x`.
#' @param threshold For TSS, omission and F1: a number, a number for each species by name, or a
#'   rule of [species_thresholds()]. The default is 0.5 for a presence map, and otherwise
#'   `"max-tss"` on these surveys.
#' @param by `"abundance"` averages over the rare, common and abundant thirds of the species.
#' @return A data frame with a row per species. An undefined metric is `NA`, with its `reason`.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' evaluate_predictions(cbind(oak = c(0.9, 0.4, 0.6, 0.1)), cbind(oak = c(1, 1, 0, 0)), "auc")
#' @export
evaluate_predictions <- function(
    x, observed, metrics = NULL, threshold = NULL, by = c("species", "abundance")) {
  delegate(
    "evaluate",
    predicted = pack_values(x), observed = pack_surveys(observed, labels_of(x)),
    metrics = option(metrics), threshold = option(threshold), by = match.arg(by)
  )
}

#' Cross-validate and compare models
#'
#' `cross_validate()` scores one model on sites that it was not fitted on. `compare_models()` scores
#' several on the same folds and background, and tests each against the first. The models are
#' `"deepmaxent"`, `"maxnet"`, and `"maxent"`, which is maxent.jar through dismo. A species that one
#' of them fails to fit is reported in a warning, and scored for none.
#'
#' @inheritParams deepmaxent
#' @param ... Options as for [deepmaxent()]. In `cross_validate()` they include the settings of
#'   `model`. maxnet and maxent take `classes`, such as `"lqh"`, and `regmult`; maxent also `args`.
#' @param model The name of one model.
#' @param models Names of models, or a named list of their settings. To try one model twice, name
#'   it in the settings: `list(maxnet = list(), smooth = list(model = "maxnet", regmult = 3))`.
#' @param cv A number of spatial folds, the result of `spatial_blocks()`, or fold labels: one for
#'   each row of `(p, data)`, which has no coordinates, or for each site of [sample_sites()].
#' @param metrics Any of `"auc"`, `"pearson"`, `"tss"`, `"omission"` and `"boyce"`; by default all.
#' @param threshold For TSS and omission. A rule of [species_thresholds()], such as `"max-tss"` or
#'   `"percentile-10"`, chooses thresholds on the training sites. A number, or one for each species
#'   by name, is a fixed cut-off on the cloglog scale.
#' @param n_splits The number of folds.
#' @param block_km,buffer_km The side of a block, and the gap kept between training and test sites.
#' @param pattern `"balanced"` or `"checkerboard"`.
#' @return A data frame. `cross_validate()` gives a row per fold and species. `compare_models()`
#'   gives a row per metric and model, with the `mean`, its `difference` from the first model's, and
#'   the `p_value` of a paired Wilcoxon test.
#' @examplesIf sdmkit_check(quiet = TRUE) && requireNamespace("maxnet")
#' set.seed(1)
#' data <- data.frame(warmth = rnorm(300), rain = rnorm(300))
#' p <- rbinom(300, 1, plogis(2 * data$warmth - 2))
#' folds <- rep(1:2, 150)
#' cross_validate(p, data, steps = 50, cv = folds, metrics = "auc")
#' models <- list(deepmaxent = list(steps = 50), maxnet = list(classes = "lq"))
#' compare_models(p, data, models = models, cv = folds, metrics = "auc")
#' @export
cross_validate <- function(
    p, data = NULL, ..., model = "deepmaxent", cv = spatial_blocks(), metrics = NULL,
    threshold = "max-tss", random_state = NULL, progress = interactive()) {
  delegate(
    "cross_validate",
    request = site_request(p, data, ..., random_state = random_state, progress = progress),
    model = model, cv = pack_folds(cv), metrics = option(metrics), threshold = option(threshold)
  )
}

#' @rdname cross_validate
#' @export
compare_models <- function(
    p, data = NULL, ..., models = c("deepmaxent", "maxnet", "maxent"), cv = spatial_blocks(),
    metrics = NULL, threshold = "max-tss", random_state = NULL, progress = interactive()) {
  if (is.character(models)) models <- sapply(models, function(name) list(), simplify = FALSE)
  delegate(
    "compare",
    request = site_request(p, data, ..., random_state = random_state, progress = progress),
    models = do.call(named_options, models), cv = pack_folds(cv), metrics = option(metrics),
    threshold = option(threshold)
  )
}

#' @rdname cross_validate
#' @export
spatial_blocks <- function(
    n_splits = NULL, block_km = NULL, buffer_km = NULL, pattern = "balanced") {
  named_options(n_splits = n_splits, block_km = block_km, buffer_km = buffer_km, pattern = pattern)
}

pack_folds <- function(cv) {
  if (anyNA(cv)) stop("Expected a fold for every row, found NA in cv.", call. = FALSE)
  option(if (is.list(cv)) cv else unname(cv))
}
