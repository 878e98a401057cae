use std::fmt;

use super::{Estimates, Quantity};

/// A table of more quantities than this shows only its two ends.
const LONG: usize = 1000;
/// The rows at each end.
const END: usize = 15;
/// A longer cell overruns its column. Padding to 65,536 would panic.
const WIDEST: usize = 200;

/// The first column of Monte Carlo errors, and the further space before it.
const FIRST_ERROR: usize = 5;
const GAP: &str = "    ";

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
        let header =
            ["", "mean", "posterior sd", "median", &interval, "mean", "sd", "quantiles"].map(String::from);
        let count = quantities.len();
        let hidden = if count > LONG { END..count - END } else { 0..0 };
        let shown = quantities[..hidden.start].iter().chain(&quantities[hidden.end..]).copied();
        let rows: Vec<_> = std::iter::once(header).chain(shown.map(Quantity::cells)).collect();
        let widths: [usize; 8] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
        });
        if !self.quantities.is_empty() {
            // Set apart, and under a heading of their own, they are not taken for the posterior's spread.
            let before = widths[..FIRST_ERROR].iter().map(|width| width + 2).sum::<usize>() + GAP.len();
            writeln!(formatter, "{:before$}Monte Carlo error of the", "")?;
            for (line, [name, rest @ ..]) in rows.iter().enumerate() {
                if line == END + 1 && !hidden.is_empty() {
                    writeln!(formatter, "… {} more quantities, which the JSON result holds", hidden.len())?;
                }
                let mut text = format!("{name:<0$}", widths[0]);
                for (column, cell) in (1..).zip(rest) {
                    text += &format!(
                        "{}  {cell:>1$}",
                        if column == FIRST_ERROR { GAP } else { "" },
                        widths[column]
                    );
                }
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
        let Self { method, gradient_evaluations, seconds, seed, .. } = self;
        let outcome = if self.quantities.is_empty() { "no estimate: " } else { "" };
        write!(
            formatter,
            "{outcome}{seconds:.3} s, {gradient_evaluations} gradients, method {method}, seed {seed}"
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

    /// The largest Monte Carlo error of the median and the ends of the posterior interval, as the table shows it. It is
    /// empty where the table shows no quantiles, or they have no errors.
    pub fn rounded_quantile_error(&self) -> String {
        let largest = [self.median_se, self.q_low_se, self.q_high_se].into_iter().flatten().reduce(f64::max);
        let largest = largest.filter(|_| !self.is_probability && !self.is_constant());
        largest.map(|error| rounded(error, error, 1)).unwrap_or_default()
    }

    /// The mean's error as the table shows it, or why it has none.
    pub fn rounded_error(&self) -> String {
        match (self.is_constant(), self.mean_trusted) {
            (false, _) => self.rounded()[1].clone(),
            (true, true) => "constant".into(),
            (true, false) => "never varied".into(),
        }
    }

    fn rounded_sd_error(&self) -> String {
        rounded(self.sd_se, self.sd_se, 2) + if self.sd_trusted { "" } else { "?" }
    }

    /// Its row of the table, from its name on.
    pub fn cells(&self) -> [String; 8] {
        let [mean, error, sd, median, low, high] = self.rounded();
        let interval =
            if low.is_empty() || high.is_empty() { String::new() } else { format!("{low} to {high}") };
        let sd_error = if sd.is_empty() { String::new() } else { self.rounded_sd_error() };
        let sd = if self.is_constant() { self.rounded_error() } else { sd };
        // A name is the user's text, and must not drive the terminal.
        let name = self.name.replace(char::is_control, "\u{fffd}");
        [name, mean, sd, median, interval, error, sd_error, self.rounded_quantile_error()]
    }

    /// Says, with the table's own figures, that it reached only this `precision`.
    pub(super) fn shortfall(&self, precision: f64) -> String {
        let (name, precision) = (&self.name, rounded(precision, precision, 3));
        let (summary, error) = match self.sd_trusted && !self.is_probability && self.sd_se > self.se {
            _ if !self.mean_trusted => return format!("the quantiles of `{name}` reached only {precision}"),
            true => ("sd", self.rounded_sd_error()),
            false => ("mean", self.rounded_error()),
        };
        format!(
            "the Monte Carlo error of the {summary} of `{name}` is {error}, which is {precision} posterior sds"
        )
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
