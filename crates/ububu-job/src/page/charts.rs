//! Where the work went: by level, or by how long the chains took to meet.

use ububu::{Estimates, LevelReport};

use super::{section, short};

/// The most bars in the chart of meeting times.
const BARS: u64 = 16;

pub(super) fn levels(estimates: &Estimates) -> String {
    if estimates.levels.is_empty() || (estimates.levels.len() == 1 && estimates.meetings.is_some()) {
        return String::new();
    }
    let by_level = |title: &str, figure: fn(&LevelReport) -> Option<f64>| {
        let run = estimates.levels.iter().filter(|level| level.replicas > 0);
        let bars: Vec<_> = run.map(|level| (format!("level {}", level.level), figure(level))).collect();
        // The smallest bar is half a decade long.
        let least = bars.iter().filter_map(|bar| bar.1).filter(|&value| value > 0.0).fold(f64::MAX, f64::min);
        chart(title, &bars, |value| value.log10() - least.log10() + 0.5)
    };
    let charts = [
        by_level("Variance of a replica", |level| level.variance),
        by_level("Gradients for a replica", |level| {
            Some(level.gradient_evaluations as f64 / level.replicas as f64)
        }),
        by_level("Replicas", |level| Some(level.replicas as f64)),
    ];
    let introduction = "Level 0 is a rough estimate. Each further level halves the step size and corrects the one \
        before it. In a healthy run the variance falls faster than the cost rises, though a few replicas give only \
        a rough variance. The bars have logarithmic scales.";
    section("levels", "Variance and cost by level", introduction, &row(&charts))
}

pub(super) fn meetings(estimates: &Estimates) -> String {
    let Some(meetings) = &estimates.meetings else { return String::new() };
    let longest = meetings.counts.iter().map(|&(time, _)| time).max().unwrap_or(0);
    let width = longest.div_ceil(BARS).max(1);
    let mut pairs = vec![0.0; longest.div_ceil(width).max(1) as usize];
    for &(time, count) in &meetings.counts {
        pairs[(time.saturating_sub(1) / width) as usize] += count as f64;
    }
    let label = |bar: u64| match width {
        1 => (bar + 1).to_string(),
        _ => format!("{} to {}", bar * width + 1, (bar + 1).saturating_mul(width)),
    };
    let times: Vec<_> = (0..).zip(pairs).map(|(bar, count)| (label(bar), Some(count))).collect();
    let distances: Vec<_> =
        meetings.total_variation.iter().map(|&(time, bound)| (time.to_string(), Some(bound))).collect();
    let charts = [
        chart("Pairs, by iterations until they met", &times, |count| count),
        chart("Bound on the distance, by iterations", &distances, |bound| bound),
    ];
    let introduction = format!(
        "Each replica runs two chains until they meet, which took {} iterations on average. A long tail is the mark \
         of a hard posterior. The times also give an estimated bound on the total-variation distance between one \
         chain and the posterior.",
        short(meetings.mean)
    );
    section("meetings", "Meeting times", &introduction, &row(&charts))
}

fn row(charts: &[String]) -> String {
    format!("<div class=\"charts\">\n{}</div>", charts.concat())
}

/// Labelled horizontal bars, each in proportion to its value's `length`.
fn chart(title: &str, bars: &[(String, Option<f64>)], length: impl Fn(f64) -> f64) -> String {
    let length = |value: Option<f64>| value.map_or(0.0, &length).max(0.0);
    let longest = bars.iter().map(|bar| length(bar.1)).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |(label, value): &(String, Option<f64>)| {
        let (width, value) = (100.0 * (length(*value) / longest), value.map_or("–".into(), short));
        format!("<span>{label}</span><i style=\"width:{width:.1}%\"></i><span>{value}</span>")
    };
    let bars: String = bars.iter().map(bar).collect();
    format!("<figure><figcaption>{title}</figcaption><div class=\"bars\">{bars}</div></figure>\n")
}
