// The posterior of peregrine.stan, non-centred.
data {
  int<lower=1> n;
  array[n] int<lower=0> C;
  vector[n] year;
}
transformed data {
  vector[n] squared = square(year);
  vector[n] cubed = squared .* year;
}
parameters {
  vector<lower=-20, upper=20>[4] beta;
  real<lower=0, upper=5> sigma;
  vector[n] z;
}
transformed parameters {
  vector[n] epsilon = sigma * z;
}
model {
  z ~ std_normal();
  C ~ poisson_log(beta[1] + beta[2] * year + beta[3] * squared + beta[4] * cubed + epsilon);
}
