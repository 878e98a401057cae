//! The football example, whose table is long.

use crate::support::{figures, ububu};

/// Three teams over 200 weeks. Rovers score three goals in every match, and the others one.
fn results() -> String {
    let teams = ["Rovers", "United", "Town"];
    let line = |month: usize| {
        let (home, away) = (month % 3, (month + 1) % 3);
        let goals = |team: usize| if team == 0 { 3 } else { 1 };
        let date = format!("01/{:02}/{}", month % 12 + 1, 2001 + month / 12);
        format!("{date},{},{},{},{}\n", teams[home], teams[away], goals(home), goals(away))
    };
    "Date,HomeTeam,AwayTeam,FTHG,FTAG\n".to_owned() + &(0..47).map(line).collect::<String>()
}

#[test]
fn the_terminal_gets_a_summary_and_the_file_everything() {
    let folder = tempfile::tempdir().unwrap();
    let [data, json] = ["results.csv", "out.json"].map(|name| folder.path().join(name));
    std::fs::write(&data, results()).unwrap();
    let command = |output| {
        let mut command = ububu(&["example", "football", "--precision", "0.05", "--seed", "1", "--data"]);
        command.arg(&data).arg("--json").arg(output).assert()
    };
    command(&data).code(2);
    let table = String::from_utf8(command(&json).success().get_output().stdout.clone()).unwrap();
    assert!(table.lines().count() < 40 && table.contains("… 1176 more quantities"), "{table}");

    let result: serde_json::Value = serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
    assert_eq!(result["quantities"].as_array().unwrap().len(), 1206);
    assert_eq!(result["method"], "ububu");
    let [rovers, town] = ["attack[Rovers,100]", "attack[Town,100]"].map(|name| figures(&result, name));
    assert!(rovers("q_low") > town("median"));
}
