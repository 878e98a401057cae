//! The web page, in a real browser, and the CSV.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Folder, essence};

const HOSTILE: [&str; 10] = [
    "<script>",
    "</script><script>document.title='owned'</script>",
    "<img src=x onerror=document.title='owned'>",
    "</noscript></title><!--<script>",
    "=1+1",
    "@x",
    "-x",
    "+x",
    "a;=1+1",
    "a\"&amp;",
];

/// What the scripts below use to work a page as a reader would.
const HANDS: &str = r#"
    const all = (selector) => [...document.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((node) => node.textContent);
    const names = () => texts('#rows th');
    const click = (selector) => all(selector)[0].click();
    const type = (id, value, event) => Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event(event));
"#;

/// Opens a page in headless Chromium, and gives what `script` returns there. `CHROMIUM` can name the browser.
fn browse(folder: &Folder, page: &str, script: &str) -> Value {
    let named = std::env::var_os("CHROMIUM");
    let probe = format!(
        "<script>{HANDS} const answer = JSON.stringify((() => {{ {script} }})());\n\
         document.documentElement.textContent = 'ANSWER' + answer.replace(/[<>&]/g, (c) => '\\\\u00' + c.charCodeAt(0).toString(16));</script>"
    );
    folder.write("probed.html", folder.text(page) + &probe);
    let mut browser = Command::new(named.as_deref().unwrap_or("chromium".as_ref()));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
    ]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--window-size=500,900"]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    browser.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    // Chromium does not start as root with its sandbox.
    browser.args((folder.path("probed.html").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let output = browser.arg(folder.path("probed.html")).output().expect("Chromium starts");
    let shown = String::from_utf8(output.stdout).unwrap();
    let answer = shown.split_once(">ANSWER").and_then(|(_, rest)| rest.split('<').next());
    serde_json::from_str(answer.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr))))
        .unwrap()
}

/// A folder with the results of a regression on columns with hostile names, each with a slope of −1.
fn hostile_fit() -> Folder {
    let folder = Folder::new();
    let mut table = csv::Writer::from_path(folder.path("<b>.csv")).unwrap();
    table.write_record(HOSTILE.iter().chain(&["y"])).unwrap();
    for row in 0..60 {
        let cells: Vec<_> = (1..=11).map(|column| f64::from(row * column).sin()).collect();
        let response = 0.1 * cells[10] - cells[..10].iter().sum::<f64>();
        table.serialize((&cells[..10], response)).unwrap();
    }
    table.flush().unwrap();
    let options = "--estimate 'below = `=1+1` < -1' --prior 'sigma ~ exponential(2)' --seed 1 --json a.json --csv a.csv --html a.html";
    folder.run(&format!("ububu fit '<b>.csv' --formula 'y ~ `<script>` + .' {options}"), 0);
    folder
}

#[test]
fn names_stay_text_and_numbers_stay_numbers_in_the_csv() {
    let folder = hostile_fit();
    let mut reader = csv::Reader::from_path(folder.path("a.csv")).unwrap();
    let (header, result) = (reader.headers().unwrap().clone(), folder.json("a.json"));
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), HOSTILE.len() + 3);
    for (row, quantity) in rows.iter().zip(result["quantities"].as_array().unwrap()) {
        let name = quantity["name"].as_str().unwrap();
        let guard = if ["=1+1", "@x", "-x", "+x"].contains(&name) { "'" } else { "" };
        assert_eq!((&row[0], &row[header.len() - 1]), (&*format!("{guard}{name}"), "ok"));
        for (key, cell) in header.iter().zip(row).take(header.len() - 1).skip(1) {
            assert_eq!(
                serde_json::from_str::<Value>(cell).unwrap_or_default(),
                quantity[key],
                "{key} of {name}"
            );
        }
    }
    let text = folder.text("a.csv");
    assert!(text.contains("\n\"'=1+1\",-") && text.contains("\n\"a;=1+1\",-"), "{text}");
}

