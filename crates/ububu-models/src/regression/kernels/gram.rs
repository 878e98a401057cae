//! Weighted products of a design with itself, which skip the rows where a factor's columns are zero.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use ububu_core::linalg::multiply_add;

use super::tiles::{ROWS, Strip, Tiles};

/// A design of up to this many columns is simply multiplied: a tile would show most levels of its factors.
const NARROW: usize = 512;

/// A design, ready to give Xᵀ diag(w) X.
///
/// A centred column of a factor is not zero outside its level, but it is constant. So a wide design is taken as
/// X = S + 1bᵀ, where S is zero in most of a tile's columns.
pub(crate) struct Gram<'a> {
    design: &'a Tiles,
    /// b, and the columns of each tile where S is not zero. `None` if that would save nothing.
    sparse: Option<(Vec<f64>, Vec<Vec<usize>>)>,
}

/// A sum over some tiles. For a sparse design it is the product of S, with a column of ones at its right.
pub(crate) struct Partial(Array2<f64>);

impl Partial {
    /// Adds the sum over other tiles.
    pub fn absorb(&mut self, other: &Self) {
        self.0 += &other.0;
    }
}

impl<'a> Gram<'a> {
    pub fn new(design: &'a Tiles) -> Self {
        Self { design, sparse: (design.columns > NARROW).then(|| split(design)).flatten() }
    }

    /// The sum over no tiles.
    pub fn start(&self) -> Partial {
        let side = self.design.columns + usize::from(self.sparse.is_some());
        Partial(Array2::zeros((side, side)))
    }

    /// Adds one tile's rows, with these `weights`. `spare` is working space.
    pub fn add(&self, Partial(sum): &mut Partial, tile: usize, weights: &Strip, spare: &mut Vec<Strip>) {
        let strips = self.design.tile(tile);
        let mut weigh = |strips: &[Strip], sum: &mut ArrayViewMut2<f64>| {
            spare.clear();
            spare.extend(strips.iter().map(|strip| std::array::from_fn(|row| strip[row] * weights[row])));
            multiply_add(sum, 1.0, &ArrayView2::from(&spare[..]), &ArrayView2::from(strips).t());
        };
        let Some((bases, columns)) = &self.sparse else { return weigh(strips, &mut sum.view_mut()) };
        let shifted = columns[tile].iter().map(|&column| strips[column].map(|entry| entry - bases[column]));
        let shifted = Vec::from_iter(shifted.chain([[1.0; ROWS]]));
        let mut own = Array2::zeros((shifted.len(), shifted.len()));
        weigh(&shifted, &mut own.view_mut());
        let places = || columns[tile].iter().copied().chain([bases.len()]);
        for (i, own) in places().zip(own.outer_iter()) {
            places().zip(own).for_each(|(j, entry)| sum[(i, j)] += entry);
        }
    }

    /// Xᵀ diag(w) X over the tiles that were added.
    pub fn finish(&self, Partial(sum): Partial) -> Array2<f64> {
        let Some((bases, _)) = &self.sparse else { return sum };
        let (ones, total) = (sum.slice(s![-1, ..]), sum[(bases.len(), bases.len())]);
        Array2::from_shape_fn((bases.len(), bases.len()), |(i, j)| {
            sum[(i, j)] + (ones[i] * bases[j] + bases[i] * ones[j]) + total * (bases[i] * bases[j])
        })
    }

    /// Xᵀ diag(w) X, with one weight for each row.
    pub fn weighted(&self, weights: &[f64]) -> Array2<f64> {
        let (mut sum, mut spare) = (self.start(), Vec::new());
        for (tile, weights) in weights.chunks(ROWS).enumerate() {
            let mut strip = [0.0; ROWS];
            strip[..weights.len()].copy_from_slice(weights);
            self.add(&mut sum, tile, &strip, &mut spare);
        }
        self.finish(sum)
    }

    /// XᵀX.
    pub fn unweighted(&self) -> Array2<f64> {
        let (mut sum, mut spare) = (self.start(), Vec::new());
        (0..self.design.count()).for_each(|tile| self.add(&mut sum, tile, &[1.0; ROWS], &mut spare));
        self.finish(sum)
    }
}

/// Each column's entry nearest zero, which is the common one in a centred factor and causes no cancellation
/// in any other column, and the columns of each tile that hold something else.
fn split(design: &Tiles) -> Option<(Vec<f64>, Vec<Vec<usize>>)> {
    let mut bases = vec![f64::INFINITY; design.columns];
    for tile in 0..design.count() {
        let rows = ROWS.min(design.rows - tile * ROWS);
        for (base, strip) in bases.iter_mut().zip(design.tile(tile)) {
            strip[..rows]
                .iter()
                .for_each(|&entry| *base = if entry.abs() < base.abs() { entry } else { *base });
        }
    }
    let varying = |tile| {
        let strips = design.tile(tile);
        Vec::from_iter((0..design.columns).filter(|&column| strips[column] != [bases[column]; ROWS]))
    };
    let columns = Vec::from_iter((0..design.count()).map(varying));
    let is_sparse = 2 * columns.iter().map(Vec::len).sum::<usize>() < design.count() * design.columns;
    is_sparse.then_some((bases, columns))
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;
    use ububu_core::linalg::product;

    use super::*;

    #[test]
    fn a_sparse_design_has_the_product_of_a_dense_one() {
        let (rows, columns) = (700, 600);
        let entry = |(row, column): (usize, usize)| match column {
            0 => 1.0,
            1 => (row as f64).sin(),
            _ => f64::from(row * 7 % columns == column || row / 100 + 2 == column) * 9.0 - 0.1,
        };
        let dense = Array2::from_shape_fn((rows, columns), entry);
        let mut design = Tiles::zeros(rows, columns).unwrap();
        (0..columns).for_each(|column| design.set_column(column, &dense.column(column).to_vec(), 0.0));
        let weight = |row: usize| 1.5 + (row as f64).cos();

        let gram = Gram::new(&design);
        assert!(gram.sparse.is_some());
        let mut sum = gram.start();
        for tile in 0..design.count() {
            gram.add(&mut sum, tile, &std::array::from_fn(|row| weight(tile * ROWS + row)), &mut Vec::new());
        }
        let expected = product(&(&dense.t() * &Array1::from_shape_fn(rows, weight)), &dense);
        assert!((gram.finish(sum) - expected).iter().all(|gap| gap.abs() < 1e-9));
    }
}
