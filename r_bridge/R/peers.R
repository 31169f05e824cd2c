# One species' fit with maxnet or maxent.jar, for the estimators in sdmkit/r/estimators.py. The
# Python package runs this file too, without the R package.

require_maxnet <- function() {
  require_package("maxnet")
}

require_maxent <- function() {
  require_package("dismo")
  require_package("rJava")
}

fit_maxnet <- function(table, rows, p, settings) {
  data <- unpack_table(table)[as.vector(rows), , drop = FALSE]
  p <- as.vector(p)
  # maxnet changes these for the rest of the session.
  control <- glmnet::glmnet.control()
  on.exit(glmnet::glmnet.control(pmin = control$pmin, fdev = control$fdev))
  formula <- maxnet::maxnet.formula(p, data, settings$classes)
  fit <- suppressWarnings(
    maxnet::maxnet(p, data, formula, settings$regmult, addsamplestobackground = FALSE)
  )
  describe_maxnet(fit)
}

fit_maxent <- function(table, rows, p, settings) {
  data <- unpack_table(table)[as.vector(rows), , drop = FALSE]
  folder <- tempfile("maxent")
  on.exit(unlink(folder, recursive = TRUE))
  describe_maxent(dismo::maxent(data, as.vector(p), args = unlist(settings$args), path = folder))
}

describe_maxnet <- function(fit) {
  terms <- names(fit$betas)
  list(
    terms = texts(terms),
    figures = cbind(fit$betas, fit$featuremins[terms], fit$featuremaxs[terms]),
    covariates = texts(names(fit$varmin)),
    ranges = cbind(as.double(fit$varmin), as.double(fit$varmax)),
    alpha = fit$alpha,
    entropy = fit$entropy,
    variables = texts(names(fit$levels)),
    factors = texts(names(fit$levels)[lengths(fit$levels) > 0]),
    object = memCompress(serialize(fit, NULL))
  )
}

describe_maxent <- function(fit) {
  list(
    lambdas = texts(fit@lambdas),
    variables = texts(names(fit@presence)),
    factors = texts(names(Filter(is.factor, fit@presence))),
    object = memCompress(serialize(fit, NULL))
  )
}
