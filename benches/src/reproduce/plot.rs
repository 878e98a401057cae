//! Log-log panels, side by side in one SVG file.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::Outcome;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub(crate) const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const PANEL_SIZE: (u32, u32) = (440, 420);

/// One curve.
pub struct Series {
    /// Its name in the legend.
    pub label: String,
    /// Its measured points.
    pub points: Vec<(f64, f64)>,
    /// A published curve to draw dashed in the same colour, or nothing.
    pub published: Vec<(f64, f64)>,
}

impl Series {
    /// A measured curve.
    pub fn new(label: impl Into<String>, points: Vec<(f64, f64)>) -> Self {
        Self { label: label.into(), points, published: Vec::new() }
    }

    /// The least-squares slope of log y against log x.
    pub fn slope(&self) -> f64 {
        let mean = self.points.iter().map(|(x, _)| x.ln()).sum::<f64>() / self.points.len() as f64;
        let covariance: f64 = self.points.iter().map(|(x, y)| (x.ln() - mean) * y.ln()).sum();
        covariance / self.points.iter().map(|(x, _)| (x.ln() - mean).powi(2)).sum::<f64>()
    }
}

/// One pair of axes.
pub struct Panel {
    /// The heading.
    pub title: String,
    /// The horizontal and vertical axes' names.
    pub axes: [&'static str; 2],
    /// The curves.
    pub series: Vec<Series>,
}

/// Writes the panels to `path`.
pub fn write(path: &Path, panels: &[Panel]) -> Outcome<()> {
    let root = SVGBackend::new(path, (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1)).into_drawing_area();
    root.fill(&WHITE)?;
    root.split_evenly((1, panels.len()))
        .iter()
        .zip(panels)
        .try_for_each(|(area, panel)| draw(area, panel))?;
    root.present()?;
    println!("wrote {}", path.display());
    Ok(())
}

fn draw(area: &DrawingArea<SVGBackend<'_>, Shift>, panel: &Panel) -> Outcome<()> {
    let extent = |axis: fn(&(f64, f64)) -> f64| {
        let points = panel.series.iter().flat_map(|series| series.points.iter().chain(&series.published));
        points.map(axis).fold((f64::INFINITY, 0.0f64), |(low, high), value| (low.min(value), high.max(value)))
    };
    let ((left, right), (bottom, top)) = (extent(|point| point.0), extent(|point| point.1));
    // The legend goes above the curves.
    let headroom = 2.0 * (top / bottom).max(10.0).powf(0.08 * panel.series.len() as f64);
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(58)
        .build_cartesian_2d(
            (left / 1.5..right * 1.5).log_scale(),
            (bottom / 2.0..top * headroom).log_scale(),
        )?;
    let tick = |value: &f64| {
        if (0.009..9999.0).contains(value) { format!("{}", *value as f32) } else { format!("{value:.0e}") }
    };
    chart
        .configure_mesh()
        .x_desc(panel.axes[0])
        .y_desc(panel.axes[1])
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .label_style(("sans-serif", 15))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    for (series, colour) in panel.series.iter().zip(COLOURS.into_iter().cycle()) {
        chart.draw_series(DashedLineSeries::new(
            series.published.iter().copied(),
            6,
            4,
            colour.stroke_width(1),
        ))?;
        chart
            .draw_series(
                LineSeries::new(series.points.iter().copied(), colour.filled().stroke_width(2)).point_size(3),
            )?
            .label(&series.label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    let all_fall = panel.series.iter().all(|series| series.slope() < -0.5);
    chart
        .configure_series_labels()
        .position(if all_fall { SeriesLabelPosition::UpperRight } else { SeriesLabelPosition::UpperLeft })
        .label_font(("sans-serif", 15))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    Ok(())
}
