//! One thread against two, and against all, on a run of a few seconds.

use std::collections::BTreeSet;

use ububu::Estimator;
use ububu_benches::problems::LOGISTIC;
use ububu_benches::timing::fastest;

/// The precision is tightened until one thread takes this long.
const SECONDS: f64 = 2.5;

fn main() {
    let target = LOGISTIC.model();
    let time = |precision, threads, repeats| {
        let estimator = || Estimator::new(&target).precision(precision).seed(1).threads(threads);
        fastest(repeats, || drop(estimator().run().expect("the run ends")))
    };
    let (mut precision, mut alone) = (0.002, None);
    while time(precision, 1, 1) < SECONDS {
        precision *= 0.7;
    }
    println!("\n| threads | seconds to precision {precision:.1e} | speed-up |\n|---|---|---|");
    for threads in BTreeSet::from([1, 2, rayon::current_num_threads()]) {
        let seconds = time(precision, threads, 3);
        println!("| {threads} | {seconds:.2} | {:.2}× |", *alone.get_or_insert(seconds) / seconds);
    }
}
