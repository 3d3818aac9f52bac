//! Asks a cluster: once, until the work has ended, or without end.

use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::Instant;

use super::{
    answer::{Answer, Log, LogGap, Pod},
    known::{Announce, Known},
    question::PodChoice,
    read::{self, Session},
    wait::{Waited, wait},
};
use crate::{cause::node_events::node_to_ask_about, service::ApiServer};

/// For how long the cluster is watched.
pub enum Follow {
    No,
    /// With `--start-timeout`, the wait also ends if the work has not started by then.
    UntilWorkEnds(Option<Duration>),
    Forever(Announce),
}

/// Cancel safe: `known` holds what has been learned so far. `progress` counts the first lists.
pub async fn ask_cluster(
    api: &ApiServer,
    known: &mut Known,
    follow: Follow,
    progress: &ProgressBar,
) -> anyhow::Result<Waited> {
    let (began, plan, is_following) = (Instant::now(), known.question.plan(), !matches!(follow, Follow::No));
    let mut session = Session::new(api, known, is_following, progress);
    session.read_first_lists(&plan).await?;
    session.sink.note_successes_gone_before(is_following);
    match follow {
        Follow::No => Ok(Waited::Done),
        Follow::UntilWorkEnds(start_timeout) => {
            wait(&mut session, start_timeout.and_then(|limit| began.checked_add(limit))).await
        }
        Follow::Forever(announce) => {
            session.sink.announcer.announce = Some(announce);
            loop {
                session.follow_until(Instant::now() + Duration::from_secs(1)).await?;
            }
        }
    }
}

/// Reads what the answer so far shows to be missing: a node's Events, the Node of a pod that is stuck in
/// its deletion, or the workload that has the name of a pod which is not there.
pub async fn ask_further(api: &ApiServer, known: &mut Known) {
    let namespace = known.question.namespace.clone();
    match (known.question.plan().pods, namespace) {
        // The list of one namespace's Events has none about a Node.
        (PodChoice::OnNode(node), Some(_)) => return read::read_node_events(api, known, &node).await,
        (PodChoice::Named(name), Some(namespace)) if known.pods.all().next().is_none() => {
            known.sources.namesake = read::workload_named(api, &namespace, &name).await;
        }
        _ => {}
    }
    let Some(Pod { ending, .. }) = Answer::unfiltered(known, api.now()).explained else { return };
    let spec = ending.spec();
    let is_terminating = spec.deletion_requested_at.is_some() && !ending.work_has_ended();
    if let Some(node) = node_to_ask_about(spec) {
        read::read_node_events(api, known, node).await;
    } else if let Some(node) = spec.node.as_ref().filter(|_| is_terminating) {
        read::read_node(api, known, node).await;
    }
}

/// The end of the log of the run that matters. `None` if no container has run.
pub async fn read_log(api: &ApiServer, pod: &Pod<'_>, line_count: usize) -> Option<Log> {
    let (container, is_previous) = pod.run_with_log()?;
    let log = |lines, gap| Some(Log { container: container.to_owned(), is_previous, lines, gap });
    if !pod.row.exists {
        return log(Vec::new(), Some(LogGap::PodIsGone));
    }
    match read::read_log(api, &pod.ending, (container, is_previous), line_count).await {
        Ok((lines, is_cut)) => log(lines, is_cut.then_some(LogGap::LinesTooLong)),
        Err(error) if error.code() == Some(403) => log(Vec::new(), Some(LogGap::Forbidden)),
        Err(error) => log(Vec::new(), Some(LogGap::Unreadable(error))),
    }
}
