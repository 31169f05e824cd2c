# R's objects as plain lists of numbers and text, and back. The Python package holds the other
# half, in sdmkit/r/tables.py and rasters.py. It runs this file too, without the R package.

pack <- function(x) {
  if (inherits(x, "deepmaxent")) {
    list(packed = "model", file = x$file, legends = x$legends)
  } else if (inherits(x, "sdm_sites")) {
    c(list(packed = "sites"), lapply(unclass(x), pack))
  } else if (is_raster(x)) {
    pack_raster(x)
  } else if (is.data.frame(x) || is.matrix(x) || inherits(x, c("SpatVector", "Spatial", "sfc"))) {
    pack_table(x)
  } else {
    x
  }
}

unpack <- function(x) {
  if (!is.list(x) || !is.character(x[["packed"]])) {
    return(if (is.list(x)) lapply(x, unpack) else x)
  }
  fields <- function() lapply(x[names(x) != "packed"], unpack)
  switch(x[["packed"]],
    table = unpack_table(x),
    raster = unpack_raster(x),
    sites = structure(fields(), class = "sdm_sites"),
    model = structure(
      utils::modifyList(fields(), list(species = as.character(x$species))),
      class = "deepmaxent"
    )
  )
}

require_package <- function(name) {
  tryCatch(loadNamespace(name), error = function(error) {
    problem <- if (inherits(error, "packageNotFoundError")) {
      sprintf("Run install.packages(\"%s\") in R.", error$package)
    } else {
      gsub("\\s+", " ", conditionMessage(error))
    }
    message <- sprintf("Expected the R package %s, which can't be loaded. %s", name, problem)
    stop(errorCondition(message, class = c("sdmkit_missing_package", "sdmkit_error")))
  })
  invisible()
}

# A list, because a vector of one would reach Python as a scalar.
texts <- function(x) {
  x <- as.character(x)
  x[is.na(x)] <- "NA"
  # In the C locale R would turn the bytes of a UTF-8 file into escapes such as <c3>.
  unmarked <- Encoding(x) == "unknown" & validUTF8(x)
  if (any(unmarked)) Encoding(x)[unmarked] <- "UTF-8"
  as.list(enc2utf8(x))
}

numbers <- function(x) {
  array(as.double(x), length(x))
}

pack_table <- function(x) {
  scale <- attr(x, "scale", exact = TRUE)
  points <- NULL
  if (inherits(x, c("sf", "sfc", "SpatVector", "Spatial"))) {
    points <- pack_points(x)
    x <- if (inherits(x, "sf")) sf::st_drop_geometry(x) else attributes_of(x)
  }
  x <- as.data.frame(x)
  list(
    packed = "table",
    names = texts(names(x)),
    columns = unname(Map(pack_column, x, names(x))),
    length = if (is.null(points)) nrow(x) else length(points$x),
    rows = if (is.character(attr(x, "row.names"))) texts(rownames(x)),
    scale = scale,
    points = points
  )
}

attributes_of <- function(x) {
  if (inherits(x, "SpatVector")) {
    terra::values(x)
  } else if (inherits(x, "SpatialPointsDataFrame")) {
    x@data
  }
}

pack_points <- function(x) {
  if (inherits(x, c("sf", "sfc"))) {
    require_package("sf")
    kinds <- as.character(sf::st_geometry_type(x))
    xy <- if (all(kinds == "POINT")) sf::st_coordinates(x)
    crs <- sf::st_crs(x)$wkt
  } else {
    require_package("terra")
    x <- if (inherits(x, "Spatial")) terra::vect(x) else x
    kinds <- terra::geomtype(x)
    xy <- if (kinds == "points") terra::geom(x)[, c("x", "y"), drop = FALSE]
    crs <- terra::crs(x)
    if (NROW(xy) != nrow(x)) xy <- NULL
  }
  if (is.null(xy)) {
    stop("Expected one point a row, found ", toString(unique(kinds)), ".", call. = FALSE)
  }
  list(x = numbers(xy[, 1]), y = numbers(xy[, 2]), crs = if (is.na(crs)) "" else crs)
}

pack_column <- function(x, name) {
  if (NCOL(x) > 1) {
    stop("Expected one value a row in '", name, "', found several. Split it.", call. = FALSE)
  }
  if (inherits(x, "POSIXt")) {
    zone <- c(attr(x, "tzone"), "")[1]
    zone <- if (zone %in% OlsonNames()) zone else "UTC"
    return(list(type = "time", values = numbers(as.POSIXct(x)), zone = zone))
  }
  if (is.factor(x)) {
    levels <- levels(x)[!is.na(levels(x))]
    type <- if (is.ordered(x)) "ordered" else "factor"
    return(list(type = type, values = numbers(match(x, levels)), levels = texts(levels)))
  }
  if (typeof(x) %in% c("double", "integer", "logical") && !inherits(x, "integer64")) {
    return(list(type = if (inherits(x, "Date")) "date" else typeof(x), values = numbers(x)))
  }
  x <- as.character(x)
  levels <- unique(x[!is.na(x)])
  list(type = "text", values = numbers(match(x, levels)), levels = texts(levels))
}

