//! Couplings and meeting-time estimators.
