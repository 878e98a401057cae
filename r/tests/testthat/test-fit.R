test_that("a missing command is explained", {
  withr::local_options(ububu.binary = "no-such-command")
  expect_error(fit(dist ~ speed, cars), "`no-such-command`.*cargo install")
})

test_that("a wide prior gives least squares, with levels in their order", {
  needs("UBUBU_BINARY")
  result <- quiet_fit(
    breaks ~ wool + tension, warpbreaks,
    prior_sd = 1e5, seed = 1, draws = 400
  )
  truth <- coef(lm(breaks ~ wool + tension, warpbreaks))
  names(truth) <- c("Intercept", "wool[B]", "tension[M]", "tension[H]")
  expect_means(result, truth, slack = 1e-5)
  expect_output(print(result), "tension[M]", fixed = TRUE)

  draws <- posterior::as_draws_df(result)
  expect_equal(posterior::variables(draws), c("lp__", names(truth), "sigma"))
  expect_equal(dim(result$draws), c(100, 4, 6))
  error <- posterior::mcse_mean(result$draws[, , "tension[H]"])
  expect_lt(abs(mean(draws[["tension[H]"]]) - truth[[4]]), 4 * error)
})

test_that("awkward labels and names stay as they are", {
  needs("UBUBU_BINARY")
  labels <- c("10", "9", "NA", "a\t\"b\", \u00e9")
  frame <- data.frame(
    "my y" = c(rep(1:4, 10) + sin(1:40), 100),
    g = factor(c(rep(labels, 10), NA), labels),
    check.names = FALSE
  )
  frame$unused <- as.list(1:41)
  result <- quiet_fit(
    `my y` ~ g, frame,
    predict = data.frame(g = 9), prior_sd = 1e5, seed = 1
  )
  expect_equal(result$regression$rows, 40)
  expect_equal(summary(result)$name[2:4], sprintf("g[%s]", labels[-1]))
  predicted <- utils::tail(summary(result), 1)
  truth <- mean(frame[["my y"]][frame$g %in% "9"])
  expect_lt(abs(predicted$mean - truth), 4 * predicted$se + 1e-5)
  expect_error(fit(`my y` ~ unused, frame), "`unused` must be a vector")
})

test_that("a frame gives the same numbers as its file", {
  needs("UBUBU_BINARY")
  file <- withr::local_tempfile(fileext = ".csv")
  utils::write.csv(mtcars, file)
  run <- function(data, family) {
    quiet_fit(am ~ wt, data, family, seed = 1, estimate = c("a = wt", "b = a"))
  }
  from_file <- run(file, "bernoulli")
  expect_equal(summary(from_file)$name, c("Intercept", "wt", "a", "b"))
  expect_equal(summary(run(mtcars, "bernoulli")), summary(from_file))
  expect_equal(run(mtcars, binomial("probit"))$regression$link, "probit")
})

test_that("set.seed repeats a run", {
  needs("UBUBU_BINARY")
  run <- function(seed) withr::with_seed(seed, quiet_fit(dist ~ speed, cars))
  expect_identical(summary(run(1)), summary(run(1)))
  expect_false(identical(summary(run(1)), summary(run(2))))
})

test_that("bad input is an error that names it", {
  needs("UBUBU_BINARY")
  expect_error(fit(dist ~ sped, cars), "sped")
  expect_error(fit(dist ~ speed, cars, precison = 0.1), "--precision")
  expect_error(fit(dist ~ speed, cars, seed = NA), "`seed` cannot be NA")
  expect_error(fit(dist ~ speed, cars, "gaussian", 3), "needs a name")
  expect_error(fit(dist ~ speed, as.matrix(cars)), "it is a matrix")
  result <- quiet_fit(dist ~ speed, cars)
  expect_error(posterior::as_draws(result), "draws = 4000")
})

test_that("an ordered response, weights and new groups reach the command", {
  needs("UBUBU_BINARY")
  rated <- quiet_fit(tension ~ breaks, warpbreaks, "ordinal", seed = 1)
  # Higher tension goes with fewer breaks, and "H" would sort first.
  expect_lt(summary(rated)["breaks", "q_high"], 0)
  run <- function(...) {
    quiet_fit(
      weight ~ (1 | feed), transform(chickwts, w = 2),
      weights = "w", predict = data.frame(feed = "new"), seed = 1, ...
    )
  }
  expect_error(run(), "new.levels")
  table <- summary(run(new_levels = "zero"))
  expect_false("feed[new]" %in% table$name)
  expect_equal(utils::tail(table$mean, 1), table["Intercept", "mean"])
})
