test_that("MaxExp gives the best assemblage by enumeration", {
  needs()
  probability <- matrix(runif(40)^2, 10, dimnames = list(letters[1:10], LETTERS[1:4]))
  sets <- as.matrix(expand.grid(rep(list(0:1), 4)))
  f1 <- 2 * tcrossprod(sets) / outer(rowSums(sets), rowSums(sets), "+")
  f1[1, 1] <- 1
  best <- t(apply(probability, 1, function(p) {
    sets[which.max(f1 %*% apply(sets, 1, function(set) prod(ifelse(set, p, 1 - p)))), ]
  }))
  found <- binarize(probability, "maxexp", score = "f1")
  expect_equal(found, best, ignore_attr = TRUE)
  expect_identical(dimnames(found), dimnames(probability))
})

test_that("every method gives the same on a raster, a file and a matrix", {
  needs()
  map <- predict(model, env, type = "probability")
  stored <- predict(model, saved(env), type = "probability")
  table <- terra::values(map)
  at_surveys <- table[as.integer(rownames(surveys)), ]
  for (method in eval(formals(binarize)$method)) {
    expected <- binarize(table, method, observed = observed, at_surveys = at_surveys)
    expect_setequal(expected, c(0, 1, NA))
    found <- binarize(stored, method, observed = surveys)
    expect_false(any(terra::inMemory(found)))
    expect_equal(terra::values(found), expected, ignore_attr = "scale", label = method)
  }
  expect_same_map(binarize(map, "topk", k = 2), binarize(stored, "topk", k = 2))
  expect_error(binarize(map, "species"), "learns from surveys")
})

test_that("suitability is refused until it is calibrated", {
  needs("maxnet")
  expect_error(binarize(predict(model, env)[[2:3]]), "type = \"probability\"")
  expect_error(binarize(predict(model, cells), "sse"), "cloglog")

  data <- cells[surveyed, c("warmth", "rain")]
  suitability <- apply(observed, 2, function(p) {
    fit <- maxnet::maxnet(p, data, ~ warmth + rain - 1, addsamplestobackground = FALSE)
    predict(fit, data, type = "cloglog")
  })
  probability <- calibrate(suitability, observed, type = "cloglog")
  expect_equal(colMeans(probability), colMeans(observed), tolerance = 0.1)
  expect_gt(mean(binarize(probability) == observed), 0.85)
})

test_that("calibrate returns a new model", {
  needs()
  richness <- function(model) mean(rowSums(predict(model, cells, type = "probability")))
  before <- richness(model)
  expect_equal(richness(calibrate(model, cells, richness = 2)), 2, tolerance = 0.01)
  on_raster <- calibrate(model, env, surveys)
  on_table <- calibrate(model, cells[surveyed, ], observed)
  expect_equal(richness(on_raster), mean(rowSums(truth)), tolerance = 0.1)
  expect_same_map(predict(on_table, env, "probability"), predict(on_raster, env, "probability"))
  expect_identical(richness(model), before)
})
