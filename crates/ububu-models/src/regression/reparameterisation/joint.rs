//! Whitens the first group terms and the coefficients together, given the scales.
//!
//! Under a quadratic likelihood λ(cᵀw − ½wᵀGw), they are normal with the precision prior + λG. Its Cholesky factor
//! is taken afresh at each point, so their coordinates are standard normal whatever the scales are. The order of
//! elimination keeps the cost linear in the groups of the largest term. Nested terms cause no fill at all.

use ububu_core::simd::{ln, vectorized};

use super::covariance::Covariance;
use super::groups::{Groups, MOST_EFFECTS};
use super::order::{Graph, Order};
use super::quadratic::{Entry, RIDGE};
use crate::regression::kernels::elimination::{Cell, Elimination};
use crate::regression::kernels::lanes::{LANES, Lanes, ZERO};

/// The variance of J groups is known to about √(2/J). With more than this many, that is near enough for a map
/// that is fitted at the mode.
const FEW_GROUPS: usize = 32;

/// The products that the factor may take for a term of J groups, times J: what it gains falls with their number.
const ALLOWANCE: usize = 150_000;

/// Roughly what the rest of a step costs, in products of the factor: for each coordinate, for each pair of effects that
/// share a row, and for each row that a gradient reads. With several terms the factor may cost as much again.
const COORDINATE_COST: usize = 100;
const PAIR_COST: usize = 20;
const ROW_COST: usize = 8;

/// The most products that a slowdown justifies, which take about a millisecond for each chain.
const MOST_PRODUCTS: usize = 3_000_000;

type Square = [[Lanes; MOST_EFFECTS]; MOST_EFFECTS];

/// Whether the coefficients are whitened with the effects, or come before them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coefficients {
    Whitened,
    Given,
}

pub(crate) struct Joint {
    /// How many of the first terms it whitens.
    pub terms: usize,
    pub coefficients: Coefficients,
    elimination: Elimination,
    order: Order,
    /// G and c, by slot.
    data: Vec<f64>,
    /// The slots and values of the coefficients' prior precision and pull.
    prior: Vec<(usize, f64)>,
    /// For each given coefficient, its entry of G with each variable.
    given: Vec<Vec<f64>>,
}

/// Where the points of up to [`LANES`] chains start. Spare lanes repeat the last chain.
#[derive(Clone, Copy)]
struct Team([usize; LANES]);

impl Team {
    #[inline(always)]
    fn new(index: usize, width: usize, dim: usize) -> Self {
        Self(std::array::from_fn(|lane| (index * LANES + lane).min(width - 1) * dim))
    }

    /// The lane and start of each chain, without repeats.
    #[inline(always)]
    fn chains(self) -> impl Iterator<Item = (usize, usize)> {
        self.0.into_iter().enumerate().filter(move |&(lane, start)| lane == 0 || start != self.0[lane - 1])
    }

    #[inline(always)]
    fn load(self, points: &[f64], coordinate: usize) -> Lanes {
        let mut lanes = ZERO;
        for lane in 0..LANES {
            lanes.0[lane] = points[self.0[lane] + coordinate];
        }
        lanes
    }

    /// Where lanes repeat a chain, the first of them wins.
    #[inline(always)]
    fn store(self, lanes: Lanes, points: &mut [f64], coordinate: usize) {
        for lane in (0..LANES).rev() {
            points[self.0[lane] + coordinate] = lanes.0[lane];
        }
    }
}

impl Joint {
    /// The map for as many terms as repay its cost, if any do. A gradient reads so many `rows`, and the chains are
    /// expected to be `slowdown` times slower without the map.
    pub fn new(
        terms: &[Groups],
        columns: usize,
        coefficients: Coefficients,
        rows: usize,
        slowdown: f64,
    ) -> Option<Self> {
        let (whitened, given) =
            if coefficients == Coefficients::Whitened { (columns, 0) } else { (0, columns) };
        let few = terms.iter().take_while(|term| term.count <= FEW_GROUPS).count();
        // A lone term is whitened as well on its own, given the coefficients.
        if terms.len() < 2 && (few == 0 || whitened == 0) {
            return None;
        }
        let graph = Graph::new(terms);
        let coordinates = columns + terms.iter().map(|term| term.effects().len()).sum::<usize>();
        let step = (COORDINATE_COST + 2 * columns) * coordinates
            + PAIR_COST * graph.pairs(terms)
            + (ROW_COST + columns) * rows;
        let budget = ALLOWANCE / terms[0].count + if terms.len() > 1 { step } else { 0 };
        let budget = budget.max(((slowdown * budget as f64) as usize).min(MOST_PRODUCTS));
        // Whitened coefficients are not worth the loss of a term with few groups.
        let fewest = if whitened > 0 { few.max(1) } else { 1 };
        (fewest..=terms.len()).rev().find_map(|count| {
            // Integrating out the later terms links everything, and all but the last of them must follow each effect.
            let (order, pattern) = match count == terms.len() {
                true => graph.sparse(terms, whitened),
                false => graph.dense(&terms[..count], whitened),
            };
            let following: usize = terms[count..].iter().rev().skip(1).map(|term| term.effects().len()).sum();
            let elimination = Elimination::new(pattern, budget.checked_sub(following * order.effects)?)?;
            Some(Self {
                terms: count,
                coefficients,
                data: vec![0.0; elimination.slots()],
                prior: Vec::new(),
                given: vec![vec![0.0; elimination.side()]; given],
                elimination,
                order,
            })
        })
    }

