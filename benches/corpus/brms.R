# Has brms write the program and the data of each named model, with
# its default priors.
#
#   Rscript brms.R FOLDER TABLES NAME...
#
# A model whose data are NULL reads them from NAME.csv in TABLES.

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
  penicillin = model(diameter ~ (1 | plate) + (1 | sample), lme4::Penicillin),
  Hsb82 = model(mAch ~ meanses * cses + sector * cses + (cses | school), NULL),
  Orthodont = model(distance ~ age * Sex + (age | Subject), NULL),
  toenail = model(
    outcome ~ treatment * time + (1 | patientID),
    NULL,
    brms::bernoulli()
  ),
  Contraception = model(
    use ~ age + I(age^2) + urban + factor(livch) + (urban | district),
    NULL,
    brms::bernoulli()
  ),
  grouseticks = model(
    TICKS ~ factor(YEAR) + scale(HEIGHT) +
      (1 | BROOD) + (1 | INDEX) + (1 | LOCATION),
    NULL,
    stats::poisson()
  )
)

arguments <- commandArgs(trailingOnly = TRUE)
for (name in arguments[-(1:2)]) {
  if (is.null(models[[name]]$data)) {
    table <- file.path(arguments[2], paste0(name, ".csv"))
    models[[name]]$data <- utils::read.csv(table, stringsAsFactors = TRUE)
  }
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
