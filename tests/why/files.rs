//! Files and folders as people have them.

use serde_json::json;
use support::{
    files::{lines, yaml},
    guard::json_lines,
    pki::write,
    process::{isolated, run},
    repository,
    story::*,
};

use crate::{BINARY, why};

fn output(args: &[&str]) -> (i32, String, String) {
    let output = isolated(BINARY).args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_support_bundle_is_read_for_its_objects_and_only_a_damaged_one_gets_a_warning() {
    let bundle = tempfile::tempdir().unwrap();
    let (folder, path) = (bundle.path(), bundle.path().to_str().unwrap());
    for (name, text) in [
        ("current.log", "2026-01-05T10:00:00Z starting: apiVersion v1\n  at line [3\n"),
        ("structured.log", "{\"level\":\"info\",\"kind\":\"Pod\",\"message\":\"hello\"}\nplain text\n"),
        ("previous.log", ""),
        ("empty.yaml", ""),
        ("pods-errors.json", "[\"forbidden\"]"),
        ("member_list.json", "{\"members\": []}"),
        ("describe.txt", "Name:         story\nNamespace:    default\n"),
        ("core.dump", "\0\u{1}\u{2}"),
    ] {
        write(folder, name, text);
    }
    assert!(output(&["why", "-f", path]).2.contains("no file in that folder holds Kubernetes objects"));

    write(folder, "story.yaml", yaml(&never().failed().app(exit(3)).0));
    write(
        folder,
        "service.yaml",
        yaml(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}})),
    );
    let (code, _, warnings) = output(&["why", "-f", path, "--exit-code"]);
    assert_eq!((code, &*warnings), (3, ""));
    assert_eq!(output(&["check", path]).0, 0);

    write(folder, "edited.jsonl", format!("{{\"kind\": NaN}}\n{}", never().0));
    assert!(output(&["why", "-f", path]).2.contains("edited.jsonl"));
    write(folder, "cut-off.json", r#"{"kind": "Pod", "metadata": {"#);
    let (code, _, warnings) = output(&["why", "-f", path, "--exit-code"]);
    assert!(code == 125 && warnings.contains("cut-off.json"), "{warnings}");
}

#[test]
fn the_text_of_kubectl_describe_is_named_with_the_command_that_saves_objects() {
    let (code, text) =
        why("Name:             story\r\nNamespace:        default\r\nPriority:         0\r\n", &[]);
    assert!(
        code == 1 && text.contains("`kubectl describe`") && text.contains("kubectl get pods,events -o yaml"),
        "{text}"
    );
}

#[test]
fn pods_whose_uids_end_alike_stay_apart() {
    let pod = |start: &str, code| {
        never()
            .failed()
            .app(exit(code))
            .set("/metadata/uid", format!("{start}-0000-0000-0000-000000000000"))
            .0
    };
    let records = why(&lines([pod("aaaaaaaa", 3), pod("bbbbbbbb", 4)]), &["-o", "json"]).1;
    for records in [&records, &why(&records, &["-o", "json"]).1] {
        let codes: Vec<_> =
            json_lines(records).iter().map(|record| record["spec"]["exitCode"].clone()).collect();
        assert_eq!(codes, [3, 4]);
    }
}

#[test]
fn a_status_counts_although_its_container_is_not_in_the_spec() {
    let failed = never().failed().app(exit(0)).container("injected", exit(7));
    for pod in [
        failed.clone().set("/spec/containers", never().0["spec"]["containers"].clone()),
        failed.set("/spec/containers", json!([])),
    ] {
        let (code, text) = why(&pod.0.to_string(), &["--exit-code"]);
        assert!(code == 7 && text.contains("container injected exited with code 7"), "{text}");
    }
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let (command, shown) =
        readme.split_once("```console\n$ pod-status-guard ").unwrap().1.split_once('\n').unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = words(&run(isolated(BINARY).current_dir(repository()).args(command.split(' '))));
    for part in shown.split_once("```").unwrap().0.split("\n...\n") {
        assert!(printed.contains(&words(part)), "{part}\n{printed}");
    }
}
