# Stan programs, and lists in Stan's JSON format.

stan <- function(program, data = NULL, ..., init = NULL) {
  run_stan(program, data, init, list(...), withr::local_tempdir())
}

run_stan <- function(program, data, init, options, folder) {
  options <- c(options, list(
    data = stan_file(data, "data", folder),
    init = stan_file(init, "init", folder)
  ))
  run_command("stan", path.expand(program), options, folder)
}

stan_file <- function(values, argument, folder) {
  if (length(values) == 0) {
    return(NULL)
  }
  if (is.character(values)) {
    return(path.expand(values))
  }
  keys <- names(values)
  if (!is.list(values) || is.null(keys) || !all(nzchar(keys))) {
    refuse("`", argument, "` must be a named list or the path of a JSON file")
  }
  if (anyDuplicated(keys)) {
    refuse("`", argument, "` has `", keys[anyDuplicated(keys)], "` twice")
  }
  path <- file.path(folder, paste0(argument, ".json"))
  plain <- Map(stan_value, values, keys)
  jsonlite::write_json(plain, path, auto_unbox = TRUE, digits = I(17))
  path
}

# Bare numbers. One number is a scalar, unless it has a `dim`.
stan_value <- function(value, name) {
  if (is.data.frame(value)) {
    value <- data.matrix(value)
  }
  if (is.list(value)) {
    parts <- lapply(value, stan_value, name)
    is_tuple <- identical(names(parts), as.character(seq_along(parts)))
    return(if (is_tuple) parts else unname(parts))
  }
  if (!(is.numeric(value) || is.logical(value) || is.factor(value))) {
    refuse("Stan takes numbers, but `", name, "` is a ", class(value)[1])
  }
  numbers <- as.numeric(value)
  if (any(is.na(numbers) & !is.nan(numbers))) {
    refuse("`", name, "` has an NA, which Stan cannot hold")
  }
  if (is.null(dim(value))) numbers else array(numbers, dim(value))
}
