test_that("R and Python give the same map from one model file", {
  needs()
  stored <- saved(env)
  ours <- predict(model, stored)
  expect_false(any(terra::inMemory(ours)))
  expect_true(terra::same.crs(ours, "EPSG:3035"))

  file <- save_model(model, tempfile())
  expect_error(save_model(model, file), "overwrite = TRUE")
  save_model(model, file, overwrite = TRUE)
  script <- "if True:
    import sys, sdmkit as sdm
    file, raster, values, again = sys.argv[1:]
    model = sdm.load_model(file)
    model.predict(sdm.open_covariates(raster)).to_numpy().astype(float).T.tofile(values)
    model.save(again)"
  arguments <- c(file, terra::sources(stored), values <- tempfile(), again <- tempfile())
  processx::run(find_python()$path, c("-c", script, arguments), env = worker_variables())
  theirs <- array(readBin(values, "double", 1e6), dim(ours)[c(3, 1, 2)])
  theirs[is.na(theirs)] <- NA
  found <- aperm(terra::as.array(ours), c(3, 1, 2))
  found[is.na(found)] <- NA
  expect_identical(found, theirs)
  expect_identical(which(is.na(terra::values(ours[[1]]))), which(is.na(terra::values(env$rain))))

  expect_same_map(predict(load_model(again), stored), ours)
  expect_output(print(load_model(again)), "warmth, rain, soil")
  expect_identical(predict(load_model(again), cells[1:5, ]), predict(model, cells[1:5, ]))
})

test_that("every format keeps the grid, the CRS and the species", {
  needs()
  for (ending in c(".tif", ".nc", ".zarr")) {
    # GDAL remarks that NetCDF's third dimension is not time.
    suppressWarnings({
      found <- predict(model, env, filename = tempfile(fileext = ending))
      expect_same_map(found, predict(model, env))
    })
  }
})

test_that("an undeclared -9999 is missing, by every way in", {
  needs()
  coded <- c(env$warmth, terra::subst(env$rain, NA, -9999), env$soil)
  expected <- predict(model, env)
  expect_same_map(predict(model, coded), expected)
  expect_same_map(stats::setNames(terra::predict(coded, model), names(expected)), expected)
  expect_message(quick(seq_len(1500) <= 400, terra::values(coded)), "28 records were left out")
})

test_that("a table's -999 is missing, and its 9999 needs nodata", {
  needs()
  p <- seq_len(1500) <= 400
  table <- as.data.frame(terra::values(env))
  coded <- function(code) transform(table, warmth = replace(warmth, which(!is.na(rain))[1], code))
  expect_message(quick(p, coded(-999)), "29 records were left out")
  expect_error(quick(p, coded(9999)), "nodata")
  expect_message(quick(p, coded(9999), nodata = list(warmth = 9999)), "29 records were left out")
  expect_message(quick(p, coded(9999), nodata = list(warmth = NULL)), "28 records were left out")
  expect_error(quick(p, cbind(table, .part = 1:3)), "folds")
  fitted <- suppressMessages(quick(p, table))
  expect_equal(predict(fitted, coded(-999)), predict(fitted, coded(NA)))
})

test_that("subsets, new names, windows and other legends give the right map", {
  needs()
  expected <- predict(model, env)
  expect_true(all(terra::inMemory(expected)))
  stored <- saved(c(env$warmth * 0, env))
  names(stored)[1:2] <- c("flat", "heat")
  expect_same_map(predict(model, stored[[4:2]], rename = c(heat = "warmth")), expected)
  names(stored)[2] <- "warmth"
  part <- terra::ext(4.01e6, 4.03e6, 3.005e6, 3.014e6)
  expect_same_map(predict(model, stored, ext = part), terra::crop(expected, part))
  terra::window(stored) <- part
  expect_same_map(predict(model, stored), terra::crop(expected, part))
  expect_same_map(predict(model, env, species = "NA"), expected[["NA"]])

  recoded <- c(env[[1:2]], 40 - as.numeric(terra::rast(env$soil, vals = terra::values(env$soil))))
  terra::set.cats(recoded, 3, data.frame(code = c(30, 20, 10), soil = c("sand", "peat", "clay")))
  expect_same_map(predict(model, recoded), expected)
  save_model(model, file <- tempfile())
  expect_same_map(predict(load_model(file), recoded), expected)
})

