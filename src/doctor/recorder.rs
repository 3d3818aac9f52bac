//! Checks the recorders that the chart has installed. One that cannot write looks quiet too.

use k8s_openapi::api::{
    apps::v1::Deployment,
    authorization::v1::SubjectAccessReview,
    core::v1::{Pod, PodSpec},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{from_value, json};

use super::{Check, diagnosis, parts};
use crate::service::cluster::{call, post_params};

/// Group, resource and verbs.
const RIGHTS: [(&str, &str, &[&str]); 4] = [
    ("", "pods", &["list", "watch"]),
    ("", "events", &["list", "watch"]),
    ("batch", "jobs", &["list", "watch"]),
    ("pod-status-guard.io", "podexits", &["get", "list", "watch", "create", "update", "delete"]),
];

/// Returns whether there is a recorder.
pub async fn examine(client: &Client, report: &mut impl FnMut(Check)) -> bool {
    let listed =
        call(Api::<Deployment>::all(client.clone()).list(&ListParams::default().labels(parts::ALL))).await;
    let deployments = listed.map(|list| list.items).unwrap_or_else(|error| {
        report(Check::Unsure(format!("cannot look for a recorder: {error}")));
        Vec::new()
    });
    let mut found = false;
    for deployment in &deployments {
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
        report(
            match missing_rights(client, &namespace, &spec.template.spec.clone().unwrap_or_default()).await {
                Ok(missing) if missing.is_empty() => {
                    Check::Passed(format!("{name} has the rights that it needs"))
                }
                Ok(missing) => Check::Failed(
                    format!("{name} may not {}", missing.join(", ")),
                    diagnosis::RECORDER_RIGHTS,
                ),
                Err(error) => Check::Unsure(format!("cannot check the rights of {name}: {error}")),
            },
        );
        for pod in parts::running_pods(client, &namespace, "recorder").await {
            report(check_replica(client, &pod).await);
        }
    }
    found
}

async fn missing_rights(client: &Client, namespace: &str, pod: &PodSpec) -> anyhow::Result<Vec<String>> {
    let args: Vec<_> = pod.containers.iter().flat_map(|container| container.args.iter().flatten()).collect();
    let keeps_records = !args.iter().any(|arg| *arg == "--lines-only");
    let user = format!(
        "system:serviceaccount:{namespace}:{}",
        pod.service_account_name.as_deref().unwrap_or("default")
    );
    let groups =
        ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), "system:authenticated"];
    let mut missing = Vec::new();
    for (group, resource, verbs) in
        RIGHTS.into_iter().filter(|(_, resource, _)| keeps_records || *resource != "podexits")
    {
        for verb in verbs {
            let asked = json!({"group": group, "resource": resource, "verb": verb});
            let review: SubjectAccessReview =
                from_value(json!({"spec": {"user": user, "groups": groups, "resourceAttributes": asked}}))?;
            if !call(Api::all(client.clone()).create(&post_params(), &review))
                .await?
                .status
                .is_some_and(|status| status.allowed)
            {
                missing.push(format!("{verb} {resource}"));
            }
        }
    }
    Ok(missing)
}

async fn check_replica(client: &Client, pod: &Pod) -> Check {
    let name = format!("the recorder's pod {}", pod.name_any());
    match parts::ask(client, pod, "readyz").await {
        Ok(answer) => match answer.lines().find(|line| *line != "ok") {
            None => Check::Passed(format!("{name} has no lasting failure")),
            Some(failure) => Check::Failed(format!("{name} says: {failure}"), diagnosis::RECORDER_FAILING),
        },
        Err(error) => Check::Unsure(format!("cannot ask {name} about failures, so read its log: {error}")),
    }
}
