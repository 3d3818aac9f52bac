//! `cargo install`, from the packaged crate and from a git URL. Both builds are unoptimized, to save time.

use std::{path::Path, process::Command};

use support::{
    guard::Guard,
    pki::write,
    process::{isolated, run},
    repository,
    review::review,
    story::{exit, never},
};

fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([subcommand, "--locked", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("package"));
    cargo.current_dir(repository()).env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo
}

fn assert_installs_and_runs(source: &[&str]) {
    let home = tempfile::tempdir().unwrap();
    run(cargo("install").current_dir(&home).args(source).args(["--debug", "--root", "."]));
    let installed = |subcommand| {
        let mut command = isolated(home.path().join("bin/pod-status-guard"));
        command.current_dir(&home).arg(subcommand);
        command
    };
    let failed = never().failed().app(exit(3));

    let guard =
        Guard::with_files(installed("serve").args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]));
    assert_eq!(
        guard.ask("mutate", review(&failed, &never().app(exit(3)))).rules("repaired"),
        ["phase-reverted"]
    );

    let answer = run(installed("why").args(["-f", &write(home.path(), "pod.json", failed.0.to_string())]));
    assert!(answer.lines().next().unwrap().contains("code 3"), "{answer}");
}

#[test]
fn the_packaged_crate_builds_and_installs() {
    run(cargo("package").arg("--allow-dirty"));
    let name = concat!("pod-status-guard-", env!("CARGO_PKG_VERSION"));
    let archive = format!("{}/package/package/{name}.crate", env!("CARGO_TARGET_TMPDIR"));
    let elsewhere = tempfile::tempdir().unwrap();
    run(Command::new("tar").current_dir(&elsewhere).args(["-xzf", &archive]));
    assert_installs_and_runs(&["--path", &format!("{}/{name}", elsewhere.path().display())]);
}

#[test]
fn the_last_commit_installs_from_a_git_url() {
    assert_installs_and_runs(&["--git", &format!("file://{}", repository().display())]);
}
