use std::collections::HashSet;

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};
use ububu_core::{Purpose, Stream, StreamKey};

const DRAWS: usize = 1 << 22;

fn draws(key: StreamKey) -> Vec<f64> {
    let mut values = vec![0.0; DRAWS];
    key.stream().fill_normal(&mut values);
    values
}

fn seeded(seed: u64) -> Vec<f64> {
    draws(StreamKey { seed, ..StreamKey::default() })
}

/// Whether counts in equally likely cells pass Pearson's test at the 10⁻⁴ level.
fn evenly_spread(cells: usize, indices: impl Iterator<Item = usize>) -> bool {
    let mut counts = vec![0.0; cells];
    indices.for_each(|cell| counts[cell] += 1.0);
    let expected = counts.iter().sum::<f64>() / cells as f64;
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    ChiSquared::new(cells as f64 - 1.0).unwrap().sf(statistic) > 1e-4
}

/// Which of `count` equally likely cells each normal falls in.
fn cells(values: &[f64], count: usize) -> Vec<usize> {
    let edges: Vec<f64> =
        (1..count).map(|k| Normal::standard().inverse_cdf(k as f64 / count as f64)).collect();
    values.iter().map(|x| edges.partition_point(|edge| edge < x)).collect()
}

fn independent(first: &[usize], second: &[usize]) -> bool {
    evenly_spread(256, first.iter().zip(second).map(|(a, b)| 16 * a + b))
}

#[test]
fn normals_have_the_right_moments() {
    let moment =
        |power: i32| if power % 2 == 1 { 0.0 } else { (1..power).step_by(2).map(f64::from).product() };
    let values = seeded(1);
    for power in 1..=6 {
        let mean = values.iter().map(|x| x.powi(power)).sum::<f64>() / DRAWS as f64;
        let error = ((moment(2 * power) - moment(power) * moment(power)) / DRAWS as f64).sqrt();
        assert!((mean - moment(power)).abs() < 4.0 * error, "moment {power} is {mean}");
    }
}

#[test]
fn normals_have_the_right_distribution_and_stretched_ones_do_not() {
    let values = seeded(2);
    assert!(evenly_spread(256, cells(&values, 256).into_iter()));
    let stretched: Vec<f64> = values.iter().map(|x| 1.01 * x).collect();
    assert!(!evenly_spread(256, cells(&stretched, 256).into_iter()));
}

#[test]
fn both_tails_have_the_right_mass() {
    let far: Vec<f64> = (10..26).flat_map(seeded).filter(|x| x.abs() > 3.0).collect();
    for edge in [3.0, 3.5, 4.0, 4.5, 5.0] {
        let expected = (16 * DRAWS) as f64 * Normal::standard().sf(edge);
        for side in [-1.0, 1.0] {
            let count = far.iter().filter(|&x| side * x > edge).count() as f64;
            assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{count} beyond {}", side * edge);
        }
    }
}

#[test]
fn normals_are_independent_in_pairs() {
    let cells = cells(&seeded(3), 16);
    // The two normals of a Box–Muller pair lie half a buffer apart, so try every power of two.
    for lag in (0..10).map(|power| 1 << power) {
        let halves = cells.chunks_exact(2 * lag).flat_map(|chunk| chunk[..lag].iter().zip(&chunk[lag..]));
        let (first, second): (Vec<usize>, Vec<usize>) = halves.unzip();
        assert!(independent(&first, &second), "at lag {lag}");
    }
}

#[test]
fn every_field_of_the_key_gives_an_independent_stream() {
    let base = StreamKey::default();
    let keys = [
        base,
        StreamKey { seed: 1, ..base },
        StreamKey { shard: 1, ..base },
        StreamKey { stage: 1, ..base },
        StreamKey { purpose: Purpose::Levels, ..base },
        StreamKey { purpose: Purpose::Tuning, ..base },
        StreamKey { level: 1, ..base },
        StreamKey { index: 1, ..base },
        StreamKey { seed: 1 << 32, ..base },
        StreamKey { index: 1 << 32, ..base },
    ];
    let streams = keys.map(|key| cells(&draws(key)[..100_000], 16));
    for (i, first) in streams.iter().enumerate() {
        for (j, second) in streams.iter().enumerate() {
            assert_eq!(independent(first, second), i != j, "keys {i} and {j}");
        }
    }
}

#[test]
fn the_size_of_requests_does_not_change_the_normals() {
    let (mut stream, mut pieces) = (Stream::from_seed(4), Vec::new());
    for length in [0, 1, 7, 248, 256, 1000, 3] {
        let mut piece = vec![0.0; length];
        stream.fill_normal(&mut piece);
        pieces.extend(piece.into_iter().chain([stream.normal()]));
    }
    assert_eq!(pieces, seeded(4)[..pieces.len()]);
    assert_eq!(HashSet::<u64>::from_iter(pieces.iter().map(|x| x.to_bits())).len(), pieces.len());
}

#[test]
fn uniforms_and_indices_are_even() {
    let mut stream = Stream::from_seed(5);
    assert!(evenly_spread(100, (0..200_000).map(|_| (100.0 * stream.uniform()) as usize)));
    assert!(evenly_spread(7, (0..200_000).map(|_| stream.index(7))));
}
