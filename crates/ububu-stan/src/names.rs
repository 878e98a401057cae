//! Names as a Stan program writes them.

/// Turns a name of the C interface into Stan's: `M.2.1` is `M[2,1]`, and `pairs.3:1` is `pairs[3].1`.
pub(crate) fn spelt(flat: &str) -> String {
    let member = |member: &str| {
        let mut parts = member.split('.');
        let mut name = parts.next().unwrap_or_default().to_owned();
        let (indices, rest): (Vec<_>, Vec<_>) = parts.partition(|part| part.parse::<usize>().is_ok());
        if !indices.is_empty() {
            name += &format!("[{}]", indices.join(","));
        }
        // What is left is the `real` or `imag` of a complex number.
        rest.iter().fold(name, |name, part| format!("{name}.{part}"))
    };
    flat.split(':').map(member).collect::<Vec<_>>().join(".")
}

/// The variable that an element belongs to.
pub(crate) fn variable(name: &str) -> &str {
    name.split(['[', '.']).next().unwrap_or_default()
}

/// Whether `name` is `whole` or one of its elements.
pub(crate) fn is_within(name: &str, whole: &str) -> bool {
    name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
}

/// The names in a list such as `mu, M[1, 2]`, without their spaces.
pub(crate) fn in_list(list: &str) -> Vec<String> {
    let mut in_brackets = false;
    let divides = |letter| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        letter == ',' && !in_brackets
    };
    list.split(divides).map(|name| name.split_whitespace().collect()).collect()
}

/// The first few of some names, for a message.
pub(crate) fn listed(names: &[&str]) -> String {
    const MOST: usize = 12;
    let shown: Vec<_> = names.iter().take(MOST).map(|name| format!("`{name}`")).collect();
    let more = if names.len() > MOST { format!(" and {} more", names.len() - MOST) } else { String::new() };
    shown.join(", ") + &more
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelt_as_in_stan() {
        let flat = ["mu", "M.2.11", "pair:2.1", "pairs.3:1", "z.4.imag", "real_part.real"];
        assert_eq!(
            flat.map(spelt),
            ["mu", "M[2,11]", "pair.2[1]", "pairs[3].1", "z[4].imag", "real_part.real"]
        );
    }

    #[test]
    fn a_name_selects_its_own_elements_only() {
        assert_eq!(in_list("mu, M[1, 2],beta"), ["mu", "M[1,2]", "beta"]);
        assert!(is_within("beta[12]", "beta") && is_within("pair.2[1]", "pair.2") && is_within("mu", "mu"));
        assert!(
            !is_within("beta_raw[1]", "beta") && !is_within("beta[12]", "beta[1") && !is_within("mu", "")
        );
    }
}
