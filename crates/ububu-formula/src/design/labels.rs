//! Decides which labels are one level, and refuses those that look like mistakes.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::NaiveDate;
use ububu_core::{Fingerprint, Result};
use unicode_normalization::UnicodeNormalization;

use super::factor::Factor;
use super::frame::{Frame, Stage, Trained, composed};
use crate::expression::{Expression, Kind, Operator};
use crate::message::{input, listed, quoted, suggestion};
use crate::table::{Column, Label, Labels, Origin, Values};

/// What SAS, Stata, Excel, databases, pandas and people write for a missing value, once [`folded`].
const MARKERS: [&str; 22] = [
    ".", "..", "?", "-", "--", "–", "—", "na", "n/a", "n.a", "#n/a", "#na", "<na>", "null", "(null)", "\\n",
    "#null!", "#value!", "#div/0!", "#ref!", "#num!", "#name?",
];

const DATE_FORMATS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%d %B %Y",
    "%B %d, %Y",
];

/// A label without what is easily typed in two ways: case, the width of letters, spacing and a final stop.
fn folded(text: &str) -> String {
    let is_visible = |c: &char| !matches!(c, '\u{200b}' | '\u{feff}');
    let lower = text.nfkc().filter(is_visible).collect::<String>().to_lowercase();
    let stopless = lower.strip_suffix('.').filter(|rest| rest.ends_with(char::is_alphabetic));
    stopless.unwrap_or(&lower).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether a label is a date, perhaps with a time.
pub(super) fn is_date(label: &str) -> bool {
    let reads = |format: &&str| {
        NaiveDate::parse_and_remainder(label, format).is_ok_and(|(_, rest)| {
            // A short code such as 1-2-3 or 1.2.3 is more often a plot or a version.
            (label.len() - rest.len() >= 8 || format.contains(['/', 'b']))
                && (rest.is_empty() || rest.starts_with([' ', 'T']) && rest.contains(':'))
        })
    };
    DATE_FORMATS.iter().any(reads)
}

/// The only one of the `levels` that spells this number.
fn by_value(levels: &[String], value: f64) -> Option<usize> {
    let mut equal = (0..levels.len()).filter(|&index| levels[index].parse() == Ok(value));
    equal.next().filter(|_| equal.next().is_none())
}

/// The labels that some rows hold, each once.
fn used<'a>(labels: &'a Labels, rows: &[usize]) -> Vec<&'a Label> {
    let mut seen = vec![false; labels.distinct.len()];
    for &row in rows {
        if let Some(seen) = seen.get_mut(labels.codes[row] as usize) {
            *seen = true;
        }
    }
    labels.distinct.iter().zip(seen).filter_map(|(label, seen)| seen.then_some(label)).collect()
}

/// Two spellings of one number, if there are any.
fn clash<'a>(labels: &[&'a Label]) -> Option<[&'a str; 2]> {
    let mut first = HashMap::new();
    labels.iter().find_map(|label| {
        let other = *first.entry(&label.plain).or_insert(&label.text);
        (*other != label.text).then_some([other.as_str(), label.text.as_str()])
    })
}

