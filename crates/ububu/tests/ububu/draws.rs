//! Draws and the evidence, against closed forms.

use std::f64::consts::TAU;

use statrs::distribution::{ContinuousCDF, Gamma, Normal};
use statrs::function::gamma::ln_gamma;
use ububu::base::{flat, row};
use ububu::{Density, Draws, Estimates, Estimator, Method, ModelError, Shard, Status, Target};

use crate::{Fuse, log_gamma, standard_normal, steps, timeless};

/// The logarithm of a scale, which is a standard normal, and then `groups` normals of that scale. It is normalised.
fn funnel(groups: usize) -> impl Target {
    Density::new(1 + groups, move |x, gradient| {
        let precision = (-2.0 * x[0]).exp();
        let squares = x[1..].iter().map(|x| x * x).sum::<f64>() * precision;
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -x * precision);
        gradient[0] = -x[0] - groups as f64 + squares;
        -0.5 * (x[0] * x[0] + squares + x.len() as f64 * TAU.ln()) - groups as f64 * x[0]
    })
}

/// 0.3 N(−6, 1) + 0.7 N(6, 1).
fn two_modes() -> impl Target {
    Density::new(1, |x, gradient| {
        let [left, right] =
            [(0.3, -6.0), (0.7, 6.0)].map(|(mass, at)| mass * (-0.5 * (x[0] - at) * (x[0] - at)).exp());
        gradient[0] = 6.0 * (right - left) / (left + right) - x[0];
        (left + right).ln() - 0.5 * TAU.ln()
    })
}

/// An exponential, whose support has an edge.
fn exponential() -> impl Target {
    Density::starting_at(vec![1.0], |x, gradient| {
        gradient[0] = -1.0;
        if x[0] > 0.0 { -x[0] } else { f64::NEG_INFINITY }
    })
}

fn job(target: &dyn Target) -> Estimator<'_> {
    Estimator::new(target).precision(0.05).seed(1)
}

fn phi(x: f64) -> f64 {
    Normal::standard().cdf(x)
}

/// The Anderson–Darling distance of some values from the uniform law, for their effective number. Under that law it
/// exceeds 8 about once in 10,000 times.
fn distance(run: &Estimates, uniform: impl Fn(&[f64]) -> f64) -> f64 {
    let (points, report) = (run.draws.as_ref().unwrap().points(), run.draw_report.as_ref().unwrap());
    let mut values = Vec::from_iter((0..points.nrows()).map(|draw| uniform(row(points, draw))));
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let terms = values.iter().zip(values.iter().rev()).zip(0..);
    let sum: f64 =
        terms.map(|((low, high), rank)| f64::from(2 * rank + 1) * (low.ln() + (-high).ln_1p())).sum();
    (-count - sum / count) * report.ess_bulk.min(report.ess_tail) / count
}

#[track_caller]
fn assert_evidence(run: &Estimates, truth: f64) {
    let (value, error) =
        run.log_evidence.zip(run.log_evidence_se).unwrap_or_else(|| panic!("{:?}", run.messages));
    assert!((value - truth).abs() < 4.0 * error && error < 0.03, "{value} ± {error} for {truth}");
}

#[test]
fn a_skewed_law_is_drawn_under_any_method_and_a_slightly_wrong_one_fails() {
    let target = log_gamma(3, 3.0);
    for method in [Method::Auto, Method::Ububu, Method::CoupledHmc, Method::CoupledRwm] {
        let run = job(&target).method(method).draws(40_000).evidence().run().unwrap();
        let against = |shape| distance(&run, |x| Gamma::new(shape, 1.0).unwrap().cdf(x[2].exp()));
        // The wrong law's mean is off by 0.06 sds.
        assert!(against(3.0) < 8.0 && against(3.1) > 8.0, "{method}: {} and {}", against(3.0), against(3.1));
        assert_evidence(&run, 3.0 * ln_gamma(3.0));
    }
}

#[test]
fn a_funnel_is_drawn_down_to_its_neck_with_its_own_density() {
    let target = funnel(9);
    let run = job(&target).draws(Draws::COUNT).evidence().run().unwrap();
    let report = run.draw_report.as_ref().unwrap();
    assert!(report.ess_bulk.min(report.ess_tail) >= 2000.0 && report.total_variation < 0.01, "{report}");
    assert!(distance(&run, |x| phi(x[0])) < 8.0 && distance(&run, |x| phi(x[5] / x[0].exp())) < 8.0);
    assert!(distance(&run, |x| phi(x[0] - 0.15)) > 8.0);
    assert_evidence(&run, 0.0);
    let draws = run.draws.as_ref().unwrap();
    let density = target.log_density(row(draws.points(), 7), &mut [0.0; 10]).unwrap();
    assert!((density - draws.log_densities()[7]).abs() < 1e-9 && draws.chains() == 4);
}

