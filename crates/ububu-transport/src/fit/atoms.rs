//! Choosing the atoms: the few functions of the hubs of which all entries of Q and h are combinations.
//!
//! The choice is greedy, and goes by the logarithm of each entry's residual. An entry that is one atom exactly, as
//! many are, then singles that atom out from others that nearly match it.

use ndarray::{Array2, ArrayRef2};
use ububu_core::simd::{add_scaled, dot, ln, vectorized};
use ububu_core::{flat, flat_mut, row};

use super::least_squares::Basis;
use super::shapes;
use crate::atoms::{Atom, Hub, Shape};

/// Budget: the most atoms. A correlated intercept and slope need a dozen, and some are tried on the way.
const MOST_ATOMS: usize = 24;
/// Budget: the entries by which candidates are judged, which are spread over those fitted worst.
const WITNESSES: usize = 24;
/// A mean squared residual below this is as good as none. Entries are in units of the typical curvature.
const EXACT: f64 = 1e-8;
/// An atom must raise the witnesses' mean log likelihood by this. The best of some thousand useless ones does half.
const LEAST_GAIN: f64 = 6.0;

/// For each hub, the place of a shape in the dictionary, if the atom has a factor in it.
type Choice = Vec<Option<usize>>;

/// Each shape of each hub, with its values at the points.
struct Dictionary(Vec<Vec<(Shape, Vec<f64>)>>);

impl Dictionary {
    fn new(hubs: &[Hub], exact: &[Option<Vec<Shape>>], points: &ArrayRef2<f64>) -> Self {
        let shapes = |(hub, exact): (&Hub, &Option<Vec<Shape>>)| {
            let is_tame = |shape: &Shape| {
                [hub.low, hub.high]
                    .iter()
                    .all(|&end| (1e-40..1e40).contains(&shape.at(end, hub.centre).0.abs()))
            };
            let values = |shape: Shape| {
                (shape, points.column(hub.coordinate).iter().map(|&u| shape.at(u, hub.centre).0).collect())
            };
            exact
                .clone()
                .unwrap_or_else(|| shapes::general(hub))
                .into_iter()
                .filter(is_tame)
                .map(values)
                .collect()
        };
        Self(hubs.iter().zip(exact).map(shapes).collect())
    }

    fn factors(&self, choice: &Choice) -> impl Iterator<Item = (usize, &(Shape, Vec<f64>))> {
        choice.iter().enumerate().filter_map(|(hub, shape)| Some((hub, &self.0[hub][(*shape)?])))
    }

    #[inline(always)]
    fn values(&self, choice: &Choice, count: usize) -> Vec<f64> {
        let mut product = vec![1.0; count];
        for (_, (_, values)) in self.factors(choice) {
            product.iter_mut().zip(values).for_each(|(product, value)| *product *= value);
        }
        product
    }

    /// The choices that differ from `choice` in one hub.
    fn near(&self, choice: &Choice) -> Vec<Choice> {
        let mut near = Vec::new();
        for (hub, shapes) in self.0.iter().enumerate() {
            for shape in (0..shapes.len()).map(Some).chain([None]).filter(|&shape| shape != choice[hub]) {
                near.push(choice.clone());
                near.last_mut().expect("one was just added")[hub] = shape;
            }
        }
        near
    }
}

