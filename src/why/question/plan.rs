//! Turns a question into the objects that it covers, and the queries that fetch them.

use std::time::Duration;

use itertools::Itertools;

use super::{By, Filter, OwnerName, Selector, Target, WORKLOADS};
use crate::{
    api::labels,
    service::{Resource, watch::Query},
};

/// How often pods or their owners are listed for someone who may not watch them.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What `why` is asked about.
#[derive(Clone, Debug, Default)]
pub struct Question {
    pub target: Target,
    /// `None` for all.
    pub namespace: Option<String>,
    pub selector: Selector,
    pub filter: Filter,
    /// `--summary`.
    pub summary: Option<By>,
    /// `-o json`, which has each pod's whole record.
    pub wants_records: bool,
    /// `--tail`, or a terminal. A log can hold secrets, and the output of CI is often public.
    pub shows_logs: bool,
    /// The objects come from files, so no API server has applied the selector.
    pub is_about_files: bool,
    /// Each ending is printed as it happens, and there is no answer at the end.
    pub is_watch: bool,
}

#[derive(PartialEq)]
pub enum PodChoice {
    Every,
    /// By its name or its UID.
    Named(String),
    OnNode(String),
    /// Those of any Job. The selector then chooses Jobs, and not pods.
    OfJobs,
    /// Those of [`Plan::owner`].
    Owned,
    /// Those that its owner references lead to, through any other objects. Until those have been read, that may be any pod.
    Descendants,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobChoice {
    None,
    /// The owner itself, in each namespace.
    Named,
    Selected,
    /// Those that own the pods, and those whose pods the selector would choose.
    OfPods,
    /// Every Job of the owner.
    Runs,
    /// The owner's latest Job of each name. An owner restarts a Job by creating it anew.
    Latest,
}

pub struct Plan {
    pub pods: PodChoice,
    pub jobs: JobChoice,
    pub owner: Option<OwnerName>,
    /// The kind that can stand between the owner and its pods.
    pub through: Option<&'static str>,
    /// Every workload and node is read, since one can be failing with no pod to show for it.
    pub lists_workloads: bool,
    /// The owners of pods and Jobs are read whatever their kind, and their owners in turn.
    pub follows_owners: bool,
    pub pods_query: Query,
    /// The records and the owners, which are read before the pods that they explain.
    pub context: Vec<Query>,
}

impl Question {
    pub fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }

    pub fn query(&self, resource: Resource) -> Query {
        Query::new(resource, self.namespace.as_deref())
    }

    /// The same, for objects that a wait cannot do without.
    pub fn polled(&self, resource: Resource) -> Query {
        Query { poll_interval: Some(POLL_INTERVAL), ..self.query(resource) }
    }

    /// A node is in no namespace, and has none of the labels of pods.
    pub fn covers_nodes(&self) -> bool {
        self.namespace.is_none() && self.selector.whole.is_empty()
    }

    pub fn plan(&self) -> Plan {
        let polled = |resource| self.polled(resource);
        let with =
            |field: &str, value: &str, query| Query { fields: Some(format!("{field}={value}")), ..query };
        let named = |name: &str, query| with("metadata.name", name, query);
        // Records of the first release have no label for the workload, but all have one for the owner's kind.
        let owned_by = |kind: &str| format!("{}owner-kind={kind}", labels::PREFIX);
        let mut plan = Plan {
            pods: if self.target.owner().is_some() { PodChoice::Owned } else { PodChoice::Every },
            jobs: JobChoice::None,
            owner: self.target.owner().cloned(),
            through: None,
            lists_workloads: false,
            follows_owners: false,
            pods_query: polled(Resource::Pods),
            context: vec![polled(Resource::Jobs)],
        };
        let (mut of_records, mut selector) = (String::new(), &self.selector);
        let no_selector = Selector::default();
        match &self.target {
            Target::All if self.is_watch => {}
            Target::All => {
                (plan.jobs, plan.follows_owners) = (JobChoice::OfPods, true);
                plan.lists_workloads = self.filter.is_failed_only || self.summary.is_some();
                if plan.lists_workloads {
                    let kinds = WORKLOADS.iter().filter_map(|(kind, _)| Resource::of_kind(kind));
                    plan.context = kinds.map(polled).collect();
                    plan.context.extend(self.covers_nodes().then(|| Query::new(Resource::Nodes, None)));
                }
            }
            Target::Pod(name) => {
                plan.pods = PodChoice::Named(name.clone());
                if let Some(name) = plan.pod_name().map(str::to_owned) {
                    of_records = labels::pod_name_selector(&name);
                    plan.pods_query = named(&name, plan.pods_query);
                }
            }
            Target::Node(name) => {
                plan.pods = PodChoice::OnNode(name.clone());
                plan.pods_query = with("spec.nodeName", name, plan.pods_query);
                plan.context.push(named(name, Query::new(Resource::Nodes, None)));
            }
            Target::Jobs => {
                (plan.pods, plan.jobs) = (PodChoice::OfJobs, JobChoice::Selected);
                (of_records, selector) = (owned_by("Job"), &no_selector);
            }
            Target::Job(job) => {
                (plan.jobs, of_records) = (JobChoice::Named, owned_by("Job"));
                plan.context = vec![named(&job.name, polled(Resource::Jobs))];
            }
            Target::CronJob(cron_job) => {
                (plan.jobs, plan.through, of_records) = (JobChoice::Runs, Some("Job"), owned_by("Job"));
                plan.context.push(named(&cron_job.name, polled(Resource::CronJobs)));
            }
            Target::Workload(workload) => {
                let itself =
                    Resource::of_kind(&workload.kind).map(|resource| named(&workload.name, polled(resource)));
                (plan.context, of_records) = (Vec::from_iter(itself), owned_by(&workload.kind));
                if workload.kind == "Deployment" {
                    (plan.through, of_records) = (Some("ReplicaSet"), owned_by("ReplicaSet"));
                    plan.context.push(self.query(Resource::ReplicaSets));
                }
            }
            Target::Owner(_) => {
                (plan.pods, plan.jobs, plan.follows_owners) =
                    (PodChoice::Descendants, JobChoice::Latest, true);
            }
        }
        plan.pods_query.labels =
            Some(selector.of_pods.clone()).filter(|it| !it.is_empty() && !self.is_about_files);
        let terms = [of_records, labels::on_record(&selector.whole)];
        let labels = Some(terms.iter().filter(|term| !term.is_empty()).join(","));
        plan.context.insert(0, Query { labels, ..self.query(Resource::PodExits) });
        plan
    }
}

impl Plan {
    pub fn is_owner(&self, kind: &str, name: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is(kind, name))
    }

    /// The name by which the API server can select the pod. It cannot select by a UID.
    pub fn pod_name(&self) -> Option<&str> {
        let PodChoice::Named(name) = &self.pods else { return None };
        (!super::target::is_uid(name)).then_some(name)
    }
}
