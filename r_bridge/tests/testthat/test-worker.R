worker_id <- function() {
  own_worker()$process$get_pid()
}

is_gone <- function(id, seconds = 20) {
  deadline <- Sys.time() + seconds
  repeat {
    status <- tryCatch(ps::ps_status(ps::ps_handle(id)), error = function(error) "zombie")
    if (status == "zombie" || Sys.time() > deadline) break
    Sys.sleep(0.05)
  }
  status == "zombie"
}

# R in the middle of a fit that would take hours, once it has shown its progress.
start_long_fit <- function(afterwards = NULL) {
  process <- start_r(bquote({
    cat("worker", sdmkit:::own_worker()$process$get_pid(), "\n")
    outcome <- tryCatch(
      deepmaxent(1:50 > 30, data.frame(a = 1:50), steps = 1e7, progress = TRUE),
      interrupt = function(condition) "interrupted",
      sdmkit_error = conditionMessage
    )
    cat("\noutcome:", outcome, "\n")
    .(afterwards)
  }))
  printed <- ""
  deadline <- Sys.time() + 300
  while (!grepl("%|", printed, fixed = TRUE)) {
    if (!process$is_alive() || Sys.time() > deadline) stop("R showed no progress: ", printed)
    process$poll_io(1000)
    printed <- paste0(printed, process$read_output())
  }
  list(r = process, worker = as.integer(sub(".*worker (\\d+).*", "\\1", printed)))
}

next_call <- quote(cat("next:", binarize(c(0.2, 0.7), "fixed"), "\n"))

test_that("Ctrl-C stops the work, and the next call gets its own answer", {
  needs()
  fit <- start_long_fit(bquote({
    Sys.sleep(0.5)
    cat("children:", length(ps::ps_children()), "\n")
    .(next_call)
  }))
  fit$r$interrupt()
  printed <- trimws(printed_by(fit$r))
  expect_contains(printed, c("outcome: interrupted", "children: 0", "next: 0 1"))
  expect_true(is_gone(fit$worker, 0))
})

test_that("a worker that dies is an error, and the next call starts another", {
  needs()
  fit <- start_long_fit(next_call)
  ps::ps_kill(ps::ps_handle(fit$worker))
  printed <- trimws(printed_by(fit$r))
  expect_match(printed, "outcome: Python was killed or crashed", all = FALSE)
  expect_contains(printed, "next: 0 1")

  expected <- predict(model, cells)
  ps::ps_kill(ps::ps_handle(idle <- worker_id()))
  expect_true(is_gone(idle))
  expect_identical(predict(model, cells), expected)
})

test_that("no worker outlives R, whether R ends or is killed", {
  needs()
  ended <- start_r(quote(cat(sdmkit:::own_worker()$process$get_pid())))
  expect_true(is_gone(as.integer(printed_by(ended)), 0))

  fit <- start_long_fit()
  expect_false(is_gone(fit$worker, 0))
  ps::ps_kill(fit$r$as_ps_handle())
  expect_true(is_gone(fit$worker))
})

test_that("each fork has its own worker, and leaves its parent's alone", {
  needs()
  skip_on_os("windows")
  code <- bquote({
    id <- function() sdmkit:::own_worker()$process$get_pid()
    model <- deepmaxent(1:50 > 30, data.frame(a = 1:50), steps = 5)
    job <- function(a) {
      predicted <- predict(model, data.frame(a))
      gc()
      c(predicted, id())
    }
    before <- sapply(c(10, 40), job)
    forked <- simplify2array(parallel::mclapply(c(10, 40), job, mc.cores = 2))
    saveRDS(list(before = before, forked = forked, after = job(10)), .(file <- tempfile()))
  })
  expect_identical(printed_by(start_r(code)), character())
  found <- readRDS(file)
  expect_identical(found$forked[1, ], found$before[1, ])
  expect_identical(found$after, found$before[, 1])
  expect_length(unique(c(found$before[2, ], found$forked[2, ])), 3)
  for (id in found$forked[2, ]) expect_true(is_gone(as.integer(id)))
})

