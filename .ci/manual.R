# Runs each R example of a page in an empty folder, with the installed package.

page <- paste(readLines(commandArgs(TRUE)), collapse = "\n")
pattern <- "(?s)(?<=```r\n).*?(?=```)"
examples <- regmatches(page, gregexpr(pattern, page, perl = TRUE))[[1]]
stopifnot(length(examples) > 0)
for (example in examples) {
  withr::with_tempdir(withCallingHandlers(
    source(exprs = parse(text = example), local = new.env(), echo = TRUE),
    ububu_warning = function(warning) stop(conditionMessage(warning))
  ))
}
