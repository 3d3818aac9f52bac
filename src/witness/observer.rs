//! Brings the runtime's events and lists to the tracker, and the tracker's questions to the runtime.

use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, sleep_until},
};

use super::{
    polls::Polls,
    runtime::Runtime,
    tracker::{Outcome, Tracker},
};

/// With events, a list only finds what they missed, and forgets containers that are gone.
const RELIST: Duration = Duration::from_secs(30);
/// The first list comes after the subscription, which has no replay.
const FIRST_LIST: Duration = Duration::from_millis(100);
/// Further questions wait for their turn.
const QUESTIONS_AT_ONCE: usize = 64;

/// Returns only when the runtime fails. With `polls`, it uses no events.
pub async fn follow(
    runtime: &Runtime,
    mut polls: Option<Polls>,
    tracker: &mut Tracker,
    mut take: impl FnMut(Outcome),
) -> anyhow::Result<()> {
    let now = || Instant::now().into_std();
    let mut events = if polls.is_some() { stream::pending().boxed() } else { runtime.events().boxed() };
    let mut lists =
        interval_at(Instant::now() + FIRST_LIST, polls.as_ref().map_or(RELIST, |polls| polls.interval));
    lists.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut answers = JoinSet::new();
    tracker.connected(polls.is_none(), now());
    loop {
        for id in tracker.questions(QUESTIONS_AT_ONCE - answers.len(), now()) {
            let runtime = runtime.clone();
            answers.spawn(async move { (runtime.container(&id).await, id) });
        }
        let due = tracker.next_question_at().filter(|_| answers.len() < QUESTIONS_AT_ONCE);
        tokio::select! {
            // An event that has come is read before any answer is judged without it.
            biased;
            event = events.next() => {
                tracker.take_event(event.context("the runtime ended its events")??, now());
            }
            Some(answered) = answers.join_next() => {
                let (answer, id) = answered?;
                tracker.take_answer(id, answer, now());
            }
            _ = lists.tick() => match &mut polls {
                Some(polls) => poll(runtime, polls, tracker).await?,
                None => tracker.take_list(runtime.all_containers().await?, now()),
            },
            () = sleep_until(due.unwrap_or_else(now).into()), if due.is_some() => {}
        }
        tracker.outcomes().into_iter().for_each(&mut take);
    }
}

async fn poll(runtime: &Runtime, polls: &mut Polls, tracker: &mut Tracker) -> anyhow::Result<()> {
    if polls.is_due(Instant::now().into_std()) {
        // CRI does not say which containers are being stopped, but few have exited.
        let list = runtime.exited_containers().await?;
        if !list.iter().all(|container| tracker.knows(&container.id)) {
            polls.found_exit();
        }
        tracker.take_list(list, Instant::now().into_std());
    }
    Ok(())
}
