//! The table and the histograms. The script draws one page of them at a time, however many there are.

use std::collections::HashMap;

use serde::Serialize;
use ububu::{Bins, Quantity};

use super::{escaped, section};
use crate::Report;
use crate::draws::Plotted;
use crate::layout::Layout;

const SCRIPT: &str = concat!(include_str!("drawing.js"), include_str!("plots.js"), include_str!("page.js"));

/// What `page.js` reads.
#[derive(Serialize)]
struct Data<'a> {
    rows: Vec<[String; 11]>,
    histograms: Vec<(&'a str, f64, f64, Vec<u8>)>,
    /// Each series of effects, with the places of its rows.
    series: Vec<(&'a str, Vec<usize>)>,
    pairs: &'a [Plotted],
}

pub(super) fn sections(report: &Report) -> String {
    let estimates = &report.estimates;
    if estimates.quantities.is_empty() {
        return String::new();
    }
    let places = HashMap::<_, _>::from_iter(estimates.quantities.iter().map(|it| &it.name).zip(0..));
    let series = Layout::of(report).series.into_iter();
    let data = Data {
        series: series
            .map(|it| (it.name, it.members.iter().map(|member| places[&member.name]).collect()))
            .collect(),
        pairs: &report.pairs,
        rows: estimates.quantities.iter().map(row).collect(),
        histograms: estimates.histograms.iter().map(histogram).collect(),
    };
    // With no `<`, nothing in the data can end its element or open a comment.
    let data = serde_json::to_string(&data).expect("the data are plain").replace('<', "\\u003c");
    let percent = |share: f64| (share * 1e8).round() / 1e6;
    let (confidence, interval) = (percent(estimates.confidence), percent(estimates.interval));
    let table = format!(
        "{}<noscript><pre>{}</pre></noscript>\n",
        format_args!(include_str!("table.html"), confidence = confidence, interval = interval),
        escaped(&estimates.to_string())
    );
    let two_kinds = "There are two kinds of uncertainty. The <b class=\"posterior\">posterior</b> is what the model \
        and the data say about a quantity: quote this interval. The <b class=\"noise\">Monte Carlo</b> error is \
        only how well the run pinned down those figures, and a longer run shrinks it.";
    let legend = format!(
        "The quantities on this page of the table. The darker part and the bar beneath it are the {interval}% \
         posterior interval, and the dot is the median."
    );
    let intervals = format!(
        "Medians and {interval}% posterior intervals of the quantities that match the search: first the leading 40 on \
         one axis, without the intercept, and then each series of effects in order of size."
    );
    let plots = "<div id=\"forest\"></div><div id=\"caterpillars\" class=\"charts\"></div>";
    let pairs = (report.pairs.len() > 1).then(|| {
        let introduction = "Some of the draws of the leading quantities, each against each.";
        section("pairs", "Pairs", introduction, "<div id=\"pair-plot\"></div>")
    });
    format!(
        "{}{}{}{}<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{SCRIPT}</script>\n",
        section("estimates", "Estimates", two_kinds, &table),
        section("intervals", "Intervals", &intervals, plots),
        pairs.unwrap_or_default(),
        section("posteriors", "Posteriors", &legend, "<div id=\"gallery\"></div>"),
    )
}

fn row(quantity: &Quantity) -> [String; 11] {
    let [mean, _, sd, median, low, high] = quantity.rounded();
    let [ci_low, ci_high] = [quantity.ci_low, quantity.ci_high]
        .map(|end| if quantity.mean_trusted { quantity.round_by_error(end) } else { String::new() });
    let draws = quantity.ess.map(|draws| format!("{draws:.1e}")).unwrap_or_default();
    let (error, quantile_error) = (quantity.rounded_error(), quantity.rounded_quantile_error());
    [quantity.name.clone(), mean, sd, median, low, high, error, ci_low, ci_high, draws, quantile_error]
}

/// The bins' heights, in percent of the tallest. An estimated mass may be below zero, and is drawn as zero.
fn histogram(bins: &Bins) -> (&str, f64, f64, Vec<u8>) {
    let tallest = bins.masses.iter().copied().fold(0.0, f32::max);
    let heights = bins.masses.iter().map(|mass| (100.0 * mass / tallest).round() as u8);
    (&bins.name, bins.low, bins.high, heights.collect())
}
