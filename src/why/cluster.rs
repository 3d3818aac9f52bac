//! Asks a cluster: once, until the work has ended, or without end.

use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::Instant;

use super::{
    Announce, Observations,
    session::Session,
    target::WORKLOADS,
    wait::{Waited, wait},
};
use crate::service::ApiServer;

/// For how long the cluster is watched.
pub enum Follow {
    No,
    /// With `--start-timeout`, the wait also ends if the work has not started by then.
    UntilWorkEnds(Option<Duration>),
    Forever(Announce),
}

/// Cancel safe: `observations` holds what has been learned so far. `progress` counts the first lists.
pub async fn ask_cluster(
    api: &ApiServer,
    observations: &mut Observations,
    follow: Follow,
    progress: &ProgressBar,
) -> anyhow::Result<Waited> {
    let began = Instant::now();
    let mut session = Session::new(api, observations, !matches!(follow, Follow::No), progress);
    session.read_first_lists().await?;
    match follow {
        Follow::No => Ok(Waited::Done),
        Follow::UntilWorkEnds(start_timeout) => {
            wait(&mut session, start_timeout.and_then(|limit| began.checked_add(limit))).await
        }
        Follow::Forever(announce) => {
            session.observations.announce_with(announce);
            loop {
                session.follow_until(Instant::now() + Duration::from_secs(1)).await?;
            }
        }
    }
}

/// The types of workload that have this name, for someone who asked about it as a pod.
pub async fn workloads_named(api: &ApiServer, namespace: &str, name: &str) -> Vec<&'static str> {
    let lookups = WORKLOADS.map(async |(kind, _, names)| {
        let group = if kind.ends_with("Job") { "batch" } else { "apps" };
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/{}/{name}", names[1]);
        api.read_start(&path, 1, Duration::from_secs(2)).await.ok().map(|_| names[0])
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}
