// A line of growth for each of N rats. Centred, with flat priors on the scales.
data {
  int<lower=1> N;
  int<lower=1> Npts;
  array[Npts] int<lower=1, upper=N> rat;
  vector[Npts] x;
  vector[Npts] y;
  real xbar;
}
parameters {
  real mu_alpha;
  real mu_beta;
  real<lower=0> tau_alpha;
  real<lower=0> tau_beta;
  vector[N] alpha;
  vector[N] beta;
  real<lower=0> sigma;
}
model {
  mu_alpha ~ normal(0, 100);
  mu_beta ~ normal(0, 100);
  alpha ~ normal(mu_alpha, tau_alpha);
  beta ~ normal(mu_beta, tau_beta);
  y ~ normal(alpha[rat] + beta[rat] .* (x - xbar), sigma);
}
