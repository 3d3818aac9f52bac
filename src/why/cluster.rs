//! Asks a cluster. Only the right to list pods is needed; all else adds to the answer.

use anyhow::{anyhow, bail};
use hyper::Method;
use indicatif::ProgressBar;

use super::observations::{Announce, Observations};
use crate::{
    pod::Object,
    service::{
        ApiServer, Resource,
        cluster::Error,
        watch::{Seen, Watches},
    },
};

/// For how long the cluster is watched.
pub enum Follow {
    No,
    UntilWorkEnds,
    Forever(Announce),
}

/// Cancel safe: `observations` holds what has been learned so far. `progress` counts the first lists.
pub async fn ask_cluster(
    api: &ApiServer,
    observations: &mut Observations,
    follow: Follow,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    let mut watches = Watches::start(api, observations.question.queries(), !matches!(follow, Follow::No));
    let waits = matches!(follow, Follow::UntilWorkEnds);
    // Until the first list of pods has ended.
    let mut starting = Some(follow);
    let mut is_listing = true;
    loop {
        let (query, seen) = watches.next().await;
        match (query.resource, seen) {
            (resource, Seen::Object(presence, json)) => {
                progress.inc(1);
                if let Err(error) = observations.take(resource, presence, json.get(), api.now()) {
                    let name = serde_json::from_str::<Object>(json.get())
                        .map(|object| object.metadata.name.to_string());
                    observations.warn(format!(
                        "{resource}/{} cannot be read, and was skipped: {error}",
                        name.unwrap_or_default()
                    ));
                }
            }
            (Resource::Pods, Seen::ListBegan) => {
                is_listing = true;
                observations.begin_list_of_pods();
            }
            (Resource::Pods, Seen::ListEnded) => {
                is_listing = false;
                progress.finish_and_clear();
                observations.end_list_of_pods(api.now());
                match starting.take() {
                    Some(Follow::No) => return Ok(()),
                    // A named pod will not appear later, but a workload's or a selector's may.
                    Some(Follow::UntilWorkEnds)
                        if !observations.has_subject() && observations.question.is_about_one_thing() =>
                    {
                        return Ok(());
                    }
                    Some(Follow::UntilWorkEnds) => {}
                    Some(Follow::Forever(announce)) => observations.announce_with(announce),
                    None => observations.warn(
                        "the watch had a gap, and pods that were deleted in it may have been missed"
                            .to_owned(),
                    ),
                }
            }
            (Resource::PodExits, Seen::ListEnded) => observations.has_records = Some(true),
            (Resource::PodExits, Seen::Failed(error))
                if starting.is_some() && is_not_served(api, &error).await =>
            {
                observations.has_records = Some(false)
            }
            (_, Seen::Failed(error)) if error.code() == Some(429) => {}
            (Resource::Pods, Seen::Failed(error)) if starting.is_some() => return Err(explain(&error)),
            (resource, Seen::Failed(error)) if starting.is_some() => match error.code() {
                None | Some(401 | 502 | 503) => return Err(explain(&error)),
                Some(403) => observations
                    .warn(format!("you may not read {resource}, so the answer lacks what they say")),
                Some(_) => observations.warn(format!("cannot read {resource}: {error}")),
            },
            (Resource::Pods, Seen::Failed(error)) if error.lacks_right() && error.says("cannot watch") => {
                bail!("you may not watch pods: {error}")
            }
            // Once it is under way, a watch outlasts an API server's restart.
            (_, Seen::Failed(_) | Seen::Watching | Seen::ListBegan | Seen::ListEnded) => {}
        }
        if waits && !is_listing && observations.work_has_ended() {
            return Ok(());
        }
    }
}

/// Rights are checked first, so a resource that does not exist is forbidden to most people.
async fn is_not_served(api: &ApiServer, error: &Error) -> bool {
    let discovery = api.call(Method::GET, "/apis/pod-status-guard.io", Vec::new());
    error.code() == Some(404)
        || (error.code() == Some(403) && discovery.await.is_err_and(|error| error.code() == Some(404)))
}

fn explain(error: &Error) -> anyhow::Error {
    match error.code() {
        Some(400) => anyhow!("bad selector: {error}"),
        Some(401) => anyhow!("the cluster does not accept your credentials; log in again: {error}"),
        Some(403) => anyhow!("you may not list pods there, which takes the view role: {error}"),
        _ => anyhow!("{error}"),
    }
}
