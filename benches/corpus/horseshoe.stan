// A linear regression with a regularised horseshoe prior. Non-centred.
data {
  int<lower=1> N;
  int<lower=1> K;
  matrix[N, K] X;
  vector[N] y;
  real<lower=0, upper=K> expected_nonzero;
}
transformed data {
  real global_scale = expected_nonzero / (K - expected_nonzero) / sqrt(N);
}
parameters {
  real alpha;
  real<lower=0> sigma;
  real<lower=0> tau;
  real<lower=0> slab_variance;
  vector<lower=0>[K] lambda;
  vector[K] z;
}
transformed parameters {
  vector[K] beta = z .* inv_sqrt(1 / slab_variance + inv_square(tau * lambda));
}
model {
  alpha ~ normal(0, 5);
  sigma ~ normal(0, 5);
  tau ~ cauchy(0, global_scale * sigma);
  slab_variance ~ scaled_inv_chi_square(4, 2);
  lambda ~ cauchy(0, 1);
  z ~ std_normal();
  y ~ normal_id_glm(X, alpha, beta, sigma);
}
