//! Where a Deployment, a StatefulSet, a DaemonSet or a ReplicaSet stands, in words.

use itertools::Itertools;

use super::{pod, table::counted};
use crate::why::answer::{Replicas, Rollout, State, WorkloadFinding};

pub fn sentence(workload: &WorkloadFinding) -> String {
    let WorkloadFinding { kind, namespace, name, refusal, pod, .. } = workload;
    let standing = match workload.replicas {
        _ if workload.was_deleted => "was deleted".to_owned(),
        Some(replicas) => standing(workload, replicas),
        None if workload.verdict.state == State::Failing => "is failing".to_owned(),
        None => "is gone or was not read, so this goes by its pods alone".to_owned(),
    };
    let held = workload.is_held_by_old_pod.then(|| {
        "That pod holds it on an old revision, and is not replaced until someone deletes it.".to_owned()
    });
    let sentences = [
        Some(format!("{kind} {namespace}/{name} {standing}.")),
        refusal.map(|why| format!("It cannot create its pods: {}.", why.trim_end_matches('.'))),
        pod.as_ref().map(pod::sentence),
        pod.as_ref()
            .filter(|pod| pod.row.live.is_none())
            .and_then(|pod| pod.row.node)
            .map(|node| format!("That was on node {node}.")),
        held,
    ];
    sentences.into_iter().flatten().join(" ")
}

fn standing(workload: &WorkloadFinding, replicas: &Replicas) -> String {
    let Replicas { rollout, wanted, ready, updated, created, .. } = replicas;
    let state = match workload.verdict.state {
        State::Failing => "is failing",
        State::Healthy => "is healthy",
        State::Suspended if *rollout == Rollout::Paused => "is paused",
        State::Suspended => "is held on an old revision",
        _ => "is rolling out",
    };
    let more = match rollout {
        Rollout::Done if *wanted == 0 && workload.kind == "DaemonSet" => {
            return "matches no node, so it wants no pod".to_owned();
        }
        Rollout::Done if *wanted == 0 => return "is scaled to 0".to_owned(),
        Rollout::Done if updated < wanted => format!(
            ". Its partition holds {} on an old revision",
            counted((wanted - updated) as usize, "pod")
        ),
        Rollout::Done if replicas.is_paused => {
            ". It is paused, so a change would not be rolled out".to_owned()
        }
        Rollout::Done | Rollout::Unavailable => String::new(),
        Rollout::NotObserved => ". Its controller has not seen the latest change yet".to_owned(),
        Rollout::Stalled(message) => {
            format!(". Its rollout has stalled (ProgressDeadlineExceeded): {}", message.trim_end_matches('.'))
        }
        Rollout::Paused => format!(" and {updated} updated. It stays paused until `kubectl rollout resume`"),
        Rollout::AwaitsDeletion => format!(
            " and {updated} updated. With the strategy OnDelete, a pod is replaced when someone deletes it"
        ),
        Rollout::Updating if *created == 0 && workload.refusal.is_none() && workload.pod.is_none() => {
            ". Its controller has created no pod".to_owned()
        }
        Rollout::Updating => format!(" and {updated} updated"),
        Rollout::OldPods(count) => format!(" and {} of an old revision", counted(*count as usize, "pod")),
    };
    format!("{state}, with {ready} of {wanted} ready{more}")
}
