//! Takes in the objects of a cluster or of files, and keeps those that bear on the question.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Known,
    events::{self, KeptEvent},
    live::LiveState,
    owners::OwnerStatus,
    replicas::Replicas,
    workloads::{self, Status},
};
use crate::{
    api::{PodExit, evidence},
    ending::{Ending, Event, InvolvedObject, Key, Observation, Update, WatchEventType, schedule_in},
    job::Job,
    pod::{ContainerKind, Metadata, Object, Phase, StoredPod, Text, is_custom},
    saved::AuditEvent,
    service::{Resource, watch::Query},
    why::{
        question::{JobChoice, PodChoice, Target, WORKLOADS},
        read::{Sink, Sources, Suggestion},
    },
};

pub struct ReadPod {
    key: Key,
    observation: Observation,
    /// `None` for a pod from an admission review.
    live: Option<LiveState>,
    /// It has succeeded, and only Events that may be lacking could show that it was stopped.
    needs_events: bool,
}

impl Sink for Known {
    type Pod = Box<ReadPod>;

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
        match resource {
            Resource::Pods => {
                if let Some(pod) = self.read_pod(&serde_json::from_str(json)?, Some(json), how, now) {
                    self.take_pod(pod);
                }
            }
            Resource::Jobs => self.take_job(&serde_json::from_str(json)?, is_deleted),
            Resource::Nodes if is_deleted => {
                self.nodes.observe_absence(&serde_json::from_str::<Object>(json)?.metadata.name)
            }
            // What these said stays true of the pods.
            Resource::Events | Resource::PodExits if is_deleted => {}
            Resource::Events => self.take_event(&serde_json::from_str(json)?),
            Resource::PodExits => self.take_record(serde_json::from_str::<PodExit>(json)?.into(), how),
            Resource::Nodes => self.nodes.observe(&serde_json::from_str(json)?),
            Resource::Custom(custom) => self.take_custom(&custom.kind, how, json)?,
            Resource::CronJobs => self.take_workload(resource.kind(), how, json, || {
                serde_json::from_str(json).map(Status::CronJob)
            })?,
            Resource::Deployments | Resource::ReplicaSets | Resource::StatefulSets | Resource::DaemonSets => {
                if resource == Resource::ReplicaSets {
                    self.rollouts.observe_replica_set(&serde_json::from_str(json)?);
                }
                self.take_workload(resource.kind(), how, json, || {
                    Replicas::of(resource, json).map(Status::Replicas)
                })?;
            }
        }
        Ok(())
    }

    fn take_custom(&mut self, kind: &str, how: WatchEventType, json: &str) -> serde_json::Result<()> {
        self.take_workload(kind, how, json, || OwnerStatus::of(json).map(Status::Custom))
    }

    fn read_pod(
        &mut self,
        pod: &StoredPod,
        json: Option<&str>,
        how: WatchEventType,
        now: Timestamp,
    ) -> Option<Box<ReadPod>> {
        if !self.wants(pod) {
            return None;
        }
        if self.plan.pods == PodChoice::Descendants
            || (self.plan.pods == PodChoice::Owned && pod.metadata.owners().len() > 1)
        {
            self.workloads.link_all("Pod", &pod.metadata);
        }
        self.want_owners_of(&pod.metadata);
        // A named pod is read before its Events are asked for.
        let may_lack_events =
            self.sources.lacks(Resource::Events) || matches!(self.plan.pods, PodChoice::Named(_));
        Some(Box::new(ReadPod {
            key: key_of(pod),
            observation: self.pods.tracker.read_pod(pod, how, now),
            live: json.map(|_| {
                if how == WatchEventType::Deleted { LiveState::default() } else { LiveState::of(pod) }
            }),
            needs_events: may_lack_events
                && pod.status.phase == Some(Phase::Succeeded)
                && json.is_some_and(can_be_stopped_with_only_an_event),
        }))
    }

    fn take_pod(&mut self, pod: Box<ReadPod>) {
        let ReadPod { key, observation, live, needs_events } = *pod;
        if let Some(live) = live {
            self.pods.set_live_state(key.clone(), live);
        }
        let update = self.pods.tracker.observe(observation);
        self.apply(update);
        self.sources.has_success_that_needs_events |= needs_events && self.pods.get(&key).is_some();
    }

    fn glance_at(&mut self, pod: &StoredPod) {
        self.consider("Pod", &pod.metadata);
        self.note_time(newest_time_in(pod));
    }

    fn take_call(&mut self, call: &AuditEvent) {
        if self.question.covers_namespace(&call.object_ref.namespace) {
            self.audit_log.observe(call);
        }
    }

    fn begin_list(&mut self, resource: Resource) {
        match resource {
            Resource::Pods => self.pods.tracker.begin_list(),
            Resource::Jobs => self.jobs.all_mut().for_each(|job| job.is_in_list = false),
            _ => self.workloads.of_kind_mut(resource.kind()).for_each(|workload| workload.is_in_list = false),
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
            (Resource::Jobs, _) => {
                self.jobs.were_read = true;
                self.jobs.all_mut().for_each(|job| job.exists &= job.is_in_list);
            }
            (Resource::PodExits, _) => self.sources.has_records = Some(true),
            (Resource::Nodes, PodChoice::OnNode(name)) if self.nodes.get(name).is_none() => {
                self.nodes.observe_absence(name);
            }
            _ => self
                .workloads
                .of_kind_mut(resource.kind())
                .for_each(|workload| workload.exists &= workload.is_in_list),
        }
    }

    /// A named pod's own Events are enough, unless its owner may have deleted it.
    fn queries_after_pods(&self, is_following: bool) -> Vec<Query> {
        let namespace = self.question.namespace.as_deref();
        // These are what is left of a pod or a Job that is gone.
        let wanted: &[_] = match (self.plan.pod_name(), self.plan.jobs) {
            (None, JobChoice::None) => &[],
            _ => &["BackOff", "Completed", "SuccessfulCreate"],
        };
        let Some(name) = self.plan.pod_name() else { return vec![Query::events(namespace, None, wanted)] };
        let may_be_deleted = |ending: &Ending| {
            ending.timeline().deleted_at().is_some() || (is_following && !ending.work_has_ended())
        };
        let endings = self.pods.all().filter_map(|pod| self.pods.tracker.ending(&pod.key));
        let owners: Vec<_> =
            endings.filter(may_be_deleted).filter_map(|ending| ending.spec().owner.clone()).collect();
        let events = Query::events(namespace, Some(name).filter(|_| owners.is_empty()), &wanted[..1]);
        let is_in_rollout = owners.iter().any(|owner| owner.kind == "ReplicaSet") && !self.question.is_watch;
        [events]
            .into_iter()
            .chain(is_in_rollout.then(|| self.question.query(Resource::ReplicaSets)))
            .collect()
    }

    fn take_owner_kinds(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.workloads.new_kinds)
    }
}

