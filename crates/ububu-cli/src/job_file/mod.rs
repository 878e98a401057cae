//! `ububu run`. Each job is turned into a command line, so every option is defined once, by its argument.

mod document;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use clap::error::ContextKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, ValueHint};
use document::{Document, Setting, Settings};
use ububu::{Error, Result};

use crate::arguments::Command;
use crate::task::Task;

/// The subcommands that a job can be. Each is a key, whose value is the subcommand's argument.
const MODELS: [&str; 3] = ["fit", "stan", "example"];
const BUDGETS: [&str; 3] = ["precision", "replicas", "time"];
/// The only key that is no option.
const NAME: &str = "name";

/// The jobs in a file. `given` holds the options of `ububu run`, which override the file's.
pub fn read(path: &Path, given: &ArgMatches) -> Result<Vec<Task>> {
    let document = Document::open(path)?;
    let (defaults, mut jobs) = document.parse()?;
    let mut grammar = Command::command();
    // This hands each example the options of estimation.
    grammar.build();
    let overrides = overrides(&grammar, given)?;
    let mut reader = Reader { document, grammar, taken: BTreeSet::new() };
    jobs.iter()
        .map(|job| &job.1)
        .chain([&defaults])
        .try_for_each(|settings| reader.check_spelling(settings))?;

    let is_list = !jobs.is_empty();
    if !is_list {
        jobs.push((0, defaults.clone()));
    }
    let mut tasks = Vec::new();
    for (number, (offset, own)) in (1..).zip(jobs) {
        let offset = is_list.then_some(offset);
        let name =
            own.get(NAME).or(defaults.get(NAME)).map_or(number.to_string(), |name| name.words.join("-"));
        let mut task = reader.task(&name, offset, [&defaults, &own, &overrides])?;
        task.name = is_list.then_some(name);
        tasks.push(task);
    }
    match defaults.iter().find(|(key, _)| !reader.taken.contains(*key)) {
        Some((key, setting)) => {
            Err(reader.document.error(setting.offset, format!("no job here takes '{key}'")))
        }
        None => Ok(tasks),
    }
}

fn overrides(grammar: &clap::Command, given: &ArgMatches) -> Result<Settings> {
    let run = grammar.find_subcommand("run").expect("it is a subcommand");
    let is_given = |(_, option): &(&str, &Arg)| {
        given.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let setting = |(key, option): (&str, &Arg)| {
        let words = given.get_raw(option.get_id().as_str()).into_iter().flatten();
        let words = words.map(|word| word.to_str().map(str::to_owned)).collect::<Option<_>>();
        let words = words.ok_or_else(|| Error::Input(format!("the value of --{key} is not UTF-8")))?;
        Ok((key.to_owned(), Setting { words, offset: None }))
    };
    options(run).filter(is_given).map(setting).collect()
}

/// A command's options, by name.
fn options(command: &clap::Command) -> impl Iterator<Item = (&str, &Arg)> {
    command
        .get_arguments()
        .filter_map(|option| Some((option.get_long().filter(|&name| name != "help")?, option)))
}

/// Later layers override earlier ones. A model replaces any other kind of model, and a budget any other budget.
fn layered(layers: [&Settings; 3]) -> Settings {
    let mut settings = Settings::new();
    for layer in layers {
        for group in [MODELS, BUDGETS].iter().filter(|group| group.iter().any(|key| layer.contains_key(*key)))
        {
            settings.retain(|key, _| !group.contains(&key.as_str()));
        }
        settings.extend(layer.clone());
    }
    settings
}

struct Reader<'a> {
    document: Document<'a>,
    grammar: clap::Command,
    /// The keys that some job so far could use.
    taken: BTreeSet<String>,
}

