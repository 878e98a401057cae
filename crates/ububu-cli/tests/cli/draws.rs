//! `--draws`, `--evidence` and `--only`, and the order of the table.

use std::f64::consts::TAU;

use serde_json::{Value, json};

use crate::support::{Folder, figures};

const RATES: &str =
    "ububu fit loans.csv --formula 'rate ~ log(income) + (1 | branch)' --seed 1 --precision 0.03";
const GAUSSIAN: &str = "ububu example gaussian --dim 2 --kappa 4 --seed 1";

/// The columns of a file in CmdStan's format, after the sampler's seven.
pub fn columns(text: &str) -> Vec<(String, Vec<f64>)> {
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(',').skip(7));
    let mut columns = Vec::from_iter(lines.next().unwrap().map(|name| (name.to_owned(), Vec::new())));
    for cells in lines {
        assert_eq!(cells.clone().count(), columns.len());
        columns.iter_mut().zip(cells).for_each(|((_, values), cell)| values.push(cell.parse().unwrap()));
    }
    columns
}

fn names(result: &Value) -> Vec<&str> {
    result["quantities"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn a_regressions_draws_agree_with_its_estimates_under_names_that_stan_can_read() {
    let folder = Folder::new();
    let options = "--estimate 'twice = 2 * sigma' --draws d.csv --json a.json --html a.html";
    let (table, _) = folder.run(&format!("{RATES} {options}"), 0);
    let (result, columns) = (folder.json("a.json"), columns(&folder.text("d.csv")));
    assert!(table.contains("4000 draws") && folder.text("a.html").contains("id=\"pairs\""), "{table}");
    assert!(result["draw_columns"]["sd_branch"] == "sd(branch)" && result["draw_columns"]["sigma"].is_null());
    assert_eq!(columns.len(), names(&result).len());
    for (column, values) in &columns {
        let quantity = figures(&result, result["draw_columns"][column].as_str().unwrap_or(column));
        let error = quantity("se").hypot(quantity("sd") / 2000f64.sqrt());
        let gap = values.iter().sum::<f64>() / 4000.0 - quantity("mean");
        assert!(values.len() == 4000 && gap.abs() < 4.5 * error, "{column}");
    }
}

#[test]
fn a_regressions_evidence_and_pointwise_values_match_their_formulas() {
    let (folder, x, y) = (Folder::new(), [1.0, 2.0, 4.0, 5.0, 7.0], [0.9, 3.1, 3.2, 7.5, 8.0]);
    folder.write(
        "a.csv",
        format!("x,y\n{}", String::from_iter((0..5).map(|row| format!("{},{}\n", x[row], y[row])))),
    );
    let job =
        "ububu fit a.csv --formula 'y ~ 0 + x' --prior 'x ~ normal(0, 2)' --prior 'sigma ~ exponential(0.5)'";
    folder.run(&format!("{job} --seed 1 --evidence --draws d.csv --pointwise --json a.json"), 0);
    let log_normal = |gap: f64, sd: f64| -0.5 * ((gap / sd).powi(2) + TAU.ln()) - sd.ln();

    let joint = |slope: f64, sigma: f64| {
        let likelihood: f64 = (0..5).map(|row| log_normal(y[row] - slope * x[row], sigma)).sum();
        0.5 * (likelihood + log_normal(slope, 2.0) - 0.5 * sigma).exp()
    };
    let grid = (-400..400).flat_map(|i| (1..1000).map(move |j| (0.02 * f64::from(i), 0.02 * f64::from(j))));
    let truth = grid.map(|(slope, sigma)| 0.02 * 0.02 * joint(slope, sigma)).sum::<f64>().ln();
    let [value, error] =
        ["log_evidence", "log_evidence_se"].map(|key| folder.json("a.json")[key].as_f64().unwrap());
    assert!((value - truth).abs() < 4.0 * error && error < 0.02, "{value} ± {error} for {truth}");

    let columns = columns(&folder.text("d.csv"));
    let column = |name: &str| &columns.iter().find(|column| column.0 == name).unwrap().1;
    let [slope, sigma, likelihood, drawn] = ["x", "sigma", "log_lik.4", "y_rep.4"].map(column);
    let gap = |draw: usize, y: f64| y - slope[draw] * x[3];
    assert!((0..4000).all(|draw| (likelihood[draw] - log_normal(gap(draw, y[3]), sigma[draw])).abs() < 1e-9));
    let variance = (0..4000).map(|draw| (gap(draw, drawn[draw]) / sigma[draw]).powi(2)).sum::<f64>() / 4000.0;
    assert!(columns.len() == 12 && (variance - 1.0).abs() < 4.0 * (2.0_f64 / 4000.0).sqrt(), "{variance}");
    folder.refuse(&format!("{job} --pointwise"), "needs a file of draws");
    folder.refuse(&format!("{GAUSSIAN} --draws d.csv --pointwise"), "is for regressions");
}

#[test]
fn chains_and_shards_get_files_of_their_own_and_threads_change_no_byte() {
    let folder = Folder::new();
    for shard in 0..2 {
        let options = "--draws 'd-{shard}-{chain}.csv' --draw-count 1001 --evidence --json 'p-{shard}.json'";
        folder.run(&format!("{GAUSSIAN} {options} --shard {shard}/2"), 0);
    }
    let last = folder.text("d-1-4.csv");
    assert!(last.contains("# id = 8\n") && last.contains("#     num_samples = 126\n"));
    assert!(matches!(&columns(&last)[..], [(first, values), _] if first == "x.1" && values.len() == 126));
    let (table, _) = folder.run("ububu merge p-*.json --json all.json", 0);
    let all = folder.json("all.json");
    let [value, error] = ["log_evidence", "log_evidence_se"].map(|key| all[key].as_f64().unwrap());
    assert!((value - (TAU / 2.0).ln()).abs() < 4.0 * error && table.contains("log evidence: 1.1"), "{table}");
    assert!(all["draws"]["count"] == 1008 && all["draws"]["chains"] == 8);

    folder.write("jobs/a.toml", "example = 'gaussian'\ndim = 2\nseed = 1\ndraws = 'd.csv'\ndraw_count = 99");
    folder.run(
        &format!("ububu run jobs/a.toml --threads 3 && {GAUSSIAN} --threads 1 --draws d.csv --draw-count 99"),
        0,
    );
    assert!(
        folder.text("d.csv") == folder.text("jobs/d.csv") && columns(&folder.text("d.csv"))[0].1.len() == 99
    );
}

#[test]
fn draws_that_cannot_be_had_or_written_cost_nothing_else() {
    let folder = Folder::new();
    folder.refuse(&format!("{GAUSSIAN} --draw-count 10"), "needs a file for them");
    folder.refuse(&format!("{GAUSSIAN} --draws d.csv --draw-count 0"), "but it is 0");
    folder.refuse(&format!("{GAUSSIAN} --draws -"), "needs a file");
    folder.refuse(&format!("{GAUSSIAN} --draws 'd-{{chain}}' --csv d-3"), "it is taken by --draws");
    folder.refuse(&format!("{RATES} --draws loans.csv"), "it is an input");
    if cfg!(target_os = "linux") {
        let (table, errors) = folder.run(&format!("{GAUSSIAN} --draws /dev/full"), 1);
        assert!(table.contains("x[2]") && errors.contains("cannot write /dev/full"), "{errors}");
    }
    folder.run("ububu example log-gamma --shape 0.02 --method ububu --seed 1 --draws d.csv", 3);
    assert_eq!(folder.names(), ["loans.csv"]);
}

#[test]
fn a_result_that_was_refused_its_evidence_keeps_its_estimates_and_exits_with_3() {
    let folder = Folder::new();
    folder.run(&format!("{GAUSSIAN} --evidence --json a.json"), 0);
    let mut result = folder.json("a.json");
    result["log_evidence"].take();
    folder.write("a.json", result.to_string());
    let (table, errors) = folder.run("ububu report a.json", 3);
    assert!(table.contains("x[2]") && errors.contains("no trustworthy evidence"), "{errors}");
}

#[test]
fn only_narrows_the_estimates_and_not_the_draws() {
    let folder = Folder::new();
    let options =
        "--only 'sd(branch), log(income)' --estimate 'twice = 2 * sigma' --draws d.csv --draw-count 8";
    folder.run(&format!("{RATES} {options} --json a.json && {RATES} --json all.json"), 0);
    let (result, all) = (folder.json("a.json"), folder.json("all.json"));
    assert_eq!(names(&result), ["log(income)", "sd(branch)", "twice"]);
    assert_eq!(columns(&folder.text("d.csv")).len(), names(&all).len() + 1);
    let (twice, sigma) = (figures(&result, "twice"), figures(&all, "sigma"));
    assert!((twice("mean") - 2.0 * sigma("mean")).abs() < 4.0 * twice("se").hypot(2.0 * sigma("se")));

    folder.run(&format!("{RATES} --only twice --estimate 'twice = 2 * sigma' --json a.json"), 0);
    assert_eq!(names(&folder.json("a.json")), ["twice"]);
    folder.run(&format!("{GAUSSIAN} --only 'x[2]' --json a.json"), 0);
    assert!((figures(&folder.json("a.json"), "x[2]")("sd") - 0.5).abs() < 0.02);
    folder.refuse(&format!("{RATES} --only income"), "no quantity `income`; the choices are `Intercept`");
    folder.refuse(&format!("{GAUSSIAN} --only 'x[3]'"), "the choices are `x[1]`, `x[2]`");
}

#[test]
fn the_table_leads_with_what_describes_the_model_and_summarises_many_effects() {
    let folder = Folder::new();
    let row = |index: u32| format!("{},g{},h{}\n", index % 60 + index * index % 11, index % 60, index % 7);
    folder.write("many.csv", format!("y,g,h\n{}", String::from_iter((0..300).map(row))));
    let job = "ububu fit many.csv --formula 'y ~ (1 | g) + (1 | h)' --seed 1 --precision 0.1";
    let (table, _) = folder.run(&format!("{job} --estimate 'twice = 2 * sigma' --json a.json"), 0);
    let place = |text: &str| table.find(text).unwrap_or_else(|| panic!("{text} in {table}"));
    assert!(
        place("\ntwice") < place("\nh[h0]") && place("\nh[h6]") < place("… g has 60 elements"),
        "{table}"
    );
    assert!(!table.contains("\ng[") && json!(names(&folder.json("a.json"))).to_string().contains("g[g30]"));
    assert!(folder.run(&format!("{job} --only g,sigma"), 0).0.contains("\ng[g30]"));
}
