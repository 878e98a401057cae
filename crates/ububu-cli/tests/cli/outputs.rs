//! The files that a command writes, and those that it refuses.

use crate::support::Folder;

const QUICK: &str = "ububu example gaussian --dim 2 --seed 1";
/// A job that would run for days, so that only a refusal before the run can end it.
const ENDLESS: &str = "ububu fit loans.csv --formula 'rate ~ age' --seed 1 --replicas 100000000000";

#[test]
fn an_output_that_cannot_be_written_or_would_destroy_a_file_is_refused_before_the_run() {
    let folder = Folder::new();
    folder.run("mkdir sub && ln -s loans.csv link && ln -s future dangling", 0);
    let (names, data) = (folder.names(), folder.bytes("loans.csv"));
    for option in ["--json", "--csv", "--html", "--checkpoint", "--save-plan"] {
        for (path, cause) in [
            ("absent/file", "cannot write absent/file"),
            ("sub", "cannot write sub"),
            ("sub/../loans.csv", "it is an input"),
            ("link", "it is an input"),
            ("'{shard}'", "--shard"),
        ] {
            folder.refuse(&format!("{ENDLESS} {option} {path}"), cause);
        }
    }
    for (options, cause) in [
        ("--json a --csv ./a", "taken by --json"),
        ("--html a --checkpoint a", "taken by --checkpoint"),
        ("--json future --csv dangling", "taken by --json"),
        ("--json - --html /dev/stdout", "cannot write standard output for --html"),
        ("--use-plan a --json a", "it is an input"),
        ("--checkpoint -", "needs a file"),
    ] {
        folder.refuse(&format!("{ENDLESS} {options}"), cause);
    }
    assert!(folder.names() == names && folder.bytes("loans.csv") == data);
}

#[test]
fn links_pipes_and_redirections_take_a_result() {
    let folder = Folder::new();
    let (expected, _) = folder.run(&format!("{QUICK} --csv -"), 0);
    assert!(expected.starts_with("name,mean,se,"));
    for script in [
        format!("ln -s out link && {QUICK} --csv link && test -L link"),
        format!("mkfifo pipe && {{ cat pipe > out & {QUICK} --csv pipe && wait; }}"),
        format!("{QUICK} --csv /dev/stdout --json /dev/null --html /dev/null > out"),
        format!("{QUICK} --csv /dev/stdout | cat > out"),
        format!("echo kept > log && {QUICK} --csv /dev/fd/3 3>> log && sed '1{{/kept/d;q;}}' log > out"),
    ] {
        folder.run(&format!("rm -f out && {script}"), 0);
        assert_eq!(folder.text("out"), expected, "{script}");
    }
}

