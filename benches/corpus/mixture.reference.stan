// The posterior of mixture.stan. Ordered means keep one mode, and a coin then gives each labelling its half.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  ordered[2] means;
  vector<lower=0>[2] sds;
  real<lower=0, upper=1> share;
}
model {
  means ~ normal(0, 2);
  sds ~ normal(0, 2);
  share ~ beta(5, 5);
  for (n in 1 : N) {
    target += log_mix(share, normal_lpdf(y[n] | means[1], sds[1]), normal_lpdf(y[n] | means[2], sds[2]));
  }
}
generated quantities {
  int swap = bernoulli_rng(0.5);
  vector[2] mu = swap ? reverse(means) : means;
  vector[2] sigma = swap ? reverse(sds) : sds;
  real weight = swap ? 1 - share : share;
}