test_that("a code that may be nodata stops the run until nodata says what it is", {
  needs()
  coded <- gap <- env
  cell <- as.integer(rownames(cells))[1]
  coded$warmth[cell] <- 9999
  gap$warmth[cell] <- NA
  expect_error(predict(model, coded), "nodata = c(`warmth` = 9999)", fixed = TRUE)
  expect_same_map(predict(model, coded, nodata = c(warmth = 9999)), predict(model, gap))
  expect_false(anyNA(predict(model, coded, nodata = c(warmth = NA))[cell]))
  expect_error(sample_sites(records, coded), "nodata = c")
  sites <- sample_sites(records, coded, nodata = list(warmth = c(9998, 9999)))
  expect_lt(max(sites$covariates$warmth), 9999)
})

test_that("other units stop the run, and a file is not overwritten", {
  needs()
  kelvin <- env
  kelvin$warmth <- kelvin$warmth + 273.15
  expect_error(predict(model, saved(kelvin)), "other units.*check_units = FALSE")
  expect_error(predict(model, env, args = 1), "Unknown arguments: args")
  expect_error(predict(model, env, filename = "map.grd"), "terra::writeRaster")
  predict(model, env, filename = (file <- tempfile(fileext = ".tif")))
  expect_error(predict(model, env, "link", filename = file), "overwrite = TRUE")
  expect_error(binarize(terra::rast(file)[[1:2]]), "cloglog")
  expect_error(binarize(terra::mask(terra::rast(file), env$rain)), "cloglog")
})

test_that("terra and dismo take the model", {
  needs("dismo")
  found <- terra::predict(env, model, type = "logistic")
  expected <- predict(model, env, type = "logistic")
  expect_same_map(stats::setNames(found, names(expected)), expected)

  oak <- "Quercus robur"
  xy <- as.matrix(surveys[c("x", "y")])
  present <- observed[, oak] == 1
  theirs <- dismo::evaluate(xy[present, ], xy[!present, ], model, env, species = oak)
  predicted <- predict(model, env, species = oak)
  expect_equal(evaluate_predictions(predicted, surveys)$auc, theirs@auc, tolerance = 1e-6)

  our_names <- c(
    spec_sens = "max-tss", kappa = "max-kappa", no_omission = "min-presence",
    equal_sens_spec = "equal-sens-spec"
  )
  for (rule in names(our_names)) {
    ours <- species_thresholds(predicted, surveys, our_names[[rule]])$threshold
    expect_equal(ours - 1e-4, dismo::threshold(theirs, rule), tolerance = 1e-5, label = rule)
  }
})

test_that("a model survives saveRDS in a new R process", {
  needs()
  code <- bquote(saveRDS(predict(model, cells), .(file <- tempfile())))
  printed_by(start_r(code, list(model = model, cells = cells)))
  expect_identical(readRDS(file), predict(model, cells))
})

test_that("a model and sites that version 0.1.0 kept with saveRDS work as they did", {
  needs()
  kept <- readRDS(test_path("released-0.1.0.rds"))
  expect_equal(predict(kept$model, kept$cells), kept$predicted, tolerance = 1e-5)
  mapped <- predict(kept$model, env)[as.integer(rownames(kept$cells))]
  expect_equal(as.matrix(mapped), kept$predicted, tolerance = 1e-5, ignore_attr = TRUE)
  expect_identical(capture.output(print(kept$model), print(kept$sites)), kept$printed)
  expect_identical(quick(kept$sites)$species, kept$model$species)
})
