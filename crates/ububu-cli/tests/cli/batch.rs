//! Limits on memory, and the Slurm script with a stand-in for `scontrol`.
#![cfg(target_os = "linux")]

use crate::support::{Folder, root};

#[test]
fn a_design_too_large_for_ulimit_is_refused_beforehand() {
    let folder = Folder::new();
    let rows: String = (0..150_000).map(|row| format!("{},g{}\n", row % 7, row % 900)).collect();
    folder.write("wide.csv", format!("y,g\n{rows}"));
    for option in ["-v", "-d"] {
        let fit = format!("ulimit {option} 1000000; ububu fit wide.csv --formula 'y ~ g' --threads 1");
        folder.refuse(&fit, "a design of 150000 rows by 900 columns needs");
    }
}

#[test]
fn running_out_of_memory_is_a_refusal_with_the_figure() {
    // No estimate can foresee a stream that has no end.
    let stream = "ulimit -v 200000; yes | ububu stan model.so --data -";
    Folder::new().refuse(stream, "needs more memory than the 0.");
}

/// Runs the script as Slurm would, and warns it of its time limit after the shell commands in `wait`. Gives its
/// exit code and the number of times that the task has been requeued.
fn sitting(folder: &Folder, wait: &str) -> (Option<i32>, usize) {
    let script = format!(
        "export SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=2 SLURM_CPUS_PER_TASK=1 PATH=$PWD/bin:$PATH
         bash '{}' job.toml 2>> log & task=$!
         {wait}
         kill -s USR1 $task; wait $task",
        root().join("examples/slurm/array.sbatch").display()
    );
    let code = folder.shell(&script).output().unwrap().status.code();
    (code, folder.text("requeued").matches("requeue 7_2").count())
}

#[test]
fn the_slurm_script_requeues_only_a_task_that_advanced() {
    let folder = Folder::new();
    folder.write("bin/scontrol", "#!/bin/sh\necho \"$*\" >> requeued\n");
    folder.write("requeued", "");
    folder.run("chmod +x bin/scontrol; mkfifo stalled.csv", 0);
    let job = |table: &str| {
        let settings = "formula = 'default ~ age'\nfamily = 'bernoulli'\nreplicas = 100000000000\nseed = 1";
        folder.write("job.toml", format!("fit = '{table}'\n{settings}"));
    };
    // The pipe opens when the run begins to read its table, which never comes.
    let stalls = "exec 3> stalled.csv; sleep 0.2";
    let saves_twice = "for save in 1 2; do
        sum=$(cksum part-2.checkpoint)
        while kill -0 $task && [ \"$(cksum part-2.checkpoint)\" = \"$sum\" ]; do sleep 0.02; done
    done";

    job("stalled.csv");
    assert_eq!(sitting(&folder, stalls), (Some(1), 0));
    assert!(folder.text("log").contains("made no progress"));
    job("loans.csv");
    assert_eq!(sitting(&folder, saves_twice), (Some(130), 1));
    assert_eq!(sitting(&folder, saves_twice), (Some(130), 2));
    job("stalled.csv");
    assert_eq!(sitting(&folder, stalls), (Some(1), 2));
}
