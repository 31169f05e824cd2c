# Python runs in a process of its own, the worker. Inside R it would need a shared library, its
# libraries would bind to R's copies of them, and its threads would hang a fork.

session <- new.env()

# Call a function of sdmkit/r/bridge.py. Its warnings and errors become R's own.
delegate <- function(.function, ..., .output = NULL) {
  variables <- worker_variables()
  request <- list(
    name = .function, arguments = list(...), output = .output, folder = texts(c(getwd(), "."))[[1]],
    variables = stats::setNames(texts(variables), names(variables))
  )
  outcome <- ask(own_worker(), request)
  for (text in outcome$warnings) warning(warningCondition(text, class = "sdmkit_warning"))
  if (!is.null(outcome$error)) fail(outcome$error, python_class = outcome$kind)
  unpack(outcome$value)
}

fail <- function(..., python_class = NULL, class = NULL) {
  stop(errorCondition(paste0(...), python_class = python_class, class = c(class, "sdmkit_error")))
}

# A fork inherits its parent's worker, and must leave it alone.
has_worker <- function() {
  identical(session$worker$owner, Sys.getpid())
}

own_worker <- function() {
  if (has_worker() && !session$worker$process$is_alive()) stop_worker()
  if (!has_worker()) {
    tryCatch(start_worker(find_python()), error = function(error) {
      fail(
        "Could not start the Python side of sdmkit. ", conditionMessage(error),
        " Run sdmkit_check().",
        class = "sdmkit_setup_error"
      )
    })
  }
  session$worker
}

start_worker <- function(python) {
  force(python)
  session$python <- NULL
  mailbox <- tempfile("sdmkit-message-")
  process <- processx::process$new(
    # With -P, a file in the working directory is never taken for a library.
    python$path, c("-P", "-u", "-m", "sdmkit.r.worker", mailbox, Sys.getpid()),
    stdin = "|", stdout = "|", stderr = "|", env = worker_variables(), encoding = "UTF-8",
    # The worker ends itself with R. A fork's garbage collector must not end it.
    cleanup = FALSE, windows_detached_process = FALSE, windows_hide_window = TRUE
  )
  session$worker <- list(process = process, mailbox = mailbox, owner = Sys.getpid())
  # The newest finalizer runs first. After that of processx, R could no longer wait for the worker.
  reg.finalizer(session, function(session) stop_worker(), onexit = TRUE)
  on.exit(kill_worker())
  found <- receive(session$worker, show = FALSE)$version
  expected <- as.character(utils::packageVersion("sdmkit"))
  if (found != expected) fail("Expected version ", expected, ", found ", found, ".")
  on.exit()
  session$python <- python
}

# An idle worker ends by itself when its input closes.
stop_worker <- function() {
  if (has_worker()) {
    close(session$worker$process$get_input_connection())
    session$worker$process$wait(2000)
    kill_worker()
  }
}

kill_worker <- function() {
  worker <- session$worker
  session$worker <- NULL
  # One that has ended by itself has ended its children too.
  if (!identical(worker$process$get_exit_status(), 0L)) worker$process$kill_tree()
  worker$process$wait(2000)
  unlink(worker$mailbox)
}

ask <- function(worker, request) {
  write_message(request, worker$mailbox)
  # After Ctrl-C or an error the work must stop, and its answer must not reach a later call.
  on.exit(kill_worker())
  repeat {
    # This fails only if the worker has died, which receive() reports.
    try(worker$process$write_input("\n"), silent = TRUE)
    reply <- receive(worker)
    if (is.null(reply$callback)) break
    write_message(run_peer(reply$callback, reply$arguments), worker$mailbox)
  }
  on.exit()
  reply
}

# Wait for the worker's next message, and `show` what it prints meanwhile, such as progress.
receive <- function(worker, show = TRUE) {
  process <- worker$process
  last_words <- ""
  repeat {
    alive <- process$is_alive()
    process$poll_io(if (alive) 200 else 0)
    ready <- "sdmkit: message ready" %in% process$read_output_lines()
    while (nzchar(printed <- process$read_error())) {
      if (show) cat(printed, file = stderr())
      last_words <- paste0(substring(last_words, nchar(last_words) - 2000), printed)
    }
    if (ready) {
      return(read_message(worker$mailbox))
    }
    if (!alive) report_death(process$get_exit_status(), last_words)
  }
}

report_death <- function(status, printed) {
  last_line <- utils::tail(strsplit(trimws(printed), "[\r\n]+")[[1]], 1)
  if (identical(status, 1L) && length(last_line)) {
    fail("Python stopped with the error \"", last_line, "\".", class = "sdmkit_worker_error")
  }
  fail(
    "Python was killed or crashed (exit status ", status, "), perhaps for lack of memory. ",
    "The next call starts it again.",
    class = "sdmkit_worker_error"
  )
}

# Python's estimators call back here for each species, so both languages fit the peers alike.
run_peer <- function(name, arguments) {
  tryCatch(list(value = do.call(name, arguments)), error = function(error) {
    list(
      error = texts(conditionMessage(error))[[1]],
      missing = inherits(error, "sdmkit_missing_package")
    )
  })
}
