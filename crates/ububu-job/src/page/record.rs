//! What was run: the model, the plan, and the command that repeats it.

use serde_json::{Value, json};
use ububu::{Estimates, Fingerprint};

use super::{escaped, section, short};
use crate::{Model, Record, Report};

/// The options that change no result, and the seed, which is shown even if it was drawn.
const INCIDENTAL: [&str; 6] =
    ["seed", "threads", "checkpoint", "checkpoint_every", "save_plan", "keep_draws"];

pub(super) fn title(report: &Report) -> String {
    match (&report.regression, report.job.as_ref().and_then(|job| job.model.as_ref())) {
        (Some(regression), _) => regression.formula.clone(),
        (None, Some(model)) => head(model).0.join(" "),
        (None, None) => "Posterior estimates".into(),
    }
}

pub(super) fn model(report: &Report) -> String {
    let Some(regression) = &report.regression else { return String::new() };
    let body = format!("<pre>{}</pre>", escaped(&regression.to_string()));
    section("model", "Model", "The regression, with every default filled in.", &body)
}

pub(super) fn plan(estimates: &Estimates) -> String {
    let Some(plan) = &estimates.plan else { return String::new() };
    let mut settings = json!(plan);
    settings["stages"] = plan.stages.len().into();
    let shown = |value: &Value| if let Some(number) = value.as_f64() { short(number) } else { text(value) };
    let named = |(path, value): &(Vec<&str>, &Value)| {
        (path.strip_prefix(&["sampler"]).unwrap_or(path).join(" · ").replace('_', " "), shown(value))
    };
    let introduction =
        "The settings that tuning chose. They were fixed before the first replica that counts.";
    section("plan", "Plan", introduction, &facts(leaves(&settings).iter().map(named)))
}

pub(super) fn reproduction(report: &Report) -> String {
    let seed = report.estimates.seed;
    let mut known = vec![("seed".to_owned(), seed.to_string())];
    let mut command = None;
    if let Some(job) = &report.job {
        known.push(("ububu version".into(), job.version.clone()));
        if job.data != Fingerprint::default().to_string() {
            known.push(("data fingerprint".into(), job.data.clone()));
        }
        command = job.model.as_ref().map(|model| {
            format!("<pre id=\"command\">{}</pre>", escaped(&script(model, job, &report.estimates)))
        });
        if command.is_none() {
            known.extend(options(job).into_iter().map(|(name, value)| (name, text(&value))));
        }
    }
    let introduction = "With the same version, data and kind of processor, the same job gives the same numbers on any \
        number of threads. A time budget does not, and an extended run must be extended in the same steps.";
    section("record", "Record", introduction, &(command.unwrap_or_default() + &facts(known.into_iter())))
}

/// The commands that give the result, for a POSIX shell.
fn script(model: &Model, job: &Record, estimates: &Estimates) -> String {
    let (words, mut settings) = head(model);
    settings.extend(options(job));
    settings.push(("seed".into(), estimates.seed.into()));
    let Some(count) = job.shards else { return line(&words, &settings) };
    let part = format!("{} --shard $i/{count} --json part-$i.json", line(&words, &settings));
    format!("for i in $(seq 0 {}); do\n  {part}\ndone\nububu merge part-*.json", count - 1)
}

fn line(words: &[String], settings: &[(String, Value)]) -> String {
    let settings = settings.iter().map(|(name, value)| match value {
        Value::Bool(true) => format!("--{name}"),
        value => format!("--{name} {}", quoted(&text(value))),
    });
    let words: Vec<_> = words.iter().map(|word| quoted(word)).chain(settings).collect();
    format!("ububu {}", words.join(" "))
}

/// The subcommand with its argument, and the model's options.
fn head(model: &Model) -> (Vec<String>, Vec<(String, Value)>) {
    let model = json!(model);
    let (mut words, mut settings) = (Vec::new(), Vec::new());
    for (path, value) in leaves(&model) {
        match path[..] {
            [command @ "fit", "data"] | [command @ "example", "name"] | [command @ "stan", "program"] => {
                words = vec![command.to_owned(), text(value)];
            }
            _ if value == false => {}
            _ => settings.push(option(&path, value)),
        }
    }
    (words, settings)
}

fn options(job: &Record) -> Vec<(String, Value)> {
    let mut options = json!(job.options);
    // Draws that were only held in memory have no option.
    if job.options.draws.is_none() && !job.options.evidence {
        options["draw_count"].take();
    }
    let matters = |(path, _): &&(Vec<&str>, &Value)| !INCIDENTAL.contains(&path[0]);
    leaves(&options).iter().filter(matters).map(|(path, value)| option(path, value)).collect()
}

/// A field under its name on the command line.
fn option(path: &[&str], value: &Value) -> (String, Value) {
    let name = match path[path.len() - 1] {
        "priors" => "prior".into(),
        "estimates" => "estimate".into(),
        name => name.replace('_', "-"),
    };
    (name, value.clone())
}

/// Every value that is not null, with the keys that lead to it. New fields thus reach the page unaided.
fn leaves(value: &Value) -> Vec<(Vec<&str>, &Value)> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, field)| {
                leaves(field).into_iter().map(move |(path, leaf)| ([&[&**key], &path[..]].concat(), leaf))
            })
            .collect(),
        leaf => vec![(Vec::new(), leaf)],
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "-_./".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn facts(facts: impl Iterator<Item = (String, String)>) -> String {
    let fact = |(name, value): (String, String)| {
        format!("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped(&name), escaped(&value))
    };
    format!("<dl class=\"facts\">\n{}</dl>", facts.map(fact).collect::<String>())
}
