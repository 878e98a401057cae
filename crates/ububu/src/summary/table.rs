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
        self.write_table(formatter, &Vec::from_iter(&self.quantities), &[])
    }
}

impl Estimates {
    /// Writes the same with these `quantities` as its rows, and some `lines` under them.
    pub fn write_table(
        &self,
        formatter: &mut fmt::Formatter<'_>,
        quantities: &[&Quantity],
        lines: &[String],
    ) -> fmt::Result {
        let interval = format!("{}% posterior interval", (self.interval * 1e8).round() / 1e6);
        let header = ["", "mean", "± MC error", "posterior sd", "median", &interval, "their MC errors"]
            .map(String::from);
        let count = quantities.len();
        let hidden = if count > LONG { END..count - END } else { 0..0 };
        let shown = quantities[..hidden.start].iter().chain(&quantities[hidden.end..]).copied();
        let rows: Vec<_> = std::iter::once(header).chain(shown.map(Quantity::cells)).collect();
        let widths: [usize; 7] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
        });
        if !self.quantities.is_empty() {
            for (line, [name, mean, error, rest @ ..]) in rows.iter().enumerate() {
                if line == END + 1 && !hidden.is_empty() {
                    writeln!(formatter, "… {} more quantities, which the JSON result holds", hidden.len())?;
                }
                let mut text = format!("{name:<0$}  {mean:>1$} {error:<2$}", widths[0], widths[1], widths[2]);
                text.extend(rest.iter().zip(&widths[3..]).map(|(cell, width)| format!("  {cell:>width$}")));
                writeln!(formatter, "{}", text.trim_end())?;
            }
            lines.iter().try_for_each(|line| writeln!(formatter, "{line}"))?;
            writeln!(formatter)?;
        }
        if let Some(evidence) = self.rounded_evidence() {
            writeln!(formatter, "log evidence: {evidence}")?;
        }
        if let Some(draws) = &self.draw_report {
            writeln!(formatter, "{draws}")?;
        }
        let Self { method, replicas, gradient_evaluations, seconds, seed, .. } = self;
        let outcome =
            if self.quantities.is_empty() { "no estimate".into() } else { format!("{replicas} replicas") };
        write!(
            formatter,
            "{method}: {outcome}, {gradient_evaluations} gradients, {seconds:.3} s, seed {seed}"
        )
    }

    /// The log evidence and its Monte Carlo error, as the table shows them.
    pub fn rounded_evidence(&self) -> Option<String> {
        let (value, error) = self.log_evidence.zip(self.log_evidence_se)?;
        Some(format!("{} ± {}", rounded(value, error, 2), rounded(error, error, 2)))
    }
}

impl Quantity {
    /// A mean, or an end of its Monte Carlo interval, as text with no more digits than the error warrants.
    pub fn round_by_error(&self, value: f64) -> String {
        // Digits beyond a ten-thousandth of the sd tell a reader nothing, however exact they are.
        rounded(value, self.se.max(1e-4 * self.sd), 2)
    }

    /// The mean, its error, the sd, the median and the ends of the posterior interval, as the table shows them.
    /// What is absent is empty: a probability has only a mean and its error, and a constant only a mean.
    pub fn rounded(&self) -> [String; 6] {
        let mark = |is_trusted| if is_trusted { "" } else { "?" };
        let mut cells = <[String; 6]>::default();
        cells[0] = self.round_by_error(self.mean) + mark(self.mean_trusted);
        if self.is_constant() {
            return cells;
        }
        cells[1] = rounded(self.se, self.se, 2) + mark(self.mean_trusted);
        if !self.is_probability {
            cells[2] = rounded(self.sd, self.sd.max(self.se), 3) + mark(self.sd_trusted);
            cells[3] = self.rounded_quantile(self.median, self.median_se);
            cells[4] = self.rounded_quantile(self.q_low, self.q_low_se);
            cells[5] = self.rounded_quantile(self.q_high, self.q_high_se);
        }
        cells
    }

    /// The Monte Carlo errors of the median and of the ends of the posterior interval, as the table shows them. It is
    /// empty where the table shows no quantiles, or they have no errors.
    pub fn rounded_quantile_errors(&self) -> String {
        let errors: Option<Vec<_>> = [self.median_se, self.q_low_se, self.q_high_se].into_iter().collect();
        let errors = errors.filter(|_| !self.is_probability && !self.is_constant()).unwrap_or_default();
        Vec::from_iter(errors.into_iter().map(|error| rounded(error, error, 1))).join(", ")
    }

    /// The mean's error as the table shows it, or why it has none.
    pub fn rounded_error(&self) -> String {
        match (self.is_constant(), self.mean_trusted) {
            (false, _) => format!("± {}", self.rounded()[1]),
            (true, true) => "constant".into(),
            (true, false) => "never varied".into(),
        }
    }

    /// Its row of the table, from its name on.
    pub fn cells(&self) -> [String; 7] {
        let [mean, _, sd, median, low, high] = self.rounded();
        let interval =
            if low.is_empty() || high.is_empty() { String::new() } else { format!("{low} to {high}") };
        // A name is the user's text, and must not drive the terminal.
        let name = self.name.replace(char::is_control, "\u{fffd}");
        [name, mean, self.rounded_error(), sd, median, interval, self.rounded_quantile_errors()]
    }

    fn is_constant(&self) -> bool {
        self.se == 0.0 && self.sd == 0.0
    }

    /// A quantile ends at the first digit of its error, or sooner if that is far below the distance to the next one.
    fn rounded_quantile(&self, value: Option<f64>, error: Option<f64>) -> String {
        let Some(value) = value else { return String::new() };
        let values = [self.q_low, self.median, self.q_high];
        if values.iter().flatten().all(|value| value.fract() == 0.0 && value.abs() < 1e15) {
            return value.to_string();
        }
        let gaps = values.iter().flatten().map(|other| (other - value).abs()).filter(|&gap| gap > 0.0);
        let mut spread = gaps.reduce(f64::min).unwrap_or(self.sd);
        // A quantity of one sign keeps its leading digits however near zero it comes.
        if self.q_low.is_some_and(|low| low > 0.0) || self.q_high.is_some_and(|high| high < 0.0) {
            spread = spread.min(value.abs());
        }
        rounded(value, error.unwrap_or(0.1 * spread).max(2e-3 * spread).min(0.1 * spread.max(value.abs())), 1)
    }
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
