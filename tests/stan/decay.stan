// Exponential decay, through the stiff solver of SUNDIALS.
functions {
  vector slope(real t, vector amount, real rate) {
    return -rate * amount;
  }
}
data {
  int N;
  array[N] real times;
  vector[N] y;
}
parameters {
  real<lower=0> rate;
}
transformed parameters {
  array[N] real amount = ode_bdf_tol(slope, [1]', 0, times, 1e-8, 1e-8, 10000, rate)[ : , 1];
}
model {
  rate ~ lognormal(0, 1);
  y ~ normal(amount, 0.02);
}
