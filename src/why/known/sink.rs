//! Takes in the objects of a cluster or of files, and keeps those that bear on the question.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Known, events,
    live::{self, LiveState},
};
use crate::{
    api::PodExit,
    ending::{Ending, Event, InvolvedObject, Key, Update, WatchEventType},
    job::Job,
    pod::{Metadata, Object, Phase, StoredPod, is_custom},
    saved::AuditEvent,
    service::{Resource, watch::Query},
    why::{
        question::{JobChoice, PodChoice, WORKLOADS},
        read::{Sink, Sources},
    },
};

impl Sink for Known {
    fn sources(&mut self) -> &mut Sources {
        &mut self.sources
    }

    fn take(
        &mut self,
        resource: Resource,
        how: WatchEventType,
        json: &str,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let is_deleted = how == WatchEventType::Deleted;
        self.note_namesake(resource, json);
        match resource {
            Resource::Pods => self.take_stored_pod(json, how, now)?,
            Resource::Jobs => self.take_job(&serde_json::from_str(json)?, is_deleted),
            Resource::Nodes if is_deleted => {
                self.nodes.observe_absence(&serde_json::from_str::<Object>(json)?.metadata.name)
            }
            // What these said stays true of the pods.
            _ if is_deleted => {}
            Resource::Events => self.take_event(&serde_json::from_str(json)?),
            Resource::PodExits => self.take_record(serde_json::from_str::<PodExit>(json)?.into(), how),
            Resource::Nodes => self.nodes.observe(&serde_json::from_str(json)?),
            Resource::CronJobs => {
                let Object { metadata: Metadata { name, namespace, .. }, .. } = serde_json::from_str(json)?;
                if self.plan.is_owner("CronJob", &name) && self.question.covers_namespace(&namespace) {
                    self.cron_jobs.put(Key::new(&namespace, &name), serde_json::from_str(json)?, (0, 0), 1);
                }
            }
            Resource::Deployments => self.rollouts.observe_deployment(&serde_json::from_str(json)?),
            Resource::ReplicaSets => self.rollouts.observe_replica_set(&serde_json::from_str(json)?),
            Resource::StatefulSets | Resource::DaemonSets => {}
        }
        Ok(())
    }

    fn take_pod(&mut self, pod: &StoredPod, how: WatchEventType, now: Timestamp) {
        if !self.wants(pod) {
            return;
        }
        if pod.metadata.owners().len() > 1 && self.is_owned(&pod.metadata) && !self.pods.is_full() {
            self.pods.co_owned.insert(key_of(pod));
        }
        let update = self.pods.tracker.observe_pod(pod, how, now);
        self.apply(update);
    }

    fn take_call(&mut self, call: &AuditEvent) {
        if self.question.covers_namespace(&call.object_ref.namespace) {
            self.audit_log.observe(call);
        }
    }

    /// Only a pod's ending says for certain, with its workload. A pod stays of interest when it loses its
    /// owner, as with `kubectl delete --cascade=orphan`.
    fn wants(&self, whole: &StoredPod) -> bool {
        let pod = &whole.metadata;
        let is_chosen = match &self.plan.pods {
            PodChoice::Every => true,
            PodChoice::Named(name) => pod.name == &**name || pod.uid == &**name,
            PodChoice::OnNode(name) => whole.spec.node_name == &**name,
            PodChoice::OfJobs => pod.owner().is_some_and(|owner| owner.kind == "Job"),
            PodChoice::Owned => {
                self.is_owned(pod)
                    || pod.owner().is_some_and(|owner| self.may_be_between(&owner.kind, &owner.name))
            }
        };
        (is_chosen && self.question.covers_namespace(&pod.namespace) && !whole.is_doctors_canary())
            || self.pods.get(&key_of(whole)).is_some_and(|known| !known.pod.work_has_ended)
    }

    fn begin_list(&mut self, resource: Resource) {
        match resource {
            Resource::Pods => self.pods.tracker.begin_list(),
            Resource::Jobs => self.jobs.all_mut().for_each(|job| job.is_in_list = false),
            _ => {}
        }
    }

    fn end_list(&mut self, resource: Resource, now: Timestamp) {
        match (resource, &self.plan.pods) {
            (Resource::Pods, _) => {
                for key in self.pods.tracker.end_list().1 {
                    let update = self.pods.tracker.observe_disappearance(key, now);
                    self.apply(update);
                }
            }
            (Resource::Jobs, _) => self.jobs.all_mut().for_each(|job| job.exists &= job.is_in_list),
            (Resource::PodExits, _) => self.sources.has_records = Some(true),
            (Resource::Nodes, PodChoice::OnNode(name)) if self.nodes.get(name).is_none() => {
                self.nodes.observe_absence(name);
            }
            _ => {}
        }
    }

