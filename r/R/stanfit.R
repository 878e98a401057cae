# Draws in rstan's form, which a brmsfit holds, and their summary.

read_stanfit <- function(files, excluded) {
  # The files hold no times, so that a seed fixes every byte.
  stanfit <- withCallingHandlers(
    rstan::read_stan_csv(files),
    warning = function(warning) {
      if (grepl("Elapsed Time", warning$message)) invokeRestart("muffleWarning")
    }
  )
  sim <- stanfit@sim
  is_kept <- !sub("\\[.*", "", sim$fnames_oi) %in% excluded
  sim$samples <- lapply(sim$samples, function(chain) {
    chain[!is_kept] <- NULL
    chain
  })
  sim$fnames_oi <- sim$fnames_oi[is_kept]
  sim$n_flatnames <- sum(is_kept)
  sim$pars_oi <- setdiff(sim$pars_oi, excluded)
  sim$dims_oi <- sim$dims_oi[sim$pars_oi]
  stanfit@sim <- sim
  # The files' header says NUTS for their readers' sake, and brms prints it.
  stanfit@stan_args <- lapply(
    stanfit@stan_args, utils::modifyList, list(algorithm = "ububu")
  )
  stanfit
}

# brms renames and reorders variables, so each is recognised by its draws.
under_brms_names <- function(result, model) {
  signature <- function(draws) {
    apply(draws, 3, function(x) sum(x * sin(seq_along(x))))
  }
  draws <- unclass(posterior::as_draws_array(model))
  own <- signature(result$draws)
  renamed <- signature(draws)
  rows <- match(names(own)[match(renamed, own)], result$quantities$name)
  quantities <- result$quantities[rows[!is.na(rows)], , drop = FALSE]
  rownames(quantities) <- quantities$name <- names(renamed)[!is.na(rows)]
  result$quantities <- quantities
  shown <- c("mean", "se", "sd", "q_low", "median", "q_high", "mean_trusted")
  lines <- utils::capture.output(print(quantities[shown], digits = 3))
  result$table <- paste0(lines, "\n", collapse = "")
  result[c("draws", "histograms")] <- list(NULL)
  result
}
