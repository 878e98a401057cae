use std::time::Duration;

use tempfile::TempDir;
use ububu::base::Stream;
use ububu::{Estimates, Estimator, Fingerprint, Method, Quantity, Settings, Shard, Status};

use crate::{
    Fuse, errors_off, failed_audit, log_gamma, log_gamma_moments, normal_with_a_gap, steps, timeless,
};

/// Stops and resumes a job at random steps until it ends, and returns every sitting's result.
fn in_sittings(estimator: &Estimator<'_>) -> Vec<Estimates> {
    let (folder, mut stream) = (TempDir::new().unwrap(), Stream::from_seed(1));
    let (steps, path) = (steps(estimator), folder.path().join("run"));
    let mut results: Vec<Estimates> = Vec::new();
    while results.last().is_none_or(|last| last.status == Status::Interrupted) {
        // Tuning and a block each start again, so some sitting must be long enough for them.
        let longest = steps as f64 / 50.0 * 1.05f64.powi(results.len() as i32);
        let fuse = Fuse::after((stream.uniform() * longest) as i64);
        let sitting = estimator.clone().checkpoint(&path).observer(&fuse).threads(1 + stream.index(4));
        results.push(sitting.run().unwrap());
    }
    results
}

#[test]
fn a_resumed_run_ends_with_the_same_bits() {
    let target = log_gamma(2, 8.0);
    let plain = Estimator::new(&target).seed(3);
    for estimator in [
        plain.clone().precision(0.0005),
        plain.clone().replicas(20_000).shard(Shard::new(1, 2).unwrap()),
        plain.clone().method(Method::CoupledHmc).precision(0.004),
        plain.clone().method(Method::Uld).replicas(1000),
    ] {
        let mut sittings = in_sittings(&estimator);
        let last = timeless(sittings.pop().unwrap());
        assert_eq!((last.status, &last), (Status::Ok, &timeless(estimator.run().unwrap())));
        assert!(sittings.len() > 10, "{}", last.method);

        let fuse = Fuse::after(steps(&estimator) / 50 * 49);
        let late = estimator.clone().observer(&fuse).threads(1).run().unwrap();
        let x = &late.quantities[0];
        assert!(late.status == Status::Interrupted && late.replicas < last.replicas);
        assert!((x.mean - log_gamma_moments(8.0).0).abs() < 4.0 * x.se, "{x:?}");
    }
}

#[test]
fn a_run_that_falls_back_to_another_method_resumes_too() {
    let walled = normal_with_a_gap();
    let estimator = Estimator::new(&walled).replicas(30_000).seed(1);
    let mut sittings = in_sittings(&estimator);
    let last = timeless(sittings.pop().unwrap());
    assert_eq!(last, timeless(estimator.run().unwrap()));
    assert_eq!(last.method, Method::CoupledHmc);
    // Tuning alone finds nothing wrong, so it was the main run that failed.
    assert_eq!(estimator.plan().unwrap().method(), Method::Ububu);
    assert!(sittings.iter().any(|sitting| sitting.method == Method::Ububu));
}

#[test]
fn an_interrupted_run_does_not_favour_cheap_levels() {
    let target = log_gamma(1, 2.0);
    let settings =
        Settings { step_size: Some(2.0), samples: Some(8), without_transport: true, ..Settings::default() };
    let estimator = Estimator::new(&target).method(Method::Ububu).settings(settings).threads(1);
    let mut plan = estimator.clone().seed(1).plan().unwrap();
    // Short replicas, so that a stopped run has some of every level.
    let ububu::Sampler::Langevin(langevin) = &mut plan.sampler else { panic!("UBUBU has Langevin chains") };
    (langevin.burn_in, langevin.burn_in_growth) = (3, 4);
    let bias = |plan: &ububu::Plan| {
        let run = |seed| {
            let fuse = Fuse::after(6000);
            let result =
                estimator.clone().replicas(20_000).seed(seed).observer(&fuse).run_plan(plan).unwrap();
            assert_eq!(result.status, Status::Interrupted);
            result.quantities.first().map(|x| x.sd * x.sd)
        };
        let variances: Vec<_> = (0..150).filter_map(run).collect();
        assert!(variances.len() > 75, "only {} runs reported", variances.len());
        errors_off(variances, log_gamma_moments(2.0).1)
    };
    plan.law.decay = 8.0;
    assert!(bias(&plan) < 4.0, "{} standard errors", bias(&plan));
    // The cheapest level alone is far off, so favouring it would show.
    plan.law.first_share = 0.0;
    plan.least_replicas = 128;
    let cheap = (0..30).map(|seed| estimator.clone().replicas(2000).seed(seed).run_plan(&plan).unwrap());
    assert!(cheap.into_iter().all(|run| failed_audit(&run)));
}

