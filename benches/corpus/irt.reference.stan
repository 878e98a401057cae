// The posterior of irt.stan, non-centred.
data {
  int<lower=1> I;
  int<lower=1> J;
  array[I, J] int<lower=0, upper=1> y;
}
parameters {
  real<lower=0> sigma_theta;
  vector[J] z_theta;
  real<lower=0> sigma_a;
  vector[I] z_a;
  real mu_b;
  real<lower=0> sigma_b;
  vector[I] z_b;
}
transformed parameters {
  vector[J] theta = sigma_theta * z_theta;
  vector[I] a = exp(sigma_a * z_a);
  vector[I] b = mu_b + sigma_b * z_b;
}
model {
  sigma_theta ~ cauchy(0, 2);
  sigma_a ~ cauchy(0, 2);
  sigma_b ~ cauchy(0, 2);
  mu_b ~ normal(0, 5);
  z_theta ~ std_normal();
  z_a ~ std_normal();
  z_b ~ std_normal();
  for (i in 1 : I) {
    y[i] ~ bernoulli_logit(a[i] * (theta - b[i]));
  }
}