unpack_table <- function(x) {
  columns <- stats::setNames(lapply(x$columns, unpack_column), as.character(x$names))
  table <- list2DF(columns, nrow = as.integer(x$length))
  if (length(x$rows)) rownames(table) <- as.character(x$rows)
  if (!is.null(x$points)) {
    require_package("sf")
    xy <- data.frame(x = as.vector(x$points$x), y = as.vector(x$points$y))
    crs <- if (nzchar(x$points$crs)) x$points$crs else NA
    table$geometry <- sf::st_as_sf(xy, coords = 1:2, crs = crs, na.fail = FALSE)$geometry
    table <- sf::st_sf(table)
  }
  attr(table, "scale") <- x$scale
  table
}

unpack_column <- function(x) {
  values <- as.vector(x$values)
  values[is.na(values)] <- NA
  levels <- as.character(x$levels)
  switch(x$type,
    text = levels[values],
    factor = ,
    ordered = factor(values, seq_along(levels), levels, ordered = x$type == "ordered"),
    date = .Date(values),
    time = .POSIXct(values, x$zone),
    as.vector(values, x$type)
  )
}

is_raster <- function(x) {
  inherits(x, c("SpatRaster", "RasterLayer", "RasterStack", "RasterBrick"))
}

as_spat_raster <- function(x) {
  require_package("terra")
  if (inherits(x, "SpatRaster")) x else stats::setNames(terra::rast(x), names(x))
}

# terra::tmpFiles() knows files of this name.
scratch_file <- function() {
  require_package("terra")
  tempfile("spat_", terra::terraOptions(print = FALSE)$tempdir, ".tif")
}

pack_raster <- function(x) {
  x <- as_spat_raster(x)
  if (!terra::hasValues(x) || any(terra::is.rotated(x))) {
    stop("Expected a raster with values, in rows that run east-west.", call. = FALSE)
  }
  source <- terra::sources(x, bands = TRUE)$sid
  list(
    packed = "raster",
    names = texts(names(x)),
    grid = pack_grid(x),
    crs = terra::crs(x),
    scale = scale_of_raster(x),
    legends = lapply(terra::levels(x), function(legend) {
      if (is.data.frame(legend)) list(codes = numbers(legend[[1]]), labels = texts(legend[[2]]))
    }),
    sources = unname(lapply(split(seq_along(source), source), function(i) pack_source(x[[i]])))
  )
}

pack_grid <- function(x) {
  numbers(c(as.vector(terra::ext(x)), nrow(x), ncol(x)))
}

pack_source <- function(x) {
  if (all(terra::inMemory(x))) {
    return(list(grid = pack_grid(x), values = terra::values(x) + 0))
  }
  if (!is_plain_file(x)) {
    type <- if (any(terra::is.factor(x))) "FLT8S" else "FLT4S"
    levels(x) <- NULL
    x <- terra::writeRaster(x, scratch_file(), datatype = type, gdal = "COMPRESS=NONE")
  }
  if (any(terra::window(x))) terra::window(x) <- NULL
  found <- terra::sources(x, bands = TRUE)
  bands <- cbind(found$bands, terra::scoff(x), terra::NAflag(x))
  list(grid = pack_grid(x), path = texts(found$source[1])[[1]], bands = bands)
}

# Whether Python is sure to read the cells as terra does. Of NetCDF, for one, terra flips some.
is_plain_file <- function(x) {
  scaled <- any(terra::scoff(x)[, 1] != 1 | terra::scoff(x)[, 2] != 0)
  formats <- "[.](tiff?|vrt|asc|bil|bip|bsq|flt|grd|img|sdat|rst)$"
  flagged <- !anyNA(terra::NAflag(x))
  all(grepl(formats, terra::sources(x), ignore.case = TRUE)) && !(scaled && flagged)
}

# A file has its scale in a tag. Our own rasters have it as their units, which outlive a subset.
scale_of_raster <- function(x) {
  tags <- terra::metags(x)
  known <- c("cloglog", "logistic", "raw", "link", "probability", "presence")
  scale <- intersect(c(tags$value[tags$name == "scale"], terra::units(x)), known)
  if (length(scale)) paste(scale, collapse = " and ")
}

unpack_raster <- function(x) {
  require_package("terra")
  if (is.null(x[["path"]])) {
    grid <- as.vector(x$grid)
    raster <- terra::rast(
      terra::ext(grid[1:4]),
      nrows = grid[5], ncols = grid[6], nlyrs = ncol(x$values), vals = x$values, crs = x$crs
    )
  } else {
    raster <- terra::rast(x$path)
    terra::crs(raster) <- x$crs
  }
  for (i in which(lengths(x$legends) > 0)) {
    legend <- x$legends[[i]]
    codes <- if (length(legend$codes)) legend$codes else terra::unique(raster[[i]])[[1]]
    labels <- as.character(if (length(legend$codes)) legend$labels else codes)
    categories <- stats::setNames(data.frame(as.vector(codes), labels), c("code", x$names[[i]]))
    terra::set.cats(raster, i, categories)
  }
  if (length(x$names)) names(raster) <- as.character(x$names)
  if (!is.null(x$scale)) terra::units(raster) <- x$scale
  raster
}