    /// A named pod's own Events are enough, unless its owner may have deleted it.
    fn queries_after_pods(&self, is_following: bool) -> Vec<Query> {
        let namespace = self.question.namespace.as_deref();
        let Some(name) = self.plan.pod_name() else { return vec![Query::events(namespace, None)] };
        let may_be_deleted = |ending: &Ending| {
            ending.timeline().deleted_at().is_some() || (is_following && !ending.work_has_ended())
        };
        let endings = self.pods.all().filter_map(|pod| self.pods.tracker.ending(&pod.key));
        let owners: Vec<_> =
            endings.filter(may_be_deleted).filter_map(|ending| ending.spec().owner.clone()).collect();
        let events = Query::events(namespace, Some(name).filter(|_| owners.is_empty()));
        let is_in_rollout = owners.iter().any(|owner| owner.kind == "ReplicaSet") && !self.question.is_watch;
        [events]
            .into_iter()
            .chain(is_in_rollout.then(|| self.question.query(Resource::ReplicaSets)))
            .collect()
    }
}

impl Known {
    fn is_owned(&self, object: &Metadata) -> bool {
        object.owners().iter().any(|owner| self.plan.is_owner(&owner.kind, &owner.name))
    }

    /// Whether an object may belong to the owner that is asked about. A Deployment gives its ReplicaSets a suffix.
    fn may_be_between(&self, kind: &str, name: &str) -> bool {
        let is_named_after_owner =
            || name.rsplit_once('-').is_some_and(|(start, _)| self.plan.is_owner("Deployment", start));
        self.plan.through == Some(kind) && (kind != "ReplicaSet" || is_named_after_owner())
    }

    /// Notes a workload in a file that has the name of the pod that is asked about.
    fn note_namesake(&mut self, resource: Resource, json: &str) {
        if let PodChoice::Named(name) = &self.plan.pods
            && let Some((_, names)) = WORKLOADS.iter().find(|(_, names)| names[1] == <&str>::from(resource))
            && serde_json::from_str::<Object>(json).is_ok_and(|object| object.metadata.name == &**name)
        {
            self.sources.namesake.get_or_insert(names[0]);
        }
    }

    fn take_stored_pod(&mut self, json: &str, how: WatchEventType, now: Timestamp) -> serde_json::Result<()> {
        let pod: StoredPod = serde_json::from_str(json)?;
        if !self.wants(&pod) {
            return Ok(());
        }
        let live = if how == WatchEventType::Deleted { LiveState::default() } else { LiveState::of(&pod) };
        self.pods.set_live_state(key_of(&pod), live);
        self.take_pod(&pod, how, now);
        // A named pod is read before its Events are asked for.
        let may_lack_events =
            self.sources.lacks(Resource::Events) || matches!(self.plan.pods, PodChoice::Named(_));
        if may_lack_events
            && pod.status.phase == Some(Phase::Succeeded)
            && self.pods.get(&key_of(&pod)).is_some()
        {
            self.sources.has_success_that_needs_events |= can_be_stopped_with_only_an_event(json);
        }
        Ok(())
    }

    fn take_job(&mut self, job: &Job, is_deleted: bool) {
        let is_asked = match self.plan.jobs {
            JobChoice::Named => self.plan.is_owner("Job", &job.metadata.name),
            JobChoice::Runs | JobChoice::Latest => self.is_owned(&job.metadata),
            // A file may turn out to hold nothing but Jobs.
            JobChoice::None | JobChoice::Selected => true,
        };
        let is_needed = (is_asked && self.plan.jobs != JobChoice::None) || self.question.is_about_files;
        if (is_needed || self.question.wants_records)
            && self.question.covers_namespace(&job.metadata.namespace)
        {
            self.jobs.observe(job, is_deleted, is_asked, &self.question.selector);
        }
        let updates = self.pods.tracker.observe_job(job, is_deleted);
        self.apply(updates);
    }

    fn take_event(&mut self, event: &Event) {
        let (object, said) = event.statement();
        let InvolvedObject { kind, namespace, name, uid } = object;
        let is_other_pod =
            matches!(&self.plan.pods, PodChoice::Named(own) if name != own && uid != own && !uid.is_empty());
        if !object.is_node()
            && (!self.question.covers_namespace(namespace) || (kind == "Pod" && is_other_pod))
        {
            return;
        }
        self.events.observe_deletion(&object, &said);
        let is_kept = match kind {
            "Pod" => live::is_obstacle(&said),
            "Node" => object.is_node() && self.plan.pods == PodChoice::OnNode(name.to_owned()),
            _ => kind == "Job" || self.plan.is_owner(kind, name) || self.may_be_between(kind, name),
        };
        match kind {
            "Deployment" => self.rollouts.observe_event(&object, &said),
            "Pod" | "Job" if is_kept => self.events.keep(events::key_of(namespace, kind, uid), &said),
            "Pod" => self.events.observe_note(&object, &said),
            _ if is_kept => self.events.keep(events::key_of(namespace, kind, name), &said),
            _ => {}
        }
        let updates = self.pods.tracker.observe_event(event);
        self.apply(updates);
    }

