//! Terms with several columns: R's `poly`, `ns` and `bs`. New rows get the basis of the training rows.

#[cfg(test)]
mod tests;

use ububu_core::Result;
use ububu_core::simd::dot;

use super::frame::{Frame, moments};
use super::spline::{Natural, Splines};
use crate::expression::evaluate::constant;
use crate::expression::{Expression, Kind};
use crate::message::{input, quoted};

const HIGHEST_DEGREE: usize = 20;
const MOST_COLUMNS: usize = 200;

/// Some functions of one predictor.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    predictor: Expression,
    functions: Functions,
}

#[derive(Clone, Debug)]
enum Functions {
    /// The powers up to this degree.
    Powers(usize),
    Orthogonal(Polynomials),
    Splines(Splines),
    Natural(Natural),
}

/// The polynomials that are orthonormal over the training rows, by their three-term recurrence.
#[derive(Clone, Debug)]
struct Polynomials {
    mean: f64,
    /// The value of the polynomial of degree 0.
    constant: f64,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    centre: f64,
    length: f64,
}

impl Polynomials {
    fn new(x: &[f64], degree: usize) -> Self {
        let mut all =
            Self { mean: moments(x).0, constant: (x.len() as f64).sqrt().recip(), steps: Vec::new() };
        let (mut before, mut last, mut length) = (vec![0.0; x.len()], vec![all.constant; x.len()], 0.0);
        for _ in 0..degree {
            let mut next = Vec::from_iter(x.iter().zip(&last).map(|(x, last)| (x - all.mean) * last));
            let centre = dot(&next, &last);
            for ((next, last), before) in next.iter_mut().zip(&last).zip(&before) {
                *next -= centre * last + length * before;
            }
            length = dot(&next, &next).sqrt();
            next.iter_mut().for_each(|next| *next /= length);
            all.steps.push(Step { centre, length });
            (before, last) = (last, next);
        }
        all
    }

    fn at(&self, x: f64) -> Vec<f64> {
        let (mut carried, mut last) = (0.0, self.constant);
        let step = |step: &Step| {
            (carried, last) =
                (step.length * last, ((x - self.mean - step.centre) * last - carried) / step.length);
            last
        };
        self.steps.iter().map(step).collect()
    }
}

impl Basis {
    /// The basis that an expression asks for, if it asks for one.
    pub fn learn(frame: &Frame, call: &Expression) -> Result<Option<Self>> {
        let Kind::Call(name, _) = &call.kind else { return Ok(None) };
        let source = frame.source;
        let (predictor, functions) = match name.as_str() {
            "poly" => {
                let (x, [_, degree, raw]) = source.arguments(call, ["x", "degree", "raw"], 2)?;
                let degree = whole(frame, degree, 1, HIGHEST_DEGREE)?.unwrap_or(1);
                let is_raw = raw.map_or(Ok(false), |raw| source.switch(raw))?;
                (x, if is_raw { Functions::Powers(degree) } else { orthogonal(frame, x, degree)? })
            }
            "ns" => {
                let (x, [_, df, inner, ends]) =
                    source.arguments(call, ["x", "df", "knots", "Boundary.knots"], 3)?;
                let (ends, inner) = knots(frame, x, [df, inner, ends], 1)?;
                (x, Functions::Natural(Natural::new(ends, &inner)))
            }
            "bs" => {
                let keywords = ["x", "df", "knots", "degree", "Boundary.knots"];
                let (x, [_, df, inner, degree, ends]) = source.arguments(call, keywords, 4)?;
                let degree = whole(frame, degree, 1, HIGHEST_DEGREE)?.unwrap_or(3);
                let (ends, inner) = knots(frame, x, [df, inner, ends], degree)?;
                (x, Functions::Splines(Splines::new(degree, ends, &inner)))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { predictor: predictor.clone(), functions }))
    }

    /// The number of columns.
    pub fn size(&self) -> usize {
        match &self.functions {
            Functions::Powers(degree) => *degree,
            Functions::Orthogonal(polynomials) => polynomials.steps.len(),
            Functions::Splines(splines) => splines.size(),
            Functions::Natural(natural) => natural.size(),
        }
    }

