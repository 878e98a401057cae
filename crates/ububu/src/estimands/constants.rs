//! Telling a constant, up to rounding, from a quantity that varies on a small scale.

/// Some hundreds of operations err by no more than this share of their result.
const RELATIVE: f64 = 256.0 * f64::EPSILON;
/// Terms of up to a thousand that cancel leave less than this.
const CANCELLED: f64 = 1e-11;
/// What they leave has few significant bits: these are all zero. Even single precision would set some.
const LOW_BITS: u64 = (1 << 32) - 1;

/// Whether `value` differs from a `constant` by no more than rounding explains.
pub(crate) fn is_rounding(value: f64, constant: f64) -> bool {
    (value - constant).abs() <= RELATIVE * constant.abs()
        || (constant == 0.0 && value.abs() < CANCELLED && value.to_bits() & LOW_BITS == 0)
}

/// The constant that all the `values` are, if there is one.
pub(super) fn constant(values: &[f64]) -> Option<f64> {
    let first = [0.0, values[0]].into_iter().find(|&guess| values.iter().all(|&x| is_rounding(x, guess)))?;
    // Of the numbers that it might be, the one with few digits is meant.
    let short = format!("{first:.11e}").parse().unwrap_or(first);
    Some(if values.iter().all(|&value| is_rounding(value, short)) { short } else { first })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_told_from_a_small_spread() {
        let of = |function: fn(f64) -> f64| {
            constant(&Vec::from_iter((1..99).map(|i| function(f64::from(i).sin()))))
        };
        assert_eq!(of(|x| x.sin().powi(2) + x.cos().powi(2)), Some(1.0));
        assert_eq!(of(|x| (x + 3.0) - 3.0 - x), Some(0.0));
        assert_eq!(of(|_| std::f64::consts::PI), Some(std::f64::consts::PI));
        assert_eq!(of(|x| 1e-20 * x), None);
        assert_eq!(of(|x| 2020.0 + 1e-9 * x), None);
    }
}
