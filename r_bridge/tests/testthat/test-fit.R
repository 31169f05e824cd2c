test_that("the model recovers the niches", {
  needs()
  predicted <- predict(model, cells)
  expect_setequal(colnames(predicted), colnames(truth))
  expect_gt(min(diag(cor(predicted[, colnames(truth)], truth))), 0.8)
})

test_that("records and covariates of every class give one model", {
  needs("sf", "raster")
  points <- sf::st_as_sf(records, coords = c("x", "y"), crs = 3035)
  saveRDS(records, file <- tempfile(fileext = ".rds"))
  others <- list(
    quick(sf::st_transform(points, 4326), saved(env)),
    quick(file, raster::stack(terra::sources(saved(env))), categorical = "soil"),
    quick(sample_sites(records, env, random_state = 0))
  )
  for (other in others) expect_same_map(predict(other, env), predict(model, env))
  expect_equal(predict(others[[3]], cells), predict(model, cells))

  oak <- records$species == "Quercus robur"
  expected <- predict(quick(records[oak, ], env), cells)
  expect_identical(predict(quick(env, terra::vect(points[oak, ])), cells), expected)
  expect_identical(predict(quick(env, unname(as.matrix(records[oak, -1]))), cells), expected)
})

test_that("maxnet's form takes factors, integers and missing values", {
  needs()
  data <- data.frame(cells[c("warmth", "soil")], rain = as.integer(cells$rain))
  data$rain[1:3] <- NA
  p <- c(1, 1, 0, rbinom(nrow(data) - 3, 1, truth[-(1:3), 1] / 3))
  expect_message(fitted <- quick(p, data), "2 records were left out")
  expect_equal(fitted$covariates$categories, c(NA, 3, NA))
  predicted <- predict(fitted, data[c("rain", "soil", "warmth")])
  expect_true(is.vector(predicted))
  expect_identical(which(is.na(predicted)), 1:3)
  expect_gt(cor(predicted, truth[, 1], use = "complete.obs"), 0.8)
  expect_equal(sum(predict(fitted, data, "exponential"), na.rm = TRUE), 1, tolerance = 1e-4)
  # Fitted on labels, it reads a raster's codes through the raster's legend.
  expect_equal(predict(fitted, env)[as.integer(rownames(cells))][-(1:3), 1], predicted[-(1:3)],
    tolerance = 1e-5
  )
  expect_identical(predict(suppressMessages(quick(data, p)), data), predicted)
})

test_that("dismo's argument names are understood", {
  needs()
  plain <- stats::setNames(terra::rast(env, vals = terra::values(env)), names(env))
  levels(plain) <- NULL
  points <- as.matrix(cells[surveyed, c("x", "y")])
  ours <- quick(records, plain, background = points, categorical = "soil")
  theirs <- quick(x = plain, p = records, a = points, factors = "soil")
  expect_same_map(predict(theirs, plain), predict(ours, plain))
  expect_equal(nrow(sample_sites(env, cells[1, 1:2], nbg = 50)$covariates), 51)
  expect_error(quick(1:3 > 1, 1:3), "as a data frame")
})

test_that("neither terra's row numbers nor the response become a covariate", {
  needs()
  data <- terra::extract(env, rbind(records[1:80, -1], cells[surveyed, 1:2]))
  p <- rep(1:0, c(80, 300))
  expect_identical(quick(p, data)$covariates$covariate, names(env))
  apart <- quick(data[p == 1, ], background = data[p == 0, ])
  expect_identical(apart$covariates$covariate, names(env))
  expect_error(quick(p, cbind(data, pb = p)), "found p in it as 'pb'")
})

test_that("numeric ids stay what they are", {
  needs()
  ids <- c(7, 100000, 2435099)[factor(records$species)]
  fitted <- quick(transform(records, species = ids), env)
  expect_setequal(fitted$species, c("7", "100000", "2435099"))
})

test_that("set.seed fixes the fit", {
  needs()
  fits <- lapply(c(1, 1, 2), function(seed) {
    set.seed(seed)
    predict(deepmaxent(1:50 > 30, data.frame(a = 1:50), steps = 5), data.frame(a = 20))
  })
  expect_identical(fits[[1]], fits[[2]])
  expect_false(identical(fits[[1]], fits[[3]]))
})

test_that("mistakes are plain R conditions", {
  needs()
  expect_error(quick(transform(records, x = y, y = x), env), "swapped", class = "sdmkit_error")
  expect_error(quick(data.frame(x = c(5.5, 5.6), y = 50), env), "look like degrees")
  expect_error(quick(records[0, ], env), "no rows")
  expect_error(quick(records, env, regmult = 2), "Expected settings of DeepMaxent.*'regmult'")
  expect_error(quick(1:3 > 1, cells[1:4, ]), "a p for each of 4 rows")
  error <- tryCatch(predict(model, env[[1:2]]), error = identity)
  expect_identical(class(error), c("sdmkit_error", "error", "condition"))
  expect_match(conditionMessage(error), "^Missing covariates: 'soil'[^\n]*$")

  lost <- rbind(records, data.frame(species = "Lost", x = c(0, NA), y = 0))
  expect_warning(sites <- sample_sites(lost, env), "'Lost'", class = "sdmkit_warning")
  expect_identical(sum(sites$counts$records, sites$dropped$records), nrow(lost))
  expect_output(print(sites), "242 read = 240 used")
})

test_that("print, summary and plot show the fit", {
  needs()
  expect_output(print(model), "240 read")
  expect_output(print(summary(model)), "Quercus robur +80.*steps=60")
  withr::local_pdf(tempfile())
  curves <- plot(model)
  soil <- curves[curves$covariate == "soil" & curves$species == "Quercus robur", ]
  expect_identical(soil$category[which.max(soil$response)], "peat")
})
