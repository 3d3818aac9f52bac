//! Checks the recorders that the chart has installed. One that cannot write looks quiet too.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{Client, ResourceExt};

use super::{Check, diagnosis, parts};

/// With `--lines-only`, the last is not needed.
const RIGHTS: [parts::Right; 4] = [
    ("", "pods", &["list", "watch"]),
    ("", "events", &["list", "watch"]),
    ("batch", "jobs", &["list", "watch"]),
    ("pod-status-guard.io", "podexits", &["get", "list", "watch", "create", "update", "delete"]),
];

/// Returns whether there is a recorder.
pub async fn examine(client: &Client, deployments: &[Deployment], report: &mut impl FnMut(Check)) -> bool {
    let mut found = false;
    for deployment in deployments {
        let Some(spec) = deployment.spec.as_ref().filter(|spec| parts::is(&spec.template, "recorder")) else {
            continue;
        };
        found = true;
        let namespace = deployment.namespace().unwrap_or_default();
        let name = format!("the recorder {namespace}/{}", deployment.name_any());
        report(match deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0) {
            0 => Check::Failed(format!("{name} has no ready replica"), diagnosis::RECORDER_DOWN),
            ready => Check::Passed(format!("{name} has ready replicas: {ready}")),
        });
        let pod = spec.template.spec.clone().unwrap_or_default();
        let mut args = pod.containers.iter().flat_map(|container| container.args.iter().flatten());
        let rights = if args.any(|arg| arg == "--lines-only") { &RIGHTS[..3] } else { &RIGHTS };
        report(parts::check_rights(client, &name, &namespace, &pod, rights).await);
        for pod in
            parts::pods(client, &namespace, "recorder").await.iter().filter(|pod| parts::is_running(pod))
        {
            report(check_replica(client, pod).await);
        }
    }
    found
}

async fn check_replica(client: &Client, pod: &Pod) -> Check {
    let name = format!("the recorder's pod {}", pod.name_any());
    match parts::failure_of(client, pod).await {
        Ok(None) => Check::Passed(format!("{name} has no lasting failure")),
        Ok(Some(failure)) => Check::Failed(format!("{name} says: {failure}"), diagnosis::RECORDER_FAILING),
        Err(error) => Check::Unsure(format!("cannot ask {name} about failures, so read its log: {error}")),
    }
}
