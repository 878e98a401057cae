data {
  int N;
  array[N] int events;
  vector<lower=0>[N] years;
}
parameters {
  real<lower=0> rate;
}
model {
  rate ~ gamma(2, 1);
  events ~ poisson(rate * years);
}
generated quantities {
  int next_year = poisson_rng(rate);
}
