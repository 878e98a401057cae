//! `ububu run`.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Folder, essence};

const MANY: &str = r#"
seed = 1
precision = 0.05
family = "bernoulli"
json = "{job}.json"

[[job]]
name = "loans"
fit = "../loans.csv"
formula = "default ~ age + region"
where = "age > 25"
prior_sd = 2
estimate = ["odds = exp(age)", "helps = age < 0"]

[[job]]
example = "log-gamma"
dim = 2
replicas = 1e2
"#;

#[test]
fn a_job_gives_what_its_command_line_gives() {
    let folder = Folder::new();
    folder.write("jobs/many.toml", MANY);
    let (tables, _) = folder.run("ububu run jobs/many.toml", 0);
    assert!(tables.contains("# job loans") && tables.contains("# job 2"), "{tables}");
    folder.run(
        "ububu fit loans.csv --formula 'default ~ age + region' --family bernoulli --where 'age > 25' --prior-sd 2 \
         --estimate 'odds = exp(age)' --estimate 'helps = age < 0' --seed 1 --precision 0.05 --json loans.json && \
         ububu example log-gamma --dim 2 --replicas 100 --seed 1 --json 2.json",
        0,
    );
    for name in ["loans.json", "2.json"] {
        assert_eq!(essence(folder.json(&format!("jobs/{name}"))), essence(folder.json(name)));
    }
}

#[test]
fn the_command_line_overrides_the_file_and_its_paths_are_its_own() {
    let folder = Folder::new();
    folder.write("jobs/many.toml", MANY);
    folder.run(
        "ububu run jobs/many.toml --seed 7 --replicas 64 --shard 1/2 --threads 1 --json '{job}-{shard}.json'",
        0,
    );
    for name in ["loans-1.json", "2-1.json"] {
        let options = &folder.json(name)["job"]["options"];
        assert!(options["seed"] == 7 && options["replicas"] == 64 && options["shard"] == "1/2", "{options}");
        assert!(options["precision"].is_null());
    }
}

#[test]
fn files_from_other_editors_read_the_same() {
    let folder = Folder::new();
    let text = "# é\nexample = \"gaussian\"\ndim = 2\nseed = 1_000\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (expected, _) = folder.run("ububu example gaussian --dim 2 --seed 1000 --csv -", 0);
    for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
        folder.write("job.toml", bytes);
        assert_eq!(folder.run("ububu run job.toml --csv -", 0).0, expected);
    }
}

#[test]
fn a_mistake_in_any_job_is_named_before_the_first_runs() {
    let folder = Folder::new();
    let first = "[[job]]\nexample = 'gaussian'\njson = 'first.json'\n[[job]]\n";
    for (second, cause) in [
        (
            "example = 'gaussian'\nprecison = 0.1",
            "job.toml, line 6: unknown key 'precison'; did you mean 'precision'?",
        ),
        ("example = 'gaussian'\nzzz = 1", "the keys are average,"),
        ("example = 'gaussian'\nshape = 2", "line 6: 'shape' does not go with example = \"gaussian\""),
        ("example = 'gausian'", "line 5: there is no example 'gausian'"),
        ("example = 'help'", "there is no example 'help'"),
        ("example = 'gaussian'\ndim = 'two'", "line 6: invalid value 'two'"),
        ("example = 'gaussian'\nmethod = 'coupled-hcm'", "a similar value exists: 'coupled-hmc'"),
        ("example = 'gaussian'\nseed = [1, 2]", "line 6: 'seed' takes one value"),
        ("example = 'gaussian'\nseed = 2020-01-01", "not this datetime"),
        ("example = 'gaussian'\nprecision = 7", "line 4: precision must be"),
        ("example = 'gaussian'\ntime = 'soon'", "soon"),
        ("example = 'gaussian'\nprecision = 0.1\nreplicas = 9", "line 4"),
        ("example = 'gaussian'\nshard = '0/2'", "seed"),
        (
            "example = 'gaussian'\njson = './first.json'",
            "for --json of job 2: it is taken by --json of job 1",
        ),
        ("example = 'gaussian'\ncsv = 'job.toml'", "it is an input"),
        ("example = 'gaussian'\ncsv = 'absent/a.csv'", "cannot write absent/a.csv"),
        ("example = 'gaussian'\nsave-plan = 'a'\nsave_plan = 'b'", "given twice"),
        ("example = 'gaussian'\n[options]\nseed = 1", "line 6: 'options' is a table"),
        ("fit = 'first.json'\nformula = 'y ~ x'", "it is an input"),
        ("fit = 'loans.csv'", "line 4: the following required arguments were not provided: --formula"),
        ("fit = 'loans.csv'\nexample = 'gaussian'", "exactly one of"),
        ("stan = 'model.stan'\ngenerated = 'yes'", "'generated' takes true or false"),
        ("seed = 1", "line 4: a job needs exactly one of"),
        ("formula = y ~ x", "line 5: not valid TOML"),
    ] {
        folder.write("job.toml", format!("{first}{second}"));
        folder.refuse("ububu run job.toml", cause);
        assert_eq!(folder.names(), ["job.toml", "loans.csv"]);
    }
    for (text, cause) in [
        ("kappa = 2\n[[job]]\nexample = 'logistic'".to_owned(), "line 1: no job here takes 'kappa'"),
        (format!("seed = {}", "[".repeat(100_000)), "not valid TOML"),
        ("[[job]]\n".repeat(10_001), "the most is 10000"),
        (String::new(), "exactly one of"),
    ] {
        folder.write("job.toml", text);
        folder.refuse("ububu run job.toml", cause);
    }
    folder.refuse("ububu run /dev/zero", "at most 4 MiB");
    folder.refuse("ububu run absent.toml", "cannot read absent.toml");
}

