# Regressions, and data frames as the command reads them.

fit <- function(formula, data, family = "gaussian", ..., predict = NULL) {
  folder <- withr::local_tempdir()
  options <- c(list(...), family_options(family))
  options$formula <- if (is.character(formula)) formula else deparse1(formula)
  if (is.character(data)) {
    if (!(is.null(predict) || is.character(predict))) {
      refuse("`data` is the path of a file, so `predict` must be one too")
    }
    options$predict <- if (!is.null(predict)) path.expand(predict)
    return(run_command("fit", path.expand(data), options, folder))
  }

  used <- if (inherits(formula, "formula")) all.vars(formula)
  data <- plain_columns(data, "data", used)
  labelled <- Filter(function(x) is.factor(x) || is.character(x), data)
  codebook <- lapply(labelled, function(x) levels(as.factor(x)))
  if (!is.null(predict)) {
    predict <- plain_columns(predict, "predict", used)
    for (name in intersect(names(codebook), names(predict))) {
      labels <- as.character(predict[[name]])
      codebook[[name]] <- union(codebook[[name]], labels[!is.na(labels)])
    }
    options$predict <- write_table(predict, codebook, folder, "predict.tsv")
  }
  options$codebook <- file.path(folder, "codebook.json")
  jsonlite::write_json(codebook, options$codebook)
  options$decimal <- "point"
  table <- write_table(data, codebook, folder, "data.tsv")
  run_command("fit", table, options, folder)
}

family_options <- function(family) {
  if (is.function(family)) {
    family <- family()
  }
  if (inherits(family, "family")) family[c("family", "link")] else
    list(family = family)
}

# The columns that a table can hold. It is an error to use any other.
plain_columns <- function(frame, argument, used) {
  if (!is.data.frame(frame)) {
    refuse(
      "`", argument, "` must be a data frame, but it is a ", class(frame)[1]
    )
  }
  is_plain <- vapply(frame, function(x) is.atomic(x) && NCOL(x) == 1, TRUE)
  odd <- names(frame)[!is_plain & (names(frame) %in% used | "." %in% used)]
  if (length(odd) > 0) {
    refuse("column `", odd[1], "` must be a vector, not a list or a matrix")
  }
  as.list(frame)[is_plain]
}

# Labels go as codes, which keeps their order and their exact text.
write_table <- function(columns, codebook, folder, name) {
  quoted <- function(text) sprintf('"%s"', gsub('"', '""', enc2utf8(text)))
  cells <- function(name, x) {
    if (name %in% names(codebook)) {
      x <- match(as.character(x), codebook[[name]])
    }
    text <- if (inherits(x, "integer64") || is.logical(x)) {
      as.character(x)
    } else if (is.numeric(x) || inherits(x, "difftime")) {
      sprintf("%.17g", as.numeric(x))
    } else {
      quoted(as.character(x))
    }
    c(quoted(name), replace(text, is.na(x), "NA"))
  }
  path <- file.path(folder, name)
  text <- unname(Map(cells, names(columns), columns))
  writeLines(do.call(paste, c(text, sep = "\t")), path, useBytes = TRUE)
  path
}
