//! Runs a family's kernel on tile after tile, weighs the rows, and sums all that is not a derivative in a linear
//! predictor.

use std::sync::Arc;

use pulp::bytemuck::cast_slice_mut;
use ububu_core::simd::{Real, ln};

use super::outcome::{BY_OWN, CONSTANTS, FACTOR, Factor, Outcome, Sheet, VALUE};
use crate::regression::kernels::narrowed::CHAINS;
use crate::regression::kernels::tiles::{ROWS, Strip};
use crate::regression::reparameterisation::own::{MOST_OWN, Own};

/// The sums are kept side by side, and lane k belongs to chain k modulo the number of chains.
const LANES: usize = CHAINS;
/// The products of this many tiles' factors stay in range.
const MOST_TILES: usize = 8;

/// A tile of responses has these columns: the offset, the two numbers of a prepared response, and perhaps a weight.
pub(crate) const OFFSET: usize = 0;
pub(crate) const RESPONSE: usize = 1;
pub(crate) const WEIGHT: usize = 3;

/// A family, and the way to its own parameters.
#[derive(Clone)]
pub(crate) struct RowModel {
    pub outcome: Arc<dyn Outcome>,
    pub own: Own,
    /// Where those start, after the coefficients.
    pub start: usize,
}

impl RowModel {
    fn constant_count(&self) -> usize {
        if self.own.count() == 0 { 0 } else { self.own.count().max(CONSTANTS) }
    }

    pub fn own_values(&self, parameters: &[f64]) -> [f64; MOST_OWN] {
        self.own.decode(&parameters[self.start..])
    }
}

/// The sums of `W` chains, whose sheets have `N` entries.
pub(crate) struct Tally<'a, R, const N: usize, const W: usize> {
    model: &'a RowModel,
    factor: Factor,
    is_paired: bool,
    wanted: bool,
    /// The responses and the weights, repeated for each chain.
    spread: &'a mut [[R; N]],
    constants: &'a mut [[R; N]],
    outputs: &'a mut [[R; N]],
    /// One for each output. The factor's holds the logs of what has left the `product`.
    sums: &'a mut [[f64; LANES]],
    product: [f64; LANES],
    tiles: usize,
}

pub(crate) type Double<'a> = Tally<'a, f64, ROWS, 1>;
pub(crate) type Single<'a> = Tally<'a, f32, { ROWS * CHAINS }, CHAINS>;

impl Double<'_> {
    /// Replaces a tile's linear predictors with the derivatives in them, and adds the rest to the sums. Its first
    /// rows are `filled`.
    #[inline(always)]
    pub fn add(&mut self, etas: &mut [Strip], responses: &[Strip], filled: usize) {
        self.fill(etas, responses);
        self.sum(etas, responses, filled);
    }

    #[inline(always)]
    fn fill(&mut self, etas: &mut [Strip], responses: &[Strip]) {
        let responses = responses[RESPONSE..].first_chunk().expect("a response has two numbers");
        let sheet = Sheet { etas, responses, constants: self.constants, outputs: self.outputs };
        self.model.outcome.double(sheet, self.wanted);
    }

    /// Each row's log likelihood, without its normaliser and its weight. The values must be wanted.
    pub fn rows(&mut self, etas: &mut [Strip], responses: &[Strip]) -> Strip {
        self.fill(etas, responses);
        std::array::from_fn(|row| match self.factor {
            Factor::Unused => self.outputs[VALUE][row],
            Factor::Plain => self.outputs[VALUE][row] + self.outputs[FACTOR][row].ln(),
            Factor::Powered => {
                self.outputs[VALUE][row] + self.constants[0][0] * self.outputs[FACTOR][row].ln()
            }
        })
    }
}