impl Reader<'_> {
    fn check_spelling(&self, settings: &Settings) -> Result<()> {
        let models = MODELS.iter().filter_map(|model| self.grammar.find_subcommand(model));
        let commands = models.flat_map(|command| command.get_subcommands().chain([command]));
        let known: BTreeSet<_> =
            commands.flat_map(options).map(|(key, _)| key).chain(MODELS).chain([NAME]).collect();
        let unknown = settings.iter().filter(|(key, _)| !known.contains(key.as_str()));
        let Some((key, setting)) = unknown.min_by_key(|(_, setting)| setting.offset) else { return Ok(()) };
        let key: String = key.chars().take(60).collect();
        let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&key.to_lowercase(), name);
        let advice = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(name) if likeness(name) >= 0.5 => format!("did you mean '{name}'?"),
            _ => format!("the keys are {}", Vec::from_iter(known).join(", ")),
        };
        Err(self.document.error(setting.offset, format!("unknown key '{key}'; {advice}")))
    }

    /// One job from its layers: the defaults, its own settings, and the command line.
    fn task(&mut self, name: &str, offset: Option<usize>, layers: [&Settings; 3]) -> Result<Task> {
        let settings = layered(layers);
        let line = self.command_line(name, offset, &settings, layers[1])?;
        let parsed =
            self.grammar.try_get_matches_from_mut(line).and_then(|found| Command::from_arg_matches(&found));
        let command = parsed.map_err(|error| {
            let culprit = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let setting = culprit.strip_prefix("--").and_then(|rest| settings.get(rest.split(' ').next()?));
            self.document.error(setting.map_or(offset, |setting| setting.offset), summary(&error))
        })?;
        let task = command.task().expect("a model's subcommand estimates");
        task.validate().map_err(|error| self.document.error(offset, error))?;
        Ok(task)
    }

    fn command_line(
        &mut self,
        name: &str,
        offset: Option<usize>,
        settings: &Settings,
        own: &Settings,
    ) -> Result<Vec<OsString>> {
        let document = &self.document;
        let models: Vec<_> = MODELS.iter().filter_map(|model| settings.get_key_value(*model)).collect();
        let [(model, argument)] = models[..] else {
            let advice = r#"a job needs exactly one of fit = "table.csv", stan = "model.stan" and example = "gaussian""#;
            return Err(document.error(offset, advice));
        };
        let [subject] = &argument.words[..] else {
            return Err(document.error(argument.offset, format!("'{model}' takes one value, not a list")));
        };
        let located = |word: &str, setting: &Setting| {
            let path = word.replace("{job}", name);
            let folder =
                document.path.parent().filter(|_| setting.offset.is_some() && !["-", ""].contains(&word));
            folder.unwrap_or(Path::new("")).join(path).into_os_string()
        };

        let mut command = self.grammar.find_subcommand(model).expect("a model is a subcommand");
        let (mut line, mut last) = (vec!["ububu".into(), model.into()], Vec::new());
        if command.has_subcommands() {
            let names = command.get_subcommands().map(clap::Command::get_name).filter(|&name| name != "help");
            let names: Vec<_> = names.collect();
            command = command.find_subcommand(subject).filter(|_| subject != "help").ok_or_else(|| {
                document.error(
                    argument.offset,
                    format!("there is no {model} '{subject}'; there are {}", names.join(", ")),
                )
            })?;
            line.push(subject.into());
        } else {
            last = vec!["--".into(), located(subject, argument)];
        }
        self.taken
            .extend(options(command).map(|(key, _)| key).chain(MODELS).chain([NAME]).map(str::to_owned));

        for (key, setting) in settings.iter().filter(|(key, _)| *key != model && *key != NAME) {
            let Some((_, option)) = options(command).find(|(name, _)| name == key) else {
                if own.contains_key(key) {
                    return Err(document
                        .error(setting.offset, format!("'{key}' does not go with {model} = \"{subject}\"")));
                }
                // It is a default for another kind of job.
                continue;
            };
            let is_path = option.get_value_hint() == ValueHint::AnyPath;
            let values =
                setting.words.iter().map(|word| if is_path { located(word, setting) } else { word.into() });
            let spelt = spelt(key, option, values.collect());
            line.extend(
                spelt.map_err(|rule| document.error(setting.offset, format!("'{key}' takes {rule}")))?,
            );
        }
        Ok([line, last].concat())
    }
}

/// The words that give an option these values, or else what it takes.
fn spelt(key: &str, option: &Arg, values: Vec<OsString>) -> Result<Vec<OsString>, &'static str> {
    match (option.get_action(), &values[..]) {
        (ArgAction::SetTrue, [value]) if value == "true" => Ok(vec![format!("--{key}").into()]),
        (ArgAction::SetTrue, [value]) if value == "false" => Ok(Vec::new()),
        (ArgAction::SetTrue, _) => Err("true or false"),
        (ArgAction::Append, _) | (_, [_]) => Ok(values
            .into_iter()
            .map(|value| [format!("--{key}=").into(), value].into_iter().collect())
            .collect()),
        _ => Err("one value, not a list"),
    }
}

/// The parser's complaint on one line, without its advice on using the command line.
fn summary(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).skip(1).collect();
    words.join(" ")
}
