// Radon in N homes, with an intercept and a slope for each of J counties. Non-centred.
data {
  int<lower=1> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> county_idx;
  vector[N] floor_measure;
  vector[N] log_radon;
}
parameters {
  real mu_alpha;
  real mu_beta;
  real<lower=0> tau_alpha;
  real<lower=0> tau_beta;
  vector[J] z_alpha;
  vector[J] z_beta;
  real<lower=0> sigma;
}
transformed parameters {
  vector[J] alpha = mu_alpha + tau_alpha * z_alpha;
  vector[J] beta = mu_beta + tau_beta * z_beta;
}
model {
  mu_alpha ~ normal(0, 10);
  mu_beta ~ normal(0, 10);
  tau_alpha ~ std_normal();
  tau_beta ~ std_normal();
  z_alpha ~ std_normal();
  z_beta ~ std_normal();
  sigma ~ std_normal();
  log_radon ~ normal(alpha[county_idx] + beta[county_idx] .* floor_measure, sigma);
}
