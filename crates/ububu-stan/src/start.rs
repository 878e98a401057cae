//! A point at which the density is finite.

use ububu_core::{Error, Result, Stream};

use crate::failure::{Failure, Kind};
use crate::library::Instance;
use crate::{Data, input};

/// The half-widths of the boxes about the origin. The first is Stan's.
const RADII: [f64; 3] = [2.0, 6.0, 20.0];
/// The points that are tried in each box, as in Stan.
const TRIES: usize = 100;

/// The origin if the density and its gradient are finite there. If not, tries random points as Stan does, and
/// then wider ones. The parameters that `init` gives are held at those values.
pub(crate) fn find_start(instance: &Instance, init: Option<&Data>) -> Result<Vec<f64>> {
    let mut stream = Stream::from_seed(0);
    let mut draw =
        |radius| Vec::from_iter((0..instance.dim).map(|_| radius * (2.0 * stream.uniform() - 1.0)));
    let random = RADII.into_iter().flat_map(|radius| [radius; TRIES]).map(&mut draw);
    let mut first = None;
    for point in [vec![0.0; instance.dim]].into_iter().chain(random) {
        let outcome = match init {
            None => checked(instance, point),
            Some(init) => instance.unconstrain(&init.json, point).and_then(|point| checked(instance, point)),
        };
        match outcome {
            Ok(point) => return Ok(point),
            Err(failure) => _ = first.get_or_insert(failure),
        }
    }
    let Failure { kind, message } = first.expect("the origin was tried");
    Err(match kind {
        _ if init.is_some() => input!("Stan cannot start from the initial values: {message}"),
        Kind::Fault => Error::Model(message.into()),
        _ => input!(
            "the density is zero at all {} starting points tried. Declare the parameters' bounds, or give initial \
             values with --init (`init=` in Python). At the first point: {message}",
            1 + RADII.len() * TRIES
        ),
    })
}

fn checked(instance: &Instance, point: Vec<f64>) -> Result<Vec<f64>, Failure> {
    if let Some(index) = point.iter().position(|entry| !entry.is_finite()) {
        let name = crate::names::spelt(&instance.coordinates()[index]);
        return Err(Failure::rejection(format!("`{name}` is on a bound, or is not finite")));
    }
    let mut gradient = vec![0.0; instance.dim];
    let value = instance.log_density(&point, &mut gradient)?;
    if !value.is_finite() {
        return Err(Failure::rejection(format!("the log density is {value}")));
    }
    if !gradient.iter().all(|slope| slope.is_finite()) {
        return Err(Failure::rejection("the gradient is not finite".into()));
    }
    Ok(point)
}
