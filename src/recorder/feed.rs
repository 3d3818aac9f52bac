//! The recorder's watches, and the order in which it reads them when it starts.
//!
//! A recorder starts while Events are slow, and a pod lives for two seconds just then. Its list of pods
//! is requested at once, so the watch that follows replays that pod's life. But pods are taken only
//! after the other lists, so that a finished pod is printed once, with its Events and its record.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::Settings;
use crate::service::{
    ApiServer, Resource,
    watch::{Query, Seen, Watches},
};

/// How long pods wait for the first lists of Events and Jobs. A record is completed when those come.
const EVENTS_AND_JOBS_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Feed {
    pods: Watches,
    context: Watches,
    /// The first lists that pods still wait for.
    awaited: Vec<Resource>,
    deadline: Instant,
}

impl Feed {
    pub fn start(api: &ApiServer, settings: &Settings) -> Self {
        let (mut pods, mut context) = (Watches::new(api, true), Watches::new(api, true));
        let queries = settings.context();
        let awaited = queries.iter().map(|query| query.resource).collect();
        queries.into_iter().for_each(|query| context.start(query));
        pods.start(settings.pods());
        Self { pods, context, awaited, deadline: Instant::now() + EVENTS_AND_JOBS_TIMEOUT }
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> (Arc<Query>, Seen) {
        let (query, seen) = loop {
            let has_deadline = self.awaited.iter().any(|&resource| resource != Resource::PodExits);
            tokio::select! {
                of_pods = self.pods.next(), if self.awaited.is_empty() => return of_pods,
                of_context = self.context.next() => break of_context,
                () = sleep_until(self.deadline), if has_deadline => {
                    self.awaited.retain(|&resource| resource == Resource::PodExits);
                }
            }
        };
        let ends_the_wait = match &seen {
            Seen::ListEnded => true,
            // Without its records, a recorder would print and count every finished pod again.
            Seen::Failed(error) => query.resource != Resource::PodExits || !error.is_outage(),
            Seen::ListBegan | Seen::Object(..) | Seen::Watching | Seen::Polling(_) => false,
        };
        self.awaited.retain(|&resource| resource != query.resource || !ends_the_wait);
        (query, seen)
    }
}