/// Atoms that explain `entries`, which has a row for each entry and a column for each of the `points`, and their span.
/// The first atom is the constant. A hub's `exact` shapes, where they are known, are the only ones that it may take.
pub(super) fn choose(
    hubs: &[Hub],
    exact: &[Option<Vec<Shape>>],
    points: &ArrayRef2<f64>,
    entries: &ArrayRef2<f64>,
) -> (Vec<Atom>, Basis) {
    let (count, dictionary) = (points.nrows(), Dictionary::new(hubs, exact, points));
    let span = |chosen: &[Choice]| Basis::of(chosen.iter().map(|choice| dictionary.values(choice, count)));
    let mut chosen = vec![vec![None; hubs.len()]];
    let mut basis = span(&chosen).expect("there are points");
    let (mut residuals, mut all_witnesses) = (entries.to_owned(), Vec::new());
    while chosen.len() < MOST_ATOMS.min(count / 3) {
        let newest = basis.vectors.last().expect("there is an atom");
        for residual in flat_mut(&mut residuals).chunks_exact_mut(count) {
            add_scaled(residual, -dot(residual, newest), newest);
        }
        let witnesses = witnesses(&residuals);
        let judged = Witnesses::new(entries, &witnesses, &basis);
        let gain = |choice: &Choice| judged.gain(&basis, dictionary.values(choice, count));
        let best_near = |starts: &[Choice]| {
            let candidates = starts.iter().flat_map(|start| dictionary.near(start));
            let scored = candidates.map(|choice| (gain(&choice), choice));
            scored.reduce(|best, next| if next.0 > best.0 { next } else { best })
        };
        let Some(mut best) = best_near(&chosen) else { break };
        while let Some(better) = best_near(std::slice::from_ref(&best.1)).filter(|next| next.0 > best.0) {
            best = better;
        }
        if best.0 < LEAST_GAIN || !basis.push(dictionary.values(&best.1, count)) {
            break;
        }
        chosen.push(best.1);
        all_witnesses.push(witnesses);
    }
    // An early atom may have stood in for several that came later, and a needless steep one would ruin the tails.
    for index in (1..chosen.len()).rev() {
        let mut others = chosen.clone();
        let values = dictionary.values(&others.remove(index), count);
        let Some(smaller) = span(&others) else { continue };
        let gain = |witnesses: &Vec<usize>| {
            Witnesses::new(entries, witnesses, &smaller).gain(&smaller, values.clone())
        };
        if all_witnesses.iter().all(|witnesses| gain(witnesses) < LEAST_GAIN) {
            (chosen, basis) = (others, smaller);
        }
    }
    let atom = |choice| Atom(dictionary.factors(choice).map(|(hub, (shape, _))| (hub, *shape)).collect());
    (chosen.iter().map(atom).collect(), basis)
}

/// Entries spread evenly through the sum of the residuals' lengths.
fn witnesses(residuals: &ArrayRef2<f64>) -> Vec<usize> {
    let lengths =
        flat(residuals).chunks_exact(residuals.ncols()).map(|residual| dot(residual, residual).sqrt());
    let sums = Vec::from_iter(lengths.scan(0.0, |sum, length| {
        *sum += length;
        Some(*sum)
    }));
    let place = |k: usize| sums[sums.len() - 1] * (k as f64 + 0.5) / WITNESSES as f64;
    let mut chosen = Vec::from_iter((0..WITNESSES).map(|k| sums.partition_point(|&sum| sum < place(k))));
    chosen.dedup();
    chosen
}

/// Some entries' residuals, and their sums of squares.
struct Witnesses {
    residuals: Array2<f64>,
    squares: Vec<f64>,
}

impl Witnesses {
    fn new(entries: &ArrayRef2<f64>, chosen: &[usize], basis: &Basis) -> Self {
        let mut residuals =
            Array2::from_shape_fn((chosen.len(), entries.ncols()), |(k, i)| entries[(chosen[k], i)]);
        let square = |residual: &mut [f64]| {
            basis.remove_from(residual);
            dot(residual, residual)
        };
        let squares = flat_mut(&mut residuals).chunks_exact_mut(entries.ncols()).map(square).collect();
        Self { residuals, squares }
    }

    /// The mean rise in log likelihood if an atom with these `values` joined the `basis`.
    fn gain(&self, basis: &Basis, mut values: Vec<f64>) -> f64 {
        vectorized(
            #[inline(always)]
            || {
                let (count, before) = (values.len() as f64, dot(&values, &values));
                basis.remove_from(&mut values);
                let size = dot(&values, &values);
                if !(size.is_normal() && size > 1e-22 * before) {
                    return 0.0;
                }
                let mut fall = 0.0;
                for (k, &square) in self.squares.iter().enumerate() {
                    let left = square - dot(row(&self.residuals, k), &values).powi(2) / size;
                    fall += ln((square + count * EXACT) / (left.max(1e-14 * square) + count * EXACT));
                }
                0.5 * (count - basis.vectors.len() as f64) * fall / self.squares.len() as f64
            },
        )
    }
}
