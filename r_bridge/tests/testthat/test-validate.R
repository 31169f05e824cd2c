test_that("three models are scored on the same folds, without rpy2", {
  needs("maxnet", "dismo", "rJava")
  sites <- sample_sites(records, env, background = "random", n_background = 200, random_state = 0)
  simple <- list(classes = "lq")
  models <- list(deepmaxent = list(steps = 60), maxnet = simple, maxent = simple)
  table <- compare_models(sites, models = models, cv = 2, metrics = "auc", random_state = 0)
  expect_identical(table$model, names(models))
  expect_gt(min(table$mean), 0.6)
  scores <- cross_validate(sites, model = "maxnet", classes = "lq", cv = spatial_blocks(2))
  expect_equal(mean(tapply(scores$auc, scores$fold, mean, na.rm = TRUE)), table$mean[2])
  expect_false("rpy2" %in% names(reticulate::import("sys", convert = FALSE)$modules))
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
