//! What the measurements mean: when to refuse, and which method to try. Every function here is pure.

use ububu_core::Written;

use crate::Method;
use crate::diagnostics::{Diagnosis, Diagnostics};
use crate::warm_up::{Check, Options};

/// Why no method can serve, if none can. `precision` is the error, in posterior sds, that a result would claim.
pub(crate) fn refusal(diagnostics: &Diagnostics, precision: f64, options: &Options) -> Option<Diagnosis> {
    // Mass that chains miss lies some sds out, so it moves an estimate by many times its share.
    let negligible_mass = options.negligible.powi(2) * precision;
    if diagnostics.is_rugged {
        Some(Diagnosis::Rugged { found: diagnostics.local_modes })
    } else if diagnostics.unreached_influence > negligible_mass {
        Some(Diagnosis::SeparateModes)
    } else if 2.0 * diagnostics.spreading > options.outlying.ln() + options.settled
        && options.runs(Check::Propriety)
    {
        Some(Diagnosis::Spreading)
    } else if let (Some(name), Some(index)) = (&diagnostics.heaviest_tail, diagnostics.density_tail_index)
        && index < options.least_tail_index
    {
        // A quantity with no variance is only marked. Where the density itself has none, chains do not meet in time.
        Some(Diagnosis::NoVariance { name: name.clone(), index: index.max(0.0) })
    } else {
        None
    }
}

/// Why chains with no Metropolis step would get the posterior wrong, if they would.
pub(crate) fn objection_to_unadjusted(diagnostics: &Diagnostics) -> Option<Diagnosis> {
    let defect = diagnostics.defect.map(Diagnosis::Defect);
    defect.or(diagnostics.left_support.then_some(Diagnosis::BOUNDARY))
}

/// Why UBUBU cannot serve, or under `auto` would be the slower choice.
pub(crate) fn objection_to_ububu(
    diagnostics: &Diagnostics,
    requested: Method,
    dim: usize,
    options: &Options,
) -> Option<Diagnosis> {
    let is_far = diagnostics.residual() > options.far_from_gaussian * leniency(dim, options);
    if let Some(objection) = objection_to_unadjusted(diagnostics) {
        Some(objection)
    } else if has_heavy_tails(diagnostics, options) {
        Some(Diagnosis::HeavyTails)
    } else if diagnostics.modes > 1 {
        Some(Diagnosis::SeveralModes)
    } else {
        (requested == Method::Auto && is_far).then_some(Diagnosis::FarFromGaussian)
    }
}

/// Whether a posterior with one mode, whose bulk is near a Gaussian, is worth chains and a transport map for its tails' sake.
pub(crate) fn needs_chains(
    diagnostics: &Diagnostics,
    requested: Method,
    (dim, is_log_concave): (usize, bool),
    options: &Options,
) -> bool {
    let (residual, total) =
        (diagnostics.residual(), diagnostics.total_score_residual.unwrap_or(f64::INFINITY));
    let (least, most) = options.scaled_residuals;
    // Many coordinates that are each a little off have a scale in common, whose tails draws do not reach.
    let has_scale = !is_log_concave && residual > options.nearly_gaussian && (least..most).contains(&total);
    // From here on, the states that UBUBU must average for its long tail cost more than a map.
    let is_dear = !is_log_concave && residual > options.mild_residual() * leniency(dim, options);
    let is_needed = match objection_to_ububu(diagnostics, requested, dim, options) {
        Some(objection) => matches!(objection, Diagnosis::HeavyTails | Diagnosis::FarFromGaussian),
        None => has_scale || is_dear,
    };
    requested == Method::Auto && diagnostics.modes == 1 && is_needed
}

/// What a pilot of Metropolis chains showed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MeetingSigns {
    pub median_time: u64,
    /// The burn-in that the slower pairs asked for.
    pub burn_in: u64,
    /// The largest kurtosis of a quantity.
    pub kurtosis: f64,
    pub has_heavy_quantity: bool,
    pub stuck_mass: f64,
}

/// Whether many more pairs must be timed, for fear of a funnel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FunnelSearch {
    Needless,
    /// They must all meet.
    Patient,
    /// They must all meet about as soon as geometric times would.
    Strict,
}

