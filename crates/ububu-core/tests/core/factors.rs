//! The sparse, triangular and low-rank references, against dense algebra.

use ububu_core::linalg::{product, symmetric_eigen};
use ububu_core::ndarray::{Array1, Array2, Axis, s};
use ububu_core::{Reference, SparseMatrix, Stream};

use crate::{assert_close, normals};

/// XᵀX + I for an X with this many random entries in each row.
fn sparse_precision(stream: &mut Stream, dim: usize, per_row: usize) -> (SparseMatrix, Array2<f64>) {
    let mut design = Array2::zeros((dim, dim));
    for index in 0..dim * per_row {
        design[(index / per_row, (stream.uniform() * dim as f64) as usize)] = stream.normal();
    }
    let dense = product(&design.t(), &design) + Array2::<f64>::eye(dim);
    let entries =
        dense.indexed_iter().filter(|(_, value)| **value != 0.0).map(|((i, j), &value)| (i, j, value));
    (SparseMatrix::new(dim, dim, entries).unwrap(), dense)
}

/// Lᵀ, read off by applying L to the identity.
fn transposed_factor(reference: &Reference) -> Array2<f64> {
    let mut factor = Array2::eye(reference.dim());
    reference.apply(&Array2::eye(reference.dim()), &mut factor);
    factor
}

/// Every operation must describe one matrix L, at any block width.
fn assert_consistent(reference: &Reference, stream: &mut Stream) {
    let factor = transposed_factor(reference);
    let covariance = product(&factor.t(), &factor);
    let variances = Array1::from(reference.variances());
    assert_close(&variances.view().insert_axis(Axis(0)), &covariance.diag().insert_axis(Axis(0)));
    let last = reference.dim() - 1;
    let contrasts = Vec::from_iter((0..last).map(|i| vec![(i, 2.0), (last, -1.0)]));
    for (i, variance) in reference.variances_of(&contrasts).into_iter().enumerate() {
        let expected = 4.0 * (covariance[(i, i)] - covariance[(i, last)]) + covariance[(last, last)];
        assert!((variance / expected - 1.0).abs() < 1e-6, "{variance} against {expected}");
    }
    let log_determinant: f64 = symmetric_eigen(&covariance).unwrap().0.iter().map(|value| value.ln()).sum();
    assert!((2.0 * reference.log_volume() - log_determinant).abs() < 1e-6);
    for width in [1, 3, 8, 13] {
        let z = normals(stream, width, reference.dim());
        let mut out = z.clone();
        reference.apply_transpose(&z, &mut out);
        assert_close(&out, &product(&z, &factor.t()));
        reference.apply(&z, &mut out);
        assert_close(&out, &product(&z, &factor));
        reference.unwhiten(&z, &mut out);
        assert_close(&reference.whiten(&out), &z);
    }
}

/// Checks the reference alone, and after a refit with and without a dense corner.
fn assert_sound(reference: &Reference, precision: &Array2<f64>, stream: &mut Stream) {
    let (dim, factor) = (reference.dim(), transposed_factor(reference));
    assert_close(&product(&factor, &product(precision, &factor.t())), &Array2::eye(dim));
    assert_consistent(reference, stream);
    match reference.compose(reference) {
        Ok(twice) => {
            assert_close(&transposed_factor(&twice), &product(&factor, &factor));
            assert!(reference.rank() > 0 && twice.rank() == 2 * reference.rank());
        }
        Err(error) => assert!(reference.rank() == 0 && error.to_string().contains("factored")),
    }
    let direction = Array2::from_elem((1, dim), (dim as f64).powf(-0.5));
    let stretched = reference.clone().stretched(direction.clone(), &[3.0]).unwrap();
    let stretch = Array2::<f64>::eye(dim) + product(&direction.t(), &direction) * 2.0;
    assert_close(&transposed_factor(&stretched), &product(&stretch, &factor));
    assert_consistent(&stretched, stream);
    assert!(reference.compose(&Reference::standard(dim + 1)).unwrap_err().to_string().contains("dimension"));
    for dense in [0, dim.min(3)] {
        let sds = (dense..dim).map(|_| 0.5 + stream.uniform()).collect();
        let inner = Reference::new(vec![0.3; dim], &(Array2::eye(dense) + 0.4), sds).unwrap();
        let composed = reference.compose(&inner).unwrap();
        assert_close(&transposed_factor(&composed), &product(&transposed_factor(&inner), &factor));
        assert_consistent(&composed, stream);
    }
}