impl Single<'_> {
    /// As for [`Double`], with the chains side by side in each row.
    #[inline(always)]
    pub fn add(&mut self, etas: &mut [[f32; ROWS * CHAINS]], responses: &[[f32; ROWS]], filled: usize) {
        for k in 0..1 + usize::from(self.is_paired) {
            Self::repeat(&responses[RESPONSE + k], &mut self.spread[k]);
        }
        let spread = self.spread.first_chunk().expect("a response has two numbers");
        self.model.outcome.single(Sheet {
            etas,
            responses: spread,
            constants: self.constants,
            outputs: self.outputs,
        });
        self.sum(etas, responses, filled);
    }
}

impl<'a, R: Real, const N: usize, const W: usize> Tally<'a, R, N, W> {
    /// The strips that hold one array of a sheet.
    const STRIPS: usize = size_of::<[R; N]>() / size_of::<Strip>();

    /// How many strips of working space it needs.
    pub fn space(model: &RowModel) -> usize {
        let outputs = BY_OWN + model.own.count();
        (WEIGHT + model.constant_count() + outputs) * Self::STRIPS + (outputs * LANES).div_ceil(ROWS)
    }

    /// The log likelihood's values are right only if they are `wanted`.
    pub fn new(model: &'a RowModel, wanted: bool, space: &'a mut [Strip]) -> Self {
        let outputs = BY_OWN + model.own.count();
        let (arrays, sums) = space.split_at_mut((WEIGHT + model.constant_count() + outputs) * Self::STRIPS);
        let arrays = cast_slice_mut::<_, R>(arrays.as_flattened_mut()).as_chunks_mut().0;
        let (spread, arrays) = arrays.split_at_mut(WEIGHT);
        let sums = &mut sums.as_flattened_mut().as_chunks_mut().0[..outputs];
        let (constants, outputs) = arrays.split_at_mut(model.constant_count());
        let (factor, is_paired) = (model.outcome.factor(), model.outcome.is_paired());
        Self {
            model,
            factor,
            is_paired,
            wanted,
            spread,
            constants,
            outputs,
            sums,
            product: [1.0; LANES],
            tiles: 0,
        }
    }

    fn is_idle(&self) -> bool {
        !self.wanted && self.constants.is_empty()
    }

    /// Starts the sums of up to `W` chains, whose parameters lie end to end.
    #[inline(always)]
    pub fn open(&mut self, parameters: &[f64], dim: usize) {
        if self.is_idle() {
            return;
        }
        self.sums.fill([0.0; LANES]);
        if !self.constants.is_empty() {
            // Spare lanes repeat the last chain.
            for chain in 0..W {
                match parameters.chunks_exact(dim).nth(chain) {
                    Some(parameters) => self.set(chain, &self.model.own_values(parameters)),
                    None => self.constants.iter_mut().for_each(|array| array[chain] = array[chain - 1]),
                }
            }
            self.spread_constants();
        }
    }

    /// Makes it ready for one chain with these `own` values.
    pub fn open_at(&mut self, own: &[f64]) {
        self.set(0, own);
        self.spread_constants();
    }

    fn set(&mut self, chain: usize, own: &[f64]) {
        let mut constants = [0.0; MOST_OWN];
        self.model.outcome.constants(&own[..self.model.own.count()], &mut constants);
        self.constants.iter_mut().zip(constants).for_each(|(array, constant)| array[chain] = R::of(constant));
    }

    #[inline(always)]
    fn spread_constants(&mut self) {
        for array in self.constants.iter_mut() {
            let rows = array.as_chunks_mut::<W>().0;
            let first = rows[0];
            rows.iter_mut().for_each(|row| *row = first);
        }
    }

    #[inline(always)]
    fn repeat(values: &[R; ROWS], array: &mut [R; N]) {
        for (row, &value) in array.as_chunks_mut::<W>().0.iter_mut().zip(values) {
            *row = [value; W];
        }
    }

