# Finding the command, and running it.

default_draws <- 4000
chain_count <- 4
path_options <- c(
  "json", "csv", "html", "checkpoint", "save_plan", "use_plan"
)

refuse <- function(...) {
  stop(..., call. = FALSE)
}

binary <- function() {
  wanted <- getOption("ububu.binary", Sys.getenv("UBUBU_BINARY", "ububu"))
  found <- unname(Sys.which(path.expand(wanted)))
  if (!nzchar(found)) {
    refuse(
      "cannot find the command `", wanted, "`. To get it, install Rust and ",
      "run this in a checkout of ububu:\n",
      "  cargo install --path crates/ububu-cli\n",
      "Then put it on the PATH, or give its path in the environment variable ",
      "UBUBU_BINARY or in options(ububu.binary = )."
    )
  }
  found
}

# The words for one option. A vector repeats it.
option_words <- function(name, value) {
  flag <- paste0("--", gsub("_", "-", name, fixed = TRUE))
  if (length(value) == 0 || isFALSE(value)) {
    return(NULL)
  }
  if (isTRUE(value)) {
    return(flag)
  }
  if (!(is.character(value) || is.numeric(value)) || anyNA(value)) {
    refuse("`", name, "` cannot be ", deparse(value, nlines = 1))
  }
  if (is.numeric(value)) {
    unit <- if (name %in% c("time", "checkpoint_every")) "s"
    value <- paste0(sprintf("%.16g", as.numeric(value)), unit)
  }
  paste0(flag, "=", if (name %in% path_options) path.expand(value) else value)
}

# Runs a subcommand on a file. Its outputs go in `folder`.
run_command <- function(command, input, options, folder) {
  if (!all(nzchar(names(options)))) {
    refuse("every option needs a name, as in `precision = 0.02`")
  }
  json <- file.path(folder, "result.json")
  copy <- options[["json"]]
  options[["json"]] <- json
  count <- options[["draws"]]
  if (!is.null(count) && !isFALSE(count)) {
    options[["draw_count"]] <- if (isTRUE(count)) default_draws else count
    options[["draws"]] <- file.path(folder, "draws-{chain}.csv")
  }
  # Then set.seed() repeats a run. A checkpoint and a shard must keep theirs.
  if (length(unlist(options[c("seed", "checkpoint", "shard")])) == 0) {
    options[["seed"]] <- sample.int(.Machine$integer.max, 1)
  }
  words <- unlist(Map(option_words, names(options), options))

  failure <- NULL
  relay <- function(line, ...) {
    if (is.null(failure) && !startsWith(line, "error: ")) {
      message(line)
    } else {
      failure <<- c(failure, sub("^error: ", "", line))
    }
  }
  ended <- processx::run(
    binary(), c(command, unname(words), "--", input),
    error_on_status = FALSE, stderr_line_callback = relay, encoding = "UTF-8"
  )
  cause <- paste(
    failure %||% paste("ububu ended with status", ended$status),
    collapse = "\n"
  )
  if (!file.exists(json)) {
    refuse(cause)
  }
  if (ended$status != 0) {
    warning(warningCondition(cause, class = "ububu_warning"))
  }
  if (!is.null(copy) && !file.copy(json, copy, overwrite = TRUE)) {
    warning("cannot write ", copy, call. = FALSE)
  }
  read_result(json, ended$stdout, draw_files(folder))
}

draw_files <- function(folder) {
  list.files(folder, "^draws-[0-9]+[.]csv$", full.names = TRUE)
}