    /// Sets G from entries that add up to its lower triangle, and c from pairs of a parameter and a part of its pull.
    pub fn set_likelihood(
        &mut self,
        entries: impl Iterator<Item = Entry>,
        pulls: impl Iterator<Item = (usize, f64)>,
    ) {
        self.data.fill(0.0);
        self.given.iter_mut().for_each(|weights| weights.fill(0.0));
        for Entry { row, column, weight } in entries {
            let ridge = if row == column { RIDGE * weight.abs() } else { 0.0 };
            match (self.order.variables[row], self.order.variables[column]) {
                (Some(i), Some(j)) => self.data[self.elimination.slot(i, j)] += weight + ridge,
                (Some(i), None) => self.given[column][i] += weight,
                (None, _) => {}
            }
        }
        for (parameter, pull) in pulls {
            if let Some(variable) = self.order.variables[parameter] {
                self.data[self.elimination.pull(variable)] += pull;
            }
        }
    }

    /// Sets the normal prior that stands in for that of whitened coefficients.
    pub fn set_prior(&mut self, precision: &ndarray::Array2<f64>, mean: &[f64]) {
        let (side, pulls) = (self.elimination.side(), precision.dot(&ndarray::aview1(mean)));
        self.prior.clear();
        for ((i, j), &entry) in precision.indexed_iter().filter(|&((i, j), &entry)| j <= i && entry != 0.0) {
            self.prior.push((self.elimination.slot(side - 1 - i, side - 1 - j), entry));
        }
        for (i, &pull) in pulls.iter().enumerate() {
            self.prior.push((self.elimination.pull(side - 1 - i), pull));
        }
    }

    /// The length of the tape for a block of chains.
    pub fn tape_length(&self, width: usize) -> usize {
        width.div_ceil(LANES) * self.cells() * LANES
    }

    /// A team's tape holds the factor and three vectors.
    fn cells(&self) -> usize {
        self.elimination.slots() + 3 * (self.elimination.side() + 1)
    }

    /// The slot of effects i and j ≤ i of the group whose variables start at `first`.
    #[inline(always)]
    fn slot_in_group(&self, first: usize, size: usize, i: usize, j: usize) -> usize {
        self.elimination.diagonal(first + size - 1 - i) + i - j
    }

    /// Writes its variables into `parameters`, which hold the scales and any given coefficients.
    pub fn decode(
        &self,
        terms: &[Groups],
        dim: usize,
        points: &[f64],
        parameters: &mut [f64],
        tape: &mut [f64],
    ) {
        let width = points.len() / dim;
        let tapes = tape[..self.tape_length(width)].as_chunks_mut().0.chunks_exact_mut(self.cells());
        for (index, tape) in tapes.enumerate() {
            vectorized(
                #[inline(always)]
                || {
                    let team = Team::new(index, width, dim);
                    let (matrix, values) = tape.split_at_mut(self.elimination.slots());
                    self.assemble(&terms[..self.terms], team, parameters, matrix);
                    for (value, &parameter) in values.iter_mut().zip(&self.order.parameters) {
                        *value = team.load(points, parameter).0;
                    }
                    self.elimination.unwhiten(matrix, values);
                    for (&value, &parameter) in values.iter().zip(&self.order.parameters) {
                        team.store(Lanes(value), parameters, parameter);
                    }
                },
            );
        }
    }

