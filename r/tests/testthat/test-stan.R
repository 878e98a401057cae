test_that("lists are written as Stan reads them", {
  json <- function(...) {
    readLines(stan_file(list(...), "data", withr::local_tempdir()))
  }
  expect_equal(
    json(N = 1e5, one = array(2), M = matrix(1:4, 2), f = factor(c("b", "a"))),
    '{"N":100000,"one":[2],"M":[[1,3],[2,4]],"f":[2,1]}'
  )
  expect_equal(
    json(x = c(0.1, -Inf), pair = list(`1` = TRUE, `2` = list(1:2, 3:4))),
    '{"x":[0.10000000000000001,"-Inf"],"pair":{"1":1,"2":[[1,2],[3,4]]}}'
  )
  expect_error(json(y = c(1, NA)), "`y` has an NA")
  expect_error(json(y = "a"), "`y` is a character")
  expect_error(json(y = 1, y = 2), "`y` twice")
})

test_that("columns of draws get Stan's names", {
  expect_equal(
    bracketed(c("mu", "M.2.11", "pair.3:1", "z.4.imag")),
    c("mu", "M[2,11]", "pair[3].1", "z[4].imag")
  )
})

test_that("a conjugate program gives its closed form", {
  needs("UBUBU_BINARY", "CMDSTAN")
  result <- suppressMessages(stan(
    test_path("rate.stan"),
    list(N = 3, events = c(2, 0, 5), years = c(1, 0.5, 2)),
    init = list(rate = 3), generated = TRUE, draws = TRUE, seed = 1
  ))
  expect_means(result, c(rate = 2, next_year = 2))
  expect_equal(dim(posterior::as_draws(result)), c(1000, 4, 3))
})
