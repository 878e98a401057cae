needs <- function(...) {
  for (variable in c(...)) {
    testthat::skip_if(Sys.getenv(variable) == "", paste(variable, "is not set"))
  }
}

quiet_fit <- function(...) suppressMessages(ububu::fit(...))

# Each unbiased mean lies within four of its errors, and `slack`, of the truth.
expect_means <- function(result, truth, slack = 0) {
  rows <- summary(result)[names(truth), ]
  testthat::expect_lt(max(abs(rows$mean - truth) - 4 * rows$se - slack), 0)
}
