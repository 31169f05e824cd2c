#' @export
print.deepmaxent <- function(x, ...) {
  account <- x$account
  if (is.null(account)) {
    listed <- vapply(list(x$species, x$covariates$covariate), toString, "", width = 80)
    account <- paste0(c("  species     ", "  covariates  "), listed)
  }
  writeLines(c("DeepMaxent", unlist(account), paste("  calibrated  on", x$calibration)))
  invisible(x)
}

#' Summarise and plot DeepMaxent
#'
#' `summary()` lists the records, the covariates and the settings that were chosen. `plot()` draws
#' a response curve for each covariate, with the others at their mean over the training sites, and
#' `response_curves()` gives its data.
#'
#' @param object,x A model from [deepmaxent()].
#' @param vars The covariates; by default all.
#' @param type A scale of [predict.deepmaxent()].
#' @param species By default all for `response_curves()`, and the first eight for `plot()`.
#' @param ... For `plot()`, graphical parameters.
#' @return `summary()` gives a list of tables. The others give a data frame with a row per species,
#'   covariate and value, `plot()` invisibly.
#' @examplesIf sdmkit_check(quiet = TRUE)
#' data <- data.frame(warmth = 1:100, soil = factor(c("clay", "peat")))
#' model <- deepmaxent(data$warmth > 70 & data$soil == "peat", data, steps = 50)
#' summary(model)
#' plot(model)
#' @export
summary.deepmaxent <- function(object, ...) {
  parts <- c("records", "dropped", "covariates", "settings")
  structure(c(list(model = object), object[intersect(parts, names(object))]),
    class = "summary.deepmaxent"
  )
}

#' @export
print.summary.deepmaxent <- function(x, ...) {
  print(x$model)
  for (part in Filter(function(table) is.data.frame(table) && nrow(table) > 0, x)) {
    cat("\n")
    print(part, row.names = FALSE, max = 120)
  }
  settings <- paste(names(x$settings), unlist(x$settings), sep = "=", collapse = ", ")
  writeLines(c("", strwrap(paste("Settings:", settings), exdent = 2)))
  invisible(x)
}

#' @rdname summary.deepmaxent
#' @export
response_curves <- function(x, vars = NULL, type = "cloglog", species = NULL) {
  delegate(
    "response_curves",
    model = pack(x), covariates = option(vars), output = as_scale(type),
    species = if (!is.null(species)) texts(species)
  )
}

#' @rdname summary.deepmaxent
#' @export
plot.deepmaxent <- function(x, vars = NULL, type = "cloglog", species = NULL, ...) {
  if (is.null(species)) species <- utils::head(x$species, 8)
  curves <- response_curves(x, vars, type, species)
  panels <- split(curves, factor(curves$covariate, unique(curves$covariate)))
  colours <- rep_len(grDevices::palette.colors(9)[c(6, 7, 4, 2, 8, 3, 1, 9)], length(species))
  several <- length(species) > 1
  layout <- grDevices::n2mfrow(min(length(panels) + several, 12))
  old <- graphics::par(mfrow = layout, mar = c(4, 4, 1, 1))
  on.exit(graphics::par(old))
  for (panel in panels) {
    plot_response(panel, species, colours, ylab = type, ylim = range(curves$response), ...)
  }
  if (several) {
    graphics::plot.new()
    graphics::legend("left", legend = species, col = colours, lwd = 2, bty = "n", text.font = 3)
  }
  invisible(curves)
}

plot_response <- function(curve, species, colours, ...) {
  responses <- do.call(cbind, split(curve$response, curve$species)[species])
  first <- curve[curve$species == species[1], ]
  name <- as.character(first$covariate[1])
  if (anyNA(first$category)) {
    graphics::matplot(first$value, responses, "l", 1, 2, col = colours, xlab = name, ...)
  } else {
    places <- seq_len(nrow(first))
    graphics::matplot(places, responses, "p",
      pch = 19, col = colours, xlab = name, xaxt = "n", xlim = c(0.5, nrow(first) + 0.5), ...
    )
    graphics::axis(1, places, first$category)
  }
}
