use std::borrow::Cow;
use std::collections::HashSet;

use ndarray::{Array2, ArrayRef2, s};
use rand::RngExt;
use ububu_core::{
    Error, ModelError, Quantities, Reference, Result, Stream, Target, Written, require, row, row_mut, single,
};
use ububu_transport::{Conditional, Layer, Stack, Transport, Transported};

/// The most coordinates, and the most quantities, that a model may have.
const MAX_SIZE: usize = 10_000_000;

/// The share of a hub's range, at each end, in which a transport has begun to level off.
const MARGIN: f64 = 1.0 / 6.0;

/// A target together with everything that is to be reported about it.
pub(crate) struct Model<'a> {
    pub target: &'a dyn Target,
    /// The map from the target's coordinates to those in which the quantities are written.
    pub transport: Option<&'a Transport>,
    /// The target in those coordinates.
    pub written_target: &'a dyn Target,
    /// How many of the leading quantities are the coordinates themselves: all of them or none.
    pub coordinates: usize,
    /// The sources of the other quantities, each with its number of them.
    functions: Vec<(&'a dyn Quantities, usize)>,
    pub names: Vec<String>,
    pub indicators: Vec<bool>,
    pub has_jumps: bool,
}

impl<'a> Model<'a> {
    pub fn new(target: &'a dyn Target, test_functions: &[&'a dyn Quantities]) -> Result<Self> {
        Self::reporting(target, target.quantities(), test_functions)
    }

    /// `own` is what to report of the target, or `None` for its coordinates.
    pub fn reporting(
        target: &'a dyn Target,
        own: Option<&'a dyn Quantities>,
        test_functions: &[&'a dyn Quantities],
    ) -> Result<Self> {
        let dim = target.dim();
        require((1..=MAX_SIZE).contains(&dim), "the target's dimension", "from 1 to 10⁷", dim)?;
        let coordinates = if own.is_some() { 0 } else { dim };
        let mut names: Vec<_> = (0..coordinates).map(|coordinate| target.name(coordinate)).collect();
        let (mut indicators, mut has_jumps, mut functions) = (vec![false; coordinates], false, Vec::new());
        for function in own.into_iter().chain(test_functions.iter().copied()) {
            let own = function.names();
            indicators.extend((0..own.len()).map(|index| function.is_indicator(index)));
            has_jumps |= (0..own.len()).any(|index| function.is_discontinuous(index));
            functions.push((function, own.len()));
            names.extend(own);
        }
        require(
            (1..=MAX_SIZE).contains(&names.len()),
            "the number of quantities",
            "from 1 to 10⁷",
            names.len(),
        )?;
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(name.as_str())) {
            return Err(Error::Input(format!("two quantities are named `{name}`")));
        }
        Ok(Self {
            target,
            transport: None,
            written_target: target,
            coordinates,
            functions,
            names,
            indicators,
            has_jumps,
        })
    }

    /// Gives `work` the same model in the coordinates of a `transport`.
    pub fn with_transport<T>(&self, transport: &Transport, work: impl FnOnce(&Model<'_>) -> T) -> T {
        if transport.is_identity() {
            return work(self);
        }
        let coordinates =
            (self.coordinates > 0).then_some((&Coordinates as &dyn Quantities, self.coordinates));
        work(&Model {
            target: &Transported::new(self.target, transport),
            transport: Some(transport),
            coordinates: 0,
            functions: coordinates.into_iter().chain(self.functions.iter().copied()).collect(),
            names: self.names.clone(),
            indicators: self.indicators.clone(),
            ..*self
        })
    }

    /// The target's `points` in the coordinates that the user wrote.
    pub fn as_written<'p>(&self, points: &'p ArrayRef2<f64>) -> Cow<'p, ArrayRef2<f64>> {
        self.transport.map_or(Cow::Borrowed(points), |transport| Cow::Owned(transport.points_at(points)))
    }

    /// Whitened `positions`, with each hub of the transport drawn in to where that was fitted. Further down a funnel
    /// there is no mass to speak of, and soon nothing but rounding.
    pub fn within_range(&self, reference: &Reference, positions: Array2<f64>) -> Array2<f64> {
        let Some((before, conditional)) = self.hubs() else { return positions };
        let mut points = before.points_at(&reference.points_at(&positions.as_standard_layout()));
        for (hub, range) in conditional.ranges(MARGIN) {
            points.column_mut(hub).mapv_inplace(|x| x.max(*range.start()).min(*range.end()));
        }
        reference.whiten(&before.preimages(&points))
    }

    /// The first of the transport's hubs that lies beyond its range at `point`, and whether it lies above it.
    pub fn beyond_range(&self, point: &[f64]) -> Option<(usize, bool)> {
        let (before, conditional) = self.hubs()?;
        let point = before.points_at(&single(point));
        let (hub, range) = conditional.ranges(0.0).find(|(hub, range)| !range.contains(&point[(0, *hub)]))?;
        Some((hub, point[(0, hub)] > *range.end()))
    }

    /// The layers that give the hubs their values, and the one that follows them, if the transport has one.
    pub fn hubs(&self) -> Option<(Stack<'a>, &'a Conditional)> {
        let transport = self.transport?;
        Some((transport.before_hubs(), transport.conditional.as_ref()?))
    }

    /// The inverse of [`as_written`](Self::as_written).
    pub fn preimages(&self, points: Array2<f64>) -> Array2<f64> {
        match self.transport {
            Some(transport) => transport.preimages(&points),
            None => points,
        }
    }

    pub fn dim(&self) -> usize {
        self.target.dim()
    }

    /// Whether the coordinates are fitted to the data, in a way that may change from one release to the next.
    pub fn has_fitted_coordinates(&self) -> bool {
        self.target.written() == Written::Formula
    }

    /// How many of the leading quantities are the target's own. The rest come from test functions.
    pub fn own_quantities(&self) -> usize {
        if self.coordinates > 0 { self.coordinates } else { self.functions[0].1 }
    }

    /// Whether each quantity may have jumps.
    pub fn discontinuities(&self) -> impl Iterator<Item = bool> {
        let others = (self.functions.iter())
            .flat_map(|&(function, count)| (0..count).map(move |index| function.is_discontinuous(index)));
        std::iter::repeat_n(false, self.coordinates).chain(others)
    }

    /// Whether any quantity is random given the point.
    pub fn is_random(&self) -> bool {
        self.functions.iter().any(|(function, _)| function.is_random())
    }

    /// Writes every quantity at each row of `points`. `seeds` has one for each row, if any quantity is random.
    pub fn evaluate(
        &self,
        points: &ArrayRef2<f64>,
        seeds: impl Iterator<Item = u64> + Clone,
        values: &mut ArrayRef2<f64>,
        scratch: &mut Vec<f64>,
    ) -> Result<()> {
        let points = &*self.as_written(points);
        if self.coordinates > 0 {
            values.slice_mut(s![.., ..self.coordinates]).assign(points);
        }
        evaluate_all(
            &self.functions,
            points,
            seeds,
            &mut values.slice_mut(s![.., self.coordinates..]),
            scratch,
        )
    }

    /// Every quantity at each row of whitened `positions`.
    pub fn values_at(
        &self,
        reference: &Reference,
        positions: &ArrayRef2<f64>,
        seeds: impl Iterator<Item = u64> + Clone,
    ) -> Result<Array2<f64>> {
        let mut values = Array2::zeros((positions.nrows(), self.names.len()));
        self.evaluate(&reference.points_at(positions), seeds, &mut values, &mut Vec::new())?;
        Ok(values)
    }

    /// Every quantity at points that may lie far from the posterior. A source is free to fail there, and its
    /// values are then `missing`.
    pub fn probe(
        &self,
        points: &ArrayRef2<f64>,
        seeds: impl Iterator<Item = u64>,
        missing: f64,
    ) -> Array2<f64> {
        let points = &*self.as_written(points);
        let mut values = Array2::zeros((points.nrows(), self.names.len()));
        for (chain, seed) in (0..points.nrows()).zip(seeds) {
            let (point, (leading, mut rest)) =
                (row(points, chain), row_mut(&mut values, chain).split_at_mut(self.coordinates));
            leading.copy_from_slice(&point[..self.coordinates]);
            for &(function, count) in &self.functions {
                let own = rest.split_off_mut(..count).expect("every quantity has a name");
                if function.evaluate_seeded(point, seed, own).is_err() {
                    own.fill(missing);
                }
            }
        }
        values
    }

    /// The largest [jump](Quantities::jumps) of each quantity, at any row of `points`.
    pub fn jumps(&self, points: &ArrayRef2<f64>) -> Result<Vec<f64>> {
        let (points, mut largest) = (&*self.as_written(points), vec![0.0; self.coordinates]);
        for &(function, count) in &self.functions {
            let mut sizes = Array2::zeros((points.nrows(), count));
            (0..points.nrows())
                .try_for_each(|chain| function.jumps(row(points, chain), row_mut(&mut sizes, chain)))?;
            largest.extend(sizes.fold_axis(ndarray::Axis(0), 0.0, |most, size| size.max(*most)));
        }
        Ok(largest)
    }

    /// Refuses a block of quantities in which one is not finite.
    pub fn require_finite(&self, values: &ArrayRef2<f64>) -> Result<()> {
        if ububu_core::flat(values).iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Ok(());
        }
        values.indexed_iter().try_for_each(|((_, index), value)| {
            let name = format!("the quantity `{}`", self.names[index]);
            require(value.is_finite(), &name, "finite wherever the posterior has mass", value)
        })
    }
}