#[test]
fn an_extended_run_keeps_its_replicas_and_stays_unbiased() {
    let (target, folder) = (log_gamma(1, 3.0), TempDir::new().unwrap());
    let estimator = Estimator::new(&target).threads(1);
    let plan = estimator.clone().seed(1).plan().unwrap();
    let extended = |seed: u64| {
        let path = folder.path().join(seed.to_string());
        let sitting = estimator.clone().seed(seed).checkpoint(&path);
        let [first, second] =
            [0.006, 0.002].map(|precision| sitting.clone().precision(precision).run_plan(&plan).unwrap());
        let [before, after] = [&first, &second].map(|result| result.plan.clone().unwrap().stages);
        assert!(
            before.iter().zip(&after).all(|(old, new)| old.0 == new.0 && (old.1 / 9.0 - new.1).abs() < 1e-12)
        );
        assert!((after.iter().map(|stage| stage.1).sum::<f64>() - 1.0).abs() < 1e-12);
        // The file now holds the finer result, which also answers the coarser question.
        assert_eq!(sitting.precision(0.006).run_plan(&plan).unwrap().quantities, second.quantities);
        second.quantities[0].clone()
    };
    let (results, (mean, variance)) = (Vec::from_iter((0..60).map(extended)), log_gamma_moments(3.0));
    assert!(errors_off(results.iter().map(|x| x.mean), mean) < 4.0);
    assert!(errors_off(results.iter().map(|x| x.sd * x.sd), variance) < 4.0);
    // Long tails make any run miss its precision at times, so the measure is a run that was not extended.
    let misses =
        |results: &[Quantity]| results.iter().filter(|x| x.se.max(x.sd_se) > 0.002 * x.sd).count() as f64;
    let fresh =
        |seed| estimator.clone().seed(seed).precision(0.002).run_plan(&plan).unwrap().quantities.remove(0);
    let (own, usual) = (misses(&results), misses(&Vec::from_iter((0..60).map(fresh))));
    assert!(own < usual + 3.0 * (own + usual + 1.0).sqrt(), "{own} misses against {usual}");
}

#[test]
fn more_replicas_extend_a_run_even_if_it_was_unfinished() {
    let (target, folder) = (log_gamma(1, 8.0), TempDir::new().unwrap());
    let [whole, stopped] = ["whole", "stopped"].map(|name| folder.path().join(name));
    let (estimator, fuse) = (Estimator::new(&target).seed(1).replicas(50_000), Fuse::after(3000));
    estimator.clone().checkpoint(&whole).run().unwrap();
    assert_eq!(
        estimator.clone().checkpoint(&stopped).observer(&fuse).run().unwrap().status,
        Status::Interrupted
    );
    assert!(stopped.exists());
    // With no seed given, the checkpoint's is used.
    let [one, other] = [&whole, &stopped]
        .map(|path| Estimator::new(&target).replicas(200_000).checkpoint(path).run().unwrap());
    assert_eq!(one.plan.as_ref().unwrap().stages, [(50_000.0, 0.25), (150_000.0, 0.75)]);
    assert_eq!(timeless(one), timeless(other));
}

#[test]
fn an_unfinished_extension_still_gives_the_earlier_result() {
    let (target, folder, fuse) = (log_gamma(1, 8.0), TempDir::new().unwrap(), Fuse::after(2000));
    let path = folder.path().join("run");
    let job = Estimator::new(&target).seed(1).checkpoint(&path);
    let first = job.run().unwrap();
    assert_eq!(job.clone().precision(1e-5).observer(&fuse).run().unwrap().status, Status::Interrupted);
    let (bytes, again) = (std::fs::read(&path).unwrap(), job.run().unwrap());
    assert_eq!((again.status, again.replicas), (Status::Ok, first.replicas));
    assert!((again.quantities[0].mean - first.quantities[0].mean).abs() < 1e-12);
    assert!(job.precision(0.001).run().unwrap_err().to_string().contains("on its way to precision 0.00001"));
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
}

#[test]
fn a_checkpoint_that_another_process_writes_is_left_to_it() {
    struct Rival<'a>(&'a std::path::Path);
    impl ububu::Observer for Rival<'_> {
        fn progress(&self, _: f64, _: f64) {
            std::fs::write(self.0, "another job's").unwrap();
        }
    }
    let (target, folder) = (log_gamma(1, 8.0), TempDir::new().unwrap());
    let path = folder.path().join("run");
    let rival = Rival(&path);
    let job = Estimator::new(&target).seed(1).checkpoint(&path).observer(&rival);
    // The run is over before its next save, and must not lose its result for want of that.
    let result = job.checkpoint_every(Duration::MAX).run().unwrap();
    assert_eq!((result.status, result.quantities.len()), (Status::Ok, 1));
    assert!(result.unsaved.unwrap().contains("another process"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "another job's");
}

#[test]
fn a_time_becomes_a_count_that_the_checkpoint_keeps() {
    let (target, folder) = (log_gamma(2, 8.0), TempDir::new().unwrap());
    let path = folder.path().join("run");
    let run = |millis| {
        Estimator::new(&target).time(Duration::from_millis(millis)).seed(1).checkpoint(&path).run().unwrap()
    };
    let first = run(100);
    let x = &first.quantities[0];
    assert!((x.mean - log_gamma_moments(8.0).0).abs() < 6.0 * x.se);
    assert_eq!(run(100).quantities, first.quantities);
    let size = first.plan.unwrap().stages[0].0;
    let [(kept, weight), (added, _)] = run(200).plan.unwrap().stages[..] else { panic!("not two stages") };
    assert_eq!((kept, weight), (size, size / (size + added)));
}

#[test]
fn another_jobs_checkpoint_is_refused_and_kept() {
    let (target, folder) = (log_gamma(2, 8.0), TempDir::new().unwrap());
    let (path, near, wider) = (folder.path().join("run"), log_gamma(2, 8.001), log_gamma(3, 8.0));
    let own = Estimator::new(&target).seed(1);
    own.clone().checkpoint(&path).run().unwrap();
    let bytes = std::fs::read(&path).unwrap();
    for (other, cause) in [
        (Estimator::new(&near).seed(1), "the model"),
        (Estimator::new(&wider).seed(1), "the coordinates"),
        (own.clone().fingerprint(&Fingerprint::default().with("other data")), "its data"),
        (own.clone().seed(2), "the seed is 1 in one and 2"),
        (own.clone().method(Method::CoupledHmc), "the method"),
        (own.clone().replicas(500), "500 replicas"),
        (own.clone().shard(Shard::new(1, 4).unwrap()), "1/4"),
        (own.clone().settings(Settings { block_width: Some(8), ..Settings::default() }), "the settings"),
    ] {
        let error = other.checkpoint(&path).run().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
}