    /// Writes the precision and the pull.
    #[inline(always)]
    fn assemble(&self, terms: &[Groups], team: Team, parameters: &[f64], matrix: &mut [Cell]) {
        let precision = precision(&terms[0], team, parameters);
        for (entry, &data) in matrix.iter_mut().zip(&self.data) {
            *entry = (precision * data).0;
        }
        let mut add = |slot: usize, term: Lanes| matrix[slot] = (Lanes(matrix[slot]) + term).0;
        for &(slot, prior) in &self.prior {
            add(slot, ZERO + prior);
        }
        for (coefficient, weights) in self.given.iter().enumerate() {
            let weighted = team.load(parameters, coefficient) * precision;
            for (variable, &weight) in weights.iter().enumerate() {
                add(self.elimination.pull(variable), weighted * -weight);
            }
        }
        for (term, firsts) in terms.iter().zip(&self.order.firsts) {
            let (size, whitener) = (term.size(), whitener(term, team, parameters));
            for i in 0..size {
                for j in 0..i + 1 {
                    let mut entry = ZERO;
                    for k in i..size {
                        entry += whitener[k][i] * whitener[k][j];
                    }
                    for &first in firsts {
                        add(self.slot_in_group(first, size, i, j), entry);
                    }
                }
            }
        }
    }

    /// Turns gradients in its variables into ones in their coordinates, and adds to the gradients in the earlier
    /// parameters. Adds the log of the Jacobian and of the priors of the effects and their correlations to the
    /// `values`, rightly only if they are `wanted`. The tape is used up.
    pub fn pull_back(
        &self,
        terms: &[Groups],
        parameters: &[f64],
        [tape, gradients, totals]: [&mut [f64]; 3],
        wanted: bool,
    ) {
        let (width, terms) = (totals.len(), &terms[..self.terms]);
        let dim = parameters.len() / width;
        let tapes = tape[..self.tape_length(width)].as_chunks_mut().0.chunks_exact_mut(self.cells());
        for (index, (tape, totals)) in tapes.zip(totals.chunks_mut(LANES)).enumerate() {
            vectorized(
                #[inline(always)]
                || {
                    let team = Team::new(index, width, dim);
                    let (matrix, vectors) = tape.split_at_mut(self.elimination.slots());
                    let (values, vectors) = vectors.split_at_mut(self.elimination.side() + 1);
                    let (gradient, spare) = vectors.split_at_mut(self.elimination.side() + 1);
                    for (entry, &parameter) in gradient.iter_mut().zip(&self.order.parameters) {
                        *entry = team.load(gradients, parameter).0;
                    }
                    let mut total = if wanted { self.elimination.log_jacobian(matrix) } else { ZERO };
                    for (term, firsts) in terms.iter().zip(&self.order.firsts) {
                        total += add_prior(term, firsts, team, parameters, values, gradient, gradients);
                    }
                    self.elimination.pull_back(matrix, values, gradient, spare);
                    for (&entry, &parameter) in gradient.iter().zip(&self.order.parameters) {
                        team.store(Lanes(entry), gradients, parameter);
                    }
                    self.pull_back_matrix(terms, team, parameters, matrix, gradients);
                    totals.iter_mut().zip(total.0).for_each(|(sum, total)| *sum += total);
                },
            );
        }
    }

    /// The chain rule through [`assemble`](Self::assemble).
    #[inline(always)]
    fn pull_back_matrix(
        &self,
        terms: &[Groups],
        team: Team,
        parameters: &[f64],
        by_matrix: &[Cell],
        gradients: &mut [f64],
    ) {
        let (precision, mut by_precision) = (precision(&terms[0], team, parameters), ZERO);
        for (&entry, &data) in by_matrix.iter().zip(&self.data) {
            by_precision += Lanes(entry) * data;
        }
        for (coefficient, weights) in self.given.iter().enumerate() {
            let mut by_weighted = ZERO;
            for (variable, &weight) in weights.iter().enumerate() {
                by_weighted -= Lanes(by_matrix[self.elimination.pull(variable)]) * weight;
            }
            by_precision += by_weighted * team.load(parameters, coefficient);
            team.store(team.load(gradients, coefficient) + by_weighted * precision, gradients, coefficient);
        }
        for (lane, start) in team.chains() {
            terms[0].pull_back_precision((by_precision * precision).0[lane], &mut gradients[start..]);
        }
        for (term, firsts) in terms.iter().zip(&self.order.firsts) {
            let (size, whitener) = (term.size(), whitener(term, team, parameters));
            // With K the whitener and S twice the gradient in the symmetric KᵀK, this is −KSKᵀ.
            let mut inner = [[ZERO; MOST_EFFECTS]; MOST_EFFECTS];
            for i in 0..size {
                for j in 0..i + 1 {
                    let mut sum = ZERO;
                    for &first in firsts {
                        sum += Lanes(by_matrix[self.slot_in_group(first, size, i, j)]);
                    }
                    for a in i..size {
                        for b in 0..a + 1 {
                            inner[a][b] -=
                                sum * (whitener[a][i] * whitener[b][j] + whitener[a][j] * whitener[b][i]);
                        }
                    }
                }
            }
            for (lane, start) in team.chains() {
                let own = start + term.covariance..start + term.covariance().end;
                let covariance = Covariance::<MOST_EFFECTS>::new(&parameters[own.clone()], size);
                pull_back_covariance(&covariance, &whitener, &inner, lane, &mut gradients[own]);
            }
        }
    }
}