/// A funnel shows as mass where chains stick, or as meeting times that are spread out while they or the tails are
/// long. The limits are fitted, on Neal's funnel against eight schools and a Gaussian process.
pub(crate) fn funnel_search(signs: MeetingSigns, options: &Options) -> FunnelSearch {
    let is_spread = signs.burn_in >= (3 * signs.median_time).max(12);
    let is_suspect = is_spread && (signs.burn_in >= 40 || signs.kurtosis > 5.0);
    if signs.stuck_mass > 0.5 * options.usual_precision || (is_suspect && signs.has_heavy_quantity) {
        FunnelSearch::Strict
    } else if is_suspect {
        FunnelSearch::Patient
    } else {
        FunnelSearch::Needless
    }
}

/// Whether the density falls only like a power of the distance, in some direction.
pub(crate) fn has_heavy_tails(diagnostics: &Diagnostics, options: &Options) -> bool {
    diagnostics.density_tail_index.is_some_and(|index| index < options.heavy_tail_index)
}

/// The slowest contraction that UBUBU accepts. A user who asks for it by name will wait ten times as long.
pub(crate) fn least_rate(requested: Method, dim: usize, options: &Options) -> f64 {
    let allowance = if requested == Method::Auto { leniency(dim, options).min(2.0) } else { 10.0 };
    options.least_rate / allowance
}

/// How much dearer coupled HMC is than in few dimensions. Its steps shorten, and its pairs take longer to meet,
/// each by about the fourth root of the dimension.
fn leniency(dim: usize, options: &Options) -> f64 {
    (dim as f64 / options.high_dimension).sqrt().max(1.0)
}

/// A method that failed a check, in tuning or in its main run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attempt {
    pub method: Method,
    pub diagnosis: Diagnosis,
}

/// Whether one Gaussian is so close that independent proposals from it make pairs meet at once.
pub(crate) fn is_close(diagnostics: &Diagnostics, options: &Options) -> bool {
    let acceptance = diagnostics.independent_acceptance;
    // A force as large as the position shows tails that proposals miss, however often they are accepted.
    // So does mass along a ray, which the chains behind both figures may never have reached.
    let has_like_tails = diagnostics.score_residual.is_some_and(|residual| residual < 1.0)
        && diagnostics.tail_excess < options.far_from_gaussian;
    diagnostics.separate_modes == 0
        && has_like_tails
        && acceptance.is_some_and(|acceptance| acceptance > options.close_acceptance)
}

/// Whether independent proposals are accepted often enough to be worth making.
pub(crate) fn can_jump(diagnostics: &Diagnostics, options: &Options) -> bool {
    diagnostics.independent_acceptance.is_some_and(|acceptance| acceptance > options.negligible)
}

/// The method that `auto` tries first, and the one that it falls back on from UBUBU.
pub(crate) fn choices(diagnostics: &Diagnostics, options: &Options) -> [Method; 2] {
    let has_modes = diagnostics.separate_modes > 0;
    let adjusted = if has_modes || can_jump(diagnostics, options) {
        Method::CoupledIndependent
    } else {
        Method::CoupledHmc
    };
    let is_cheaper = diagnostics.metropolis_cost.is_some_and(|cost| cost < options.ububu_cost);
    [if has_modes || is_cheaper { adjusted } else { Method::Ububu }, adjusted]
}

/// The method to try after these failed `attempts`. `None` if the last failure stands.
pub(crate) fn next_method(requested: Method, choices: [Method; 2], attempts: &[Attempt]) -> Option<Method> {
    let Some((Attempt { method, diagnosis }, earlier)) = attempts.split_last() else {
        return Some(if requested == Method::Auto { choices[0] } else { requested });
    };
    match diagnosis {
        Diagnosis::Disagreement { .. } => Some(*method),
        Diagnosis::SeparateModes => None,
        // Metropolis chains get a boundary right, once they drop their control variates.
        &Diagnosis::BOUNDARY if method.is_metropolis() && !have_met_boundary(earlier) => Some(*method),
        _ => (requested == Method::Auto && *method == Method::Ububu).then_some(choices[1]),
    }
}

/// What the result says of the transport map, of separate modes, and of why `method` follows some failed `attempts`.
pub(crate) fn notes(
    (requested, method): (Method, Method),
    attempts: &[Attempt],
    diagnostics: &Diagnostics,
    written: Written,
) -> Vec<String> {
    let failed = attempts.iter().find(|attempt| !matches!(attempt.diagnosis, Diagnosis::Disagreement { .. }));
    let modes = (diagnostics.separate_modes > 0).then(|| {
        let count = diagnostics.modes;
        format!("the posterior has {count} modes that matter, which the estimates weigh. The search cannot rule out more")
    });
    let choice = failed.filter(|_| requested == Method::Auto);
    let choice = choice.map(|attempt| format!("using {method}: {}", attempt.diagnosis.cause(written)));
    [choice, transport_note(diagnostics, written), modes].into_iter().flatten().collect()
}

