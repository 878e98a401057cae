use ububu_core::linalg::{map_eigenvalues, multiply_add, product, symmetric_eigen};
use ububu_core::ndarray::{Array1, Array2, array, aview1, s};
use ububu_core::{Reference, Stream};

use crate::{assert_close, normals};

/// The sizes of the dense and diagonal parts.
const SHAPES: [(usize, usize); 7] = [(0, 1), (1, 0), (1, 1), (0, 20), (20, 0), (3, 17), (17, 3)];

fn positive_definite(stream: &mut Stream, dim: usize) -> Array2<f64> {
    let root = normals(stream, dim, dim);
    root.dot(&root.t()) + Array2::<f64>::eye(dim)
}

/// A random reference, and the covariance that it should have.
pub fn random(stream: &mut Stream, (dense, rest): (usize, usize)) -> (Reference, Array2<f64>) {
    let corner = positive_definite(stream, dense);
    let sds: Vec<f64> = (0..rest).map(|_| stream.normal().exp()).collect();
    let mut covariance = Array2::zeros((dense + rest, dense + rest));
    covariance.slice_mut(s![..dense, ..dense]).assign(&corner);
    covariance.diag_mut().slice_mut(s![dense..]).assign(&aview1(&sds).pow2());
    let mean = (0..dense + rest).map(|_| stream.normal()).collect();
    (Reference::new(mean, &corner, sds).unwrap(), covariance)
}

/// The matrix L.
pub fn factor(reference: &Reference) -> Array2<f64> {
    let mut transposed = Array2::zeros((reference.dim(), reference.dim()));
    reference.apply(&Array2::eye(reference.dim()), &mut transposed);
    transposed.reversed_axes()
}

pub fn unwhitened(reference: &Reference, z: &Array2<f64>) -> Array2<f64> {
    let mut points = Array2::from_elem(z.dim(), f64::NAN);
    reference.unwhiten(z, &mut points);
    points
}

#[test]
fn a_reference_agrees_with_plain_algebra() {
    let mut stream = Stream::from_seed(1);
    for shape in SHAPES {
        let (reference, covariance) = random(&mut stream, shape);
        let lower = factor(&reference);
        assert_close(&lower.dot(&lower.t()), &covariance);
        assert_close(
            &Array2::from_diag(&Array1::from(reference.variances())),
            &Array2::from_diag(&covariance.diag()),
        );
        let log_determinant: f64 =
            symmetric_eigen(&covariance).unwrap().0.iter().map(|value| value.ln()).sum();
        assert!((2.0 * reference.log_volume() - log_determinant).abs() < 1e-9);
        for width in [1, 2, 9, 32] {
            let z = normals(&mut stream, width, reference.dim());
            let points = unwhitened(&reference, &z);
            assert_close(&points, &(z.dot(&lower.t()) + aview1(reference.mean())));
            assert_close(&reference.whiten(&points), &z);
            let mut pulled_back = Array2::from_elem(z.dim(), f64::NAN);
            reference.apply_transpose(&z, &mut pulled_back);
            assert_close(&pulled_back, &z.dot(&lower));
        }
    }
}

#[test]
fn a_precision_gives_the_inverse_covariance() {
    for dim in [0, 1, 2, 30] {
        let precision = positive_definite(&mut Stream::from_seed(2), dim);
        let lower = factor(&Reference::from_precision(vec![0.0; dim + 1], &precision, vec![2.0]).unwrap());
        assert!(lower.indexed_iter().all(|((i, j), &entry)| j <= i || entry == 0.0));
        assert_close(&lower.dot(&lower.t()).slice(s![..dim, ..dim]).dot(&precision), &Array2::eye(dim));
    }
}

#[test]
fn composing_colours_twice() {
    let mut stream = Stream::from_seed(3);
    for outer in &SHAPES[3..] {
        for inner in &SHAPES[3..] {
            let (outer, inner) = (random(&mut stream, *outer).0, random(&mut stream, *inner).0);
            let z = normals(&mut stream, 4, 20);
            assert_close(
                &unwhitened(&outer.compose(&inner).unwrap(), &z),
                &unwhitened(&outer, &unwhitened(&inner, &z)),
            );
        }
    }
}

#[test]
fn bad_references_are_refused_with_the_cause() {
    for (result, cause) in [
        (Reference::diagonal(vec![0.0], vec![-1.0]), "a positive number, but it is -1"),
        (Reference::diagonal(vec![f64::NAN], vec![1.0]), "finite, but it is NaN"),
        (Reference::diagonal(vec![0.0; 3], vec![1.0; 2]), "must be 2, but it is 3"),
        (Reference::dense(vec![0.0; 2], &array![[1.0, 2.0], [2.0, 1.0]]), "not positive definite"),
        (Reference::dense(vec![0.0; 2], &array![[1.0, f64::NAN], [f64::NAN, 1.0]]), "not positive definite"),
        (
            Reference::from_precision(vec![0.0; 2], &array![[1.0, 1.0], [1.0, 1.0]], vec![]),
            "not positive definite",
        ),
        (Reference::dense(vec![0.0], &array![[1.0, 0.0]]), "square, but it is 1 × 2"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn products_accept_transposed_strided_and_empty_views() {
    let mut stream = Stream::from_seed(4);
    for (rows, inner, columns) in [(1, 1, 1), (1, 40, 33), (33, 40, 1), (9, 1, 5), (70, 50, 32), (3, 0, 2)] {
        let (a, b) = (normals(&mut stream, inner, rows), normals(&mut stream, inner, 2 * columns));
        let (a, b) = (a.t(), b.slice(s![..;-1, ..;2]));
        let mut sum = product(&a, &b);
        assert_close(&sum, &a.dot(&b));
        multiply_add(&mut sum, 2.0, &a, &b);
        assert_close(&sum, &(3.0 * a.dot(&b)));
    }
}

#[test]
fn a_mapped_square_root_squares_to_the_matrix() {
    let matrix = positive_definite(&mut Stream::from_seed(5), 12);
    let root = map_eigenvalues(&matrix, &f64::sqrt).unwrap();
    assert_close(&root.dot(&root), &matrix);
    assert!(symmetric_eigen(&array![[f64::INFINITY]]).is_none());
}
