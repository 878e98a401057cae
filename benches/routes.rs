//! Every regression family and every method, through the library, the binary and Python.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use serde_json::{Value, json};
use ububu::{Estimator, Method, ModelError, Status};
use ububu_models::Family::{Bernoulli, Binomial, Categorical, Gaussian, NegativeBinomial, Poisson};
use ububu_models::{Regression, Table};
use ububu_tests::generated::{Groups, Recipe};

/// The rows of the small and the large input, for the families and then for the methods.
const FAMILY_ROWS: [usize; 2] = [500, 50_000];
const METHOD_ROWS: [usize; 2] = [500, 5000];
/// The slowest methods would take minutes at the default.
const METHOD_PRECISION: f64 = 0.03;

/// Times one job by each route, on data drawn afresh.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose model or method contains one of these.
    filters: Vec<String>,
    /// The `ububu` program.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/ububu"))]
    binary: PathBuf,
    /// An interpreter. Its column is skipped unless it can import ububu.
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// The seed of the data and of the runs. By default one is drawn.
    #[arg(long)]
    seed: Option<u64>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Case {
    model: &'static str,
    recipe: Recipe,
    method: Method,
    precision: f64,
}

/// A route's seconds, and the gradients that show that it ran the same job.
type Timing = (f64, u64);

fn cases() -> Vec<Case> {
    let plain = |family| Recipe::new(family, 0, 10);
    let models = [
        ("gaussian", plain(Gaussian)),
        ("bernoulli", plain(Bernoulli)),
        ("probit", plain(Bernoulli).probit()),
        ("binomial", plain(Binomial)),
        ("poisson", plain(Poisson)),
        ("negative-binomial", plain(NegativeBinomial)),
        ("categorical", plain(Categorical)),
        ("grouped-gaussian", plain(Gaussian).grouped(Groups::Intercepts(30))),
        ("grouped-logistic", plain(Bernoulli).grouped(Groups::Slopes(30))),
    ];
    let families = models.into_iter().flat_map(|(model, recipe)| {
        FAMILY_ROWS.map(|rows| Case {
            model,
            recipe: Recipe { rows, ..recipe },
            method: Method::Auto,
            precision: 0.01,
        })
    });
    let methods = Method::ALL.iter().filter(|&&method| method != Method::Auto).flat_map(|&method| {
        let recipes = METHOD_ROWS.map(|rows| Recipe::new(Bernoulli, rows, 3));
        recipes.map(|recipe| Case { model: "bernoulli", recipe, method, precision: METHOD_PRECISION })
    });
    families.chain(methods).collect()
}

fn main() -> Result<(), ModelError> {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let has_python = output(Command::new(&options.python).args(["-c", "import ububu"]))
        .inspect_err(|_| println!("Python is skipped: {} cannot import ububu.", options.python.display()))
        .is_ok();
    println!("{} cores, --seed {seed}.\n", rayon::current_num_threads());
    println!("| model | rows | method | precision | gradients | library, ms | binary, ms | Python, ms |");
    println!("|{}", "---|".repeat(8));
    let (folder, mut failures) = (tempfile::tempdir()?, 0);
    for case in cases() {
        let Case { model, recipe, method, precision } = case;
        if ububu_benches::is_chosen(&format!("{model} {method}"), &options.filters) {
            let python = has_python.then_some(&*options.python);
            let cells =
                case.time(seed, folder.path(), &options.binary, python).inspect_err(|_| failures += 1);
            let cells = cells.unwrap_or_else(|cause| cause.to_string());
            println!("| {model} | {} | {method} | {precision} | {cells} |", recipe.rows);
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} rows failed").into()) }
}

impl Case {
    fn time(
        &self,
        seed: u64,
        folder: &Path,
        binary: &Path,
        python: Option<&Path>,
    ) -> Result<String, ModelError> {
        let (table, specification) = self.recipe.data(seed);
        let path = folder.join("table.csv");
        write_csv(&table, &path)?;
        let link = Regression::new(&table, &specification)?.link();
        let keywords = json!({
            "formula": specification.formula, "family": specification.family, "link": link,
            "method": self.method, "precision": self.precision, "seed": seed,
        });

        let library = best(|| {
            let model = Regression::new(&table, &specification)?;
            let result =
                Estimator::new(&model).method(self.method).precision(self.precision).seed(seed).run()?;
            let is_ok = result.status == Status::Ok;
            if is_ok { Ok(result.gradient_evaluations) } else { Err(result.messages.join("; ").into()) }
        })?;
        let mut command = Command::new(binary);
        command.arg("fit").arg(&path).args(["--json", "-"]);
        for (name, value) in keywords.as_object().expect("it is an object") {
            command.arg(format!("--{name}")).arg(value.as_str().map_or(value.to_string(), String::from));
        }
        let process = best(|| {
            let result: Value = serde_json::from_slice(&output(&mut command)?)?;
            Ok(result["gradient_evaluations"].as_u64().ok_or("the result has no gradient_evaluations")?)
        })?;
        let in_python = |python| -> Result<Timing, ModelError> {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/route.py");
            Ok(serde_json::from_slice(&output(
                Command::new(python).arg(script).arg(&path).arg(keywords.to_string()),
            )?)?)
        };

        let mut cells = vec![library.1.to_string()];
        for timing in [Some(library), Some(process), python.map(in_python).transpose()?] {
            cells.push(match timing {
                Some((seconds, gradients)) if gradients == library.1 => format!("{:.1}", 1e3 * seconds),
                Some((_, gradients)) => {
                    return Err(format!("routes took {} and {gradients} gradients", library.1).into());
                }
                None => "skipped".into(),
            });
        }
        Ok(cells.join(" | "))
    }
}

/// The fastest of as many runs as start within a tenth of a second.
fn best(mut run: impl FnMut() -> Result<u64, ModelError>) -> Result<Timing, ModelError> {
    let (clock, mut seconds) = (Instant::now(), f64::INFINITY);
    loop {
        let start = Instant::now();
        let gradients = run()?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
        if clock.elapsed().as_secs_f64() > 0.1 {
            return Ok((seconds, gradients));
        }
    }
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> Result<Vec<u8>, ModelError> {
    let output = command.output().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).replace('\n', " ").into())
    }
}

/// Writes a table of numbers, with every digit.
fn write_csv(table: &Table, path: &Path) -> std::io::Result<()> {
    let columns = Vec::from_iter(table.names().iter().filter_map(|name| table.column(name)?.as_numbers()));
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{}", table.names().join(","))?;
    for row in 0..table.rows() {
        writeln!(file, "{}", Vec::from_iter(columns.iter().map(|column| column[row].to_string())).join(","))?;
    }
    file.flush()
}
