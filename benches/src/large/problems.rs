//! The data of the large benchmarks.

use std::path::Path;

use ndarray::Array2;
use rand::RngExt;
use rand::seq::SliceRandom;
use ububu::base::Stream;
use ububu::{Density, SparseMatrix, Target};
use ububu_models::large::{Response, SparseRegression};

use crate::reproduce::Outcome;

const SIDE: usize = 28;

/// The first `rows` images of an MNIST `set`, `train` or `t10k`, with their labels. A row is a 1 and then
/// the pixels over 255, averaged in squares of side `pool`.
pub fn mnist(folder: &Path, set: &str, rows: usize, pool: usize) -> Outcome<(Array2<f64>, Vec<usize>)> {
    let read = |part: &str, header: usize, length: usize| -> Outcome<Vec<u8>> {
        let path = folder.join(format!("{set}-{part}-ubyte"));
        let bytes =
            std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let wanted = bytes.get(header..header + length);
        Ok(wanted.ok_or_else(|| format!("{} has fewer than {rows} rows", path.display()))?.to_vec())
    };
    if !SIDE.is_multiple_of(pool) {
        return Err(format!("the pool must divide {SIDE}, but it is {pool}").into());
    }
    let (pixels, labels) = (read("images-idx3", 16, rows * SIDE * SIDE)?, read("labels-idx1", 8, rows)?);
    let side = SIDE / pool;
    let mut features = Array2::zeros((rows, 1 + side * side));
    for (mut row, image) in features.outer_iter_mut().zip(pixels.chunks(SIDE * SIDE)) {
        row[0] = 1.0;
        for (index, &pixel) in image.iter().enumerate() {
            let square = index / SIDE / pool * side + index % SIDE / pool;
            row[1 + square] += f64::from(pixel) / (255 * pool * pool) as f64;
        }
    }
    Ok((features, labels.into_iter().map(usize::from).collect()))
}

/// A model like football's on generated results: 20 teams, each with a random opponent every week.
pub fn league(weeks: usize) -> Outcome<SparseRegression> {
    let (mut stream, mut teams) = (Stream::from_seed(1), Vec::from_iter(0..20));
    let (dim, mut entries, mut goals) = (2 * teams.len() * weeks, Vec::new(), Vec::new());
    for week in 0..weeks {
        teams.shuffle(stream.generator());
        for (place, team) in teams.iter().enumerate() {
            let columns = [2 * team, 2 * teams[place ^ 1] + 1].map(|series| series * weeks + week);
            entries.extend(columns.map(|column| (goals.len(), column, 1.0)));
            goals.push(stream.generator().sample(rand_distr::Poisson::new(1.3)?));
        }
    }
    let steps = (0..dim)
        .filter(|i| i % weeks > 0)
        .flat_map(|i| [(i, i, 100.0), (i - 1, i - 1, 100.0), (i, i - 1, -100.0), (i - 1, i, -100.0)]);
    let prior = SparseMatrix::new(dim, dim, steps.chain((0..dim).map(|i| (i, i, 0.1))))?;
    let design = SparseMatrix::new(goals.len(), dim, entries)?;
    Ok(SparseRegression::new(design, Response::SoftplusPoisson, goals, prior)?)
}

/// A Gaussian that offers only its gradient, with its true means and sds. Its scales span a factor of 100. In those
/// units the sum of each of four interleaved groups has a curvature of 0.001, 0.1, 100 or 10,000.
pub fn spiked(dim: usize) -> (impl Target, Vec<[f64; 2]>) {
    const CURVATURES: [f64; 4] = [1e-3, 0.1, 1e2, 1e4];
    let scales: Vec<_> = (0..dim).map(|i| 10f64.powf((i as f64).sin())).collect();
    let sizes: [f64; 4] = std::array::from_fn(|group| (group..dim).step_by(4).count() as f64);
    let sd = |i: usize| scales[i] * (1.0 + (1.0 / CURVATURES[i % 4] - 1.0) / sizes[i % 4]).sqrt();
    let truths = (0..dim).map(|i| [scales[i], sd(i)]).collect();
    let target = Density::new(dim, move |x, gradient| {
        let (mut pulls, mut value) = ([0.0; 4], 0.0);
        for (i, (z, scale)) in gradient.iter_mut().zip(&scales).enumerate() {
            *z = x[i] / scale - 1.0;
            pulls[i % 4] += *z;
        }
        (0..4).for_each(|group| pulls[group] *= (CURVATURES[group] - 1.0) / sizes[group]);
        for (i, (z, scale)) in gradient.iter_mut().zip(&scales).enumerate() {
            value -= 0.5 * *z * (*z + pulls[i % 4]);
            *z = -(*z + pulls[i % 4]) / scale;
        }
        value
    });
    (target, truths)
}
