// Germination of n among N seeds on each of I plates, in a 2 x 2 design. Centred.
data {
  int<lower=1> I;
  array[I] int<lower=0> n;
  array[I] int<lower=0> N;
  vector[I] x1;
  vector[I] x2;
}
transformed data {
  vector[I] x12 = x1 .* x2;
}
parameters {
  vector[4] alpha;
  real<lower=0> sigma;
  vector[I] b;
}
model {
  alpha ~ std_normal();
  sigma ~ cauchy(0, 1);
  b ~ normal(0, sigma);
  n ~ binomial_logit(N, alpha[1] + alpha[2] * x1 + alpha[3] * x2 + alpha[4] * x12 + b);
}
