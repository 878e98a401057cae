//! The plot of a few teams' attack over time.

use std::path::Path;

use plotters::prelude::*;
use ububu::Estimates;

use crate::reproduce::Outcome;
use crate::reproduce::plot::COLOURS;

const TEAMS: [&str; 3] = ["Arsenal", "Man City", "Everton"];
/// The Premier League results begin on 19 August 2000.
const FIRST_YEAR: f64 = 2000.63;
const WEEKS_IN_YEAR: f64 = 52.18;

/// Writes the posterior mean of each team's attack, in a band of one posterior sd each way.
pub fn plot(result: &Estimates, path: &Path) -> Outcome<()> {
    let root = SVGBackend::new(path, (880, 400)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&root)
        .margin(12)
        .x_label_area_size(32)
        .y_label_area_size(52)
        .build_cartesian_2d(2000.5..2020.7, -0.25..2.25)?;
    chart
        .configure_mesh()
        .y_desc("attack: posterior mean ± sd")
        .x_label_formatter(&|year| format!("{year:.0}"))
        .label_style(("sans-serif", 15))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    for (team, colour) in TEAMS.into_iter().zip(COLOURS) {
        let prefix = format!("attack[{team},");
        let weeks: Vec<_> = result.quantities.iter().filter(|one| one.name.starts_with(&prefix)).collect();
        let curve = |sds: f64| {
            let points = weeks.iter().enumerate().step_by(3);
            points.map(move |(week, one)| (FIRST_YEAR + week as f64 / WEEKS_IN_YEAR, one.mean + sds * one.sd))
        };
        chart.draw_series([Polygon::new(
            Vec::from_iter(curve(1.0).chain(curve(-1.0).rev())),
            colour.mix(0.15),
        )])?;
        chart
            .draw_series(LineSeries::new(curve(0.0), colour.stroke_width(2)))?
            .label(team)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .draw()?;
    Ok(root.present()?)
}