impl Known {
    /// Only a pod's ending says for certain, with its workload. A pod stays of interest when it loses its
    /// owner, as with `kubectl delete --cascade=orphan`.
    fn wants(&self, whole: &StoredPod) -> bool {
        let pod = &whole.metadata;
        let is_chosen = match &self.plan.pods {
            PodChoice::Every => true,
            PodChoice::Named(name) => pod.name == &**name || pod.uid == &**name,
            PodChoice::OnNode(name) => whole.spec.node_name == &**name,
            PodChoice::OfJobs => pod.owner().is_some_and(|owner| owner.kind == "Job"),
            PodChoice::Descendants => !pod.owners().is_empty(),
            PodChoice::Owned => {
                self.is_owned(pod)
                    || pod.owner().is_some_and(|owner| self.may_be_between(&owner.kind, &owner.name))
            }
        };
        (is_chosen && self.question.covers_namespace(&pod.namespace) && !whole.is_doctors_canary())
            || self.pods.get(&key_of(whole)).is_some_and(|known| !known.pod.work_has_ended)
    }

    fn is_owned(&self, object: &Metadata) -> bool {
        object.owners().iter().any(|owner| self.plan.is_owner(&owner.kind, &owner.name))
    }

    /// Whether an object may belong to the owner that is asked about. A Deployment gives its ReplicaSets a suffix.
    fn may_be_between(&self, kind: &str, name: &str) -> bool {
        let is_named_after_owner =
            || name.rsplit_once('-').is_some_and(|(start, _)| self.plan.is_owner("Deployment", start));
        self.plan.through == Some(kind) && (kind != "ReplicaSet" || is_named_after_owner())
    }

