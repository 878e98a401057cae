//! Posterior expectations with no burn-in bias and no step-size bias.