    pub fn columns(&self, frame: &Frame) -> Result<Vec<Vec<f64>>> {
        let mut columns = vec![Vec::new(); self.size()];
        for (row, &x) in frame.finite_numbers(&self.predictor)?.iter().enumerate() {
            let values = match &self.functions {
                Functions::Powers(degree) => (1..=*degree as i32).map(|power| x.powi(power)).collect(),
                Functions::Orthogonal(polynomials) => polynomials.at(x),
                Functions::Splines(splines) => splines.at(x, 0),
                Functions::Natural(natural) => natural.at(x),
            };
            if !values.iter().all(|value| value.is_finite()) {
                let name = quoted(&frame.spelling(&self.predictor));
                return Err(input!(
                    "the basis of {name} is not finite in {}, where it is {x:e}",
                    frame.place(row)
                ));
            }
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        Ok(columns)
    }
}

/// An argument that is a whole number in some range.
fn whole(frame: &Frame, argument: Option<&Expression>, least: usize, most: usize) -> Result<Option<usize>> {
    let Some(argument) = argument else { return Ok(None) };
    let value = constant(frame.source, argument)?;
    if value.fract() != 0.0 || !(least as f64..=most as f64).contains(&value) {
        return Err(frame.error(argument, format!("this must be a whole number from {least} to {most}")));
    }
    Ok(Some(value as usize))
}

fn ascending(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

fn orthogonal(frame: &Frame, predictor: &Expression, degree: usize) -> Result<Functions> {
    let x = frame.finite_numbers(predictor)?;
    let distinct = ascending(x.to_vec()).chunk_by(|a, b| a == b).count();
    if distinct <= degree {
        let problem =
            format!("the degree {degree} needs more distinct values than the {distinct} that this has");
        return Err(frame.error(predictor, problem));
    }
    Ok(Functions::Orthogonal(Polynomials::new(&x, degree)))
}

/// The ends and the inner knots of a basis that has `least` columns without any of those.
fn knots(
    frame: &Frame,
    predictor: &Expression,
    [df, inner, ends]: [Option<&Expression>; 3],
    least: usize,
) -> Result<([f64; 2], Vec<f64>)> {
    let numbers = |list: &Expression| {
        list.entries()
            .into_iter()
            .map(|entry| constant(frame.source, entry))
            .collect::<Result<_>>()
            .map(ascending)
    };
    let mut x = ascending(frame.finite_numbers(predictor)?.into_owned());
    let (low, high) = match ends.map_or(Ok(vec![x[0], x[x.len() - 1]]), numbers)?[..] {
        [low, high] if low < high && (high - low).is_finite() => (low, high),
        _ => return Err(frame.error(ends.unwrap_or(predictor), "a spline needs two different ends")),
    };
    x.retain(|x| (low..=high).contains(x));
    let knots = match (inner, whole(frame, df, least, MOST_COLUMNS)?) {
        (Some(inner), _) => numbers(inner)?,
        (None, Some(df)) if !x.is_empty() => quantile_knots(&x, df - least, low, high),
        (None, _) => Vec::new(),
    };
    if knots.len() > MOST_COLUMNS || !knots.iter().all(|&knot| low < knot && knot < high) {
        let problem = format!(
            "a spline needs at most {MOST_COLUMNS} knots, strictly between its ends {low} and {high}; choose others with \
             `knots = c(...)`"
        );
        return Err(frame.error(inner.unwrap_or(predictor), problem));
    }
    Ok(([low, high], knots))
}

/// Evenly spaced quantiles of ascending values. As in R, any at an end move an eighth of the way to the next.
fn quantile_knots(x: &[f64], count: usize, low: f64, high: f64) -> Vec<f64> {
    let quantile = |index: usize| {
        let (below, rest) = (index * (x.len() - 1) / (count + 1), index * (x.len() - 1) % (count + 1));
        let above = (below + 1).min(x.len() - 1);
        x[below] + (x[above] - x[below]) * rest as f64 / (count + 1) as f64
    };
    let mut knots = Vec::from_iter((1..=count).map(quantile));
    for end in [low, high] {
        let gaps = knots.iter().map(|knot| knot - end).filter(|&gap| gap != 0.0);
        let gap = gaps.min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
        knots.iter_mut().filter(|knot| **knot == end).for_each(|knot| *knot += gap / 8.0);
    }
    knots
}
