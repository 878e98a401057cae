/// Stan's functions of real numbers that jump.
const JUMPING: &str = "step int_step floor ceil round trunc fmod to_int rank sort_indices_asc sort_indices_desc \
                       atan2 arg is_inf is_nan eigenvectors eigenvectors_sym eigenvalues eigendecompose \
                       eigendecompose_sym svd svd_U svd_V qr qr_thin qr_Q qr_R qr_thin_Q qr_thin_R";

/// What a program's text says of its transformed parameters and generated quantities. It errs towards jumps and
/// randomness, which cost some time and never an answer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outline {
    /// Whether they may jump as the parameters move.
    pub may_jump: bool,
    /// Whether the generated quantities may draw random numbers.
    pub may_draw: bool,
    /// The variables declared as `int<lower=0, upper=1>`.
    pub indicators: Vec<String>,
}

impl Outline {
    /// What must be assumed of a library, whose text is unknown.
    pub const UNKNOWN: Self = Self { may_jump: true, may_draw: true, indicators: Vec::new() };

    /// Reads a program in stanc's own layout, where a comparison has spaces around it and a bound has none.
    pub fn of(canonical: &str) -> Self {
        let code: String = canonical.split('"').step_by(2).collect();
        let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        let names = || code.split(is_separator);
        let compares = |word: &str| {
            matches!(word, "<" | "<=" | ">" | ">=" | "==" | "!=") || word.starts_with("operator")
        };
        let jumps =
            |name: &str| name.starts_with("logical_") || JUMPING.split_whitespace().any(|it| it == name);
        let declared = code.split("int<lower=0, upper=1> ").skip(1);
        Self {
            may_jump: code.split_whitespace().any(compares) || names().any(jumps),
            may_draw: names().any(|name| name.ends_with("_rng")),
            indicators: declared
                .filter_map(|rest| rest.split(is_separator).next().map(str::to_owned))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_and_strings_are_not_branches() {
        let outline = Outline::of("real<lower=0, upper=1> steps; print(\"a < floor(b_rng)\");");
        assert_eq!(outline, Outline { may_jump: false, may_draw: false, indicators: Vec::new() });
    }

    #[test]
    fn comparisons_jumps_draws_and_indicators_are_seen() {
        assert!(Outline::of("real a = b\n   > 0 ? 1 : 2;").may_jump);
        assert!(Outline::of("real a = floor(b);").may_jump);
        assert!(Outline::of("real a = normal_rng(0, 1);").may_draw);
        let declarations = "array[2] int<lower=0, upper=1> hit; tuple(real, int<lower=0, upper=1>) pair; \
                            int<lower=0, upper=10> count; real<lower=0, upper=1> share;";
        assert_eq!(Outline::of(declarations).indicators, ["hit"]);
    }
}
