// Ways to fail, to crash, or to lie far from the origin. The data choose the parts that act.
functions {
  real endless(real depth);
  real endless(real depth) {
    return depth < 0 ? 0 : sin(endless(depth + 1));
  }
}
data {
  real centre;
  real spread;
  real width;  // The density is zero further than this from the centre.
  int fault;  // What happens above the edge.
  real edge;
  int N;
}
parameters {
  real x;
  real<lower=0> scale;
}
transformed parameters {
  real above = log(x - 5);
  real below = log(5 - x);
}
model {
  x ~ normal(centre, spread);
  scale ~ lognormal(0, 0.25);
  if (abs(x - centre) > width) {
    reject("x is too far from ", centre);
  }
  if (x > edge) {
    if (fault == 1) {
      fatal_error("x is over the edge");
    } else if (fault == 2) {
      target += rep_vector(0, N)[N + 1];
    } else if (fault == 3) {
      target += dot_product(rep_vector(x, N), rep_vector(x, N + 1));
    } else if (fault == 4) {
      target += endless(0);
    }
  }
}
generated quantities {
  array[N] real fresh = normal_rng(rep_vector(x, N), 1);
  int count = poisson_log_rng(x);
}
