//! A stored run belongs to one model, whichever rules made it.

use crate::support::Folder;

fn folder() -> Folder {
    let line = |row: usize| {
        let (plot, g) = (["1.1", "1.10", "007", "7"][row % 4], ["a", "B", "b"][row % 3]);
        let flag = if row % 5 < 2 { "TRUE" } else { "FALSE" };
        format!("\"{plot}\",{g},{flag},{},{}.{}\n", row % 7, 100 + row * row % 11, row % 10)
    };
    let folder = Folder::new();
    folder.write("t.csv", "plot,g,flag,x,y\n".to_owned() + &(0..48).map(line).collect::<String>());
    folder
}

fn command(formula: &str, options: &str) -> String {
    format!("ububu fit t.csv --formula '{formula}' --seed 1 --precision 0.1 {options}")
}

/// Whether a run's checkpoint holds a fingerprint.
fn has(folder: &Folder, name: &str, fingerprint: &str) -> bool {
    String::from_utf8_lossy(&folder.bytes(name)).contains(fingerprint)
}

// The fingerprints here are from the checkpoints that the release of format 1 wrote.

#[test]
fn an_unchanged_model_keeps_its_fingerprint() {
    for (formula, options, fingerprint) in [
        ("y ~ x * flag + I(plot)", "", "101cb42ed2c2d90b953a9b157f75445a"),
        ("y ~ x + g", "--labels exact --missing NULL", "733642950f64dc2636002557c4276151"),
    ] {
        let folder = folder();
        folder.run(&command(formula, &format!("--checkpoint saved {options}")), 0);
        assert!(has(&folder, "saved", fingerprint), "{formula}");
    }
}

#[test]
fn a_changed_model_refuses_the_old_files_and_says_how_to_go_on() {
    for (formula, options, fingerprint) in [
        ("y ~ 0 + factor(x)", "", "5e4afe2b9f2bdad49a1b2faa1471169f"),
        ("y ~ x:flag", "", "6c658a3b7442e2b3f44c5ede1b197ebb"),
        ("y ~ (1 + x):flag", "", "e0e4a830409f0dd22a169ed90af778fe"),
        ("y ~ factor(plot)", "", "1ec40361dc3484fbf9b4cc2e4390744f"),
        ("y ~ x + g", "--labels ignore-case", "733642950f64dc2636002557c4276151"),
        ("y ~ x + g", "--missing B", "733642950f64dc2636002557c4276151"),
    ] {
        let folder = folder();
        folder.run(&command(formula, "--legacy-rules --checkpoint old --save-plan plan"), 0);
        folder.run(&command(formula, &format!("--checkpoint new {options}")), 0);
        assert!(has(&folder, "old", fingerprint) && !has(&folder, "new", fingerprint), "{formula}");
        let before = folder.bytes("old");
        for stored in ["--checkpoint old", "--use-plan plan"] {
            folder.refuse(&command(formula, &format!("{stored} {options}")), "add --legacy-rules");
        }
        assert_eq!(folder.bytes("old"), before);
        folder.run(&command(formula, "--legacy-rules --checkpoint old"), 0);
        if !options.is_empty() {
            folder.refuse(&command(formula, "--checkpoint old"), "add --legacy-rules");
        }
    }
}
