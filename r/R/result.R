# The result of a run.

read_result <- function(json, table, files) {
  result <- jsonlite::read_json(json, simplifyVector = TRUE)
  result$messages <- as.character(result$messages)
  result$quantities <- as.data.frame(result$quantities)
  rownames(result$quantities) <- result$quantities$name
  result$table <- table
  # These two exist even if empty, or `$` would take a longer name for them.
  result["draw_report"] <- list(result[["draws"]])
  result["draws"] <- list(read_draws(files, result[["draw_columns"]]))
  structure(result, class = "ububu")
}

# An array of iterations by chains by variables, with the table's names.
read_draws <- function(files, renamed) {
  if (length(files) == 0) {
    return(NULL)
  }
  chains <- lapply(files, function(file) {
    as.matrix(utils::read.csv(
      file,
      comment.char = "#", colClasses = "numeric", check.names = FALSE
    ))
  })
  columns <- colnames(chains[[1]])
  names <- bracketed(columns)
  names[match(names(renamed), columns)] <- as.character(renamed)
  draws <- array(unlist(chains), c(dim(chains[[1]]), length(chains)))
  draws <- aperm(draws, c(1, 3, 2))
  dimnames(draws) <- list(iteration = NULL, chain = NULL, variable = names)
  draws[, , names == "lp__" | !endsWith(names, "__"), drop = FALSE]
}

# CmdStan's `M.2.1` is `M[2,1]`, and its `pair.3:1` is `pair[3].1`.
bracketed <- function(columns) {
  found <- gregexpr("([.][0-9]+)+", columns)
  regmatches(columns, found) <- lapply(
    regmatches(columns, found),
    function(indices) sprintf("[%s]", chartr(".", ",", substring(indices, 2)))
  )
  chartr(":", ".", columns)
}

print.ububu <- function(x, ...) {
  cat(x$table)
  if (x$status != "ok") {
    cat(x$status, ": ", utils::tail(x$messages, 1), "\n", sep = "")
  }
  invisible(x)
}

summary.ububu <- function(object, ...) {
  object$quantities
}

as.data.frame.ububu <- function(x, ...) {
  as.data.frame(x$quantities, ...)
}

as_draws.ububu <- function(x, ...) { # nolint: object_name_linter.
  if (is.null(x$draws)) {
    refuse("this result has no draws; ask for them with `draws = 4000`")
  }
  posterior::as_draws_array(x$draws)
}