    fn take_record(&mut self, record: Ending, how: WatchEventType) {
        // A watch announces no record: one that is written meanwhile is of a pod that it sees itself.
        let is_repeat = self.question.is_watch && how != WatchEventType::Listed;
        if !is_repeat && self.covers(&record) {
            let (update, announce) =
                (self.pods.tracker.observe_record(record), self.announcer.announce.take());
            self.apply(update);
            self.announcer.announce = announce;
        }
    }

    /// The name and the UID of the pod's Job. No list of Jobs shows a custom kind of that name, such as Volcano's.
    fn job_of<'a>(&self, ending: &'a Ending) -> Option<(&'a str, &'a str)> {
        let owner = ending.spec().owner.as_ref().filter(|owner| owner.kind == "Job")?;
        let is_needed = self.plan.jobs != JobChoice::None || self.question.wants_records;
        let is_job = !is_custom(&owner.api_version) || self.plan.jobs == JobChoice::Named;
        (is_needed && is_job).then_some((&owner.name, &owner.uid))
    }

    fn covers(&self, ending: &Ending) -> bool {
        let (spec, selector) = (ending.spec(), &self.question.selector);
        let is_chosen = match &self.plan.pods {
            PodChoice::Every => true,
            PodChoice::Named(name) => spec.pod.name == *name || spec.pod.uid == *name,
            PodChoice::OnNode(name) => spec.node.as_ref() == Some(name),
            PodChoice::OfJobs => self.job_of(ending).is_some(),
            PodChoice::Owned => {
                let is_asked =
                    |(_, uid)| self.jobs.get(ending.namespace(), uid).is_some_and(|job| job.is_asked);
                spec.owner.as_ref().is_some_and(|owner| self.plan.is_owner(&owner.kind, &owner.name))
                    || ending.workload().is_some_and(|above| self.plan.is_owner(&above.kind, &above.name))
                    || self.pods.co_owned.contains(&ending.key())
                    || self.job_of(ending).is_some_and(is_asked)
            }
        };
        let has_labels = match self.plan.pods {
            PodChoice::OfJobs => true,
            _ if self.question.is_about_files => selector.matches_record(ending.record()),
            _ => selector.own_terms_match(ending.record()),
        };
        is_chosen && has_labels && self.question.covers_namespace(ending.namespace())
    }

    fn apply(&mut self, updates: impl IntoIterator<Item = Update>) {
        for update in updates {
            let (is_covered, ending) = (self.covers(&update.ending), &update.ending);
            if is_covered && self.question.is_watch && ending.work_has_ended() {
                self.announcer.observe(ending);
            }
            // A pod that stops matching a selector is gone from the watch with its work still going on.
            if !is_covered || (update.is_gone && (self.question.is_watch || !ending.work_has_ended())) {
                self.pods.leave_out(&update.key);
            } else {
                self.include(&update);
            }
        }
    }

    fn include(&mut self, Update { key, ending, is_first, .. }: &Update) {
        if let PodChoice::OnNode(node) = &self.plan.pods {
            ending
                .spec()
                .node_events
                .iter()
                .for_each(|event| self.events.keep(events::key_of("", "Node", node), event));
        }
        let (known, job) = (self.pods.get(key), self.job_of(ending));
        let is_new_to_job = !known.is_some_and(|known| known.has_job) && !self.question.is_watch;
        // An ending that has been forgotten knew more than one state of a finished pod does.
        if !(*is_first && known.is_some_and(|known| known.pod.work_has_ended)) {
            self.pods.keep(key, ending, job.is_some());
        }
        if let Some(job) = job {
            let is_listed = is_new_to_job && self.pods.get(key).is_some_and(|pod| pod.has_job);
            self.jobs.observe_pod(job, ending, is_listed.then(|| key.clone()), &self.question.selector);
        }
    }
}

fn key_of(pod: &StoredPod) -> Key {
    Key::of_pod(&pod.metadata.namespace, &pod.metadata.name, &pod.metadata.uid)
}

/// The kubelet kills a container for a probe, or evicts a pod for its storage limit, without a word in the
/// status if the container then exits with 0.
fn can_be_stopped_with_only_an_event(pod: &str) -> bool {
    let pod: Value = pod.parse().unwrap_or_default();
    let any_has = |list: &str, field: &str| {
        let mut items = pod["spec"][list].as_array().into_iter().flatten();
        items.any(|item| item.pointer(field).is_some_and(|value| !value.is_null()))
    };
    let of_container = ["/livenessProbe", "/startupProbe", "/resources/limits/ephemeral-storage"];
    of_container.into_iter().any(|field| any_has("containers", field))
        || any_has("volumes", "/emptyDir/sizeLimit")
}