/// Returns the log prior of a term's effects and correlations, given where its groups' variables start. Adds its gradient in the variables, and its
/// `gradients` in the covariance's parameters.
#[inline(always)]
fn add_prior(
    term: &Groups,
    firsts: &[usize],
    team: Team,
    parameters: &[f64],
    values: &[Cell],
    gradient: &mut [Cell],
    gradients: &mut [f64],
) -> Lanes {
    let (size, whitener) = (term.size(), whitener(term, team, parameters));
    let (mut standard, mut squares) = ([ZERO; MOST_EFFECTS], [[ZERO; MOST_EFFECTS]; MOST_EFFECTS]);
    for last in firsts.iter().map(|first| first + size - 1) {
        for i in 0..size {
            let mut sum = ZERO;
            for j in 0..i + 1 {
                sum += whitener[i][j] * Lanes(values[last - j]);
            }
            standard[i] = sum;
            for j in 0..i + 1 {
                gradient[last - j] = (Lanes(gradient[last - j]) - whitener[i][j] * sum).0;
                squares[i][j] += sum * standard[j];
            }
        }
    }
    let mut total = ZERO;
    for i in 0..size {
        total += whitener[i][i].map(ln) * term.count as f64 - squares[i][i] * 0.5;
        squares[i][i] = squares[i][i] - term.count as f64;
    }
    for (lane, start) in team.chains() {
        let own = start + term.covariance..start + term.covariance().end;
        let covariance = Covariance::<MOST_EFFECTS>::new(&parameters[own.clone()], size);
        pull_back_covariance(&covariance, &whitener, &squares, lane, &mut gradients[own.clone()]);
        total.0[lane] +=
            covariance.lkj_prior(term.concentration, &parameters[own.clone()], &mut gradients[own]);
    }
    total
}

/// Each chain's λ.
#[inline(always)]
fn precision(term: &Groups, team: Team, parameters: &[f64]) -> Lanes {
    let mut precision = ZERO + 1.0;
    for (lane, start) in team.chains() {
        precision.0[lane] = term.precision(&parameters[start..]);
    }
    precision
}

/// Each chain's K = L⁻¹, for the covariance LLᵀ of one group's effects.
fn whitener(term: &Groups, team: Team, parameters: &[f64]) -> Square {
    let (size, mut whitener) = (term.size(), [[ZERO; MOST_EFFECTS]; MOST_EFFECTS]);
    (0..size).for_each(|i| whitener[i][i] = ZERO + 1.0);
    for (lane, start) in team.chains() {
        let inverse =
            Covariance::<MOST_EFFECTS>::new(&parameters[start + term.covariance..], size).inverse_root();
        for i in 0..size {
            for j in 0..i + 1 {
                whitener[i][j].0[lane] = inverse[i][j];
            }
        }
    }
    whitener
}

/// Adds to one chain's gradient in a covariance's parameters, when its gradient in L is Kᵀ times the symmetric
/// matrix with the lower triangle `inner`.
#[inline(always)]
fn pull_back_covariance(
    covariance: &Covariance<MOST_EFFECTS>,
    whitener: &Square,
    inner: &Square,
    lane: usize,
    gradient: &mut [f64],
) {
    let mut by_root = [[0.0; MOST_EFFECTS]; MOST_EFFECTS];
    for i in 0..covariance.size {
        for j in 0..i + 1 {
            for k in i..covariance.size {
                by_root[i][j] += whitener[k][i].0[lane] * inner[k][j].0[lane];
            }
        }
    }
    covariance.pull_back(&by_root, gradient);
}