test_that("forks end cleanly when a worker starts between two calls of mclapply", {
  needs()
  skip_on_os("windows")
  code <- quote({
    invisible(parallel::mclapply(1:2, sqrt, mc.cores = 2))
    invisible(binarize(0.5, "fixed"))
    invisible(parallel::mclapply(1:2, sqrt, mc.cores = 2))
  })
  expect_identical(printed_by(start_r(code)), character())
})

test_that("a worker has time to remove its semaphores when R ends", {
  needs()
  skip_if_not(dir.exists("/dev/shm"))
  ended <- start_r(quote({
    invisible(deepmaxent(1:50 > 30, data.frame(a = 1:50), steps = 5))
    pattern <- sprintf("/dev/shm/sem.loky-%d-*", sdmkit:::own_worker()$process$get_pid())
    writeLines(Sys.glob(pattern))
  }))
  semaphores <- printed_by(ended)
  expect_match(semaphores, "^/dev/shm/")
  deadline <- Sys.time() + 20
  while (any(file.exists(semaphores)) && Sys.time() < deadline) Sys.sleep(0.05)
  expect_false(any(file.exists(semaphores)))
})

test_that("the worker has none of R's paths, and keeps the user's", {
  needs()
  stop_worker()
  withr::defer(stop_worker())
  withr::local_dir(withr::local_tempdir())
  writeLines("raise SystemExit('not the library')", "numpy.py")
  withr::local_envvar(
    PROJ_DATA = getwd(), PROJ_LIB = getwd(), GDAL_DATA = getwd(), GDAL_HTTP_TIMEOUT = "7",
    LD_LIBRARY_PATH = paste0(R.home("lib"), ":/gpu/driver")
  )
  set.seed(1)
  seed <- .Random.seed
  found <- ps::ps_environ(ps::ps_handle(worker_id()))
  expect_identical(.Random.seed, seed)
  expect_false(any(c("PROJ_DATA", "PROJ_LIB", "GDAL_DATA") %in% names(found)))
  expect_identical(found[["LD_LIBRARY_PATH"]], "/gpu/driver")
  expect_identical(found[["GDAL_HTTP_TIMEOUT"]], "7")
  expect_false(reticulate::py_available())
})

test_that("the worker follows R's working directory and variables", {
  needs()
  worker_id()
  folder <- withr::local_tempdir()
  withr::with_dir(folder, save_model(model, "relative.sdm"))
  expect_identical(list.files(folder), "relative.sdm")

  skip_on_os("windows")
  from_home <- function() delegate("load_model", path = "~/relative.sdm")
  expect_identical(withr::with_envvar(c(HOME = folder), from_home())$species, model$species)
  expect_error(withr::with_envvar(c(HOME = NA), from_home()), class = "sdmkit_error")
})

test_that("an idle worker does not pile up the rasters of past calls", {
  needs()
  warmth <- terra::rast(nrows = 4000, ncols = 4000, names = "warmth", vals = runif(16e6, 1, 50))
  model <- quick(1:50 > 30, data.frame(warmth = 1:50), width = 4)
  held <- replicate(4, {
    predict(model, warmth)
    binarize(0.5, "fixed") # Its answer comes once the worker has tidied up.
    own_worker()$process$get_memory_info()[["rss"]]
  })
  expect_lt(held[4] - held[1], 8 * terra::ncell(warmth))
})

test_that("arrays cross whole, and what can't cross is a plain error", {
  values <- list(a = matrix(c(NA, NaN, -Inf, 1 / 3, 0, 1e-320), 2), b = list(numbers(NULL), "x"))
  write_message(values, file <- tempfile())
  expect_identical(read_message(file), values)

  needs()
  id <- worker_id()
  expect_error(quick(records, env, steps2 = ~a), "Expected numbers, text", class = "sdmkit_error")
  expect_error(binarize(0.5, "fixed", threshold = NA), "nan", class = "sdmkit_error")
  expect_identical(worker_id(), id)
})
