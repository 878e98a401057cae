//! Stopping a run, and resuming it.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Folder, essence};

const GENTLE: [&str; 3] = ["TERM", "INT", "USR1"];
const ENDLESS: &str = "example log-gamma --dim 2 --replicas 100000000000 --seed 1";

/// The binary, running. It does not outlive a test that fails.
struct Running<'a>(Child, &'a Folder);

impl<'a> Running<'a> {
    fn start(folder: &'a Folder, arguments: &str) -> Self {
        let mut shell = folder.shell(&format!("exec ububu {arguments} 2> errors"));
        Self(shell.stdout(Stdio::null()).spawn().unwrap(), folder)
    }

    /// Waits until a condition holds or the process has ended. Only a hang can reach the deadline.
    fn wait_until(&mut self, condition: impl Fn() -> bool) {
        let clock = Instant::now();
        while !condition() && self.0.try_wait().unwrap().is_none() {
            assert!(clock.elapsed() < Duration::from_secs(300), "the run hangs");
            sleep(Duration::from_millis(1));
        }
    }

    fn send(&mut self, signal: &str) {
        if self.0.try_wait().unwrap().is_none() {
            self.1.run(&format!("kill -s {signal} {}", self.0.id()), 0);
        }
    }

    /// The exit code, or `None` if a signal ended the process.
    fn end(mut self) -> Option<i32> {
        self.wait_until(|| false);
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        _ = self.0.kill();
    }
}

#[test]
fn a_run_killed_at_100_random_moments_ends_with_the_same_bits() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut advances = 0;
    for (job, kills) in [
        ("example log-gamma --dim 10 --precision 0.002", 40),
        ("example double-well --dim 30 --method coupled-hmc --precision 0.004", 30),
        ("fit loans.csv --formula 'default ~ age + (1 | branch)' --family bernoulli --replicas 4000", 30),
    ] {
        let (folder, job) = (Folder::new(), format!("{job} --seed 1 --json result.json"));
        let clock = Instant::now();
        folder.run(&format!("ububu {job} --threads 1"), 0);
        let (duration, undisturbed) = (clock.elapsed(), essence(folder.json("result.json")));
        let job = format!("{job} --checkpoint saved --checkpoint-every 5ms");
        let saved = || fs::read(folder.path("saved")).ok();

        let (mut landed, mut replicas) = (0, 0);
        while landed < kills {
            _ = fs::remove_file(folder.path("result.json"));
            let before = saved();
            let mut run = Running::start(&folder, &format!("{job} --threads {}", random.random_range(1..=4)));
            // Some signals fall in start-up or tuning. The rest wait for progress, however slow the machine.
            let is_under_way = random.random_bool(0.75);
            if is_under_way {
                run.wait_until(|| saved() != before);
            }
            sleep(duration.mul_f64(random.random_range(0.0..0.04)));
            run.send(["TERM", "INT", "USR1", "KILL"][landed % 4]);
            let code = run.end();
            if code == Some(0) {
                assert_eq!(essence(folder.json("result.json")), undisturbed, "{job}");
                fs::remove_file(folder.path("saved")).unwrap();
                replicas = 0;
                continue;
            }
            assert!(matches!(code, None | Some(130)), "{code:?}: {}", folder.text("errors"));
            landed += 1;
            if is_under_way && code.is_some() {
                let result = folder.json("result.json");
                assert_eq!(result["status"], "interrupted");
                // A run that began afresh each time would often have fewer replicas than the one before.
                let now = result["replicas"].as_u64().unwrap();
                assert!(now >= replicas, "{job}: {now} replicas after {replicas}");
                advances += usize::from(replicas > 0 && now > replicas);
                replicas = now;
            }
        }
        folder.run(&format!("ububu {job} --threads 3"), 0);
        assert_eq!(essence(folder.json("result.json")), undisturbed, "{job}");
    }
    assert!(advances >= 5, "only {advances} runs were seen to build on a checkpoint");
}

#[test]
fn each_signal_saves_the_checkpoint_and_writes_every_output_even_if_it_comes_twice() {
    for signal in GENTLE {
        let folder = Folder::new();
        let options = "--checkpoint saved --checkpoint-every 1h --json a.json --html a.html";
        let mut run = Running::start(&folder, &format!("{ENDLESS} {options}"));
        run.wait_until(|| folder.path("saved").exists());
        let after_tuning = folder.bytes("saved");
        // While the process is stopped, both signals queue up, so they arrive together on any machine.
        let echo = if signal == "TERM" { "INT" } else { "TERM" };
        for signal in ["STOP", signal, echo, "CONT"] {
            run.send(signal);
        }
        assert_eq!(run.end(), Some(130));
        assert!(folder.bytes("saved") != after_tuning);
        assert_eq!(folder.json("a.json")["status"], "interrupted");
        assert!(folder.text("a.html").contains("stopped before it finished"));
        folder.run("ububu report a.json", 3);
    }
}

#[test]
fn a_signal_ends_a_process_that_is_stuck_before_or_after_its_run() {
    let folder = Folder::new();
    folder.run("mkfifo pipe", 0);
    for signal in GENTLE {
        let mut run = Running::start(&folder, "fit pipe --formula 'y ~ x'");
        // This opens once the binary is reading, and then never gives it a byte.
        let _writer = File::create(folder.path("pipe")).unwrap();
        run.send(signal);
        assert_eq!(run.end(), Some(130));
    }
    // Nobody reads the pipe, so the first signal leaves the process waiting to write its result.
    let mut run = Running::start(&folder, &format!("{ENDLESS} --checkpoint saved --json a.json --csv pipe"));
    run.wait_until(|| folder.path("saved").exists());
    run.send("INT");
    run.wait_until(|| folder.path("a.json").exists());
    sleep(Duration::from_millis(300));
    assert!(run.0.try_wait().unwrap().is_none());
    run.send("INT");
    assert_eq!(run.end(), Some(130));
}

#[test]
fn a_signal_keeps_the_finished_jobs_and_starts_no_more() {
    let folder = Folder::new();
    let jobs = "example = 'gaussian'\njson = '{job}.json'\n\
                [[job]]\n[[job]]\nreplicas = 1e11\ncheckpoint = 'saved'\n[[job]]";
    folder.write("job.toml", jobs);
    let mut run = Running::start(&folder, "run job.toml");
    run.wait_until(|| folder.path("saved").exists());
    run.send("TERM");
    assert_eq!(run.end(), Some(130));
    assert!(folder.text("errors").ends_with("1: ok\n  2: interrupted\n  3: not started\n"));
    assert!(folder.json("1.json")["status"] == "ok" && !folder.path("3.json").exists());
}
