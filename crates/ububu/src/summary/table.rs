use std::fmt;

use super::{Estimates, Quantity};

/// A table of more quantities than this shows only its two ends.
const LONG: usize = 1000;
/// The rows at each end.
const END: usize = 15;
/// A longer cell overruns its column. Padding to 65,536 would panic.
const WIDEST: usize = 200;

/// The table of estimates and a line on the run, without the messages. Of more than 1,000 quantities it shows
/// the first and last 15.
impl fmt::Display for Estimates {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let interval = format!("{}% posterior interval", (self.interval * 1e8).round() / 1e6);
        let header = ["", "mean", "± MC error", "posterior sd", "median", &interval].map(String::from);
        let count = self.quantities.len();
        let hidden = if count > LONG { END..count - END } else { 0..0 };
        let shown = self.quantities[..hidden.start].iter().chain(&self.quantities[hidden.end..]);
        let rows: Vec<_> = std::iter::once(header).chain(shown.map(cells)).collect();
        let widths: [usize; 6] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
        });
        if !self.quantities.is_empty() {
            for (line, [name, mean, error, rest @ ..]) in rows.iter().enumerate() {
                if line == END + 1 && !hidden.is_empty() {
                    writeln!(formatter, "… {} more quantities, which the JSON result holds", hidden.len())?;
                }
                write!(formatter, "{name:<0$}  {mean:>1$} {error:<2$}", widths[0], widths[1], widths[2])?;
                rest.iter()
                    .zip(&widths[3..])
                    .try_for_each(|(cell, width)| write!(formatter, "  {cell:>width$}"))?;
                writeln!(formatter)?;
            }
            writeln!(formatter)?;
        }
        let Self { method, replicas, gradient_evaluations, seconds, seed, .. } = self;
        let outcome =
            if self.quantities.is_empty() { "no estimate".into() } else { format!("{replicas} replicas") };
        write!(
            formatter,
            "{method}: {outcome}, {gradient_evaluations} gradients, {seconds:.3} s, seed {seed}"
        )
    }
}

impl Quantity {
    /// A mean, or an end of its Monte Carlo interval, as text with no more digits than the error warrants.
    pub fn round_by_error(&self, value: f64) -> String {
        // Digits beyond a ten-thousandth of the sd tell a reader nothing, however exact they are.
        rounded(value, self.se.max(1e-4 * self.sd), 2)
    }

    /// The mean, its error, the sd, the median and the ends of the posterior interval, as the table shows them.
    /// An absent quantile is empty.
    pub fn rounded(&self) -> [String; 6] {
        let spread = self.sd.max(self.se);
        let quantile = |value: Option<f64>| value.map(|value| rounded(value, spread, 2)).unwrap_or_default();
        [
            self.round_by_error(self.mean),
            rounded(self.se, self.se, 2),
            rounded(self.sd, spread, 3) + if self.sd_trusted { "" } else { "?" },
            quantile(self.median),
            quantile(self.q_low),
            quantile(self.q_high),
        ]
    }
}

fn cells(quantity: &Quantity) -> [String; 6] {
    let [mean, error, sd, median, low, high] = quantity.rounded();
    let interval = if low.is_empty() { low } else { format!("{low} to {high}") };
    // A name is the user's text, and must not drive the terminal.
    let name = quantity.name.replace(char::is_control, "\u{fffd}");
    [name, mean, format!("± {error}"), sd, median, interval]
}

/// `value`, rounded at the place where `unit` has `digits` significant digits.
fn rounded(value: f64, unit: f64, digits: i32) -> String {
    if !unit.is_normal() {
        return value.to_string();
    }
    let magnitude = |number: f64| number.abs().log10().floor() as i32;
    let place = magnitude(unit) + 1 - digits;
    let value = (value / 10f64.powi(place)).round() * 10f64.powi(place) + 0.0;
    if (-9..=4).contains(&place) {
        format!("{value:.0$}", place.min(0).unsigned_abs() as usize)
    } else if value == 0.0 {
        "0".into()
    } else {
        format!("{value:.0$e}", (magnitude(value) - place).clamp(0, 16) as usize)
    }
}
