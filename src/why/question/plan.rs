//! Turns a question into the objects that it covers, and the queries that fetch them.

use std::time::Duration;

use itertools::Itertools;

use super::{By, Filter, OwnerName, Selector, Target};
use crate::{
    api::labels,
    service::{Resource, watch::Query},
};

/// How often pods or Jobs are listed for someone who may not watch them.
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
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobChoice {
    None,
    /// The owner itself, in each namespace.
    Named,
    Selected,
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

    pub fn plan(&self) -> Plan {
        let polled = |resource| Query { poll_interval: Some(POLL_INTERVAL), ..self.query(resource) };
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
            pods_query: polled(Resource::Pods),
            context: vec![polled(Resource::Jobs)],
        };
        let (mut of_records, mut selector) = (String::new(), &self.selector);
        let no_selector = Selector::default();
        match &self.target {
            Target::All => {}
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
                plan.context.push(named(&cron_job.name, self.query(Resource::CronJobs)));
            }
            Target::Workload(deployment) if deployment.kind == "Deployment" => {
                (plan.through, of_records) = (Some("ReplicaSet"), owned_by("ReplicaSet"));
                let itself = named(&deployment.name, self.query(Resource::Deployments));
                plan.context = vec![itself, self.query(Resource::ReplicaSets)];
            }
            Target::Workload(workload) => (plan.context, of_records) = (Vec::new(), owned_by(&workload.kind)),
            Target::Owner(_) => (plan.jobs, plan.through) = (JobChoice::Latest, Some("Job")),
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
