// Radon in N homes, with an intercept for each of J counties. Centred.
data {
  int<lower=1> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> county_idx;
  vector[N] log_uppm;
  vector[N] floor_measure;
  vector[N] log_radon;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] alpha;
  vector[2] beta;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 10);
  tau ~ std_normal();
  alpha ~ normal(mu, tau);
  beta ~ normal(0, 10);
  sigma ~ std_normal();
  log_radon ~ normal(alpha[county_idx] + beta[1] * log_uppm + beta[2] * floor_measure, sigma);
}
