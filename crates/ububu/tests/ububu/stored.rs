//! Plans and checkpoints as files.

use std::fs;

use tempfile::TempDir;
use ububu::{Error, Estimator, Method, Plan};

use crate::log_gamma;

#[test]
fn a_saved_plan_repeats_the_run_without_its_tuning() {
    let (target, other, folder) = (log_gamma(2, 8.0), log_gamma(2, 9.0), TempDir::new().unwrap());
    let path = folder.path().join("plan");
    for method in [Method::Auto, Method::CoupledHmc, Method::Uld] {
        let estimator = Estimator::new(&target).method(method).precision(0.03).seed(1);
        let tuned = estimator.clone().save_plan(&path).run().unwrap();
        let plan = Plan::open(&path).unwrap();
        let planned = estimator.run_plan(&plan).unwrap();
        assert_eq!(planned.quantities, tuned.quantities);
        assert!(planned.gradient_evaluations < tuned.gradient_evaluations);
        assert!(Estimator::new(&other).run_plan(&plan).unwrap_err().to_string().contains("do not match"));
        assert!(estimator.method(Method::CoupledMala).run_plan(&plan).is_err());
    }
}

#[test]
fn a_damaged_or_foreign_file_is_refused_and_kept() {
    let (target, folder) = (log_gamma(1, 8.0), TempDir::new().unwrap());
    let [checkpoint, plan, path] = ["checkpoint", "plan", "bad"].map(|name| folder.path().join(name));
    let estimator = Estimator::new(&target).seed(1).threads(1);
    estimator.clone().checkpoint(&checkpoint).save_plan(&plan).run().unwrap();
    let [checkpoint, plan] = [checkpoint, plan].map(|path| fs::read(path).unwrap());
    for (whole, other_kind, user) in [
        (&checkpoint, &plan, estimator.clone().checkpoint(&path)),
        (&plan, &checkpoint, estimator.clone().save_plan(&path)),
    ] {
        let refusal = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            let Err(Error::Input(message)) = user.run() else {
                panic!("{} bytes were accepted", bytes.len())
            };
            assert!(Plan::open(&path).is_err() || bytes == plan);
            assert_eq!(fs::read(&path).unwrap(), bytes);
            message
        };
        let changed = |place: usize, mask: u8| {
            let mut bytes = whole.clone();
            bytes[place] ^= mask;
            bytes
        };
        for place in (0..64).chain((64..whole.len()).step_by(37)) {
            let message = refusal(&whole[..place]);
            assert!(message.contains(if place == 0 { "empty" } else { "cut short" }), "{message}");
            refusal(&changed(place, 1 << (place % 8)));
        }
        assert!(refusal(&changed(8, 3)).contains("format 2"));
        assert!(refusal(&changed(100, 1)).contains("checksum"));
        assert!(refusal(&[whole, &[0][..]].concat()).contains("damaged"));
        assert!(refusal(b"y,x\n1,2\n").contains("other kind of file"));
        assert!(refusal(other_kind).contains("it is a "));
    }
    let nowhere = folder.path().join("no/such/folder");
    assert!(estimator.checkpoint(&nowhere).run().unwrap_err().to_string().contains("cannot write"));
}
