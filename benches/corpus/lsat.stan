// A Rasch model of N people's answers to T items. `culm` counts the people up to each of R patterns.
data {
  int<lower=1> N;
  int<lower=1> R;
  int<lower=1> T;
  array[R] int<lower=0, upper=N> culm;
  array[R, T] int<lower=0, upper=1> response;
}
transformed data {
  array[T, N] int passed;
  for (pattern in 1 : R) {
    for (j in (pattern == 1 ? 1 : culm[pattern - 1] + 1) : culm[pattern]) {
      passed[ : , j] = response[pattern];
    }
  }
}
parameters {
  vector[T] alpha;
  real<lower=0> beta;
  vector[N] theta;
}
model {
  vector[N] ability = beta * theta;
  alpha ~ normal(0, 100);
  beta ~ normal(0, 100);
  theta ~ std_normal();
  for (k in 1 : T) {
    passed[k] ~ bernoulli_logit(ability - alpha[k]);
  }
}
