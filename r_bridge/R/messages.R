# Plain values as CBOR, and back. sdmkit/r/channel.py holds the other half.

write_message <- function(message, path) {
  bytes <- tryCatch(secretbase::cborenc(flatten_arrays(message)), error = function(error) {
    fail("Expected numbers, text, tables or rasters as arguments (", conditionMessage(error), ").")
  })
  # A system may clear out the temporary folder of a long session.
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE, mode = "0700")
  suppressWarnings(writeBin(bytes, path))
  if (!identical(file.size(path), as.double(length(bytes)))) {
    fail("Could not write the data for Python to ", dirname(path), ". The disk may be full.")
  }
}

read_message <- function(path) {
  on.exit(unlink(path))
  restore_arrays(secretbase::cbordec(readBin(path, "raw", file.size(path))))
}

# The encoder would lose an array's shape, and write its numbers one by one.
flatten_arrays <- function(x) {
  if (is.list(x)) {
    x <- unclass(x)
    nested <- !vapply(x, is.character, TRUE)
    x[nested] <- lapply(x[nested], flatten_arrays)
  } else if (is.array(x)) {
    x <- list(dim = as.list(dim(x)), doubles = writeBin(as.double(x), raw()))
  } else if (is.factor(x)) {
    x <- as.character(x)
  } else if (is.atomic(x) && anyNA(x)) {
    x[is.na(x)] <- NaN
  }
  x
}

restore_arrays <- function(x) {
  if (is.raw(x[["doubles"]])) {
    values <- readBin(x$doubles, "double", length(x$doubles) / 8)
    dim(values) <- unlist(x$dim)
    return(values)
  }
  nested <- vapply(x, is.list, TRUE)
  x[nested] <- lapply(x[nested], restore_arrays)
  x
}
