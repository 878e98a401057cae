// Deaths r among n operations in each of N hospitals. Centred, with a prior on the variance.
data {
  int<lower=1> N;
  array[N] int<lower=0> n;
  array[N] int<lower=0> r;
}
parameters {
  real mu;
  real<lower=0> v;
  vector[N] b;
}
model {
  mu ~ normal(0, 1000);
  v ~ inv_gamma(0.001, 0.001);
  b ~ normal(mu, sqrt(v));
  r ~ binomial_logit(n, b);
}
