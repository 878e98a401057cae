//! Pieces of error messages.

/// An [`Error::Input`](ububu_core::Error::Input) from a format string.
#[macro_export]
macro_rules! input {
    ($($format:tt)*) => { ububu_core::Error::Input(format!($($format)*)) };
}
pub use input;

/// Where to turn for a model that a formula here cannot state.
pub const ELSEWHERE: &str = "`ububu::brm` in R fits any model of brms, and `ububu stan` any Stan program";

/// A user's text in quotes, cut short and with its control characters escaped.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = text.chars().take(LONGEST).map(escape).collect();
    format!("'{shown}{}'", if text.chars().nth(LONGEST).is_some() { "…" } else { "" })
}

/// The first few names, quoted.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 12;
    let shown: Vec<String> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The known name that a wrong one is a slip for, or a part of, or else the choices.
pub fn suggestion(wrong: &str, known: &[impl AsRef<str>]) -> String {
    let simplified = |name: &str| name.chars().take(100).flat_map(char::to_lowercase).collect::<String>();
    let words = |name: &str| -> Vec<String> {
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(simplified).collect()
    };
    let (wrong_words, wrong) = (words(wrong), simplified(wrong));
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &simplified(name));
    // A slip changes at most a third of a name, and neither adds a function nor drops one.
    let is_slip = |name: &&str| {
        3 * distance(name) <= wrong.chars().count().max(name.chars().count())
            && name.contains('(') == wrong.contains('(')
    };
    let is_fuller = |name: &&str| {
        let own = words(name);
        !wrong_words.is_empty() && wrong_words.iter().all(|word| own.contains(word))
    };
    let names = || known.iter().map(AsRef::as_ref);
    let fuller: Vec<&str> = names().filter(is_fuller).collect();
    match (&fuller[..], names().filter(is_slip).min_by_key(|name| distance(name))) {
        (_, Some(name)) if distance(name) == 0 => format!("did you mean {}?", quoted(name)),
        (&[name], _) | ([], Some(name)) => format!("did you mean {}?", quoted(name)),
        ([], None) => format!("the choices are {}", listed(known)),
        (several, _) => format!("did you mean one of {}?", listed(several)),
    }
}

/// A number to four significant digits.
pub fn rounded(value: f64) -> String {
    let short: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if short == 0.0 || (1e-4..1e7).contains(&short.abs()) {
        format!("{}", short + 0.0)
    } else {
        format!("{short:e}")
    }
}

/// A row, counted from zero, with its line in the file if there are any `lines`.
pub(crate) fn place(lines: &[u32], row: usize) -> String {
    lines.get(row).map_or(format!("row {}", row + 1), |line| format!("row {} (line {line})", row + 1))
}