    #[inline(always)]
    fn sum(&mut self, slopes: &mut [[R; N]], responses: &[[R; ROWS]], filled: usize) {
        let is_weighted = responses.len() > WEIGHT;
        let weights = &mut self.spread[WEIGHT - RESPONSE];
        if is_weighted {
            Self::repeat(&responses[WEIGHT], weights);
        }
        let weights = is_weighted.then_some(&*weights);
        for slopes in slopes {
            weigh(slopes, weights, filled * W);
        }
        let has_factor = self.factor.is_needed(self.wanted);
        for (index, (terms, sums)) in self.outputs.iter_mut().zip(self.sums.iter_mut()).enumerate() {
            match index {
                VALUE if !self.wanted => continue,
                FACTOR if !has_factor => continue,
                FACTOR if !is_weighted => {
                    terms[filled * W..].fill(R::ONE);
                    multiply_into(&mut self.product, terms);
                    self.tiles += 1;
                    continue;
                }
                FACTOR => {
                    for term in terms.iter_mut() {
                        *term = ln(*term);
                    }
                }
                _ => {}
            }
            weigh(terms, weights, filled * W);
            add_into(sums, terms);
        }
        if self.tiles == MOST_TILES {
            self.take_logs();
        }
    }

    #[inline(always)]
    fn take_logs(&mut self) {
        let mut logs = self.product;
        for lane in 0..LANES {
            logs[lane] = ln(logs[lane]) + self.sums[FACTOR][lane];
        }
        (self.sums[FACTOR], self.product, self.tiles) = (logs, [1.0; LANES], 0);
    }

    /// Adds each chain's sums to its gradient, and to its entry of `values` if that has one.
    #[inline(always)]
    pub fn close(&mut self, parameters: &[f64], dim: usize, gradients: &mut [f64], values: &mut [f64]) {
        if self.is_idle() {
            return;
        }
        if self.tiles > 0 {
            self.take_logs();
        }
        let start = self.model.start;
        for (chain, (parameters, gradient)) in
            parameters.chunks(dim).zip(gradients.chunks_mut(dim)).enumerate()
        {
            let total = |sums: &[f64; LANES]| sums[chain..].iter().step_by(W).sum::<f64>();
            let mut logs = total(&self.sums[FACTOR]);
            if !self.constants.is_empty() {
                let mut slopes = [0.0; MOST_OWN];
                slopes.iter_mut().zip(&self.sums[BY_OWN..]).for_each(|(slope, sums)| *slope = total(sums));
                if self.factor == Factor::Powered {
                    logs *= self.constants[0][chain].into();
                    slopes[0] += logs;
                }
                self.model.own.pull_back(&parameters[start..], &slopes, &mut gradient[start..]);
            }
            if let Some(value) = values.get_mut(chain) {
                *value += total(&self.sums[VALUE]) + logs;
            }
        }
    }
}

/// Multiplies terms by any weights, and clears those of the rows that pad a tile.
#[inline(always)]
fn weigh<R: Real, const N: usize>(terms: &mut [R; N], weights: Option<&[R; N]>, filled: usize) {
    if let Some(weights) = weights {
        for entry in 0..N {
            terms[entry] = terms[entry] * weights[entry];
        }
    }
    if filled < N {
        terms[filled..].fill(R::ZERO);
    }
}

/// Defines a function that folds an array into lanes, in its own precision and then in double.
macro_rules! fold {
    ($name:ident, $operator:tt, $assignment:tt) => {
        #[inline(always)]
        fn $name<R: Real, const N: usize>(totals: &mut [f64; LANES], terms: &[R; N]) {
            let chunks = terms.as_chunks::<LANES>().0;
            let (mut lanes, mut wide) = (chunks[0], *totals);
            for chunk in &chunks[1..] {
                for lane in 0..LANES {
                    lanes[lane] = lanes[lane] $operator chunk[lane];
                }
            }
            for lane in 0..LANES {
                wide[lane] $assignment lanes[lane].into();
            }
            *totals = wide;
        }
    };
}
fold!(add_into, +, +=);
fold!(multiply_into, *, *=);
