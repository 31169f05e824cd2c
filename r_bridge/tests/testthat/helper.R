needs <- function(...) {
  found <- c(vapply(c(...), requireNamespace, TRUE, quietly = TRUE), python_side = has_python())
  if (!all(found)) {
    missing <- paste("needs", toString(names(found)[!found]))
    if (nzchar(Sys.getenv("CI"))) stop(missing) else testthat::skip(missing)
  }
}

has_python <- function() {
  reticulate::py_module_available("sdmkit")
}

saved <- function(x) {
  terra::writeRaster(x, tempfile(fileext = ".tif"))
}

# A projected grid that is not square, nor are its cells, with a lake and a labelled soil map.
make_landscape <- function() {
  area <- terra::ext(4e6, 4.05e6, 3e6, 3.015e6)
  grid <- terra::rast(area, nrows = 30, ncols = 50, crs = "EPSG:3035")
  row <- terra::init(grid, "row")
  column <- terra::init(grid, "col")
  env <- c(column / 2, 500 + 40 * row, 10 * (1 + (row + column %/% 4) %% 3))
  names(env) <- c("warmth", "rain", "soil")
  env[["rain"]][5:8, 20:26] <- NA
  terra::set.cats(env, 3, data.frame(code = c(10, 20, 30), soil = c("sand", "peat", "clay")))
  env
}

set.seed(1)
env <- make_landscape()
cells <- terra::as.data.frame(env, xy = TRUE, na.rm = TRUE)
truth <- with(cells, cbind(
  plogis(warmth - 18 + 3 * (soil == "peat")), plogis((rain - 1400) / 60), plogis(7 - warmth)
))
colnames(truth) <- c("Quercus robur", "\u00c9pic\u00e9a", "NA")
records <- do.call(rbind, lapply(colnames(truth), function(species) {
  data.frame(species, cells[sample(nrow(cells), 80, prob = truth[, species]), c("x", "y")])
}))
surveyed <- sample(nrow(cells), 300)
observed <- 1 * (truth[surveyed, ] > runif(900))
surveys <- cbind(cells[surveyed, c("x", "y")], observed)

quick <- function(...) {
  deepmaxent(..., steps = 60, n_members = 1, random_state = 0)
}

model <- if (has_python()) quick(records, env)

expect_same_map <- function(found, expected) {
  testthat::expect_true(terra::compareGeom(found, expected))
  testthat::expect_true(all.equal(terra::values(found), terra::values(expected), tolerance = 1e-5))
}
