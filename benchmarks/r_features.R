# The R package beside what an R user would run without it, on one simulated landscape.
#
#   Rscript benchmarks/r_features.R small|large     from the clone, in environment.yml's environment
#
# It prints a line for each feature: feature,peer name,our seconds,peer seconds
# Start-up is left out. Both sides have their default settings, and their answers are checked.

sizes <- list(
  small = list(species = 3, records = 50, side = 60, surveys = 300, assemblages = 300),
  large = list(species = 6, records = 150, side = 300, surveys = 5000, assemblages = 10000)
)
size <- sizes[[match.arg(commandArgs(TRUE)[1], names(sizes))]]

utils::install.packages("r_bridge", tempdir(), repos = NULL, type = "source", quiet = TRUE)
Sys.setenv(RETICULATE_PYTHON = Sys.which("python"))
library(sdmkit, lib.loc = tempdir())
terra::terraOptions(progress = 0)

make_study <- function(size) {
  set.seed(1)
  coarse <- terra::rast(
    nrows = 10, ncols = 10, nlyrs = 5, vals = rnorm(500), names = paste0("layer", 1:5),
    extent = terra::ext(4e6, 4.5e6, 3e6, 3.5e6), crs = "EPSG:3035"
  )
  env <- terra::disagg(coarse, size$side / 10, "bilinear", filename = tempfile(fileext = ".tif"))
  cells <- terra::values(env)
  species <- paste0("species", seq_len(size$species))
  truth <- sapply(species, function(name) plogis(cells %*% rnorm(5) - (cells[, 1] - rnorm(1))^2))
  recorded <- apply(truth, 2, function(p) sample(nrow(cells), size$records, TRUE, p))
  sites <- unique(c(recorded, sample(nrow(cells), 10 * size$records)))
  surveyed <- sample(nrow(cells), size$surveys)
  list(
    env = env,
    data = as.data.frame(cells[sites, ]),
    p = apply(recorded, 2, function(own) as.numeric(sites %in% own)),
    surveyed = surveyed,
    observed = 1 * (truth[surveyed, ] > runif(size$surveys * size$species)),
    probability = matrix(runif(size$assemblages * 20)^3, ncol = 20)
  )
}

# MaxExp for F1 as its definition reads: for each k, the expected score of the k likeliest species,
# summed over the distributions of the numbers of hits and of misses.
plain_maxexp <- function(p) {
  count <- function(p) {
    Reduce(function(law, q) c(law * (1 - q), 0) + c(0, law * q), p, 1, accumulate = TRUE)
  }
  ranks <- order(p, decreasing = TRUE)
  hits <- count(p[ranks])
  misses <- rev(count(rev(p[ranks])))
  expected <- vapply(seq_along(p), function(k) {
    f1 <- outer(0:k, 0:(length(p) - k), function(tp, fn) 2 * tp / (k + tp + fn))
    sum(hits[[k + 1]] * f1 %*% misses[[k + 1]])
  }, 0)
  seq_along(p) %in% ranks[seq_len(which.max(c(prod(1 - p), expected)) - 1)]
}

measure <- function(study) {
  lines <- character()
  race <- function(feature, peer, ours, theirs) {
    seconds <- c(system.time(ours)[["elapsed"]], system.time(theirs)[["elapsed"]])
    lines <<- c(lines, sprintf("%s,%s,%.3f,%.3f", feature, peer, seconds[1], seconds[2]))
    list(ours = ours, theirs = theirs)
  }
  file <- function() tempfile(fileext = ".tif")
  auc <- function(predicted) {
    vapply(seq_len(ncol(predicted)), function(i) {
      present <- study$observed[, i] == 1
      dismo::evaluate(predicted[present, i], predicted[!present, i])@auc
    }, 0)
  }

  fits <- race(
    "fit", "maxnet::maxnet",
    deepmaxent(study$p, study$data, random_state = 0),
    apply(study$p, 2, maxnet::maxnet, study$data, simplify = FALSE)
  )
  maps <- race(
    "predict to a raster", "terra::predict with maxnet",
    predict(fits$ours, study$env, filename = file()),
    terra::rast(lapply(fits$theirs, function(fit) {
      terra::predict(study$env, fit, type = "cloglog", na.rm = TRUE, filename = file())
    }))
  )
  predicted <- lapply(maps, function(map) terra::values(map)[study$surveyed, ])
  scores <- race(
    "evaluate", "dismo::evaluate",
    evaluate_predictions(predicted$ours, study$observed, c("auc", "pearson", "tss"))$auc,
    auc(predicted$ours)
  )
  ranges <- race(
    "binarize", "MaxExp for F1 in plain R site by site",
    binarize(study$probability, "maxexp", score = "f1"),
    t(apply(study$probability, 1, plain_maxexp))
  )
  stopifnot(
    mean(scores$ours) > mean(auc(predicted$theirs)) - 0.03,
    abs(scores$ours - scores$theirs) < 1e-6,
    ranges$ours == ranges$theirs
  )
  lines
}

invisible(measure(make_study(sizes$small)))
writeLines(measure(make_study(size)))
