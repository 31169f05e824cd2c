test_that("three models are scored on the same folds", {
  needs("maxnet", "dismo", "rJava")
  sites <- sample_sites(records, env, background = "random", n_background = 200, random_state = 0)
  simple <- list(classes = "lq")
  models <- list(deepmaxent = list(steps = 60), maxnet = simple, maxent = simple)
  table <- compare_models(sites, models = models, cv = 2, metrics = "auc", random_state = 0)
  expect_identical(table$model, names(models))
  expect_gt(min(table$mean), 0.6)
  scores <- cross_validate(sites, model = "maxnet", classes = "lq", cv = spatial_blocks(2))
  expect_equal(mean(tapply(scores$auc, scores$fold, mean, na.rm = TRUE)), table$mean[2])
})

test_that("a fold's AUC is that of maxnet called by hand", {
  needs("maxnet", "dismo")
  data <- cells[surveyed, c("warmth", "rain", "soil")]
  p <- observed[, 1]
  folds <- rep(1:2, 150)
  scores <- cross_validate(p, data, model = "maxnet", classes = "lq", cv = folds, metrics = "auc")
  train <- folds == 2
  fit <- maxnet::maxnet(p[train], data[train, ], maxnet::maxnet.formula(p, data, "lq"))
  predicted <- as.vector(predict(fit, data[!train, ], type = "cloglog"))
  expected <- dismo::evaluate(predicted[p[!train] == 1], predicted[p[!train] == 0])@auc
  expect_equal(scores$auc[1], expected, tolerance = 1e-3)
})

test_that("fold labels follow their rows, and are reported as given", {
  needs()
  data <- cells[surveyed, c("warmth", "rain")]
  data$rain[1:10] <- NA
  p <- observed[, 1]
  folds <- rep(c("west", "east"), c(100, 200))
  scores <- cross_validate(p, data, steps = 5, cv = folds, metrics = "auc")
  expect_identical(scores$fold, c("east", "west"))
  expect_equal(scores$presences, c(sum(p[101:300]), sum(p[11:100])))
  expect_error(cross_validate(p, data), "dismo::kfold")
  expect_error(cross_validate(records, env, cv = rep(1:2, 120)), "sample_sites")
})

test_that("a threshold is a rule by its name, or a cut-off", {
  needs()
  data <- cells[surveyed, c("warmth", "rain")]
  score <- function(threshold) {
    cross_validate(observed[, 1:2], data, steps = 5, cv = rep(1:2, 150), threshold = threshold)
  }
  expect_equal(score(0.1)$threshold, rep(0.1, 4), tolerance = 1e-6)
  by_name <- setNames(c(0.7, 0.2), colnames(observed)[2:1])
  scores <- score(by_name)
  expect_equal(scores$threshold, unname(by_name[scores$species]), tolerance = 1e-6)
  expect_error(score("max_sens_spec"), "max-tss")
  lowest <- evaluate_predictions(1:4 / 10, c(0, 1, 0, 1), "f1", threshold = "min-presence")
  expect_equal(c(lowest$threshold, lowest$f1), c(0.2, 0.8))
})

test_that("surveys match the species whose names read.csv has changed", {
  needs()
  map <- predict(model, env, type = "probability")
  read <- data.frame(surveys)
  expect_true(all(c("Quercus.robur", "NA.") %in% names(read)))
  expect_identical(evaluate_predictions(map, read), evaluate_predictions(map, surveys))
  anchored <- function(surveys) predict(calibrate(model, env, surveys), cells, "probability")
  expect_identical(anchored(read), anchored(surveys))
  expect_identical(evaluate_predictions(unname(truth[surveyed, ]), unname(observed))$species, 1:3)
})

test_that("a species that maxnet can't fit is named, and the others are scored", {
  needs("maxnet")
  data <- cells[surveyed, c("warmth", "rain")]
  p <- cbind(observed, rare = seq_len(300) %in% 1:2)
  warnings <- capture_warnings(
    scores <- cross_validate(p, data, model = "maxnet", classes = "l", cv = rep(1:2, 150))
  )
  expect_match(warnings, "could not fit 'rare'")
  expect_identical(is.na(scores$auc), scores$species == "rare")
})
