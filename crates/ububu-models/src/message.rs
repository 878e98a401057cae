//! Pieces of error messages.

/// An [`Error::Input`](ububu_core::Error::Input) from a format string.
macro_rules! input {
    ($($format:tt)*) => { ububu_core::Error::Input(format!($($format)*)) };
}
pub(crate) use input;

/// A user's text in quotes, cut short and with its control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = text.chars().take(LONGEST).map(escape).collect();
    format!("'{shown}{}'", if text.chars().nth(LONGEST).is_some() { "…" } else { "" })
}

/// The first few names, quoted.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 12;
    let shown: Vec<String> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The known name nearest to a misspelt one, or else the choices.
pub(crate) fn suggestion(wrong: &str, known: &[impl AsRef<str>]) -> String {
    let simplified = |name: &str| name.chars().take(100).flat_map(char::to_lowercase).collect::<String>();
    let wrong = simplified(wrong);
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&wrong, &simplified(name));
    let scored = known.iter().rev().map(|name| (likeness(name.as_ref()), name.as_ref()));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.5 => format!("did you mean {}?", quoted(name)),
        _ => format!("the choices are {}", listed(known)),
    }
}

/// A number to four significant digits.
pub(crate) fn rounded(value: f64) -> String {
    let short: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if short == 0.0 || (1e-4..1e7).contains(&short.abs()) {
        format!("{}", short + 0.0)
    } else {
        format!("{short:e}")
    }
}
