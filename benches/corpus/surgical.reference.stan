// The posterior of surgical.stan, non-centred.
data {
  int<lower=1> N;
  array[N] int<lower=0> n;
  array[N] int<lower=0> r;
}
parameters {
  real mu;
  real<lower=0> v;
  vector[N] z;
}
transformed parameters {
  vector[N] b = mu + sqrt(v) * z;
}
model {
  mu ~ normal(0, 1000);
  v ~ inv_gamma(0.001, 0.001);
  z ~ std_normal();
  r ~ binomial_logit(n, b);
}
