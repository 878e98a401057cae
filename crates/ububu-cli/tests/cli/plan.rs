//! `ububu plan`.

use crate::support::ububu;

fn arguments(line: &str) -> Vec<&str> {
    ["plan"].into_iter().chain(line.split(' ')).collect()
}

#[test]
fn the_printed_settings_meet_the_published_bounds() {
    let output =
        ububu(&arguments("--dim 100 --m 1 --lipschitz 4 --epsilon 0.1 --distance 5")).assert().success();
    let text = String::from_utf8_lossy(&output.get_output().stdout);
    let settings = |name: &str| {
        let line = text.lines().find(|line| line.contains(name)).unwrap();
        let numbers: Vec<f64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        (numbers[0], numbers[1])
    };
    let (step, count) = settings("Wasserstein-2");
    let wasserstein = (1.0 - step).powf(count) * 15.0 + 4.0 * (500.0 * step / 3.0).sqrt();
    let (step, count) = settings("total variation");
    let total_variation = 0.5 * (25.0 * 4f64.ln() - step * count / 2.0).exp() + step * (200.0 * count).sqrt();
    // The step sizes are printed to five figures.
    assert!((wasserstein - 0.1).abs() < 1e-5 && (total_variation - 0.1).abs() < 1e-5, "{text}");
}

#[test]
fn impossible_values_are_refused() {
    for (line, words) in [
        ("--dim 0 --m 1 --lipschitz 4 --epsilon 0.1", "dim must be at least 1"),
        ("--dim 3 --m -1 --lipschitz 4 --epsilon 0.1", "m must be a positive number, but it is -1"),
        ("--dim 3 --m 5 --lipschitz 4 --epsilon 0.1", "lipschitz must be at least m = 5"),
        ("--dim 3 --m 1 --lipschitz 4 --epsilon nan", "epsilon"),
        ("--dim 3 --m 1 --lipschitz 4 --epsilon 1e-200", "beyond the range"),
    ] {
        let output = ububu(&arguments(line)).assert().code(2);
        assert!(String::from_utf8_lossy(&output.get_output().stderr).contains(words), "{line}");
    }
}
