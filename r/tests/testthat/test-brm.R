test_that("brms's sampler arguments set the number of draws", {
  expect_equal(sampler_options(list(seed = NA)), list())
  expect_equal(
    sampler_options(list(chains = 3, iter = 1001, cores = 2, seed = 5)),
    list(threads = 2, seed = 5, draws = 1504)
  )
})

test_that("a brmsfit works with brms's tools, and has the unbiased summary", {
  needs("UBUBU_BINARY", "CMDSTAN")
  skip_if_not_installed("brms")
  withr::local_seed(1)
  file <- withr::local_tempfile()
  run <- function(...) {
    suppressMessages(brm(
      count ~ zAge + zBase + Trt + (1 | patient), brms::epilepsy, poisson(),
      precision = 0.03, control = list(adapt_delta = 0.99), file = file, ...
    ))
  }
  fit <- run(seed = 1)
  expect_s3_class(fit, "brmsfit")
  expect_equal(posterior::ndraws(fit), 4000)
  expect_false(any(startsWith(posterior::variables(fit), "z_1")))

  # The summary and the draws come from separate chains.
  table <- summary(fit$ububu)
  expect_setequal(table$name, setdiff(posterior::variables(fit), "lp__"))
  drawn <- posterior::summarise_draws(fit, "mean", "mcse_mean")
  drawn <- drawn[match(table$name, drawn$variable), ]
  error <- sqrt(table$se^2 + drawn$mcse_mean^2)
  expect_lt(max(abs(table$mean - drawn$mean) / error), 4.5)

  fixed <- expect_no_warning(summary(fit))$fixed
  expect_equal(rownames(fixed), c("Intercept", "zAge", "zBase", "Trt1"))
  expect_s3_class(brms::pp_check(fit, ndraws = 5), "ggplot")
  expect_equal(nrow(suppressWarnings(brms::loo(fit))$pointwise), 236)
  effects <- brms::conditional_effects(fit, "Trt")$Trt
  expect_lt(effects$estimate__[2], effects$estimate__[1])
  # With a patient's own effect, the fitted total is close to the observed one.
  expect_equal(
    sum(fitted(fit)[, "Estimate"]), sum(brms::epilepsy$count),
    tolerance = 0.01
  )

  expect_equal(run(seed = 2)$ububu$seed, 1)
  expect_equal(run(seed = 2, file_refit = "on_change")$ububu$seed, 1)
  fewer <- suppressMessages(
    update(fit, newdata = brms::epilepsy[-1, ], iter = 200)
  )
  expect_equal(c(nobs(fewer), posterior::ndraws(fewer)), c(235, 400))
  expect_s3_class(fewer$ububu, "ububu")
})

test_that("what ububu cannot honour is refused", {
  skip_if_not_installed("brms")
  expect_error(brm(dist ~ speed, cars, algorithm = "meanfield"), "meanfield")
  expect_error(
    brm(dist ~ speed, cars, normalize = FALSE, evidence = TRUE), "normalize"
  )
})