impl Frame<'_> {
    /// The name of the level of each distinct label.
    fn level_names(&self, labels: &Labels, is_text: bool) -> Vec<String> {
        let name = |label: &Label| {
            if is_text && !self.rules.legacy { composed(&label.text) } else { label.plain.clone() }
        };
        let names: Vec<String> = labels.distinct.iter().map(name).collect();
        if !self.rules.ignores_case() {
            return names;
        }
        let mut counts = vec![0; names.len()];
        labels
            .codes
            .iter()
            .filter(|&&code| (code as usize) < names.len())
            .for_each(|&code| counts[code as usize] += 1);
        // The commonest spelling names the level.
        let mut commonest = HashMap::new();
        for candidate in counts.into_iter().zip(&names) {
            let best = commonest.entry(folded(candidate.1)).or_insert(candidate);
            *best = candidate.max(*best);
        }
        names.iter().map(|name| commonest[&folded(name)].1.clone()).collect()
    }

    /// What two labels of one level share.
    fn key(&self, text: &str) -> String {
        match self.rules.ignores_case() {
            true => folded(text),
            false if self.rules.legacy => text.to_owned(),
            false => composed(text),
        }
    }

    /// For each distinct label of new rows, the training level that it stands for, or else its own text.
    fn trained_names(&self, labels: &Labels, is_text: bool, trained: &Trained) -> Vec<String> {
        let known: HashMap<String, usize> =
            trained.levels.iter().map(|level| self.key(level)).zip(0..).collect();
        // Spellings count only between two columns of text.
        let are_numbers = !(is_text && trained.is_text) || self.rules.legacy;
        let name = |label: &Label| {
            let exact = known.get(&self.key(&label.text)).copied();
            let level = exact.or_else(|| by_value(&trained.levels, label.value()).filter(|_| are_numbers));
            level.map_or(&label.text, |level| &trained.levels[level]).clone()
        };
        labels.distinct.iter().map(name).collect()
    }

    /// A column as a factor. No row may be missing.
    pub(super) fn column_factor(&self, name: &str, column: &Column, labels: &Labels) -> Result<Factor> {
        let is_text = column.is_text();
        if self.stage == Stage::Predict {
            let names = match self.learnt.borrow().levels.get(name) {
                Some(trained) => self.trained_names(labels, is_text, trained),
                None => self.level_names(labels, is_text),
            };
            return Ok(Factor::new(labels, &names, &self.rows, false));
        }
        let used = used(labels, &self.rows);
        self.review(name, labels.origin, &used)?;
        if !is_text && let Some([one, other]) = clash(&used) {
            let (name, one, other) = (quoted(name), quoted(one), quoted(other));
            self.note(format!(
                "in {name}, {one} and {other} are one number, and so one level; in quotes they would be two"
            ));
        }
        let names = self.level_names(labels, is_text);
        let factor = Factor::new(labels, &names, &self.rows, !self.rules.legacy);
        let plain: Vec<String> = labels.distinct.iter().map(|label| label.plain.clone()).collect();
        if (names != plain || labels.origin == Origin::Ordered)
            && Factor::new(labels, &plain, &self.rows, false).codes != factor.codes
        {
            let codes: Vec<f64> = factor.codes.iter().copied().map(f64::from).collect();
            self.rules.depart(format!("the levels of {name}"), Fingerprint::default().with_numbers(&codes));
        }
        let trained = Trained { levels: factor.levels.clone(), is_text };
        self.learnt.borrow_mut().levels.insert(name.to_owned(), trained);
        Ok(factor)
    }

    /// Refuses labels that look like missing values, or that differ only in case.
    fn review(&self, name: &str, origin: Origin, labels: &[&Label]) -> Result<()> {
        if !self.rules.doubts_labels() || !matches!(origin, Origin::Words | Origin::Amounts) {
            return Ok(());
        }
        let words: HashSet<String> =
            labels.iter().filter(|label| label.value().is_nan()).map(|label| composed(&label.text)).collect();
        // `Na` is sodium, and beside a plus, a minus is a level.
        let is_innocent = |word: &str| word == "Na" || word.starts_with('-') && words.contains("+");
        let (mut markers, mut spellings) = (Vec::new(), BTreeMap::<String, Vec<&String>>::new());
        for word in &words {
            match folded(word) {
                lower if MARKERS.contains(&lower.as_str()) && !is_innocent(word) => markers.push(word),
                lower => spellings.entry(lower).or_default().push(word),
            }
        }
        let mut doubts = Vec::new();
        if !markers.is_empty() {
            markers.sort();
            // No marker holds a quote, so these are safe in a shell.
            let options: Vec<String> = markers.iter().map(|marker| format!("--missing='{marker}'")).collect();
            doubts.push(format!(
                "{} may stand for a missing value: to drop those rows, add {}",
                listed(&markers),
                options.join(" ")
            ));
        }
        let mut variants: Vec<&String> = Vec::new();
        for mut group in spellings.into_values().filter(|group| group.len() > 1) {
            group.sort();
            variants.extend(group);
        }
        if !variants.is_empty() && !self.rules.ignores_case() {
            doubts.push(format!(
                "{} differ only in case or such details: to merge them, add --labels ignore-case",
                listed(&variants)
            ));
        }
        if doubts.is_empty() {
            return Ok(());
        }
        Err(input!(
            "column {} has doubtful labels.\n  {}\n  To keep every label as a level, add --labels exact",
            quoted(name),
            doubts.join("\n  ")
        ))
    }

    /// Refuses to take quoted text as a slope where that would merge distinct labels.
    pub(super) fn check_slope(&self, expression: &Expression) -> Result<()> {
        if let Some(Column(Values::Numbers(numbers))) = self.column(expression)?
            && numbers.quoted
            && !numbers.spellings.is_empty()
            && !self.rules.legacy
            && let Some([one, other]) = clash(&used(&numbers.to_labels(), &self.rows))
        {
            let (one, other) = (quoted(one), quoted(other));
            let problem = format!(
                "{one} and {other} are different labels but the same number. Put the column inside `factor()` if it \
                 holds labels, or inside `I()` if it holds numbers"
            );
            return Err(self.source.error(&expression.span, problem));
        }
        Ok(())
    }

    /// The index of the level that an argument names. A number may be spelt in any way.
    pub(super) fn level(&self, argument: &Expression, levels: &[String]) -> Result<usize> {
        let text = match &argument.kind {
            Kind::Text(text) => text.clone(),
            _ => self.source.spelling(argument),
        };
        let value = if let Kind::Number(value) = argument.kind { Some(value) } else { text.parse().ok() };
        let key = self.key(&text);
        let exact = levels.iter().position(|level| self.key(level) == key);
        exact.or_else(|| by_value(levels, value?)).ok_or_else(|| {
            let problem = format!("there is no level {}; {}", quoted(&text), suggestion(&text, levels));
            self.source.error(&argument.span, problem)
        })
    }

    /// The values of `column == "text"` or `column != "text"`, if that is what the expression is.
    pub(super) fn text_comparison(&self, expression: &Expression) -> Result<Option<Vec<f64>>> {
        let equal = expression.sides_of(Operator::Equal);
        let Some((left, right)) = equal.or(expression.sides_of(Operator::NotEqual)) else { return Ok(None) };
        let (side, literal) = if matches!(left.kind, Kind::Text(_)) { (right, left) } else { (left, right) };
        let Kind::Text(text) = &literal.kind else { return Ok(None) };
        let Some(column) = self.column(side)? else { return Ok(None) };
        let Some(labels) = column.as_labels() else { return Ok(None) };
        let names = self.level_names(&labels, column.is_text());
        let wanted = match self.stage {
            Stage::Predict if column.is_text() => self.key(text),
            _ => match self.level(literal, &names) {
                Ok(level) => self.key(&names[level]),
                Err(_) if self.stage == Stage::Predict => self.key(text),
                Err(error) => return Err(error),
            },
        };
        let matches: Vec<bool> = names.iter().map(|name| self.key(name) == wanted).collect();
        if self.stage != Stage::Predict {
            let mut doubted = used(&labels, &self.rows);
            if self.stage == Stage::Filter {
                // A filter may be there to leave the doubtful labels out.
                let lower = folded(text);
                doubted.retain(|label| folded(&label.text) == lower && !MARKERS.contains(&lower.as_str()));
            }
            self.review(&self.source.spelling(side), labels.origin, &doubted)?;
        }
        let outcomes = |matches: &[bool]| -> Vec<f64> {
            let outcome =
                |&row: &usize| matches.get(labels.codes[row] as usize).map(|&is| is == equal.is_some());
            self.rows.iter().map(|row| outcome(row).map_or(f64::NAN, f64::from)).collect()
        };
        let values = outcomes(&matches);
        if !labels.distinct.iter().map(|label| label.plain == *text).eq(matches.iter().copied()) {
            let part = format!("the rows in which {} is {text}", self.source.spelling(side));
            self.rules.depart(part, Fingerprint::default().with_numbers(&values));
        }
        Ok(Some(values))
    }

    /// The days from 1 January 1970 to each date in a column.
    pub(super) fn days(&self, argument: &Expression) -> Result<Vec<f64>> {
        let Some(Column(Values::Labels(labels))) = self.column(argument)? else {
            return Err(self.source.error(&argument.span, "expected a column of dates such as 2020-12-31"));
        };
        // Only this order of the parts is never in doubt.
        let read = |label: &Label| {
            NaiveDate::parse_from_str(&label.text.replace('/', "-"), "%Y-%m-%d")
                .ok()
                .filter(|_| label.text.len() == 10)
        };
        let dates: Vec<Option<NaiveDate>> = labels.distinct.iter().map(read).collect();
        let days = |&row: &usize| match dates.get(labels.codes[row] as usize) {
            None => Ok(f64::NAN),
            Some(Some(date)) => Ok(f64::from(date.to_epoch_days())),
            Some(None) => Err(input!(
                "days() needs dates such as 2020-12-31, but {} has {}",
                self.table.place(row),
                quoted(&labels.distinct[labels.codes[row] as usize].text)
            )),
        };
        self.rows.iter().map(days).collect()
    }
}
