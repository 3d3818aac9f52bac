//! Which objects a question is about, and the queries that fetch them.

use std::{fmt, time::Duration};

use itertools::Itertools;

use super::{Filter, Selector, Target};
use crate::{
    api::labels,
    ending::{Ending, InvolvedObject},
    pod::{Metadata, StoredPod},
    service::{Resource, watch::Query},
};

/// How often pods or Jobs are listed for someone who may not watch them.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What `why` is asked about.
#[derive(Clone, Debug)]
pub struct Question {
    pub target: Target,
    /// `None` for all.
    pub namespace: Option<String>,
    pub selector: Selector,
    pub filter: Filter,
    /// The objects come from files, so no API server has applied the selector.
    pub is_about_files: bool,
    /// Each ending is printed as it happens, and there is no answer at the end.
    pub is_watch: bool,
}

impl Question {
    /// Whether a pod can be one that is asked about. Only its ending says for certain, with its workload.
    pub(super) fn may_cover(&self, whole: &StoredPod) -> bool {
        let pod = &whole.metadata;
        let owner_is = |kind: &str| pod.owner().is_some_and(|owner| owner.kind == kind);
        let is_target = match &self.target {
            Target::All => true,
            Target::Pod(name) => pod.name == &**name || pod.uid == &**name,
            Target::Node(name) => whole.spec.node_name == &**name,
            Target::Job(_) => self.is_among_owners_of(pod),
            Target::Jobs | Target::CronJob(_) => owner_is("Job"),
            Target::Workload { name, .. } => pod.owner().is_some_and(|owner| owner.name.starts_with(name)),
            Target::Owner { .. } => owner_is("Job") || self.is_among_owners_of(pod),
        };
        is_target && self.covers_namespace(&pod.namespace) && !whole.is_doctors_canary()
    }

    pub(super) fn is_among_owners_of(&self, object: &Metadata) -> bool {
        object.owners().iter().any(|owner| self.target.is(&owner.kind, &owner.name))
    }

    /// Whether the pod's own name, controller or workload is the target.
    pub(super) fn names(&self, ending: &Ending) -> bool {
        let spec = ending.spec();
        match &self.target {
            Target::All => true,
            Target::Pod(name) => spec.pod.name == *name || spec.pod.uid == *name,
            Target::Node(name) => spec.node.as_ref() == Some(name),
            Target::Jobs => self.job_of(ending).is_some(),
            target => {
                spec.owner.as_ref().is_some_and(|owner| target.is(&owner.kind, &owner.name))
                    || ending.workload().is_some_and(|workload| target.is(&workload.kind, &workload.name))
            }
        }
    }

    /// Whether the pod is within the namespace and the selector. With `jobs`, the selector chooses Jobs.
    pub(super) fn selects(&self, ending: &Ending) -> bool {
        let has_labels = match self.target {
            Target::Jobs => true,
            _ if self.is_about_files => self.selector.matches_record(ending.record()),
            _ => self.selector.own_terms_match(ending.record()),
        };
        has_labels && self.covers_namespace(ending.namespace())
    }