    /// Notes an object in a file that may be what was meant, if what is named turns out not to be there.
    fn consider(&mut self, kind: &str, Metadata { name, namespace, .. }: &Metadata) {
        let (wanted, has_kind) = match &self.question.target {
            _ if !self.question.is_about_files => return,
            Target::Pod(wanted) => (wanted, kind == "Pod"),
            target if let Some(owner) = target.owner() => (&owner.name, owner.has_kind(kind)),
            _ => return,
        };
        if has_kind {
            self.sources.consider(&self.question, wanted, (namespace, name));
        } else if let Some((_, names)) =
            WORKLOADS.iter().find(|(other, _)| *other == kind && *name == &**wanted)
        {
            self.sources.suggest(Suggestion::Type(names[0]));
        }
    }

    /// A Job that is named may be Volcano's. Only an owner of any kind is reached through built-in workloads.
    fn want_owners_of(&mut self, object: &Metadata) {
        let is_named_job = self.plan.jobs == JobChoice::Named;
        for owner in (self.plan.follows_owners || is_named_job).then(|| object.owners()).into_iter().flatten()
        {
            let is_wanted = match is_custom(&owner.api_version) {
                true => self.plan.follows_owners || self.plan.is_owner(&owner.kind, &owner.name),
                false => self.plan.pods == PodChoice::Descendants,
            };
            if is_wanted {
                self.workloads.want_kind(&owner.api_version, &owner.kind);
            }
        }
    }

    fn take_workload(
        &mut self,
        kind: &str,
        how: WatchEventType,
        json: &str,
        status: impl Fn() -> serde_json::Result<Status>,
    ) -> serde_json::Result<()> {
        let Object { metadata, api_version } = serde_json::from_str(json)?;
        self.consider(kind, &metadata);
        if !self.question.covers_namespace(&metadata.namespace) {
            return Ok(());
        }
        if self.plan.follows_owners {
            self.workloads.link_all(kind, &metadata);
            self.want_owners_of(&metadata);
        }
        // A Deployment answers for its ReplicaSets.
        let is_listed = || {
            let labels = metadata.labels();
            self.question
                .selector
                .matches(|key| labels.get(&Text::from(key.to_owned())).map(|value| &**value))
                && metadata.owner().is_none_or(|owner| owner.kind != "Deployment")
        };
        if self.plan.is_owner(kind, &metadata.name)
            || (self.plan.follows_owners && is_custom(&api_version))
            || (self.plan.lists_workloads && is_listed())
        {
            self.workloads.observe(kind, &metadata, status()?, how != WatchEventType::Deleted);
        }
        Ok(())
    }

    fn take_job(&mut self, job: &Job, is_deleted: bool) {
        let metadata = &job.metadata;
        self.consider("Job", metadata);
        self.jobs.were_read = true;
        let is_asked = match self.plan.jobs {
            JobChoice::Named => self.plan.is_owner("Job", &metadata.name),
            JobChoice::Runs => self.is_owned(metadata),
            JobChoice::Latest => !metadata.owners().is_empty(),
            JobChoice::None | JobChoice::Selected | JobChoice::OfPods => true,
        };
        let is_needed = (is_asked && self.plan.jobs != JobChoice::None) || self.question.wants_records;
        if is_needed && self.question.covers_namespace(&metadata.namespace) {
            self.jobs.observe(job, is_deleted, is_asked, &self.question.selector);
            if self.plan.follows_owners {
                self.workloads.link_all("Job", metadata);
                self.want_owners_of(metadata);
            }
        }
        let updates = self.pods.tracker.observe_job(job, is_deleted);
        self.apply(updates);
    }

