# Has brms write the program and the data of each named model, with
# its default priors.
#
#   Rscript brms.R FOLDER NAME...

model <- function(formula, data, family = stats::gaussian()) {
  list(formula, data = data, family = family)
}

models <- list(
  sleepstudy = model(Reaction ~ Days + (Days | Subject), lme4::sleepstudy),
  epilepsy = model(
    count ~ zAge + zBase * Trt + (1 | patient),
    brms::epilepsy,
    stats::poisson()
  ),
  kidney = model(
    time | cens(censored) ~ age * sex + disease + (1 | patient),
    brms::kidney,
    brms::lognormal()
  ),
  inhaler = model(
    rating ~ period + carry + treat + (1 | subject),
    brms::inhaler,
    brms::cumulative()
  ),
  mcycle = model(accel ~ s(times), MASS::mcycle),
  penicillin = model(diameter ~ (1 | plate) + (1 | sample), lme4::Penicillin)
)

arguments <- commandArgs(trailingOnly = TRUE)
for (name in arguments[-1]) {
  stem <- file.path(arguments[1], name)
  writeLines(do.call(brms::stancode, models[[name]]), paste0(stem, ".stan"))
  # brms gives a vector of length one a dimension, which keeps it boxed.
  jsonlite::write_json(
    unclass(do.call(brms::standata, models[[name]])),
    paste0(stem, ".json"),
    auto_unbox = TRUE,
    digits = NA
  )
}
