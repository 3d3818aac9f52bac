//! Where a Deployment, a StatefulSet, a DaemonSet or a ReplicaSet stands, and the pod that shows why.

use jiff::Timestamp;

use super::{Doubt, Pod, PodRow, Standing, State, Verdict, standing::PATIENCE};
use crate::{
    api::Outcome,
    cause::seconds_between,
    ending::Key,
    service::Resource,
    why::known::{
        Known, events,
        replicas::{Replicas, Rollout},
        workloads::{Status, key_of, kind_and_name},
    },
};

const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Clone)]
pub struct WorkloadFinding<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub verdict: Verdict,
    /// `None` if the workload itself was not read.
    pub replicas: Option<&'a Replicas>,
    pub was_deleted: bool,
    /// Why its controller cannot create its pods.
    pub refusal: Option<&'a str>,
    /// Its worst pod, unless all are healthy.
    pub pod: Option<Pod<'a>>,
    /// That pod is of an old revision, and a StatefulSet replaces no pod while one is not ready.
    pub is_held_by_old_pod: bool,
    /// Since when a pod of its newest revision, or the lack of one, has kept it waiting.
    pub unready_since: Option<Timestamp>,
}

/// `pods` are its own, oldest first.
pub(super) fn finding<'a>(
    known: &'a Known,
    (namespace, kind, name): (&'a str, &'a str, &'a str),
    pods: &[&PodRow<'a>],
) -> WorkloadFinding<'a> {
    let key = &key_of(namespace, kind, name);
    let workload = known.workloads.get(key);
    let replicas = workload.and_then(|workload| {
        if let Status::Replicas(replicas) = &workload.status { Some(replicas) } else { None }
    });
    let is_done = replicas.is_some_and(|replicas| replicas.rollout == Rollout::Done);
    let wanted = || pods.iter().copied().filter(|row| row.is_wanted());
    let lacks_pods = replicas.map_or(wanted().next().is_none(), |replicas| {
        !is_done && wanted().count() < replicas.wanted as usize
    });
    let refusal = refusal(known, key, pods)
        .or(replicas.and_then(|replicas| replicas.refusal.as_deref()))
        .filter(|_| !is_done);
    // It replaces a pod that ends, so such a pod says something only while there is none in its place.
    let ended =
        pods.last().copied().filter(|row| lacks_pods && row.is_undone() && !row.pod.was_plainly_deleted());
    let unhealthy = pods.iter().copied().filter(|row| {
        !row.pod.work_has_ended && row.state != State::Healthy && (row.is_wanted() || !is_done)
    });
    let worst = unhealthy.rev().min_by_key(|row| (row.state != State::Failing, !row.is_wanted()));
    let worst = worst.filter(|row| row.state == State::Failing).or(ended).or(worst.filter(|_| !is_done));
    let failing = worst.filter(|row| row.state == State::Failing || row.is_undone());
    let is_between_runs = |row: &PodRow| {
        matches!(
            row.live.as_ref().map(|live| &live.standing),
            Some(Standing::Looping { is_running: false, .. })
        )
    };
    let code = failing.filter(|row| {
        row.live.as_ref().is_none_or(|live| live.is_looping() || matches!(live.standing, Standing::Down(_)))
    });
    let failure = Verdict::failing(code.and_then(|row| row.exit_code));
    let is_left_without_pods = |replicas: &Replicas| {
        let age = workload
            .and_then(|workload| workload.created_at)
            .map(|created| seconds_between(created, known.present()));
        replicas.created == 0
            && pods.is_empty()
            && replicas.rollout == Rollout::Updating
            && age >= Some(PATIENCE)
            && replicas.generation <= 1
    };
    let was_deleted = workload.is_some_and(|workload| !workload.exists);
    let verdict = match replicas.map(|replicas| (replicas, &replicas.rollout)) {
        _ if was_deleted => Verdict::ended(Outcome::Interrupted, None),
        Some((_, Rollout::NotObserved)) => Verdict::not_ended(State::Progressing),
        Some((_, Rollout::Stalled(_))) => Verdict { is_final: true, ..failure },
        // Its controller has no deadline for a rollout that was complete, so only the next crash can end a wait.
        Some((replicas, _)) if failing.is_some_and(is_between_runs) && replicas.was_done => {
            Verdict { is_final: true, ..failure }
        }
        _ if failing.is_some() || refusal.is_some() => failure,
        Some((_, Rollout::Done)) => Verdict { state: State::Healthy, status: Ok(0), is_final: true },
        Some((_, Rollout::Paused)) => Verdict::not_ended(State::Suspended),
        Some((_, Rollout::AwaitsDeletion)) => {
            Verdict { is_final: true, ..Verdict::not_ended(State::Suspended) }
        }
        Some((replicas, _)) if is_left_without_pods(replicas) => failure,
        None if worst.is_none() => {
            Verdict { is_final: true, ..failure }.doubted(Doubt::OwnerNotRead(Resource::of_kind(kind)))
        }
        _ => Verdict::not_ended(State::Progressing),
    };
    let pod = worst.and_then(|row| Pod::of(known, namespace, row.pod));
    let is_old = |pod: &Pod| {
        let revision =
            pod.ending.record().metadata.labels.as_ref().and_then(|labels| labels.get(REVISION_LABEL));
        revision
            .zip(replicas)
            .is_some_and(|(own, it)| !it.update_revision.is_empty() && *own != it.update_revision)
    };
    let is_updating = replicas.is_some_and(|replicas| replicas.rollout == Rollout::Updating);
    let newest_unready = wanted().next_back().filter(|row| row.state != State::Healthy);
    let unready = wanted().filter(|row| {
        row.state != State::Healthy && newest_unready.is_some_and(|newest| is_sibling(newest, row))
    });
    WorkloadFinding {
        is_held_by_old_pod: is_updating && failing.is_some() && pod.as_ref().is_some_and(is_old),
        unready_since: unready
            .filter_map(|row| row.pod.created_at)
            .min()
            .or((verdict.state == State::Failing)
                .then_some(Timestamp::MIN)
                .filter(|_| lacks_pods || refusal.is_some())),
        kind,
        namespace,
        name,
        verdict,
        replicas,
        was_deleted,
        refusal,
        pod,
    }
}

/// The pods of one ReplicaSet differ only in the end of their names.
fn is_sibling(one: &PodRow, other: &PodRow) -> bool {
    one.name.rsplit_once('-').map(|(start, _)| start) == other.name.rsplit_once('-').map(|(start, _)| start)
}

/// From its own Events, or from those of a Deployment's ReplicaSets.
fn refusal<'a>(known: &'a Known, key: &Key, pods: &[&PodRow]) -> Option<&'a str> {
    let ((kind, name), newest_pod) =
        (kind_and_name(key), pods.iter().filter_map(|row| row.pod.created_at).max());
    let is_its_set = |other: &&Key| {
        let set = other.name().strip_prefix("ReplicaSet/").and_then(|set| set.rsplit_once('-'));
        other.namespace() == key.namespace() && set.is_some_and(|(deployment, _)| deployment == name)
    };
    let sets = (kind == "Deployment" && known.plan.owner.is_some())
        .then(|| known.events.objects().filter(is_its_set));
    let own = events::key_of(key.namespace(), kind, name);
    let refusals =
        sets.into_iter().flatten().chain([&own]).filter_map(|owner| known.events.refusal(owner, newest_pod));
    refusals.max_by_key(|event| event.latest_time()).map(events::refusal_in)
}
