//! Quantities that the user defines from the reported ones, as in `odds = exp(age)`.

use std::cell::Cell;

use ububu_core::ndarray::{Array2, ArrayRef2};
use ububu_core::{ModelError, Quantities, Result, Target, row, row_mut};

use crate::expression::evaluate::Node;
use crate::expression::{Expression, Kind, Source};

thread_local! {
    static KNOWN: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

struct Definition {
    name: String,
    node: Node,
    indicator: bool,
    discontinuous: bool,
}

/// Quantities defined by statements such as `odds = exp(age)` or `helps = treatment < 0`.
///
/// A statement may use the target's quantities, any `further` ones, and the statements before it. The mean of a
/// comparison is a posterior probability.
///
/// ```
/// use ububu_core::{Density, Quantities};
/// use ububu_formula::Derived;
///
/// let target = Density::new(2, |_, _| 0.0);
/// let derived = Derived::new(&target, None, &["gap = x[2] - x[1]", "wide = gap > 1"])?;
/// let mut values = [0.0; 2];
/// derived.evaluate(&[1.0, 4.0], &mut values)?;
/// assert_eq!(values, [3.0, 1.0]);
/// # Ok::<(), ububu_core::ModelError>(())
/// ```
pub struct Derived<'a> {
    /// Where the known values come from, and how many there are. `None` stands for the coordinates.
    sources: Vec<(Option<&'a dyn Quantities>, usize)>,
    definitions: Vec<Definition>,
}

impl<'a> Derived<'a> {
    /// Parses the statements.
    pub fn new(
        target: &'a dyn Target,
        further: Option<&'a dyn Quantities>,
        statements: &[impl AsRef<str>],
    ) -> Result<Self> {
        let mut derived = Self { sources: Vec::new(), definitions: Vec::new() };
        let mut names = Vec::new();
        for source in [target.quantities()].into_iter().chain(further.map(Some)) {
            let own: Vec<String> = source.map_or_else(
                || (0..target.dim()).map(|index| target.name(index)).collect(),
                Quantities::names,
            );
            derived.sources.push((source, own.len()));
            names.extend(own);
        }
        for statement in statements.iter().map(AsRef::as_ref) {
            let source = Source::new("estimate", statement);
            let name = statement
                .split_once('=')
                .filter(|(name, rest)| !rest.starts_with('=') && !name.ends_with(['<', '>', '!']));
            let Some((left, _)) = name.filter(|(name, _)| !name.replace('`', "").trim().is_empty()) else {
                return Err(source
                    .error(&(0..statement.len()), "expected `name = expression`, as in `odds = exp(age)`"));
            };
            let name = left.trim().replace('`', "");
            if names.contains(&name) {
                return Err(source.error(&(0..left.trim_end().len()), "another quantity has this name"));
            }
            let expression = source.parse(left.len() + 1, &names)?;
            let node = Node::new(&source, &expression, &names)?;
            let (mut varies, mut discontinuous) = (false, false);
            expression.walk(&mut |part| {
                varies |= matches!(part.kind, Kind::Name(_));
                discontinuous |=
                    derived.is_logical(part) || derived.earlier(part).is_some_and(|it| it.discontinuous);
            });
            if !varies {
                return Err(
                    source.error(&expression.span, "this names no quantity, so there is nothing to estimate")
                );
            }
            names.push(name.clone());
            derived.definitions.push(Definition {
                name,
                node,
                indicator: derived.is_logical(&expression),
                discontinuous,
            });
        }
        Ok(derived)
    }

    /// Overwrites `known` with the values that the statements may use.
    fn read_sources(&self, x: &[f64], seed: u64, known: &mut Vec<f64>) -> Result<(), ModelError> {
        known.clear();
        for &(source, count) in &self.sources {
            let start = known.len();
            known.resize(start + count, 0.0);
            match source {
                Some(quantities) => quantities.evaluate_seeded(x, seed, &mut known[start..])?,
                None => known[start..].copy_from_slice(x),
            }
        }
        Ok(())
    }

    /// Writes each statement's value, with one event `reversed` if that is given. `known` is left as it was.
    fn define(&self, known: &mut Vec<f64>, reversed: Option<&Node>, values: &mut [f64]) {
        let sourced = known.len();
        for (definition, value) in self.definitions.iter().zip(values) {
            *value = definition.node.value(known, reversed);
            known.push(*value);
        }
        known.truncate(sourced);
    }

    fn earlier(&self, expression: &Expression) -> Option<&Definition> {
        let Kind::Name(name) = &expression.kind else { return None };
        self.definitions.iter().find(|definition| definition.name == *name)
    }

    /// Whether an expression is always 0 or 1.
    fn is_logical(&self, expression: &Expression) -> bool {
        match &expression.kind {
            Kind::Not(_) => true,
            Kind::Chain(_, rest) => rest[0].0.is_logical(),
            Kind::Parentheses(inner) => self.is_logical(inner),
            _ => self.earlier(expression).is_some_and(|definition| definition.indicator),
        }
    }
}

impl Quantities for Derived<'_> {
    fn names(&self) -> Vec<String> {
        self.definitions.iter().map(|definition| definition.name.clone()).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    /// A source may cost as much for one point as for a block, as a call to JAX does.
    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        let mut blocks = Vec::new();
        for &(source, count) in &self.sources {
            let mut block = Array2::zeros((points.nrows(), count));
            match source {
                Some(quantities) => quantities.evaluate_block(points, &mut block)?,
                None => block.assign(points),
            }
            blocks.push(block);
        }
        let mut known = KNOWN.take();
        for chain in 0..points.nrows() {
            known.clear();
            blocks.iter().for_each(|block| known.extend_from_slice(row(block, chain)));
            self.define(&mut known, None, row_mut(values, chain));
        }
        KNOWN.set(known);
        Ok(())
    }

    fn is_random(&self) -> bool {
        self.sources.iter().any(|(source, _)| source.is_some_and(Quantities::is_random))
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        let mut known = KNOWN.take();
        self.read_sources(x, seed, &mut known)?;
        self.define(&mut known, None, values);
        KNOWN.set(known);
        Ok(())
    }

    fn jumps(&self, x: &[f64], sizes: &mut [f64]) -> Result<(), ModelError> {
        let (mut known, mut actual, mut other) = (Vec::new(), sizes.to_vec(), sizes.to_vec());
        self.read_sources(x, 0, &mut known)?;
        self.define(&mut known, None, &mut actual);
        for event in self.definitions.iter().flat_map(|definition| definition.node.events()) {
            self.define(&mut known, Some(event), &mut other);
            for (size, (actual, other)) in sizes.iter_mut().zip(actual.iter().zip(&other)) {
                // A comparison may guard against a value that does not exist.
                if other.is_finite() {
                    *size = size.max((other - actual).abs());
                }
            }
        }
        Ok(())
    }

    fn is_indicator(&self, index: usize) -> bool {
        self.definitions[index].indicator
    }

    fn is_discontinuous(&self, index: usize) -> bool {
        self.definitions[index].discontinuous
    }
}
