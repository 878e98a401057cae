//! One thread against two, and against all, on a run of a few seconds.

use std::collections::BTreeSet;

use ububu::Estimator;
use ububu_benches::problems::LOGISTIC;
use ububu_benches::timing::fastest;

const PRECISION: f64 = 0.001;

fn main() {
    let (target, mut alone) = (LOGISTIC.model(), None);
    println!("\n| threads | seconds to precision {PRECISION} | speed-up |\n|---|---|---|");
    for threads in BTreeSet::from([1, 2, rayon::current_num_threads()]) {
        let seconds = fastest(3, || {
            Estimator::new(&target)
                .precision(PRECISION)
                .seed(1)
                .threads(threads)
                .run()
                .expect("the run ends");
        });
        println!("| {threads} | {seconds:.2} | {:.2}× |", *alone.get_or_insert(seconds) / seconds);
    }
}
