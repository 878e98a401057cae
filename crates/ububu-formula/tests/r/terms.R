# R's columns for bases and other terms, which
# `cargo test -p ububu-formula terms` compares with.
#
#   cd crates/ububu-formula/tests/r && Rscript terms.R
#
# It writes training.csv, new.csv and terms.tsv. A line of the last is a right
# side and its columns, in the training rows and then in the new ones.

library(splines)

set.seed(1)
training <- data.frame(
  y = 1:14,
  x = round(runif(14, 0, 10), 2),
  z = c(rep(0, 6), round(rexp(8), 2)),
  year = 2001:2014,
  k = rep(1:4, length.out = 14),
  g = rep(c("a", "b", "c"), length.out = 14)
)
new <- data.frame(
  x = c(-2, 4.4, 13),
  z = c(-1, 0, 9),
  year = c(1990, 2014, 2030),
  k = c(4, 1, 2),
  g = c("c", "c", "b")
)
write.csv(training, "training.csv", row.names = FALSE)
write.csv(new, "new.csv", row.names = FALSE)

sides <- c(
  "poly(x)", "poly(x, 3)", "poly(year, degree = 5)", "poly(log(year), 2)",
  "poly(x, 3, raw = TRUE)", "poly(x, 2) * g", "poly(x, 2):poly(z, 2)",
  "ns(x)", "ns(x, 2)", "ns(x, 4)", "splines::ns(year, df = 6)", "ns(z, 4)",
  "ns(-z, 4)", "ns(x, knots = c(6, 3))", "ns(x, 3, Boundary.knots = c(2, 9))",
  "bs(x)", "bs(x, 6)", "bs(x, df = 4, degree = 1)", "bs(z, 6)",
  "bs(x, knots = c(4, 4, 7), degree = 2)",
  "as.factor(k)", "relevel(factor(g), ref = 'b')", "relevel(as.factor(g), 'c')",
  "factor(g, levels = c('c', 'a', 'b'))", "ifelse(x > 5, z, -1)",
  "ifelse(x > 6, 'top', ifelse(x > 3, 'mid', 'low'))",
  "I(g %in% c('a', 'c'))", "I(!k %in% c(1, 4))", "I(k %in% 2:3 * x)",
  "g + x %in% g", "scale(x, scale = FALSE)", "scale(x, center = FALSE)",
  "scale(x, center = 5, scale = 2)", "sin(2 * pi * x) + cos(x / pi)"
)
line <- function(side) {
  fit <- lm(as.formula(paste("y ~", side)), training)
  right <- delete.response(terms(fit))
  frame <- model.frame(right, new, xlev = fit$xlevels)
  both <- rbind(model.matrix(fit), model.matrix(right, frame))
  text <- apply(signif(both[, -1, drop = FALSE], 10), 2, paste, collapse = " ")
  paste(c(side, text), collapse = "\t")
}
writeLines(vapply(sides, line, ""), "terms.tsv")
