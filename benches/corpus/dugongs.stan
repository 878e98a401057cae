// The lengths of N dugongs, which approach a limit with age.
data {
  int<lower=1> N;
  vector[N] x;
  vector[N] Y;
}
parameters {
  real alpha;
  real beta;
  real<lower=0.5, upper=1> lambda;
  real<lower=0> tau;
}
model {
  alpha ~ normal(0, 1000);
  beta ~ normal(0, 1000);
  tau ~ gamma(1e-4, 1e-4);
  Y ~ normal(alpha - beta * pow(lambda, x), inv_sqrt(tau));
}
