//! Finds the pods of the optional parts by the chart's labels, and asks them how they are.

use hyper::Method;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::service::{
    ApiServer,
    cluster::{Error, call},
};

/// Selects everything that the chart makes.
pub const ALL: &str = "app.kubernetes.io/name=pod-status-guard";
const COMPONENT: &str = "app.kubernetes.io/component";

pub fn is(template: &PodTemplateSpec, component: &str) -> bool {
    let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    labels.and_then(|labels| labels.get(COMPONENT)).is_some_and(|label| label == component)
}

pub async fn running_pods(client: &Client, namespace: &str, component: &str) -> Vec<Pod> {
    let params = ListParams::default()
        .labels(&format!("{ALL},{COMPONENT}={component}"))
        .fields("status.phase=Running");
    call(Api::namespaced(client.clone(), namespace).list(&params))
        .await
        .map(|pods| pods.items)
        .unwrap_or_default()
}

/// What a route of a pod's admin port says, through the API server's proxy.
pub async fn ask(client: &Client, pod: &Pod, route: &str) -> Result<String, Error> {
    let mut ports = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .flat_map(|container| container.ports.iter().flatten());
    let port =
        ports.find(|port| port.name.as_deref() == Some("admin")).map_or(9090, |port| port.container_port);
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}:{port}/proxy/{route}",
        pod.namespace().unwrap_or_default(),
        pod.name_any()
    );
    match ApiServer::new(client.clone()).call(Method::GET, &path, Vec::new()).await {
        Ok(answer) => Ok(String::from_utf8_lossy(&answer).into()),
        // The pod's own "not ready" is plain text. The API server's has a reason.
        Err(Error::Refused(status)) if status.code == 503 && status.reason.is_empty() => Ok(status.message),
        Err(error) => Err(error),
    }
}
