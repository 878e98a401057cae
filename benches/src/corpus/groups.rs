//! How time and memory grow with the number of groups.

use ububu_stan::{Data, Posterior, Program, Selection};

use super::attempts::Attempts;
use super::{Result, Rules, generated, in_repository, print_headings};
use crate::timing::peak_memory;

/// Times `radon-intercepts` on generated data with this many groups, and then with ten times as many.
///
/// The peak is the process's, which never falls, so the smaller problem goes first.
pub fn scale_groups(groups: usize, rules: &Rules) -> Result<()> {
    let program = Program::open(&in_repository("benches/corpus/radon-intercepts.stan"), &|| false)?;
    let megabytes = || peak_memory().map_or(f64::NAN, |bytes| bytes / 1e6);
    let loaded = megabytes();
    rules.print();
    print_headings(
        "groups | answered | method | gradients | seconds | CPU seconds | peak MB | above the start",
    );
    let mut measured = Vec::new();
    for groups in [groups, 10 * groups] {
        let data = Data::from_json(&generated::radon(groups).to_string())?;
        let attempts = Attempts::run("", &Posterior::new(&program, &data, &Selection::default())?, rules);
        // With no answer there is no time, but the memory is still worth knowing.
        let cost = attempts.cost(rules.precision);
        let [gradients, seconds, cpu] =
            cost.as_ref().map_or([f64::NAN; 3], |cost| [cost.gradients, cost.seconds, cost.cpu_seconds]);
        let peak = megabytes();
        let growth = peak - loaded;
        println!(
            "| {groups} | {} | {} | {gradients:.0} | {seconds:.3} | {cpu:.3} | {peak:.1} | {growth:.1} |",
            attempts.tally(),
            cost.map(|cost| cost.label).unwrap_or_default()
        );
        measured.push([gradients, seconds, cpu, peak, growth]);
    }
    let ratios = measured[1].iter().zip(measured[0]).map(|(large, small)| format!("{:.1}×", large / small));
    println!("| ratio | | | {} |", Vec::from_iter(ratios).join(" | "));
    Ok(())
}