#[test]
#[ignore = "needs Chromium"]
fn names_stay_text_in_the_page_and_its_command_repeats_the_run_needs_chromium() {
    let folder = hostile_fit();
    let script = "return { names: names(), captions: texts('#gallery figcaption'), title: document.title,
        strays: all('img, h1 *, pre *').length, scripts: all('script').length, histograms: all('path.tails').length,
        first: all('section')[0].textContent, headers: texts('thead th'), command: texts('#command')[0],
        sections: all('section').map((section) => section.id),
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth };";
    let page = browse(&folder, "a.html", script);
    let names = json!([&["Intercept"][..], &HOSTILE, &["sigma", "below"]].concat());
    assert!(page["names"] == names && page["captions"] == names, "{page}");
    assert!(
        page["strays"] == 0 && page["scripts"] == 3 && page["title"] == "y ~ `<script>` + . · ububu",
        "{page}"
    );
    assert!(page["histograms"] == 12 && page["overflow"] == 0, "{page}");
    assert!(page["first"].as_str().unwrap().starts_with("The run finished"));
    assert_eq!(
        page["sections"],
        json!(["verdict", "estimates", "intervals", "posteriors", "levels", "model", "plan", "record"])
    );
    for header in ["95% posterior interval", "95% MC interval"] {
        assert!(page["headers"].as_array().unwrap().contains(&header.into()));
    }
    folder.run(&format!("{} --json again.json", page["command"].as_str().unwrap()), 0);
    assert_eq!(essence(folder.json("again.json")), essence(folder.json("a.json")));
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_of_90_000_quantities_can_be_searched_sorted_and_paged_needs_chromium() {
    let folder = Folder::new();
    folder.run("ububu example gaussian --dim 1 --seed 1 --method coupled-hmc --json a.json", 0);
    let mut result = folder.json("a.json");
    let mut quantity = result["quantities"][0].take();
    result["quantities"] = "ROWS".into();
    let rows = (1..=90_000u64).map(|index| {
        // The means are a shuffle of −45,000 to 44,999.
        (quantity["name"], quantity["mean"]) =
            (json!(format!("x[{index}]")), json!((index * 7 % 90_000) as f64 - 45e3));
        quantity.to_string()
    });
    let rows = format!("[{}]", rows.collect::<Vec<_>>().join(","));
    folder.write("a.json", result.to_string().replace("\"ROWS\"", &rows));
    folder.run("ububu report a.json --html a.html", 0);
    assert!(folder.bytes("a.html").len() < 12_000_000);
    let script = "const loaded = document.body.offsetHeight && performance.now();
        const seen = [names().length, all('*').length < 3000, texts('#meetings h2')[0]];
        click('#next'); seen.push(names()[0]);
        type('page', 99999, 'change'); seen.push(names().at(-1), all('#next')[0].disabled);
        click('[data-sort=mean]'); seen.push(names()[0]);
        click('[data-sort=mean]'); seen.push(names()[0]);
        click('[data-sort=mean]'); seen.push(names()[0]);
        click('[data-sort=name]'); seen.push(names()[9]);
        type('search', 'X[8999', 'input'); seen.push(names().length, texts('#count')[0], all('#gallery svg').length);
        type('search', 'absent', 'input'); seen.push(names().length);
        return { seen, loaded, worked: performance.now() - loaded };";
    let page = browse(&folder, "a.html", script);
    let [loaded, worked] = ["loaded", "worked"].map(|key| page[key].as_f64().unwrap());
    eprintln!(
        "shown after {loaded:.0} ms; four sorts, two searches and two turns of the page took {worked:.0} ms"
    );
    let expected = json!([
        50,
        true,
        "Meeting times",
        "x[51]",
        "x[90000]",
        true,
        "x[90000]",
        "x[12857]",
        "x[1]",
        "x[10]",
        11,
        "11 of 90,000",
        11,
        0
    ]);
    assert_eq!(page["seen"], expected);
}

#[test]
fn an_unreliable_result_says_so_first_and_shows_no_numbers() {
    let folder = Folder::new();
    folder.run("ububu example log-gamma --shape 0.02 --method ububu --seed 1 --html a.html --csv a.csv", 3);
    let page = folder.text("a.html");
    assert!(page.contains("Do not rely on this result") && !page.contains("<table"));
    assert_eq!(folder.text("a.csv").lines().count(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn the_plots_show_the_coefficients_the_effects_and_the_draws_needs_chromium() {
    let folder = Folder::new();
    let job = "ububu fit loans.csv --formula 'rate ~ age + (1 | branch)' --seed 1 --precision 0.05";
    folder.run(&format!("{job} --draws d.csv --json a.json && ububu report a.json --html a.html"), 0);
    let script = "const medians = texts('.whiskers title').map((text) => parseFloat(text.split(': ')[1]));
        const seen = [texts('.forest span'), medians.length, medians.every((it, i) => !(it < medians[i - 1])),
            all('.pairs svg').length, all('.pairs path')[0].getAttribute('d').split('M').length - 1];
        type('search', 'sigma', 'input');
        return [...seen, texts('.forest span'), all('#caterpillars svg').length];";
    let expected = json!([["age", "sigma", "sd(branch)", ""], 24, true, 15, 400, ["sigma", ""], 0]);
    assert_eq!(browse(&folder, "a.html", script), expected);
}