fn transport_note(diagnostics: &Diagnostics, written: Written) -> Option<String> {
    let Diagnostics { transport_hubs: hubs, standardised_coordinates, reshaped_coordinates, .. } =
        diagnostics;
    let parameters = |count: usize| format!("{count} parameter{}", if count == 1 { "" } else { "s" });
    let names = Vec::from_iter(hubs.iter().map(|name| format!("`{name}`")));
    let found = match (names.split_last(), *standardised_coordinates, *reshaped_coordinates) {
        // A formula's coordinates are not the parameters that its user knows.
        _ if written == Written::Formula => return None,
        (Some((only, [])), count, _) => format!("{only} scales {}", parameters(count)),
        (Some((last, others)), count, _) => {
            format!("{} and {last} scale {}", others.join(", "), parameters(count))
        }
        (None, ..) if diagnostics.straightened_coordinates > 0 => {
            format!(
                "the mean or spread of {} varies with a few others",
                parameters(diagnostics.straightened_coordinates)
            )
        }
        (None, _, 0) => return None,
        (None, _, count) => format!("the posterior is skewed or long-tailed in {}", parameters(count)),
    };
    Some(format!("{found}; a change of variables removed that"))
}

/// Whether a failed attempt casts doubt on the replicas that its method made under fewer checks.
pub(crate) fn discredits(attempt: &Attempt, method: Method) -> bool {
    match attempt.diagnosis {
        Diagnosis::Disagreement { .. } => true,
        Diagnosis::FarFromGaussian => false,
        _ => attempt.method == method,
    }
}

pub(crate) fn have_met_boundary(attempts: &[Attempt]) -> bool {
    attempts.iter().any(|attempt| attempt.diagnosis == Diagnosis::BOUNDARY)
}

#[cfg(test)]
mod tests {
    use Method::{Auto, CoupledHmc, CoupledIndependent, Ububu, Uld};

    use super::*;
    use crate::Defect;

    fn easy() -> Diagnostics {
        Diagnostics { local_modes: 1, modes: 1, score_residual: Some(0.05), ..Diagnostics::default() }
    }

    #[test]
    fn refusals() {
        let tail = |index| Diagnostics {
            heaviest_tail: Some("x".into()),
            density_tail_index: Some(index),
            ..easy()
        };
        let unreached = Diagnostics { unreached_influence: 1e-5, ..easy() };
        for (diagnostics, precision, expected) in [
            (easy(), 0.01, None),
            (Diagnostics { is_rugged: true, ..easy() }, 0.01, Some(Diagnosis::Rugged { found: 1 })),
            (unreached.clone(), 0.01, None),
            (unreached, 0.0001, Some(Diagnosis::SeparateModes)),
            (Diagnostics { spreading: 0.2, ..easy() }, 0.01, None),
            (Diagnostics { spreading: 0.8, ..easy() }, 0.01, Some(Diagnosis::Spreading)),
            (tail(3.0), 0.01, None),
            (Diagnostics { tail_index: Some(1.0), ..tail(20.0) }, 0.01, None),
            (tail(1.0), 0.01, Some(Diagnosis::NoVariance { name: "x".into(), index: 1.0 })),
        ] {
            assert_eq!(refusal(&diagnostics, precision, &Options::default()), expected, "{diagnostics:?}");
        }
    }

    #[test]
    fn objections() {
        let far = Diagnostics { score_residual: Some(0.6), ..easy() };
        for (diagnostics, requested, dim, expected) in [
            (easy(), Auto, 10, None),
            (far.clone(), Auto, 10, Some(Diagnosis::FarFromGaussian)),
            (far.clone(), Ububu, 10, None),
            (far, Auto, 1000, None),
            (Diagnostics { modes: 2, ..easy() }, Ububu, 1, Some(Diagnosis::SeveralModes)),
            (Diagnostics { left_support: true, ..easy() }, Ububu, 1, Some(Diagnosis::BOUNDARY)),
            (Diagnostics { density_tail_index: Some(5.0), ..easy() }, Ububu, 1, Some(Diagnosis::HeavyTails)),
            (
                Diagnostics { defect: Some(Defect::Kink), ..easy() },
                Auto,
                1,
                Some(Diagnosis::Defect(Defect::Kink)),
            ),
        ] {
            let found = objection_to_ububu(&diagnostics, requested, dim, &Options::default());
            assert_eq!(found, expected, "{diagnostics:?}");
        }
    }

