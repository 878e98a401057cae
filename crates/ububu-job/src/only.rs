//! `--only`: some of a target's quantities in place of all.

use std::cell::Cell;

use ububu::base::{flat, flat_mut};
use ububu::ndarray::{ArrayRef2, ArrayViewMut2};
use ububu::{Error, ModelError, Quantities, Result, Target};

use crate::layout::is_element;

/// The most names that a refusal lists.
const LISTED: usize = 12;

thread_local! {
    /// All the quantities, at a block of points.
    static ALL: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

/// The chosen ones among a target's quantities, or among its coordinates.
pub(crate) struct Only<'a> {
    source: Option<&'a dyn Quantities>,
    all: Vec<String>,
    places: Vec<usize>,
}

impl<'a> Only<'a> {
    /// Each of the `lists` has names of quantities or of arrays, with commas. They may also name the `others`, which
    /// are reported in any case.
    pub fn new(target: &'a dyn Target, lists: &[String], others: &[String]) -> Result<Self> {
        let source = target.quantities();
        let all: Vec<String> = source
            .map_or_else(|| (0..target.dim()).map(|index| target.name(index)).collect(), Quantities::names);
        let known = Vec::from_iter(all.iter().chain(others).map(|name| unspaced(name)));
        let mut is_chosen = vec![false; known.len()];
        // A name may itself hold a comma.
        let entries = |list| if known.contains(&unspaced(list)) { vec![list] } else { split(list) };
        for entry in lists.iter().map(String::as_str).flat_map(entries) {
            let wanted = unspaced(entry);
            let is_wanted = |place: &usize| known[*place] == wanted || is_element(&known[*place], &wanted);
            let places = Vec::from_iter((0..known.len()).filter(is_wanted));
            if places.is_empty() {
                return Err(unknown(entry.trim(), all.iter().chain(others)));
            }
            places.into_iter().for_each(|place| is_chosen[place] = true);
        }
        Ok(Self { source, places: (0..all.len()).filter(|&place| is_chosen[place]).collect(), all })
    }

    /// Has `write` fill in all the quantities of some `rows`, and copies out the chosen ones.
    fn pick(
        &self,
        rows: usize,
        values: &mut [f64],
        write: impl FnOnce(&mut [f64]) -> Result<(), ModelError>,
    ) -> Result<(), ModelError> {
        let mut all = ALL.take();
        all.clear();
        all.resize(rows * self.all.len(), 0.0);
        write(&mut all)?;
        let chosen =
            all.chunks_exact(self.all.len()).flat_map(|row| self.places.iter().map(|&place| row[place]));
        values.iter_mut().zip(chosen).for_each(|(value, chosen)| *value = chosen);
        ALL.set(all);
        Ok(())
    }
}

impl Quantities for Only<'_> {
    fn names(&self) -> Vec<String> {
        self.places.iter().map(|&place| self.all[place].clone()).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        self.pick(points.nrows(), flat_mut(values), |all| match self.source {
            Some(source) => source.evaluate_block(
                points,
                &mut ArrayViewMut2::from_shape((points.nrows(), self.all.len()), all)?,
            ),
            None => {
                all.copy_from_slice(flat(points));
                Ok(())
            }
        })
    }

    fn is_random(&self) -> bool {
        self.source.is_some_and(Quantities::is_random)
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        let Some(source) = self.source else {
            values.iter_mut().zip(&self.places).for_each(|(value, &place)| *value = x[place]);
            return Ok(());
        };
        self.pick(1, values, |all| source.evaluate_seeded(x, seed, all))
    }

    fn is_indicator(&self, index: usize) -> bool {
        self.source.is_some_and(|source| source.is_indicator(self.places[index]))
    }

    fn is_discontinuous(&self, index: usize) -> bool {
        self.source.is_some_and(|source| source.is_discontinuous(self.places[index]))
    }

    fn jumps(&self, x: &[f64], sizes: &mut [f64]) -> Result<(), ModelError> {
        self.source.map_or(Ok(()), |source| self.pick(1, sizes, |all| source.jumps(x, all)))
    }
}

fn unspaced(name: &str) -> String {
    name.split_whitespace().collect()
}

/// The entries of a list such as `x, cor(g, x:g), M[1,2]`.
fn split(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let divides = |letter| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter == ',' && depth <= 0
    };
    list.split(divides).collect()
}

fn unknown<'n>(wanted: &str, names: impl Iterator<Item = &'n String> + Clone) -> Error {
    let array =
        |name: &'n String| name.rsplit_once('[').filter(|_| name.ends_with(']')).map_or(&**name, |it| it.0);
    let stem = wanted.rsplit_once('[').map_or(wanted, |it| it.0);
    let mut choices = Vec::from_iter(names.clone().filter(|name| is_element(name, stem)).map(String::as_str));
    if choices.is_empty() {
        choices.extend(names.map(array));
        choices.dedup();
    }
    let more =
        if choices.len() > LISTED { format!(" and {} more", choices.len() - LISTED) } else { String::new() };
    choices.truncate(LISTED);
    Error::Input(format!(
        "the model has no quantity `{wanted}`; the choices are `{}`{more}",
        choices.join("`, `")
    ))
}
