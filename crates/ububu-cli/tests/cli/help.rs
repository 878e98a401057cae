//! `--help`, and shell completions.

use crate::support::Folder;

/// The indented lines under a heading.
fn under<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    help.lines()
        .skip_while(move |line| !line.starts_with(heading))
        .skip(1)
        .map_while(|line| line.strip_prefix("  "))
}

/// A command, and all those below it.
fn commands(folder: &Folder, command: String) -> Vec<(String, String)> {
    let (help, _) = folder.run(&format!("{command} --help"), 0);
    let names =
        under(&help, "Commands:").chain(under(&help, "Targets:")).filter_map(|line| line.split(' ').next());
    let below = names.filter(|name| !["help", ""].contains(name)).map(|name| format!("{command} {name}"));
    let mut all: Vec<_> = below.flat_map(|command| commands(folder, command)).collect();
    all.push((command, help));
    all
}

#[test]
fn every_command_has_an_example_that_works() {
    let folder = Folder::new();
    folder.run(
        "ububu example gaussian --seed 1 --shard 0/1 --json part-0.json && cp part-0.json result.json",
        0,
    );
    let commands = commands(&folder, "ububu".into());
    assert!(commands.len() >= 15);
    for (command, help) in commands {
        if let Some((_, file)) = help.split_once("each job's own:") {
            folder.write("job.toml", file);
        }
        let examples: Vec<_> = under(&help, "Example").collect();
        assert!(examples.iter().any(|example| example.starts_with(&command)), "{help}");
        for example in examples {
            // These have no files here, so they get only as far as looking for them.
            if command.ends_with("stan") || command.ends_with("football") {
                folder.refuse(example, "No such file");
            } else {
                folder.run(example, 0);
            }
        }
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(folder.run(&format!("ububu completions {shell}"), 0).0.contains("checkpoint-every"));
    }
    folder.write(
        "try.bash",
        r#"source <(ububu completions bash)
        offer() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ububu ububu "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
        offer ububu me; offer ububu run --sh; offer ububu fit --family be"#,
    );
    assert_eq!(folder.run("bash try.bash", 0).0, "merge\n--shard\nbeta bernoulli\n");
}