#[test]
fn one_failed_job_does_not_lose_the_others() {
    let folder = Folder::new();
    let unreliable = "[[job]]\nexample = 'log-gamma'\nshape = 0.02\nmethod = 'ububu'\n";
    let absent = "[[job]]\nfit = 'absent.csv'\nformula = 'y ~ x'\n";
    let unwritten = "[[job]]\nexample = 'gaussian'\njson = '/dev/full'\n";
    for (jobs, code) in [(&[unreliable][..], 3), (&[absent, unreliable], 2), (&[absent, unwritten], 1)] {
        let last = format!("[[job]]\nname = 'last'\nexample = 'gaussian'\njson = '{code}.json'");
        folder.write("job.toml", format!("seed = 1\n{}{last}", jobs.concat()));
        let (_, errors) = folder.run("ububu run job.toml", code);
        assert!(errors.ends_with("last: ok\n"), "{errors}");
        assert_eq!(folder.json(&format!("{code}.json"))["status"], "ok");
    }
}

#[test]
fn a_job_may_use_the_plan_of_an_earlier_one() {
    let folder = Folder::new();
    let jobs = "example = 'log-gamma'\njson = '{job}.json'\n\
                [[job]]\nseed = 1\nsave-plan = 'a.plan'\n[[job]]\nseed = 2\nuse-plan = 'a.plan'";
    folder.write("jobs/job.toml", jobs);
    folder.run("ububu run jobs/job.toml", 0);
    let (first, second) = (folder.json("jobs/1.json"), folder.json("jobs/2.json"));
    assert!(
        first["plan"]["sampler"] == second["plan"]["sampler"] && first["quantities"] != second["quantities"]
    );
}

#[test]
fn a_stan_job_looks_for_its_files_beside_the_job_file() {
    let folder = Folder::new();
    folder.write("jobs/job.toml", "stan = 'a.stan'\ndata = 'a.json'\ngenerated = true\nonly = ['mu', 'tau']");
    folder.refuse("ububu run jobs/job.toml", "jobs/a.json");
    folder.write("jobs/a.json", "{}");
    folder.refuse("ububu run jobs/job.toml", "jobs/a.stan");
    folder.refuse("ububu run jobs/job.toml --json jobs/a.json", "it is an input");
}

#[test]
fn no_damage_to_a_job_file_causes_a_panic() {
    let (folder, mut random) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    for _ in 0..150 {
        let mut bytes = Vec::from(MANY);
        for _ in 0..random.random_range(1..4) {
            let (place, letters) = (random.random_range(0..bytes.len()), b"[]{}\"'=.,#-\n\0\xff 9e");
            bytes[place] = letters[random.random_range(0..letters.len())];
        }
        folder.write("job.toml", bytes);
        // This option lets nothing run, and is checked last.
        folder.refuse("ububu run job.toml --html absent/page.html", "error: ");
    }
}