#[test]
fn a_sparse_reference_is_the_gaussian_of_its_precision() {
    let mut stream = Stream::from_seed(1);
    let small = (1..40).map(|dim| (dim, dim % 5));
    for (dim, per_row) in small.chain([(300, 3)]) {
        let (sparse, dense) = sparse_precision(&mut stream, dim, per_row);
        assert_sound(
            &Reference::from_sparse_precision(vec![1.0; dim], &sparse).unwrap(),
            &dense,
            &mut stream,
        );
    }
}

#[test]
fn a_triangle_is_the_gaussian_of_its_precision() {
    let mut stream = Stream::from_seed(2);
    for dim in [1, 7, 192, 401] {
        let (_, dense) = sparse_precision(&mut stream, dim, 8);
        assert_sound(
            &Reference::from_large_precision(vec![1.0; dim], dense.clone()).unwrap(),
            &dense,
            &mut stream,
        );
    }
}

#[test]
fn a_low_rank_reference_stretches_its_directions() {
    let mut stream = Stream::from_seed(3);
    let basis = symmetric_eigen(&sparse_precision(&mut stream, 30, 8).1).unwrap().1;
    let (directions, stretches) = (basis.t().slice(s![..3, ..]).to_owned(), [0.1, 3.0, 20.0]);
    let sds = Array1::from_shape_fn(30, |_| 0.5 + stream.uniform());
    let changes = Array1::from(stretches.to_vec()).powi(-2) - 1.0;
    let inner = product(&(&directions.t() * &changes), &directions) + Array2::<f64>::eye(30);
    let precision = inner / &sds / sds.view().insert_axis(Axis(1));
    let build = |directions| Reference::low_rank(vec![1.0; 30], sds.to_vec(), directions, stretches.to_vec());
    assert_sound(&build(directions.clone()).unwrap(), &precision, &mut stream);
    assert!(build(directions * 1.1).unwrap_err().to_string().contains("orthonormal"));
}

/// In its given order, this matrix's factor would be full, and far past the limit on size.
#[test]
fn the_order_keeps_an_arrow_sparse() {
    let dim = 100_000;
    let spokes = (1..dim).flat_map(|i| [(0, i, 1.0), (i, 0, 1.0), (i, i, 2.0)]);
    let arrow = SparseMatrix::new(dim, dim, spokes.chain([(0, 0, dim as f64)])).unwrap();
    let variances = Reference::from_sparse_precision(vec![0.0; dim], &arrow).unwrap().variances();
    let hub = 2.0 / (dim + 1) as f64;
    assert!((variances[0] / hub - 1.0).abs() < 1e-9 && (variances[7] - 0.5 - 0.25 * hub).abs() < 1e-12);
}

#[test]
fn bad_matrices_are_refused() {
    let refusal = |entries: &[(usize, usize, f64)]| {
        let matrix = SparseMatrix::new(2, 2, entries.iter().copied());
        matrix
            .and_then(|matrix| Reference::from_sparse_precision(vec![0.0; 2], &matrix))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&[(2, 0, 1.0)]).contains("1 at (2, 0)"));
    assert!(refusal(&[(0, 0, f64::NAN)]).contains("NaN"));
    assert!(refusal(&[(0, 0, 1.0), (1, 1, 1.0), (1, 0, 0.5)]).contains("symmetric"));
    for entries in
        [&[][..], &[(0, 1, 1.0), (1, 0, 1.0)], &[(0, 0, 1.0), (1, 1, 1.0), (1, 0, 2.0), (0, 1, 2.0)]]
    {
        assert!(refusal(entries).contains("positive definite"));
    }
    assert!(Reference::from_large_precision(vec![0.0; 2], -Array2::eye(2)).is_err());
}
