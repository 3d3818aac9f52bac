//! Says which nodes lack a working witness, and why.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Event, Node, Pod},
};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{Check, diagnosis, parts};
use crate::service::cluster::call;

const RIGHTS: [parts::Right; 3] =
    [("", "pods", &["get"]), ("", "pods/status", &["patch"]), ("", "events", &["create"])];
/// The nodes that the chart's DaemonSet runs on. The others have no runtime's socket to read.
const ELIGIBLE: &str = "kubernetes.io/os=linux,type!=virtual-kubelet,eks.amazonaws.com/compute-type!=fargate";
const NODES_NAMED: usize = 10;

/// Returns whether there is a witness.
pub async fn examine(client: &Client, report: &mut impl FnMut(Check)) -> bool {
    let listed =
        call(Api::<DaemonSet>::all(client.clone()).list(&ListParams::default().labels(parts::ALL))).await;
    let mut pods = Vec::new();
    let mut refusal = None;
    let mut found = false;
    for daemons in listed.iter().flatten() {
        let Some(spec) = daemons.spec.as_ref().filter(|spec| parts::is(&spec.template, "witness")) else {
            continue;
        };
        let namespace = daemons.namespace().unwrap_or_default();
        let name = format!("the witness {namespace}/{}", daemons.name_any());
        report(
            parts::check_rights(
                client,
                &name,
                &namespace,
                &spec.template.spec.clone().unwrap_or_default(),
                &RIGHTS,
            )
            .await,
        );
        pods.extend(parts::pods(client, &namespace, "witness").await);
        refusal = refusal.or(latest_refusal(client, daemons).await);
        found = true;
    }
    if found {
        let no_pod = match refusal {
            Some(refusal) => format!("no pod of it is there, and the DaemonSet last said: {refusal}"),
            None => "no pod of it is there; see the DaemonSet's Events".to_owned(),
        };
        check_nodes(client, &pods, &no_pod, report).await;
    }
    found
}

/// Why the API server last refused a pod of the DaemonSet. A trial pod would not show that, since
/// OpenShift also admits what the person who creates it may run.
async fn latest_refusal(client: &Client, daemons: &DaemonSet) -> Option<String> {
    let events = Api::<Event>::namespaced(client.clone(), &daemons.namespace()?);
    let params =
        ListParams::default().fields(&format!("reason=FailedCreate,involvedObject.uid={}", daemons.uid()?));
    let events = call(events.list(&params)).await.ok()?;
    events.into_iter().max_by_key(|event| event.last_timestamp.clone())?.message
}

/// `no_pod` is the failure of a node that has none of `pods`.
async fn check_nodes(client: &Client, pods: &[Pod], no_pod: &str, report: &mut impl FnMut(Check)) {
    let nodes =
        match call(Api::<Node>::all(client.clone()).list_metadata(&ListParams::default().labels(ELIGIBLE)))
            .await
        {
            Ok(nodes) => nodes.items,
            Err(error) => return report(Check::Unsure(format!("cannot list the nodes: {error}"))),
        };
    let on_node: HashMap<_, _> =
        pods.iter().filter_map(|pod| Some((pod.spec.as_ref()?.node_name.clone()?, pod))).collect();
    let examine = async |node: String| match on_node.get(&node) {
        Some(pod) => (failure(client, pod).await, node),
        None => (Some(no_pod.to_owned()), node),
    };
    let results: Vec<_> =
        stream::iter(nodes.iter().map(ResourceExt::name_any)).map(examine).buffered(16).collect().await;
    let mut by_failure = BTreeMap::<_, Vec<_>>::new();
    results.into_iter().for_each(|(failure, node)| by_failure.entry(failure).or_default().push(node));
    for (failure, nodes) in by_failure {
        let more = nodes
            .len()
            .checked_sub(NODES_NAMED + 1)
            .map_or(String::new(), |more| format!(" and {} more", more + 1));
        let names = nodes[..nodes.len().min(NODES_NAMED)].join(", ");
        report(match failure {
            None => Check::Passed(format!("nodes with a working witness: {}", nodes.len())),
            Some(failure) => Check::Failed(
                format!("no working witness on {names}{more}: {failure}"),
                diagnosis::of_failed_witness(&failure),
            ),
        });
    }
}

async fn failure(client: &Client, pod: &Pod) -> Option<String> {
    let container = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref()?.first());
    if let Some(waiting) = container.and_then(|container| container.state.as_ref()?.waiting.as_ref()) {
        return Some(format!("its pod waits with {}", waiting.reason.as_deref().unwrap_or("no reason")));
    }
    let is_ready = container.is_some_and(|container| container.ready);
    // Without the right to ask it, or a way to, its readiness must do.
    parts::failure_of(client, pod)
        .await
        .unwrap_or_else(|_| (!is_ready).then(|| "its pod is not ready; see its log".to_owned()))
}
