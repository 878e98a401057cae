# Design matrices from R and lme4 for generated formulas, which
# `cargo test -p ububu-formula design` compares with.
#
#   cd crates/ububu-formula/tests/r && Rscript designs.R
#
# It writes table.csv and designs.tsv. A line of the second is a formula, its
# fixed design, and each group term's.

set.seed(1)
table <- expand.grid(
  a = c("low", "mid", "top"),
  b = c("u", "v"),
  k = c(2, 10),
  p = c(FALSE, TRUE),
  q = c(FALSE, TRUE),
  copy = 1:6,
  stringsAsFactors = FALSE
)
table$copy <- NULL
rows <- nrow(table)
table$x <- round(runif(rows, 0.5, 3), 2)
table$z <- round(rnorm(rows), 2)
table$g <- sample(letters[1:5], rows, replace = TRUE)
table$h <- sample(3, rows, replace = TRUE)
table$y <- round(rnorm(rows), 2)
write.csv(table, "table.csv", row.names = FALSE, quote = FALSE)

pick <- function(choices, weights = NULL) {
  sample(choices, 1, prob = weights)
}

variable <- function() {
  pick(
    c("x", "z", "a", "b", "p", "q", "factor(k)", "log(x)", "I(z > 0)"),
    c(3, 2, 3, 2, 3, 1, 1, 0.5, 0.5)
  )
}

# A sum of terms, which may set the intercept at either end.
sum_of <- function(depth, count) {
  terms <- replicate(count, term(depth))
  signs <- c("", replicate(count - 1, pick(c(" + ", " - "), c(6, 1))))
  paste0(
    pick(c("", "0 + ", "1 + ", "-1 + "), c(12, 2, 1, 1)),
    paste0(signs, terms, collapse = ""),
    pick(c("", " - 1", " + 0", " + 1", " - 0"), c(20, 3, 1, 1, 0.5))
  )
}

term <- function(depth) {
  if (depth == 0) {
    return(variable())
  }
  switch(pick(c("variable", "product", "brackets", "power"), c(4, 6, 2, 0.5)),
    variable = variable(),
    product = paste0(term(depth - 1), pick(c(":", "*", "/")), term(depth - 1)),
    brackets = paste0("(", sum_of(depth - 1, pick(1:3)), ")"),
    power = paste0("(", sum_of(0, 3), ")^2")
  )
}

# Only numbers stand before ||, where lme4 leaves a factor's effects correlated.
group_term <- function(grouping) {
  if (runif(1) < 0.25) {
    effects <- pick(c("x", "1 + x + z", "0 + x + z", "x * z", "z - 1"))
    return(paste0("(", effects, " || ", grouping, ")"))
  }
  effects <- if (runif(1) < 0.2) "1" else sum_of(1, pick(1:2))
  paste0("(", effects, " | ", grouping, ")")
}

# The number of columns, the rank, the residual sum of squares of y, and a sum
# that ties each name to its column.
describe <- function(design) {
  letter_sum <- function(name) sum(utf8ToInt(gsub("[^[:alnum:]]", "", name)))
  codes <- vapply(as.character(colnames(design)), letter_sum, numeric(1))
  fit <- qr(design)
  figures <- c(
    ncol(design),
    fit$rank,
    sum(qr.resid(fit, table$y)^2),
    sum(table$y * design %*% codes^2) / 1e6
  )
  paste(signif(figures, 10), collapse = " ")
}

fixed_line <- function(text) {
  paste(text, describe(model.matrix(as.formula(text), table)), sep = "\t")
}

# Each group term also has the sum of its groups' squared totals of y.
mixed_line <- function(text) {
  control <- lme4::lmerControl(
    check.nobs.vs.nRE = "ignore",
    check.rankX = "ignore",
    check.scaleX = "ignore"
  )
  parts <- lme4::lFormula(as.formula(text), table, control = control)
  terms <- parts$reTrms
  group_line <- function(index) {
    names <- terms$cnms[[index]]
    transposed <- as.matrix(terms$Ztlist[[index]])
    effect <- rep_len(seq_along(names), nrow(transposed))
    design <- t(rowsum(transposed, effect))
    colnames(design) <- names
    groups <- terms$flist[[attr(terms$flist, "assign")[index]]]
    paste(describe(design), signif(sum(rowsum(table$y, groups)^2), 10))
  }
  groups <- vapply(seq_along(terms$cnms), group_line, character(1))
  paste(c(text, describe(parts$X), groups), collapse = "\t")
}

mixed_formula <- function() {
  groupings <- pick(list("g", "h", "g:h", "g/h", c("g", "h")))[[1]]
  terms <- vapply(groupings, group_term, character(1))
  paste("y ~", paste(c(sum_of(1, pick(1:2)), terms), collapse = " + "))
}

chosen <- paste("y ~", c(
  "x:p", "p/x", "0 + p", "p:q", "(0 + x)", "z + (x - 1)", "(1 + x):z",
  "x - (z - 1)", "x - (z + 1)", "x + -x"
))
generated <- replicate(400, paste("y ~", sum_of(2, pick(1:3))))
# lme4 refuses a few, such as those whose effects cancel.
attempt <- function(text) tryCatch(mixed_line(text), error = function(e) NULL)
writeLines(
  c(
    vapply(unique(c(chosen, generated)), fixed_line, character(1)),
    unlist(lapply(unique(replicate(120, mixed_formula())), attempt))
  ),
  "designs.tsv"
)
