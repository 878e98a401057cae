# brms models: brms writes the program, and ububu stands in for its sampler.

# The arguments of brms that only steer Stan's own sampler.
sampler_arguments <- c(
  "backend", "control", "future", "opencl", "stan_model_args", "threads"
)

brm <- function(formula, data, ..., precision = NULL, evidence = FALSE,
                options = list()) {
  if (!requireNamespace("brms", quietly = TRUE)) {
    refuse("ububu::brm needs brms; run install.packages(\"brms\")")
  }
  arguments <- brms_arguments(formula, data, ...)
  if (brms::is.brmsfit(arguments[["fit"]])) {
    refuse("`fit` would reuse rstan's compiled model; call update() instead")
  }
  blank <- c(arguments, backend = "rstan")
  blank$empty <- TRUE
  model <- brms::do_call(brms::brm, blank)
  # brms has read the file, if there is one that it need not check.
  if (isTRUE(arguments[["empty"]]) || !is.null(model[["file"]])) {
    return(model)
  }
  attr(model$data, "data_name") <- deparse(substitute(data), nlines = 1)
  options$precision <- precision %||% options[["precision"]]
  options$evidence <- evidence || isTRUE(options[["evidence"]])
  stored_fit(model, arguments) %||% fit_model(model, arguments, options)
}

update.ububu_brmsfit <- function(object, ...) {
  arguments <- list(...)
  arguments[c(sampler_arguments, "recompile")] <- NULL
  options <- object$ububu_options
  class(object) <- setdiff(class(object), "ububu_brmsfit")
  blank <- c(list(object), arguments, recompile = TRUE, empty = TRUE)
  fit_model(brms::do_call(update, blank), arguments, options)
}

# The arguments by their full names, as brms would match them.
brms_arguments <- function(...) {
  call <- match.call(brms::brm, as.call(list(quote(brm), ...)))
  arguments <- as.list(call)[-1]
  arguments[setdiff(names(arguments), sampler_arguments)]
}

fit_path <- function(file) {
  paste0(sub("[.]rds$", "", file), ".rds")
}

# The fit in `file`, if `file_refit` is "on_change" and nothing has changed.
stored_fit <- function(model, arguments) {
  file <- arguments[["file"]]
  refit <- arguments[["file_refit"]] %||% getOption("brms.file_refit")
  if (is.null(file) || !identical(refit, "on_change") ||
        !file.exists(fit_path(file))) {
    return(NULL)
  }
  stored <- readRDS(fit_path(file))
  has_changed <- brms::brmsfit_needs_refit(
    stored, brms::standata(model), brms::stancode(model), model$data
  )
  if (!has_changed) stored
}

# Fills in a brmsfit that has no draws.
fit_model <- function(model, arguments, options) {
  if (model$algorithm != "sampling") {
    refuse("ububu has no algorithm \"", model$algorithm, "\"; leave it out")
  }
  code <- as.character(brms::stancode(model))
  if (options$evidence && grepl("_lup[dm]f", code)) {
    refuse("the evidence needs the density's constants: `normalize = TRUE`")
  }
  folder <- withr::local_tempdir()
  program <- file.path(folder, "brms.stan")
  writeLines(code, program)
  options <- utils::modifyList(options, sampler_options(arguments))
  # brms defines the uncentred intercept and the correlations there.
  generated <- !grepl("generated quantities \\{\\s*\\}", code)
  result <- run_stan(
    program, unclass(brms::standata(model)), first_init(arguments[["init"]]),
    utils::modifyList(list(draws = TRUE, generated = generated), options),
    folder
  )
  if (is.null(result$draws)) {
    refuse("no draws for a brmsfit: ", utils::tail(result$messages, 1))
  }

  # brms has no public way to ask what `save_pars` leaves out.
  excluded <- utils::getFromNamespace("exclude_pars", "brms")(model)
  model$fit <- read_stanfit(draw_files(folder), excluded)
  if (!isFALSE(arguments[["rename"]])) {
    model <- brms::rename_pars(model)
  }
  model$ububu <- under_brms_names(result, model)
  model$ububu_options <- options
  class(model) <- c("ububu_brmsfit", class(model))
  if (!is.null(arguments[["file"]])) {
    model$file <- fit_path(arguments[["file"]])
    saveRDS(model, model$file, compress = arguments$file_compress %||% TRUE)
  }
  model
}

# What brms's arguments for its sampler mean to ububu.
sampler_options <- function(arguments) {
  options <- list()
  options$threads <- arguments[["cores"]]
  options$seed <- Find(Negate(is.na), arguments[["seed"]])
  if (any(c("chains", "iter", "warmup", "thin") %in% names(arguments))) {
    iter <- arguments[["iter"]] %||% 2000
    kept <- iter - (arguments[["warmup"]] %||% (iter %/% 2))
    each <- ceiling(kept / (arguments[["thin"]] %||% 1))
    count <- each * (arguments[["chains"]] %||% chain_count)
    options$draws <- chain_count * ceiling(count / chain_count)
  }
  options
}

# brms takes values for each chain. Its "random" and 0 are no values.
first_init <- function(init) {
  if (is.function(init)) init() else if (is.list(init)) init[[1]]
}
