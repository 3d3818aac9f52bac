//! Progress shows on a terminal, and nowhere else.

use std::process::Command;

use support::{
    control_plane::ControlPlane,
    pki::write,
    process::{isolated, run},
    story::{exit, never},
};

use crate::BINARY;

/// What a terminal is sent, and what a pipe gets on standard error.
fn on_a_terminal_and_off(kubeconfig: &str, args: &str) -> (String, String) {
    let with_cluster = |mut command: Command| {
        command.env("KUBECONFIG", kubeconfig).env("TERM", "xterm").env("BINARY", BINARY);
        command
    };
    let line = format!(r#"stty cols 100 rows 24; "$BINARY" {args}"#);
    let terminal =
        run(with_cluster(isolated("script")).args(["--quiet", "--return", "--command", &line, "/dev/null"]));
    let piped = with_cluster(isolated(BINARY)).args(args.split(' ')).output().unwrap();
    (terminal, String::from_utf8(piped.stderr).unwrap())
}

#[test]
fn check_shows_its_way_through_a_large_file() {
    let folder = tempfile::tempdir().unwrap();
    let pod = never().failed().app(exit(3)).annotate("padding", &"x".repeat(200_000));
    let file = write(folder.path(), "watch", format!("{}\n", pod.0).repeat(100));
    let (terminal, piped) = on_a_terminal_and_off("/nonexistent", &format!("check {file}"));
    assert!(terminal.contains(" MiB, ") && terminal.contains(" left"), "{terminal}");
    assert_eq!(piped, "");
}

#[test]
fn why_counts_the_objects_that_it_has_read() {
    let cluster = ControlPlane::shared_bare();
    cluster.admin.stage(&never().failed().app(exit(3)));
    let (terminal, piped) = on_a_terminal_and_off(&cluster.kubeconfig("admin", "default"), "why");
    assert!(terminal.contains(" objects read"), "{terminal}");
    assert_eq!(piped, "");
}
