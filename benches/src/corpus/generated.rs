//! Data drawn from a fixed seed, in Stan's JSON format.

use serde_json::{Value, json};
use ububu::base::Stream;

const SEED: u64 = 1;

fn normals(stream: &mut Stream, count: usize) -> Vec<f64> {
    (0..count).map(|_| stream.normal()).collect()
}

/// 300 returns whose log variance is a persistent AR(1) process.
pub fn volatility() -> Value {
    let (length, mean, persistence, shock) = (300, -1.0, 0.95_f64, 0.25);
    let mut stream = Stream::from_seed(SEED);
    let mut deviation = shock * stream.normal() / (1.0 - persistence.powi(2)).sqrt();
    let mut returns = Vec::new();
    for _ in 0..length {
        returns.push((0.5 * (mean + deviation)).exp() * stream.normal());
        deviation = persistence * deviation + shock * stream.normal();
    }
    json!({ "T": length, "y": returns })
}

/// 100 rows of 50 independent predictors, of which the first five matter.
pub fn horseshoe() -> Value {
    let (rows, columns, slopes) = (100, 50, [2.0, -1.5, 1.0, -0.5, 0.25]);
    let mut stream = Stream::from_seed(SEED);
    let design = Vec::from_iter((0..rows).map(|_| normals(&mut stream, columns)));
    let signal = |row: &[f64]| row.iter().zip(slopes).map(|(x, slope)| x * slope).sum::<f64>();
    let responses = Vec::from_iter(design.iter().map(|row| signal(row) + stream.normal()));
    json!({ "N": rows, "K": columns, "X": design, "y": responses, "expected_nonzero": slopes.len() })
}

/// Data for `radon-intercepts`, with effects and sizes of counties like Minnesota's: 11 homes on average.
pub fn radon(counties: usize) -> Value {
    let mut stream = Stream::from_seed(SEED);
    let (mut indices, mut uranium, mut floors, mut radon) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for county in 1..=counties {
        let intercept = 1.5 + 0.15 * stream.normal();
        let log_uranium = 0.4 * stream.normal();
        for _ in 0..=stream.index(21) {
            let floor = f64::from(stream.uniform() < 0.17);
            indices.push(county);
            uranium.push(log_uranium);
            floors.push(floor);
            radon.push(intercept + 0.7 * log_uranium - 0.65 * floor + 0.75 * stream.normal());
        }
    }
    json!({
        "N": radon.len(),
        "J": counties,
        "county_idx": indices,
        "log_uppm": uranium,
        "floor_measure": floors,
        "log_radon": radon,
    })
}