    fn take_event(&mut self, event: &Event) {
        let (object, said) = event.statement();
        let InvolvedObject { kind, namespace, name, uid } = object;
        self.note_time(said.latest_time());
        let is_other_pod =
            matches!(&self.plan.pods, PodChoice::Named(own) if name != own && uid != own && !uid.is_empty());
        if !object.is_node()
            && (!self.question.covers_namespace(namespace) || (kind == "Pod" && is_other_pod))
        {
            return;
        }
        self.events.observe_deletion(&object, &said);
        let is_kept = match kind {
            // A kubelet stops the sidecars of every pod that ends.
            "Pod" => {
                !(event.is_routine()
                    || said.reason == evidence::REASON
                    || (event.is_about_no_regular_container() && said.reason == "Killing"))
                    && self.may_be_asked_pod(name)
            }
            "Node" => {
                object.is_node()
                    && (event.is_warning()
                        || self.plan.lists_workloads
                        || self.plan.pods == PodChoice::OnNode(name.to_owned()))
            }
            "Job" => {
                self.plan.jobs != JobChoice::None
                    && (self.plan.jobs != JobChoice::Named || self.plan.is_owner(kind, name))
            }
            "PersistentVolumeClaim" => true,
            _ => {
                self.plan.is_owner(kind, name)
                    || (event.is_warning() && (self.plan.lists_workloads || self.may_be_between(kind, name)))
            }
        };
        match kind {
            "Deployment" => self.rollouts.observe_event(&object, &said),
            "Pod" => self.events.observe_note(&object, &said),
            "Job" if is_kept => {
                let is_run =
                    || schedule_in(name).is_some_and(|(cron_job, _)| self.plan.is_owner("CronJob", cron_job));
                self.jobs.observe_event(&object, &said, self.plan.jobs == JobChoice::Named || is_run());
            }
            _ => {}
        }
        if is_kept && !self.question.is_watch {
            let key = events::key_of(namespace, kind, if kind == "Job" { uid } else { name });
            let uid = if kind == "Pod" { uid } else { "" };
            self.events.keep(key, KeptEvent { said, is_warning: event.is_warning(), uid: uid.into() });
        }
        let updates = self.pods.tracker.observe_event(event);
        self.apply(updates);
    }

    /// Going by its name alone. A built-in workload names its pods after the start of its own name.
    fn may_be_asked_pod(&self, name: &str) -> bool {
        const SHORTEST_START: usize = 40;
        let owner = self
            .plan
            .owner
            .as_ref()
            .filter(|_| self.plan.pods == PodChoice::Owned && !self.question.is_about_files);
        owner.is_none_or(|owner| name.starts_with(&owner.name[..owner.name.len().min(SHORTEST_START)]))
    }

    fn take_record(&mut self, record: Ending, how: WatchEventType) {
        // A watch announces no record: one that is written meanwhile is of a pod that it sees itself.
        let is_repeat = self.question.is_watch && how != WatchEventType::Listed;
        self.note_time(record.spec().ended_at);
        if !is_repeat && self.covers(&record) {
            self.link_record(&record);
            let (update, announce) =
                (self.pods.tracker.observe_record(record), self.announcer.announce.take());
            self.apply(update);
            self.announcer.announce = announce;
        }
    }

