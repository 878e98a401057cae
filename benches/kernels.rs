//! The inner loops on one core: normals, exp, ln, and a regression's gradient by block width.

use std::hint::black_box;

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;
use ububu::Target;
use ububu_benches::problems::LOGISTIC;
use ububu_benches::timing::fastest;
use ububu_core::simd::{exp, ln, ln_1p, vectorized};
use ububu_core::{Stream, flat_mut};

const LENGTH: usize = 2048;
const REPEATS: usize = 500;

/// Nanoseconds for each entry that `fill` writes.
fn per_entry(mut fill: impl FnMut(&mut [f64])) -> f64 {
    let mut values = [0.0; LENGTH];
    1e9 * fastest(REPEATS, || fill(black_box(&mut values))) / LENGTH as f64
}

/// Nanoseconds for each call of `function` in a loop that the compiler may vectorise.
fn per_call(function: impl Fn(f64) -> f64) -> f64 {
    let inputs: Vec<f64> = (1..=LENGTH).map(|i| i as f64 / 500.0).collect();
    per_entry(|values| {
        vectorized(
            #[inline(always)]
            || values.iter_mut().zip(&inputs).for_each(|(value, &x)| *value = function(x)),
        )
    })
}

fn main() {
    let mut stream = Stream::from_seed(1);
    let normals = per_entry(|values| stream.fill_normal(values));
    let ziggurat = per_entry(|values| values.fill_with(|| stream.generator().sample(StandardNormal)));
    println!("\n| kernel | ububu, ns | scalar library, ns |\n|---|---|---|");
    for (name, ours, library) in [
        ("normal (against rand_distr's ziggurat)", normals, ziggurat),
        ("exp", per_call(exp), per_call(f64::exp)),
        ("ln", per_call(ln), per_call(f64::ln)),
        ("ln_1p", per_call(ln_1p), per_call(f64::ln_1p)),
    ] {
        println!("| {name} | {ours:.2} | {library:.2} |");
    }

    let (target, mut scratch) = (LOGISTIC.model(), Vec::new());
    // Two matrix products, each with a multiplication and an addition for every entry of the design.
    let flops = 4.0 * (LOGISTIC.rows * target.dim()) as f64;
    println!("\n| block width | µs a gradient | GFlop/s | µs with the density too |\n|---|---|---|---|");
    for width in [1, 2, 4, 8, 16, 32, 64] {
        let mut points = Array2::zeros((width, target.dim()));
        stream.fill_normal(flat_mut(&mut points));
        points *= 0.1;
        let (mut gradients, mut values) = (points.clone(), vec![0.0; width]);
        let [alone, with_density] = [false, true].map(|wanted| {
            let evaluate = || {
                let values = wanted.then_some(&mut values[..]);
                target.log_density_block(&points, &mut gradients, values, &mut scratch).expect("a gradient");
            };
            1e6 * fastest(REPEATS, evaluate) / width as f64
        });
        println!("| {width} | {alone:.2} | {:.1} | {with_density:.2} |", flops / alone / 1e3);
    }
}
