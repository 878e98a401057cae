//! The inner loops on one core: normals, exp, ln, and a regression's gradient by block width.

use std::hint::black_box;

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;
use ububu::base::linalg::multiply;
use ububu::base::simd::{exp, ln, ln_1p, vectorized};
use ububu::base::{RoughGradient, Stream, flat_mut};
use ububu_benches::timing::{fastest, gradient_seconds};
use ububu_models::Family::Bernoulli;
use ububu_tests::generated::Recipe;

const LENGTH: usize = 2048;
const REPEATS: usize = 500;
/// The side of the square product that stands for the machine's peak.
const SQUARE: usize = 1024;
/// The rows and columns of each logistic regression, and the block widths to time.
const DESIGNS: [(usize, usize, &[usize]); 3] =
    [(1000, 49, &[1, 4, 32]), (100_000, 49, &[32]), (10_000, 200, &[32])];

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
    println!("\n| kernel | ububu, ns | scalar library, ns | ratio |\n|---|---|---|---|");
    for (name, ours, library) in [
        ("normal (against rand_distr's ziggurat)", normals, ziggurat),
        ("exp", per_call(exp), per_call(f64::exp)),
        ("ln", per_call(ln), per_call(f64::ln)),
        ("ln_1p", per_call(ln_1p), per_call(f64::ln_1p)),
    ] {
        println!("| {name} | {ours:.2} | {library:.2} | {:.2}× |", library / ours);
    }

    let mut square = Array2::zeros((SQUARE, SQUARE));
    stream.fill_normal(flat_mut(&mut square));
    let mut product = square.clone();
    let peak = 2e-9 * (SQUARE as f64).powi(3) / fastest(10, || multiply(&mut product, &square, &square));
    println!("\nfaer multiplies {SQUARE} × {SQUARE} matrices at {peak:.1} GFlop/s.");
    println!(
        "\n| design | block width | µs a gradient | GFlop/s | share of faer's | µs with the density too | µs in single precision |"
    );
    println!("|{}", "---|".repeat(7));
    for (rows, columns, widths) in DESIGNS {
        let target = Recipe::new(Bernoulli, rows, columns - 1).model();
        for &width in widths {
            let [alone, with_density] = [false, true]
                .map(|wanted| 1e6 * gradient_seconds(&target, width, wanted, REPEATS * 1000 / rows));
            let (points, mut scratch) = (Array2::zeros((width, columns)) + 0.01, Vec::new());
            let mut gradients = points.clone();
            let pass = || target.rough_gradients(&points, &mut gradients, &mut scratch);
            let rough = 1e6 * fastest(REPEATS * 1000 / rows, pass) / width as f64;
            // Two matrix products, each with a multiplication and an addition for every entry of the design.
            let rate = 4e-3 * (rows * columns) as f64 / alone;
            let share = 100.0 * rate / peak;
            println!(
                "| {rows} × {columns} | {width} | {alone:.2} | {rate:.1} | {share:.0}% | {with_density:.2} | {rough:.2} |"
            );
        }
    }
}
