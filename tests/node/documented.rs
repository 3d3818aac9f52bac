//! The commands of `install.md` and `operations.md`, as an operator types them.

use std::path::Path;

use serde_json::json;
use support::{
    eventually,
    manifests::NAME,
    process::{isolated, run, tool},
    repository,
};

use crate::lab::{Lab, run_in};

/// The first block of commands after a heading.
fn block(file: &str, heading: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(file)).unwrap();
    let after = text.split_once(&format!("## {heading}\n")).unwrap().1;
    after.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}

#[track_caller]
fn type_in(lab: &Lab, release: &str, commands: &str) -> String {
    let programs =
        [tool("kubernetes-helm", "helm"), tool("kubernetes-client", "kubectl"), support::binary!().into()];
    let folders =
        programs.iter().map(|program| program.parent().unwrap()).chain(["/usr/bin", "/bin"].map(Path::new));
    let rename = |commands: String, verb| {
        commands.replace(&format!("helm {verb} {NAME} "), &format!("helm {verb} {release} "))
    };
    let commands = ["install", "upgrade", "uninstall"].into_iter().fold(commands.to_owned(), rename);
    let mut shell = isolated("bash");
    shell.current_dir(repository()).env("PATH", std::env::join_paths(folders).unwrap());
    shell.env("KUBECONFIG", lab.cluster.kubeconfig("admin", "default")).env("HOME", &lab.folder);
    run(shell.args(["-euo", "pipefail", "-c", &commands]))
}

fn operate_and_remove(lab: &Lab, release: &str, uninstall: &str) {
    assert!(type_in(lab, release, &block("operations.md", "`doctor`")).contains("was repaired"));
    type_in(lab, release, "kubectl label --overwrite namespace bare pod-status-guard.io/ignore=true");
    assert_eq!(
        type_in(lab, release, &block("operations.md", "In an emergency")).matches(" deleted").count(),
        3
    );
    type_in(lab, release, uninstall);
    let kinds =
        "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicybindings";
    assert_eq!(lab.kubectl(&["get", kinds, "-o", "name"]), "");
    eventually("the replicas are gone", || lab.processes("serve").is_empty());
}

#[test]
fn the_documented_commands_work_under_any_release_name() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let image = format!("pod-status-guard:{}", env!("CARGO_PKG_VERSION"));
        lab.ctr(&[
            "images",
            "tag",
            &format!("docker.io/library/{image}"),
            &format!("registry.example.com/{image}"),
        ]);
        lab.cluster.admin.create_namespace("batch", json!({}));
        let uninstall = block("install.md", "Uninstall");
        let (with_helm, with_kubectl) = uninstall.split_once("# or").unwrap();
        type_in(lab, NAME, with_helm);

        for release in [NAME, "mine"] {
            type_in(lab, release, &block("install.md", "With Helm"));
            type_in(lab, release, &block("install.md", "Starting in audit mode"));
            type_in(lab, release, &block("install.md", "Upgrade"));
            type_in(lab, release, &format!("helm rollback {release} --namespace {NAME} --wait"));
            operate_and_remove(lab, release, with_helm);
        }
        type_in(lab, NAME, &block("install.md", "With kubectl or kustomize"));
        operate_and_remove(lab, NAME, with_kubectl);
    });
}
