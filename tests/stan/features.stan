// What the reference posteriors leave out of the language. The data choose the parts that act.
functions {
  #include partial_sum.stanfunctions
}
data {
  int<lower=0> N;
  array[N] real centres;
  real lowest;
  real highest_drawn;
  int<lower=0> K;
  real unused;
}
transformed data {
  print("printed once");
  real final = normal_rng(0, 1);  // A word of C++.
}
parameters {
  vector[N] x;
  array[K] cholesky_factor_corr[2] L;
}
transformed parameters {
  matrix[K, 2] partly;
  for (k in 1 : K) {
    partly[k, 2] = L[k, 2, 1] + final;
  }
}
model {
  print("printed at every step");
  if (N > 0 && x[1] < lowest) {
    reject("x[1] is below ", lowest);
  }
  profile("sum") {
    target += reduce_sum(partial_sum, centres, 1, x);
  }
  for (k in 1 : K) {
    L[k] ~ lkj_corr_cholesky(4);
  }
}
generated quantities {
  tuple(real, complex) drawn = (normal_rng(x[1], 2), to_complex(x[1], -x[1]));
  if (drawn.1 > highest_drawn) {
    reject("the draw is too high");
  }
}
