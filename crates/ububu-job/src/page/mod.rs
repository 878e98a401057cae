//! The result as one web page that needs no other file.
//!
//! Text from a result reaches the page in two ways only: through [`escaped`], or as JSON that the script puts
//! in text nodes.

mod charts;
mod quantities;
mod record;

use ububu::{Quantity, Status};

use crate::Report;

/// The page may load nothing, whatever it holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

impl Report {
    /// A self-contained page with the verdict, the table, the posteriors, the cost, the plan and the record.
    pub fn to_html(&self) -> String {
        let title = escaped(&record::title(self));
        let sections = [
            verdict(self),
            quantities::sections(self),
            draws(self),
            charts::levels(&self.estimates),
            charts::meetings(&self.estimates),
            record::model(self),
            record::plan(&self.estimates),
            record::reproduction(self),
        ];
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <title>{title} · ububu</title>\n<style>\n{}</style>\n</head>\n<body>\n<main>\n\
             <header><p>ububu report</p><h1>{title}</h1></header>\n{}</main>\n</body>\n</html>\n",
            include_str!("page.css"),
            sections.concat()
        )
    }
}

fn verdict(Report { estimates, job, .. }: &Report) -> String {
    let mut notes = estimates.messages.clone();
    let mut cause = || notes.pop().map(|cause| sentence(&cause)).unwrap_or_default();
    let merged = job.as_ref().and_then(|job| job.shards);
    let (class, headline, detail) = match (estimates.status, &estimates.part) {
        (Status::Ok, Some(part)) => {
            let detail = format!(
                "It is shard {}, and it finished. Merge every shard for the job's result.",
                part.shard()
            );
            ("partial", "This is one part of a job".into(), detail)
        }
        (Status::Ok, None) => {
            let subject = if merged.is_some() { "Every part" } else { "The run" };
            ("good", format!("{subject} finished, and no check failed"), accuracy(&estimates.quantities))
        }
        (Status::Interrupted, _) => ("partial", "The run was stopped before it finished".into(), cause()),
        _ => ("bad", "Do not rely on this result".into(), cause()),
    };
    let notes: String = notes.iter().map(|note| format!("<li>{}</li>", escaped(&sentence(note)))).collect();
    let costs = [
        ("method", estimates.method.to_string()),
        ("quantities", grouped(estimates.quantities.len() as u64)),
        ("replicas", grouped(estimates.replicas)),
        ("gradients", grouped(estimates.gradient_evaluations)),
        ("seconds", short(estimates.seconds)),
    ];
    let costs = costs.map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>")).concat();
    format!(
        "<section id=\"verdict\" class=\"{class}\"><h2>{headline}</h2><p>{}</p><ul>{notes}</ul></section>\n\
         <dl class=\"costs\">{costs}</dl>\n",
        escaped(&detail)
    )
}

/// How good the draws are, and the evidence.
fn draws(report: &Report) -> String {
    let Some(draws) = &report.estimates.draw_report else { return String::new() };
    let evidence = report.estimates.rounded_evidence().map(|evidence| {
        format!("<p id=\"evidence\">The log evidence is <b>{evidence}</b>, with its Monte Carlo error.</p>\n")
    });
    let introduction = format!(
        "{} They come from Metropolis-adjusted chains after a burn-in, apart from the estimates above.",
        sentence(&draws.to_string())
    );
    section("draws", "Draws", &introduction, &evidence.unwrap_or_default())
}

/// How much the run's own noise matters.
fn accuracy(quantities: &[Quantity]) -> String {
    let errors = quantities.iter().filter(|quantity| quantity.ess.is_some() && quantity.sd > 0.0);
    let worst =
        errors.map(|quantity| (quantity.se / quantity.sd, &quantity.name)).max_by(|a, b| a.0.total_cmp(&b.0));
    let worst = worst.map(|(error, name)| {
        let percent = if error < 1e-4 { "under 0.01".into() } else { short(100.0 * error) };
        format!(" The least precise, {name}, has a Monte Carlo error of {percent}% of its posterior sd.")
    });
    format!("The means have no burn-in bias and no step-size bias.{}", worst.unwrap_or_default())
}

/// A message, written to follow "note:", as a sentence of its own.
fn sentence(message: &str) -> String {
    let mut sentence = format!("{}.", message.trim_end_matches('.'));
    if let Some(initial) = sentence.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    sentence
}

fn section(id: &str, heading: &str, introduction: &str, body: &str) -> String {
    format!(
        "<section id=\"{id}\"><h2>{heading}</h2>\n<p class=\"lead\">{introduction}</p>\n{body}</section>\n"
    )
}

/// Text that is safe between tags and in a quoted attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A count, with commas between its thousands.
fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// A number to three significant digits.
fn short(value: f64) -> String {
    let scientific = format!("{value:.2e}");
    match scientific.parse::<f64>() {
        Ok(value) if (1e3..1e9).contains(&value) => grouped(value as u64),
        Ok(value) if value == 0.0 || (1e-4..1000.0).contains(&value.abs()) => value.to_string(),
        _ => scientific,
    }
}