    #[test]
    fn chains_for_the_tails_must_pay() {
        let off =
            |total| Diagnostics { score_residual: Some(0.2), total_score_residual: Some(total), ..easy() };
        for (diagnostics, requested, is_log_concave, expected) in [
            (off(0.3), Auto, false, false),
            (off(0.5), Auto, false, true),
            (off(0.5), Auto, true, false),
            (off(0.5), Ububu, false, false),
            (off(5.0), Auto, false, false),
            (Diagnostics { tail_excess: 0.35, ..easy() }, Auto, false, true),
            (Diagnostics { tail_excess: 0.35, ..easy() }, Auto, true, false),
            (Diagnostics { tail_excess: 0.6, ..easy() }, Auto, false, true),
            (Diagnostics { density_tail_index: Some(5.0), ..easy() }, Auto, false, true),
        ] {
            assert_eq!(
                needs_chains(&diagnostics, requested, (10, is_log_concave), &Options::default()),
                expected,
                "{diagnostics:?}"
            );
        }
    }

    #[test]
    fn funnel_searches() {
        let calm = MeetingSigns {
            median_time: 3,
            burn_in: 8,
            kurtosis: 3.0,
            has_heavy_quantity: false,
            stuck_mass: 0.0,
        };
        let slow = MeetingSigns { burn_in: 50, ..calm };
        for (signs, expected) in [
            (calm, FunnelSearch::Needless),
            (MeetingSigns { median_time: 30, ..slow }, FunnelSearch::Needless),
            (slow, FunnelSearch::Patient),
            (MeetingSigns { has_heavy_quantity: true, ..slow }, FunnelSearch::Strict),
            (MeetingSigns { stuck_mass: 0.02, ..calm }, FunnelSearch::Strict),
        ] {
            assert_eq!(funnel_search(signs, &Options::default()), expected, "{signs:?}");
        }
    }

    #[test]
    fn one_more_coordinate_hardly_changes_a_rule() {
        let options = Options::default();
        for dim in 1..10_000 {
            assert!(least_rate(Auto, dim, &options) / least_rate(Auto, dim + 1, &options) < 1.01);
            assert!(leniency(dim + 1, &options) / leniency(dim, &options) < 1.01);
        }
    }

    #[test]
    fn choices_follow_the_cost() {
        let accepting = |rate| Diagnostics { independent_acceptance: Some(rate), ..easy() };
        let costing = |cost, rate| Diagnostics { metropolis_cost: Some(cost), ..accepting(rate) };
        for (diagnostics, expected) in [
            (easy(), [Ububu, CoupledHmc]),
            (costing(30.0, 0.01), [Ububu, CoupledHmc]),
            (costing(30.0, 0.3), [Ububu, CoupledIndependent]),
            (costing(3.0, 0.8), [CoupledIndependent; 2]),
            (costing(5.0, 0.01), [CoupledHmc; 2]),
            (Diagnostics { modes: 2, separate_modes: 1, ..accepting(0.01) }, [CoupledIndependent; 2]),
        ] {
            assert_eq!(choices(&diagnostics, &Options::default()), expected, "{diagnostics:?}");
        }
    }

    #[test]
    fn fallbacks() {
        let failed = |method, diagnosis| Attempt { method, diagnosis };
        let (slow, boundary) = (|| Diagnosis::SlowContraction, || Diagnosis::BOUNDARY);
        for (requested, attempts, expected) in [
            (Auto, vec![], Some(Ububu)),
            (Uld, vec![], Some(Uld)),
            (Auto, vec![failed(Ububu, slow())], Some(CoupledHmc)),
            (Ububu, vec![failed(Ububu, slow())], None),
            (Auto, vec![failed(Ububu, Diagnosis::SeparateModes)], None),
            (Auto, vec![failed(Ububu, slow()), failed(CoupledHmc, Diagnosis::Audit { errors: 20.0 })], None),
            (CoupledHmc, vec![failed(CoupledHmc, boundary())], Some(CoupledHmc)),
            (CoupledHmc, vec![failed(CoupledHmc, boundary()); 2], None),
            (Uld, vec![failed(Uld, Diagnosis::Disagreement { name: "x".into() })], Some(Uld)),
        ] {
            assert_eq!(next_method(requested, [Ububu, CoupledHmc], &attempts), expected, "{attempts:?}");
        }
    }
}