    /// The name and the UID of the pod's Job, if Jobs bear on the question.
    pub(super) fn job_of<'a>(&self, ending: &'a Ending) -> Option<(&'a str, &'a str)> {
        let owner =
            ending.spec().owner.as_ref().filter(|owner| owner.kind == "Job" && self.target.has_jobs())?;
        // Only a custom resource's group has a dot. No list of Jobs shows one, such as Volcano's.
        let is_asked = !owner.api_version.contains('.') || matches!(self.target, Target::Job(_));
        is_asked.then_some((&owner.name, &owner.uid))
    }

    pub(super) fn covers_job(&self, job: &Metadata) -> bool {
        let is_target = match &self.target {
            // A file may turn out to hold nothing else.
            Target::All => self.is_about_files,
            Target::Jobs => true,
            Target::Job(name) => job.name == &**name,
            Target::CronJob(_) | Target::Owner { .. } => self.is_among_owners_of(job),
            Target::Pod(_) | Target::Node(_) | Target::Workload { .. } => false,
        };
        is_target && self.covers_namespace(&job.namespace)
    }

    /// Whether an Event about this object can add to the answer.
    pub(super) fn may_be_about(&self, object: &InvolvedObject) -> bool {
        let is_other_pod = matches!(&self.target, Target::Pod(name) if object.name != name && object.uid != name && !object.uid.is_empty());
        object.is_node()
            || (self.covers_namespace(object.namespace) && !(object.kind == "Pod" && is_other_pod))
    }

    /// Whether the object may create pods of the question. A Deployment gives its ReplicaSets a suffix.
    pub(super) fn may_create_pods(&self, object: &InvolvedObject) -> bool {
        match &self.target {
            Target::Workload { kind, owner_kind, name } if kind != owner_kind => {
                object.kind == *owner_kind
                    && object.name.rsplit_once('-').is_some_and(|(start, _)| start == name)
            }
            Target::Job(_) | Target::Workload { .. } => self.target.is(object.kind, object.name),
            Target::Pod(_) | Target::Node(_) => false,
            Target::All => self.is_about_files && object.kind == "Job",
            Target::Jobs | Target::CronJob(_) | Target::Owner { .. } => object.kind == "Job",
        }
    }

    pub(super) fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }

    /// The part of the selector that the API server applies to pods.
    pub(super) fn selector_of_pods(&self) -> &str {
        if self.is_about_files || matches!(self.target, Target::Jobs) { "" } else { &self.selector.of_pods }
    }

    pub(super) fn pods_query(&self) -> Query {
        let all = Query {
            labels: Some(self.selector_of_pods().to_owned()).filter(|selector| !selector.is_empty()),
            poll_interval: Some(POLL_INTERVAL),
            ..self.query(Resource::Pods)
        };
        match (&self.target, self.target.pod_name()) {
            (_, Some(name)) => named(all, name),
            (Target::Node(name), _) => Query { fields: Some(format!("spec.nodeName={name}")), ..all },
            _ => all,
        }
    }

    /// The records and the owners in whose light pods are read.
    pub(super) fn context_queries(&self) -> Vec<Query> {
        let jobs = Query { poll_interval: Some(POLL_INTERVAL), ..self.query(Resource::Jobs) };
        let owners = match &self.target {
            Target::Job(name) => vec![named(jobs, name)],
            _ if self.is_watch => vec![jobs],
            Target::Node(name) => vec![jobs, named(Query::new(Resource::Nodes, None), name)],
            Target::CronJob(name) => vec![jobs, named(self.query(Resource::CronJobs), name)],
            Target::Workload { kind: "Deployment", name, .. } => {
                vec![named(self.query(Resource::Deployments), name), self.query(Resource::ReplicaSets)]
            }
            Target::Workload { .. } => Vec::new(),
            Target::All | Target::Pod(_) | Target::Jobs | Target::Owner { .. } => vec![jobs],
        };
        [vec![self.records_query()], owners].concat()
    }

    pub(super) fn query(&self, resource: Resource) -> Query {
        Query::new(resource, self.namespace.as_deref())
    }

    fn records_query(&self) -> Query {
        // Records of the first release have no label for the workload.
        let owned_by = |kind| format!("{}owner-kind={kind}", labels::PREFIX);
        let of_target = match &self.target {
            Target::All | Target::Node(_) | Target::Owner { .. } => String::new(),
            Target::Pod(_) => self.target.pod_name().map(labels::pod_name_selector).unwrap_or_default(),
            Target::Job(_) | Target::Jobs | Target::CronJob(_) => owned_by("Job"),
            Target::Workload { owner_kind, .. } => owned_by(owner_kind),
        };
        let selector = if matches!(self.target, Target::Jobs) { "" } else { &self.selector.whole };
        let selectors = [of_target, labels::on_record(selector)];
        let labels = selectors.iter().filter(|selector| !selector.is_empty()).join(",");
        Query { labels: Some(labels), ..self.query(Resource::PodExits) }
    }
}

fn named(query: Query, name: &str) -> Query {
    Query { fields: Some(format!("metadata.name={name}")), ..query }
}

/// Follows the word "no": `pod of Job report in namespace data`.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.target {
            Target::All => f.write_str("pod")?,
            Target::Pod(uid) if self.target.pod_name().is_none() => write!(f, "pod with the UID {uid}")?,
            Target::Pod(name) => write!(f, "pod named {name}")?,
            Target::Node(name) => write!(f, "pod on node {name}")?,
            Target::Jobs => f.write_str("Job")?,
            Target::Job(name) => write!(f, "pod of Job {name}")?,
            Target::CronJob(name) => write!(f, "pod of CronJob {name}")?,
            Target::Workload { kind, name, .. } => write!(f, "pod of {kind} {name}")?,
            Target::Owner { kind, name } => write!(f, "pod of {kind} {name}")?,
        }
        if !self.selector.whole.is_empty() {
            write!(f, " that matches {}", self.selector.whole)?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))?;
        if self.filter.is_failed_only {
            f.write_str(" that failed")?;
        }
        if !self.filter.causes.is_empty() {
            write!(f, " with the cause {}", self.filter.causes.join(" or "))?;
        }
        self.filter.since.iter().try_for_each(|since| write!(f, " since {since}"))
    }
}