#[test]
fn one_failing_output_does_not_lose_the_others() {
    let folder = Folder::new();
    let (table, errors) = folder.run(&format!("{QUICK} --json /dev/full --csv a.csv --html a.html"), 1);
    assert!(errors.contains("cannot write /dev/full") && table.contains("x[2]"));
    assert!(folder.text("a.csv").contains("x[2]") && folder.text("a.html").ends_with("</html>\n"));
    folder.run(&format!("{QUICK} --json a.json > /dev/full"), 1);
    assert_eq!(folder.json("a.json")["status"], "ok");
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint_and_result_whole() {
    let folder = Folder::new();
    let job = |replicas| format!("{QUICK} --checkpoint saved --json a.json --replicas {replicas}");
    folder.run(&job(100), 0);
    let before = (folder.names(), folder.bytes("saved"), folder.bytes("a.json"));
    // No file may now pass 512 bytes.
    for (command, file) in [(job(200), "saved"), (format!("{QUICK} --json a.json"), "a.json")] {
        let (_, errors) = folder.run(&format!("ulimit -f 1 && {command}"), 1);
        assert!(errors.contains(&format!("cannot write {file}")), "{errors}");
        assert!(before == (folder.names(), folder.bytes("saved"), folder.bytes("a.json")));
    }
    folder.run(&job(200), 0);
    assert!(folder.json("a.json")["replicas"].as_u64().unwrap() >= 200);
}

#[test]
fn a_damaged_foreign_or_newer_file_is_refused_and_left_alone() {
    let folder = Folder::new();
    folder.run(&format!("{QUICK} --checkpoint checkpoint --save-plan plan"), 0);
    for (name, other, option) in
        [("checkpoint", "plan", "--checkpoint"), ("plan", "checkpoint", "--use-plan")]
    {
        let whole = folder.bytes(name);
        let changed = |place: usize, byte: u8| [&whole[..place], &[byte], &whole[place + 1..]].concat();
        let middle = whole.len() / 2;
        for (bytes, cause) in [
            (whole[..middle].to_vec(), "cut short"),
            (whole[..5].to_vec(), "cut short"),
            (changed(middle, !whole[middle]), "damaged"),
            (changed(8, 3), "format 3"),
            // The length now claims exabytes.
            (changed(19, 0x7f), "cut short"),
            (folder.bytes("loans.csv"), "other kind of file"),
            (folder.bytes(other), other),
        ] {
            folder.write("bad", &bytes);
            folder.refuse(&format!("{QUICK} {option} bad"), cause);
            assert!(folder.bytes("bad") == bytes);
        }
        for job in ["gaussian --dim 3 --seed 1", "gaussian --dim 2 --kappa 5 --seed 1", "log-gamma --dim 2"] {
            folder.refuse(&format!("ububu example {job} {option} {name}"), "error: ");
        }
        assert!(folder.bytes(name) == whole);
    }
}

#[test]
fn shards_merge_in_any_order_and_a_wrong_set_does_not_pass() {
    let folder = Folder::new();
    let job = "ububu example log-gamma --dim 2 --precision 0.005";
    folder.run(
        &format!("for i in 0 1 2; do {job} --seed 1 --shard $i/3 --json 'part-{{shard}}.json' || exit; done"),
        0,
    );
    folder.run(&format!("{job} --seed 2 --shard 2/3 --json other.json"), 0);
    folder.run("ububu merge part-*.json --json all.json --csv all.csv", 0);
    assert_eq!(
        folder.run("ububu merge part-2.json part-0.json part-1.json --csv -", 0).0,
        folder.text("all.csv")
    );
    let all = folder.json("all.json");
    let x = crate::support::figures(&all, "x[1]");
    assert!((x("mean") - 0.922784335).abs() < 4.5 * x("se"));

    folder.refuse("ububu merge part-*.json part-0.json", "0/3");
    folder.refuse("ububu merge part-0.json part-1.json other.json", "seed");
    folder.refuse("ububu merge part-*.json --json part-0.json", "it is an input");
    folder.refuse("ububu merge part-0.json loans.csv", "loans.csv");
    folder.refuse(&format!("{job} --shard 0/3"), "seed");
    folder.run("ububu merge part-0.json part-2.json --json some.json", 3);
    assert_eq!(folder.json("some.json")["status"], "unreliable");
}

#[test]
fn a_time_budget_acts_alone() {
    let folder = Folder::new();
    folder.run(&format!("{QUICK} --time 300ms --json a.json"), 0);
    assert_eq!(folder.json("a.json")["job"]["options"]["time"], "300ms");
    folder.refuse(&format!("{QUICK} --time 1s --precision 0.1"), "time");
    folder.refuse(&format!("{QUICK} --checkpoint-every 1s"), "checkpoint");
}

#[test]
fn another_prior_is_another_job_even_where_the_data_dwarf_it() {
    let folder = Folder::new();
    folder
        .write("b.csv", "s,f,x,r\n2100000,7900000,-1,0\n5000000,5000000,0,0\n7900000,2100000,1,0\n0,3,0,1\n");
    let job = |prior| {
        format!(
            "ububu fit b.csv --formula 'cbind(s,f)~x+r' --family binomial --checkpoint saved --prior '{prior}'"
        )
    };
    folder.run(&job("r ~ normal(0, 5)"), 0);
    folder.run(&job("r~normal(0,5)"), 0);
    folder.refuse(&job("r ~ normal(0, 1)"), "do not match");
}

#[test]
#[cfg(target_os = "linux")]
fn a_path_need_not_be_unicode() {
    let folder = Folder::new();
    let job =
        r#"ububu fit "$name" --formula 'rate ~ age' --checkpoint "$name.saved" --json a.json --html a.html"#;
    folder.run(&format!(r#"name=$(printf 'donn\351es.csv') && cp loans.csv "$name" && {job}"#), 0);
    assert_eq!(folder.json("a.json")["job"]["model"]["fit"]["data"], "donn\u{fffd}es.csv");
}
