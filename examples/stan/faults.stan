// Faults in an old and a new kind of pump. Is the new kind more reliable?
data {
  array[2] int<lower=0> faults;
  vector<lower=0>[2] years;
  real<lower=0> planned_years;
}
parameters {
  vector<lower=0>[2] rate;
}
transformed parameters {
  real ratio = rate[2] / rate[1];
}
model {
  rate ~ gamma(2, 10);
  faults ~ poisson(rate .* years);
}
generated quantities {
  int<lower=0, upper=1> better = ratio < 1;
  int future_faults = poisson_rng(rate[2] * planned_years);
}
