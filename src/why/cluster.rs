//! Asks a cluster: once, until the work has ended, or without end.

use std::time::Duration;

use indicatif::ProgressBar;
use jiff::SignedDuration;
use tokio::time::Instant;

use super::{
    answer::{Answer, Log, LogGap, Pod, State, may_wait_for_claim, run_that_node_may_explain},
    known::{Announce, Known},
    question::{OwnerName, PodChoice, Target},
    read::{self, Owners, Session},
    wait::{Waited, wait},
};
use crate::{cause::node_events::node_to_ask_about, service::ApiServer};

/// For how long an API server keeps an Event, by default.
const EVENT_LIFE: SignedDuration = SignedDuration::from_hours(1);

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
    let (began, is_following, owners) = (Instant::now(), !matches!(follow, Follow::No), Owners::default());
    let mut session = Session::new(api, known, is_following, progress);
    let question = session.sink.question.clone();
    if let Target::Owner(name) = &question.target
        && let Some(kind) = owners.read_named(&mut session, &question, name).await
    {
        session.sink.redirect(Target::Owner(OwnerName::new(kind, &name.name)));
    }
    session.read_first_lists(&session.sink.question.plan()).await?;
    session.sink.settle_kind_of_job();
    owners.follow_references(&mut session, &question).await?;
    session.sink.note_successes_gone_before(is_following);
    match follow {
        Follow::No => Ok(Waited::Done),
        Follow::UntilWorkEnds(start_timeout) => {
            wait(
                &mut session,
                &owners,
                start_timeout.and_then(|limit| Some((limit, began.checked_add(limit)?))),
            )
            .await
        }
        Follow::Forever(announce) => {
            session.sink.announcer.announce = Some(announce);
            loop {
                session.follow_until(Instant::now() + Duration::from_secs(1)).await?;
                owners.follow_references(&mut session, &question).await?;
            }
        }
    }
}

/// Reads what the answer so far shows to be missing: the Events of a node or a claim, the Node of a pod that is
/// stuck in its deletion, or what may have been meant by a name that nothing has.
pub async fn ask_further(api: &ApiServer, known: &mut Known) {
    // The list of one namespace's Events has none about a Node.
    let has_node_events = known.question.namespace.is_none() && known.plan.pod_name().is_none();
    if let PodChoice::OnNode(node) = known.question.plan().pods {
        return if !has_node_events {
            read::read_node_events(api, known, &node).await
        };
    }
    let answer = Answer::unfiltered(known);
    let Some(Pod { ending, row, .. }) = answer.explained else {
        if answer.findings.is_empty() && answer.pods.is_empty() {
            read::look_for_what_was_meant(api, &mut known.sources, &known.question).await;
        }
        return;
    };
    let spec = ending.spec();
    let is_terminating = spec.deletion_requested_at.is_some() && !ending.work_has_ended();
    let last_kill = run_that_node_may_explain(ending.timeline()).and_then(|run| run.finished_at);
    let is_recent_kill = last_kill.is_some_and(|time| known.now.duration_since(time) < EVENT_LIFE);
    let lacks_claim = row.live.as_ref().is_some_and(|live| may_wait_for_claim(&live.standing))
        && row.state == State::Failing;
    let claims = known
        .pods
        .live
        .get(row.key)
        .map(|live| live.claims.clone())
        .filter(|_| lacks_claim && known.plan.pod_name().is_some());
    if let Some(claims) = claims {
        read::read_claim_events(api, known, ending.namespace(), &claims).await;
    } else if let Some(node) = node_to_ask_about(spec).or(spec.node.as_deref().filter(|_| is_recent_kill)) {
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
