// T returns whose log variance h is a stationary AR(1) process. Non-centred.
data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma;
  vector[T] z;
}
transformed parameters {
  vector[T] h;
  h[1] = mu + sigma * z[1] / sqrt(1 - square(phi));
  for (t in 2 : T) {
    h[t] = mu + phi * (h[t - 1] - mu) + sigma * z[t];
  }
}
model {
  mu ~ normal(0, 10);
  sigma ~ cauchy(0, 5);
  z ~ std_normal();
  y ~ normal(0, exp(h / 2));
}
