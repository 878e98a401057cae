// A correlation matrix, whose diagonal is 1 up to rounding, and a count.
parameters {
  corr_matrix[3] R;
}
model {
  R ~ lkj_corr(2);
}
generated quantities {
  int count = poisson_rng(1.3);
}
