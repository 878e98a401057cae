// The posterior of pilots.stan. Five groups leave a funnel in either form, so the effects are integrated out, and
// then drawn given the scales.
functions {
  matrix marginal_covariance(matrix design, vector scales, real sigma) {
    return add_diag(tcrossprod(diag_post_multiply(design, scales)), square(sigma));
  }
}
data {
  int<lower=1> N;
  int<lower=1> n_groups;
  int<lower=1> n_scenarios;
  array[N] int<lower=1, upper=n_groups> group_id;
  array[N] int<lower=1, upper=n_scenarios> scenario_id;
  vector[N] y;
}
transformed data {
  // The columns are the two means, then each group's deviation from its mean, then each scenario's.
  int K = 2 + n_groups + n_scenarios;
  matrix[N, K] design = append_col(rep_matrix(1, N, 2),
                                   append_col(identity_matrix(n_groups)[group_id],
                                              identity_matrix(n_scenarios)[scenario_id]));
}
parameters {
  real<lower=0, upper=100> tau_a;
  real<lower=0, upper=100> tau_b;
  real<lower=0, upper=100> sigma;
}
transformed parameters {
  vector[K] scales = append_row([10, 10]', append_row(rep_vector(tau_a, n_groups), rep_vector(tau_b, n_scenarios)));
}
model {
  y ~ multi_normal_cholesky(zeros_vector(N), cholesky_decompose(marginal_covariance(design, scales, sigma)));
}
generated quantities {
  // A draw from the prior, moved by the regression on its residual, is a draw from the posterior.
  vector[K] effects = to_vector(normal_rng(0, scales));
  effects += square(scales)
             .* (design' * mdivide_left_spd(marginal_covariance(design, scales, sigma),
                                            y - to_vector(normal_rng(design * effects, sigma))));
  real mu_a = effects[1];
  real mu_b = effects[2];
  vector[n_groups] a = mu_a + segment(effects, 3, n_groups);
  vector[n_scenarios] b = mu_b + tail(effects, n_scenarios);
}