#[test]
fn separate_modes_and_an_edge_get_their_masses() {
    let run = job(&two_modes()).draws(20_000).evidence().run().unwrap();
    let against = |left: f64| distance(&run, |x| left * phi(x[0] + 6.0) + (1.0 - left) * phi(x[0] - 6.0));
    assert!(against(0.3) < 8.0 && against(0.34) > 8.0, "{} and {}", against(0.3), against(0.34));
    assert_evidence(&run, 0.0);

    let run = job(&exponential()).draws(20_000).evidence().run().unwrap();
    assert!(distance(&run, |x| -(-x[0]).exp_m1()) < 8.0);
    assert_evidence(&run, 0.0);
}

#[test]
fn draws_change_no_estimate_and_threads_change_no_draw() {
    let target = log_gamma(4, 3.0);
    let [one, three] =
        [1, 3].map(|threads| job(&target).draws(250).evidence().threads(threads).run().unwrap());
    assert_eq!(one.draws.as_ref().map(|draws| (draws.points().dim(), draws.chains())), Some(((250, 4), 1)));
    assert_eq!(timeless(one.clone()), timeless(three));
    let mut bare = one;
    (bare.draws, bare.draw_report, bare.log_evidence, bare.log_evidence_se) = Default::default();
    assert_eq!(timeless(bare), timeless(job(&target).run().unwrap()));
}

#[test]
fn a_run_that_is_stopped_among_its_draws_resumes_to_the_same_ones() {
    let (target, folder) = (log_gamma(2, 3.0), tempfile::tempdir().unwrap());
    let (path, plain) = (folder.path().join("checkpoint"), job(&target));
    let fuse = Fuse::after(steps(&plain) + 100);
    let drawing = plain.draws(1000).evidence().threads(1);
    let stopped = drawing.clone().checkpoint(&path).observer(&fuse).run().unwrap();
    assert!(
        stopped.status == Status::Interrupted && stopped.draws.is_none() && stopped.quantities.len() == 2
    );
    assert!(stopped.messages.last().unwrap().contains("The estimates are complete"));
    let resumed = drawing.clone().checkpoint(&path).run().unwrap();
    assert_eq!(timeless(resumed), timeless(drawing.run().unwrap()));
}

#[test]
fn shards_share_the_draws_and_pool_the_evidence() {
    let target = standard_normal(5);
    let part =
        |index| job(&target).draws(4000).evidence().shard(Shard::new(index, 2).unwrap()).run().unwrap();
    let mut parts = [part(0), part(1)];
    let [first, second] = parts.each_ref().map(|part| flat(part.draws.as_ref().unwrap().points()));
    assert!(first.len() == 5 * 2000 && !second.contains(&first[0]));
    let merged = Estimates::merge(&parts).unwrap();
    assert_evidence(&merged, 2.5 * TAU.ln());
    assert!(merged.log_evidence_se < parts[0].log_evidence_se && merged.draw_report.unwrap().count == 4000);

    parts[1].log_evidence = Some(0.0);
    assert!(Estimates::merge(&parts).unwrap_err().to_string().contains("was edited"));
    parts[1] = job(&target).shard(Shard::new(1, 2).unwrap()).run().unwrap();
    let merged = Estimates::merge(&parts).unwrap();
    assert!(merged.log_evidence.is_none() && merged.messages.last().unwrap().contains("part 1/2 has none"));
}

/// A standard normal that says what its density leaves out.
struct Omitting(fn(f64) -> Result<f64, ModelError>);

impl Target for Omitting {
    fn dim(&self) -> usize {
        1
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        standard_normal(1).log_density(x, gradient)
    }

    fn omitted_constant(&self, x: &[f64]) -> Result<f64, ModelError> {
        self.0(x[0])
    }
}

#[test]
fn the_evidence_adds_an_omitted_constant_and_refuses_one_that_varies() {
    let run = |constant| job(&Omitting(constant)).evidence().run().unwrap();
    assert_evidence(&run(|_| Ok(-100.0)), 0.5 * TAU.ln() - 100.0);
    let refusals =
        [(run(|x| Ok(x.signum())), "not a finite constant"), (run(|_| Err("improper".into())), "improper")];
    for (run, cause) in refusals {
        assert!(run.status == Status::Ok && run.log_evidence.is_none() && run.draws.is_none());
        assert!(run.messages.last().unwrap().contains(cause), "{:?}", run.messages);
    }
}

#[test]
fn a_number_of_draws_that_cannot_be_had_is_refused_before_the_run() {
    let refusal = |dim, count| job(&standard_normal(dim)).draws(count).run().unwrap_err().to_string();
    assert!(refusal(1, 0).contains("from 1 to 10⁸, but it is 0"));
    assert!(refusal(100_000, 100_000_000).contains("GB of memory"));
}
