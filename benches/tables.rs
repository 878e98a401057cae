//! The speed and the peak memory of loading a million rows by 50 columns into a regression.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::time::Instant;

use ububu::base::Stream;
use ububu_benches::timing::peak_memory;
use ububu_models::{Family, Regression, Specification, Table};

const ROWS: usize = 1_000_000;
const COLUMNS: usize = 50;

fn main() -> Result<(), Box<dyn Error>> {
    let file = tempfile::NamedTempFile::new()?;
    let (mut text, mut stream) = (BufWriter::new(&file), Stream::from_seed(1));
    writeln!(text, "y{}", (1..COLUMNS).map(|column| format!(",x{column}")).collect::<String>())?;
    // Formatting fifty million numbers would take longer than the benchmark.
    let cells: Vec<String> = (0..1 << 16).map(|_| format!(",{:.6}", stream.normal())).collect();
    for _ in 0..ROWS {
        text.write_all(if stream.uniform() < 0.5 { b"0" } else { b"1" })?;
        for _ in 1..COLUMNS {
            text.write_all(cells[(stream.uniform() * cells.len() as f64) as usize].as_bytes())?;
        }
        writeln!(text)?;
    }
    text.flush()?;
    let megabytes = file.as_file().metadata()?.len() as f64 / 1e6;
    let matrix = (ROWS * COLUMNS * size_of::<f64>()) as f64;

    println!(
        "\n{ROWS} rows by {COLUMNS} columns: {megabytes:.0} MB of text, {:.0} MB as a matrix",
        matrix / 1e6
    );
    println!("\n| up to | seconds | MB/s | peak memory, in matrices |\n|---|---|---|---|");
    let clock = Instant::now();
    let report = |stage: &str| {
        let seconds = clock.elapsed().as_secs_f64();
        let peak = peak_memory().map_or("unknown".into(), |bytes| format!("{:.2}", bytes / matrix));
        println!("| {stage} | {seconds:.2} | {:.0} | {peak} |", megabytes / seconds);
    };
    let table = Table::open(&file, None)?;
    report("the table");
    let model = Regression::new(&table, &Specification::new("y ~ .", Family::Bernoulli))?;
    report("the model");
    assert_eq!(model.rows(), ROWS);
    Ok(())
}
