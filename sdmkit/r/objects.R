# What only Python asks of R: to call our functions, and to hand models over in R's own classes.

attempt <- function(name, arguments) {
  warnings <- character()
  failure <- NULL
  value <- withCallingHandlers(
    tryCatch(do.call(name, arguments, quote = TRUE), error = function(error) {
      failure <<- error
      NULL
    }),
    warning = function(warning) {
      warnings <<- c(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    },
    message = function(message) invokeRestart("muffleMessage")
  )
  error <- if (is.null(failure)) character() else conditionMessage(failure)
  list(value, error, inherits(failure, "sdmkit_missing_package"), warnings)
}

pack_object <- function(x) {
  if (inherits(x, c("maxnet", "MaxEnt"))) {
    x <- list(x)
  }
  for (kind in c("maxnet", "MaxEnt")) {
    if (is.list(x) && length(x) > 0 && all(vapply(x, inherits, TRUE, kind))) {
      describe <- if (kind == "maxnet") describe_maxnet else describe_maxent
      fits <- unname(lapply(x, describe))
      return(list(packed = "peers", kind = kind, species = texts(names(x)), fits = fits))
    }
  }
  packed <- pack(x)
  if (!is.list(packed) || is.null(packed[["packed"]])) {
    stop("Expected a table, a raster, sites or a model, found ", class(x)[1], ".")
  }
  packed
}

# Names as data.frame() spells them, and so as maxnet's and dismo's predict look for them.
spellings <- function(names) {
  as.list(make.names(unlist(names), unique = TRUE))
}

export_peers <- function(species, objects, covariates) {
  names <- stats::setNames(spellings(lapply(covariates, `[[`, "name")), names(covariates))
  levels <- lapply(covariates, function(covariate) as.character(covariate$levels))
  fits <- lapply(objects, function(object) {
    fit <- unserialize(memDecompress(object, "gzip"))
    restore <- if (inherits(fit, "maxnet")) restore_maxnet else restore_maxent
    if (length(covariates)) restore(fit, unlist(names), levels) else fit
  })
  stats::setNames(fits, unlist(species))
}

restore_maxnet <- function(fit, names, levels) {
  require_maxnet()
  rename <- function(terms) {
    replace_all(terms, "categorical\\(v\\d+\\):\\d+|\\bv\\d+\\b", function(found) {
      alias <- sub(".*(v\\d+).*", "\\1", found)
      if (found == alias) {
        return(names[[alias]])
      }
      level <- levels[[alias]][as.integer(sub(".*:", "", found))]
      paste0("categorical(", names[[alias]], "):", escape(level))
    })
  }
  factors <- names(levels)[lengths(levels) > 0]
  fit$levels[factors] <- levels[factors]
  named <- c("betas", "featuremins", "featuremaxs", "varmin", "varmax", "samplemeans", "levels")
  for (part in named[lengths(fit[named]) > 0]) {
    names(fit[[part]]) <- rename(names(fit[[part]]))
  }
  rownames(fit$beta) <- rename(rownames(fit$beta))
  fit
}

restore_maxent <- function(fit, names, levels) {
  require_maxent()
  if (anyNA(suppressWarnings(as.numeric(unlist(levels))))) {
    stop("Expected numeric codes as categories: a MaxEnt object can't hold text.")
  }
  fit@lambdas <- replace_all(fit@lambdas, "\\bv\\d+(=[0-9.]+|\\b)", function(found) {
    parts <- strsplit(found, "=", fixed = TRUE)[[1]]
    level <- if (length(parts) > 1) levels[[parts[1]]][as.numeric(parts[2])]
    paste(c(names[[parts[1]]], level), collapse = "=")
  })
  rownames(fit@results) <- replace_all(rownames(fit@results), "\\bv\\d+\\b", function(found) {
    names[[found]]
  })
  relabel <- function(table) {
    for (alias in names(levels)[lengths(levels) > 0]) levels(table[[alias]]) <- levels[[alias]]
    stats::setNames(table, names[names(table)])
  }
  fit@presence <- relabel(fit@presence)
  fit@absence <- relabel(fit@absence)
  fit
}

replace_all <- function(text, pattern, replacement) {
  at <- gregexpr(pattern, text, perl = TRUE)
  regmatches(text, at) <- lapply(regmatches(text, at), vapply, replacement, "")
  text
}

# maxnet's predict pastes a category between quotes and parses it.
escape <- function(level) {
  replace_all(level, "[\"\\\\():[:cntrl:]]", function(found) sprintf("\\U{%x}", utf8ToInt(found)))
}