/// Writes side by side the quantities of some `functions`, each with its number of them, at each row of `points`.
pub(crate) fn evaluate_all(
    functions: &[(&dyn Quantities, usize)],
    points: &ArrayRef2<f64>,
    seeds: impl Iterator<Item = u64> + Clone,
    values: &mut ArrayRef2<f64>,
    scratch: &mut Vec<f64>,
) -> Result<()> {
    let mut start = 0;
    for &(function, count) in functions {
        scratch.resize(points.nrows() * count, 0.0);
        let mut own =
            ndarray::ArrayViewMut2::from_shape((points.nrows(), count), scratch).expect("sizes agree");
        if function.is_random() {
            for (chain, seed) in (0..points.nrows()).zip(seeds.clone()) {
                function.evaluate_seeded(row(points, chain), seed, row_mut(&mut own, chain))?;
            }
        } else {
            function.evaluate_block(points, &mut own)?;
        }
        values.slice_mut(s![.., start..start + count]).assign(&own);
        start += count;
    }
    Ok(())
}

/// The coordinates as quantities like any other, which they are under a transport. The model already has their names.
pub(crate) struct Coordinates;

impl Quantities for Coordinates {
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        values.copy_from_slice(x);
        Ok(())
    }
}

/// The seed of each replica's random quantities at the present time.
pub(crate) struct Seeds {
    /// A model with no random quantity has none, and takes nothing from its block's stream.
    stream: Option<Stream>,
    pub by_replica: Vec<u64>,
}

impl Seeds {
    pub fn new(model: &Model<'_>, width: usize, stream: &mut Stream) -> Self {
        Self { stream: model.is_random().then(|| stream.split()), by_replica: vec![0; width] }
    }

    /// Moves on to the next time.
    pub fn renew(&mut self) {
        self.stream.iter_mut().for_each(|stream| stream.generator().fill(&mut self.by_replica[..]));
    }
}
