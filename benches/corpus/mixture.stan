// A mixture of two normals. Nothing orders them, so swapping their labels gives a second mode.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] sigma;
  real<lower=0, upper=1> weight;
}
model {
  mu ~ normal(0, 2);
  sigma ~ normal(0, 2);
  weight ~ beta(5, 5);
  for (n in 1 : N) {
    target += log_mix(weight, normal_lpdf(y[n] | mu[1], sigma[1]), normal_lpdf(y[n] | mu[2], sigma[2]));
  }
}
