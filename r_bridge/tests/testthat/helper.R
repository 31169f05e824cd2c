has_python <- sdmkit_check(quiet = TRUE)

needs <- function(...) {
  problems <- unlist(lapply(c(...), function(name) {
    tryCatch(require_package(name), error = conditionMessage)
  }))
  if (!has_python) problems <- c(problems, with(attr(has_python, "checks"), detail[!ok][1]))
  if (length(problems)) {
    (if (nzchar(Sys.getenv("SDMKIT_REQUIRE_R"))) stop else testthat::skip)(problems[1])
  }
}

# A new R process that runs `code` with the package attached, and these objects in it.
start_r <- function(code, objects = list(), variables = character()) {
  saveRDS(objects, stored <- tempfile())
  loading <- bquote(invisible(list2env(readRDS(.(stored)), globalenv())))
  script <- tempfile(fileext = ".R")
  writeLines(c("library(sdmkit)", deparse(loading), deparse(code)), script)
  processx::process$new(
    file.path(R.home("bin"), "Rscript"), script,
    stdout = "|", stderr = "2>&1", env = c("current", R_TESTS = "", variables)
  )
}

printed_by <- function(process) {
  process$wait(300000)
  process$kill(close_connections = FALSE)
  process$read_all_output_lines()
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

model <- if (has_python) quick(records, env)

expect_same_map <- function(found, expected) {
  testthat::expect_true(terra::compareGeom(found, expected))
  testthat::expect_true(all.equal(terra::values(found), terra::values(expected), tolerance = 1e-5))
}
