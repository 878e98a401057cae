//! Dense linear algebra on `ndarray` matrices, done by faer on the calling thread.
//!
//! Nothing here is generic, so faer's kernels are compiled once, in this crate.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::{cholesky::llt, lu::partial_pivoting as lu, matmul::matmul, triangular_solve};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayRef2};

/// The strides of a matrix, with a harmless 1 for an axis too short to have one.
fn strides(matrix: &ArrayRef2<f64>) -> (isize, isize) {
    let stride = |axis: usize| if matrix.shape()[axis] > 1 { matrix.strides()[axis] } else { 1 };
    (stride(0), stride(1))
}

#[allow(unsafe_code)]
fn view(matrix: &ArrayRef2<f64>) -> MatRef<'_, f64> {
    let (down, across) = strides(matrix);
    // SAFETY: a foreign call with ndarray's own pointer, shape and strides, borrowed for as long.
    unsafe { MatRef::from_raw_parts(matrix.as_ptr(), matrix.nrows(), matrix.ncols(), down, across) }
}

#[allow(unsafe_code)]
fn view_mut(matrix: &mut ArrayRef2<f64>) -> MatMut<'_, f64> {
    let ((down, across), (rows, columns)) = (strides(matrix), matrix.dim());
    // SAFETY: as in `view`; a mutable ndarray is borrowed exclusively and its entries never overlap.
    unsafe { MatMut::from_raw_parts_mut(matrix.as_mut_ptr(), rows, columns, down, across) }
}

/// `out = a · b`. Any of the three may be a transposed or sliced view.
pub fn multiply(out: &mut ArrayRef2<f64>, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) {
    matmul(view_mut(out), Accum::Replace, view(a), view(b), 1.0, Par::Seq);
}

/// `out += factor · a · b`.
pub fn multiply_add(out: &mut ArrayRef2<f64>, factor: f64, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) {
    matmul(view_mut(out), Accum::Add, view(a), view(b), factor, Par::Seq);
}

/// `a · b` as a new matrix.
pub fn product(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    multiply(&mut out, a, b);
    out
}

/// The lower-triangular C with CCᵀ = `matrix`, or `None` if the matrix is not positive definite.
pub fn cholesky(matrix: &ArrayRef2<f64>) -> Option<Array2<f64>> {
    let dim = matrix.nrows();
    let mut factor = view(matrix).to_owned();
    let mut memory =
        MemBuffer::new(llt::factor::cholesky_in_place_scratch::<f64>(dim, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut memory);
    llt::factor::cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .ok()?;
    let lower = Array2::from_shape_fn((dim, dim), |(i, j)| if j <= i { factor[(i, j)] } else { 0.0 });
    lower.iter().all(|entry| entry.is_finite()).then_some(lower)
}

/// Overwrites `columns` with `lower`⁻¹ · `columns`.
pub fn solve_lower(lower: &ArrayRef2<f64>, columns: &mut ArrayRef2<f64>) {
    triangular_solve::solve_lower_triangular_in_place(view(lower), view_mut(columns), Par::Seq);
}

/// The inverse of a lower triangular matrix.
pub fn invert_lower(lower: &ArrayRef2<f64>) -> Array2<f64> {
    let mut inverse = Array2::eye(lower.nrows());
    solve_lower(lower, &mut inverse);
    inverse
}

/// `square`⁻¹ · `columns`, by elimination with pivoting.
pub fn solve(square: &ArrayRef2<f64>, columns: &ArrayRef2<f64>) -> Array2<f64> {
    let dim = square.nrows();
    let (mut factors, mut order, mut inverse_order) =
        (view(square).to_owned(), vec![0usize; dim], vec![0; dim]);
    let need = lu::factor::lu_in_place_scratch::<usize, f64>(dim, dim, Par::Seq, Default::default())
        .or(lu::solve::solve_in_place_scratch::<usize, f64>(dim, columns.ncols(), Par::Seq));
    let mut memory = MemBuffer::new(need);
    let stack = MemStack::new(&mut memory);
    let (_, order) = lu::factor::lu_in_place(
        factors.as_mut(),
        &mut order,
        &mut inverse_order,
        Par::Seq,
        stack,
        Default::default(),
    );
    let mut solution = columns.to_owned();
    lu::solve::solve_in_place(
        factors.as_ref(),
        factors.as_ref(),
        order,
        view_mut(&mut solution),
        Par::Seq,
        stack,
    );
    solution
}

/// The eigenvalues of a symmetric matrix, ascending, and its eigenvectors as columns. `None` if an entry is
/// not finite.
pub fn symmetric_eigen(matrix: &ArrayRef2<f64>) -> Option<(Vec<f64>, Array2<f64>)> {
    if !matrix.iter().all(|entry| entry.is_finite()) {
        return None;
    }
    let dim = matrix.nrows();
    let (mut values, mut vectors) = (Diag::<f64>::zeros(dim), Mat::<f64>::zeros(dim, dim));
    let need =
        evd::self_adjoint_evd_scratch::<f64>(dim, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    let mut memory = MemBuffer::new(need);
    let stack = MemStack::new(&mut memory);
    evd::self_adjoint_evd(
        view(matrix),
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        stack,
        Default::default(),
    )
    .ok()?;
    Some(((0..dim).map(|i| values[i]).collect(), Array2::from_shape_fn((dim, dim), |index| vectors[index])))
}

/// The symmetric matrix with the same eigenvectors, and `function` applied to each eigenvalue.
pub fn map_eigenvalues(matrix: &ArrayRef2<f64>, function: &dyn Fn(f64) -> f64) -> Option<Array2<f64>> {
    let (values, vectors) = symmetric_eigen(matrix)?;
    let scaled = &vectors * &ndarray::Array1::from_iter(values.into_iter().map(function));
    Some(product(&scaled, &vectors.t()))
}
