//! The notice that a run will be long.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A run that has more than this to go is worth a notice.
const LONG: Duration = Duration::from_secs(180);
/// The pace is measured for this long before it is believed.
const SETTLED: Duration = Duration::from_secs(3);
/// The notice is repeated only if the forecast grows by this factor.
const GROWTH: u32 = 3;

/// Forecasts a run's time from what its [`Observer`](ububu::Observer) hears.
#[derive(Default)]
pub struct LongRun(Mutex<State>);

#[derive(Default)]
struct State {
    quantity: Option<String>,
    /// The first report, and the work done by then.
    start: Option<(Instant, f64)>,
    told: Duration,
}

impl LongRun {
    /// Takes what [`Observer::limited_by`](ububu::Observer::limited_by) hears.
    pub fn limited_by(&self, quantity: &str) {
        self.0.lock().unwrap().quantity = Some(quantity.to_owned());
    }

    /// Takes what [`Observer::progress`](ububu::Observer::progress) hears `now`, and gives a notice if one is due. A
    /// run to a time or a number of replicas has the length that was asked for, and gets none.
    pub fn progress(&self, done: f64, expected: f64, now: Instant) -> Option<String> {
        let state = &mut *self.0.lock().unwrap();
        // A run that follows a failed one counts from zero again.
        state.start.take_if(|(_, done_at_start)| done < *done_at_start);
        let (start, done_at_start) = *state.start.get_or_insert((now, done));
        let elapsed = now - start;
        let left = elapsed.as_secs_f64() * (expected - done) / (done - done_at_start);
        let left = Duration::try_from_secs_f64(left).ok()?;
        let quantity = state.quantity.as_ref()?;
        if elapsed < SETTLED || left < LONG.max(state.told.saturating_mul(GROWTH)) {
            return None;
        }
        state.told = left;
        Some(format!(
            "this run may take another {}, mostly to reach the precision for `{}`. Ctrl-C stops it, and gives the \
             estimates so far. To shorten it, leave that quantity out, or set a coarser --precision or a --time (in \
             Python, precision= or time=)",
            roughly(left),
            quantity.replace(char::is_control, "\u{fffd}")
        ))
    }
}

fn roughly(time: Duration) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours")];
    let seconds = time.as_secs_f64();
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= 2.0 * unit).unwrap_or((60.0, "minutes"));
    format!("{:.0} {name}", seconds / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_run_to_a_precision_gets_a_notice_and_again_only_if_it_grows() {
        let (run, start) = (LongRun::default(), Instant::now());
        // One unit of work takes a second.
        let at = |done: u32, expected| {
            run.progress(done.into(), expected, start + Duration::from_secs(done.into()))
        };
        assert_eq!([at(0, 1e6), at(5, 1e6)], [None, None]);
        run.limited_by("ratio");
        assert_eq!(at(6, 100.0), None);
        assert!(at(10, 610.0).unwrap().contains("10 minutes, mostly to reach the precision for `ratio`"));
        assert_eq!(at(20, 1200.0), None);
        assert!(at(30, 11_000.0).unwrap().contains("3 hours"));
    }
}