    /// A record names its pod's owner and the workload above that, both of which may be gone.
    fn link_record(&mut self, record: &Ending) {
        let Some(owner) = record.spec().owner.as_ref().filter(|_| self.plan.follows_owners) else { return };
        let key = |kind, name| workloads::key_of(record.namespace(), kind, name);
        if self.plan.pods == PodChoice::Descendants {
            self.workloads.link(key("Pod", &record.spec().pod.name), &owner.kind, &owner.name);
        }
        if let Some(above) =
            record.workload().filter(|above| (&above.kind, &above.name) != (&owner.kind, &owner.name))
        {
            self.workloads.link(key(&owner.kind, &owner.name), &above.kind, &above.name);
        }
        if is_custom(&owner.api_version) {
            self.workloads.want_kind(&owner.api_version, &owner.kind);
        }
    }

    /// The name and the UID of the pod's Job. No list of Jobs shows a custom kind of that name, such as Volcano's.
    fn job_of<'a>(&self, ending: &'a Ending) -> Option<(&'a str, &'a str)> {
        let owner = ending.spec().owner.as_ref().filter(|owner| owner.kind == "Job")?;
        let is_needed = self.plan.jobs != JobChoice::None || self.question.wants_records;
        (is_needed && !is_custom(&owner.api_version)).then_some((&owner.name, &owner.uid))
    }

    fn covers(&self, ending: &Ending) -> bool {
        let (spec, selector) = (ending.spec(), &self.question.selector);
        let is_chosen = match &self.plan.pods {
            PodChoice::Every => true,
            PodChoice::Named(name) => spec.pod.name == *name || spec.pod.uid == *name,
            PodChoice::OnNode(name) => spec.node.as_ref() == Some(name),
            PodChoice::OfJobs => self.job_of(ending).is_some(),
            PodChoice::Descendants => spec.owner.is_some(),
            PodChoice::Owned => {
                let is_asked =
                    |(_, uid)| self.jobs.get(ending.namespace(), uid).is_some_and(|job| job.is_asked);
                spec.owner.as_ref().is_some_and(|owner| self.plan.is_owner(&owner.kind, &owner.name))
                    || ending.workload().is_some_and(|above| self.plan.is_owner(&above.kind, &above.name))
                    || self.descends(ending.namespace(), "Pod", &spec.pod.name)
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
            let descends = || {
                self.plan.pods != PodChoice::Descendants
                    || self.descends(ending.namespace(), "Pod", &ending.spec().pod.name)
            };
            if is_covered && self.question.is_watch && ending.work_has_ended() && descends() {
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
            for said in ending.spec().node_events.iter().cloned() {
                self.events.keep(
                    events::key_of("", "Node", node),
                    KeptEvent { said, is_warning: true, uid: "".into() },
                );
            }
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

fn newest_time_in(StoredPod { metadata, status, .. }: &StoredPod) -> Option<Timestamp> {
    let entries = ContainerKind::ALL.into_iter().flat_map(|kind| status.containers(kind));
    let of_runs = entries
        .map(|entry| entry.state.exit().and_then(|exit| exit.finished_at).or(entry.state.started_at()));
    let of_conditions = status.conditions.iter().map(|condition| condition.last_transition_time.time());
    of_runs
        .chain(of_conditions)
        .chain([metadata.creation_timestamp.time(), metadata.deletion_requested_at()])
        .max()
        .flatten()
}

fn key_of(pod: &StoredPod) -> Key {
    Key::of_pod(&pod.metadata.namespace, &pod.metadata.name, &pod.metadata.uid)
}

/// The kubelet kills a container for a probe, or evicts a pod for its storage limit, without a word in the
/// status if the container then exits with 0.
fn can_be_stopped_with_only_an_event(pod: &str) -> bool {
    let pod = Value::deserialize(&mut serde_json::Deserializer::from_str(pod)).unwrap_or_default();
    let any_has = |list: &str, field: &str| {
        let mut items = pod["spec"][list].as_array().into_iter().flatten();
        items.any(|item| item.pointer(field).is_some_and(|value| !value.is_null()))
    };
    let of_container = ["/livenessProbe", "/startupProbe", "/resources/limits/ephemeral-storage"];
    of_container.into_iter().any(|field| any_has("containers", field))
        || any_has("volumes", "/emptyDir/sizeLimit")
}
