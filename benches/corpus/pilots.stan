// Success rates in a flight simulator, with crossed effects of group and scenario. Centred.
// Only the priors tell the two means apart.
data {
  int<lower=1> N;
  int<lower=1> n_groups;
  int<lower=1> n_scenarios;
  array[N] int<lower=1, upper=n_groups> group_id;
  array[N] int<lower=1, upper=n_scenarios> scenario_id;
  vector[N] y;
}
parameters {
  real mu_a;
  real mu_b;
  real<lower=0, upper=100> tau_a;
  real<lower=0, upper=100> tau_b;
  vector[n_groups] a;
  vector[n_scenarios] b;
  real<lower=0, upper=100> sigma;
}
model {
  mu_a ~ normal(0, 10);
  mu_b ~ normal(0, 10);
  a ~ normal(mu_a, tau_a);
  b ~ normal(mu_b, tau_b);
  y ~ normal(a[group_id] + b[scenario_id], sigma);
}
