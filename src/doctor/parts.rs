//! Finds the pods of the optional parts by the chart's labels, and asks how they are.

use hyper::Method;
use k8s_openapi::api::{
    authorization::v1::SubjectAccessReview,
    core::v1::{Pod, PodSpec, PodTemplateSpec},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{from_value, json};

use super::{Check, diagnosis};
use crate::service::{
    ApiServer,
    cluster::{Error, call, post_params},
};

/// Selects everything that the chart makes.
pub const ALL: &str = "app.kubernetes.io/name=pod-status-guard";
const COMPONENT: &str = "app.kubernetes.io/component";

/// An API group, a resource and verbs.
pub type Right = (&'static str, &'static str, &'static [&'static str]);

pub fn is(template: &PodTemplateSpec, component: &str) -> bool {
    let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    labels.and_then(|labels| labels.get(COMPONENT)).is_some_and(|label| label == component)
}

pub async fn pods(client: &Client, namespace: &str, component: &str) -> Vec<Pod> {
    let params = ListParams::default().labels(&format!("{ALL},{COMPONENT}={component}"));
    call(Api::namespaced(client.clone(), namespace).list(&params))
        .await
        .map(|pods| pods.items)
        .unwrap_or_default()
}

pub fn is_running(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}

/// What a pod's `/readyz` says is wrong, asked through the API server's proxy.
pub async fn failure_of(client: &Client, pod: &Pod) -> Result<Option<String>, Error> {
    let mut ports = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .flat_map(|container| container.ports.iter().flatten());
    let port =
        ports.find(|port| port.name.as_deref() == Some("admin")).map_or(9090, |port| port.container_port);
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}:{port}/proxy/readyz",
        pod.namespace().unwrap_or_default(),
        pod.name_any()
    );
    match ApiServer::new(client.clone()).call(Method::GET, &path, Vec::new()).await {
        Ok(answer) => {
            Ok(String::from_utf8_lossy(&answer).lines().find(|line| *line != "ok").map(str::to_owned))
        }
        // The pod's own "not ready" is plain text. The API server's has a reason.
        Err(Error::Refused(status)) if status.code == 503 && status.reason.is_empty() => {
            Ok(Some(status.message))
        }
        Err(error) => Err(error),
    }
}

/// Whether the service account of a part's pods has these rights.
pub async fn check_rights(
    client: &Client,
    name: &str,
    namespace: &str,
    pod: &PodSpec,
    rights: &[Right],
) -> Check {
    let user = format!(
        "system:serviceaccount:{namespace}:{}",
        pod.service_account_name.as_deref().unwrap_or("default")
    );
    let groups =
        ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), "system:authenticated"];
    let mut missing = Vec::new();
    for (group, path, verb) in
        rights.iter().flat_map(|&(group, path, verbs)| verbs.iter().map(move |verb| (group, path, verb)))
    {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let asked = json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb});
        let answer = async {
            let review: SubjectAccessReview =
                from_value(json!({"spec": {"user": user, "groups": groups, "resourceAttributes": asked}}))?;
            anyhow::Ok(call(Api::all(client.clone()).create(&post_params(), &review)).await?)
        };
        match answer.await {
            Ok(review) if review.status.as_ref().is_some_and(|status| status.allowed) => {}
            Ok(_) => missing.push(format!("{verb} {path}")),
            Err(error) => return Check::Unsure(format!("cannot check the rights of {name}: {error}")),
        }
    }
    if missing.is_empty() {
        return Check::Passed(format!("{name} has the rights that it needs"));
    }
    Check::Failed(format!("{name} may not {}", missing.join(", ")), diagnosis::PART_RIGHTS)
}
