//! `why node/NAME`: what ended there, what is stuck there, and what the cluster said about the node.

use std::io;

use itertools::Itertools;

use super::{
    Scope,
    layout::Page,
    nodes::NodeState,
    pods::PodSummary,
    standing::said,
    summary::{Finding, Health},
    table::counted,
    timeline::{Step, write_steps},
};
use crate::{
    api::{Outcome, StatedReason},
    cause::node_events,
};

/// The sentences, with the result whose colour they get. `None` if nothing shows that there has been such a node.
pub fn first_line(scope: &Scope, name: &str) -> Option<(Outcome, String)> {
    let (pods, known) = (scope.recent_pods(), scope.pods.nodes.get(name));
    let state = known.map(|node| &node.state);
    if pods.is_empty() && events(scope).next().is_none() && matches!(state, None | Some(NodeState::Gone)) {
        return None;
    }
    let mut clauses = Vec::from_iter(state.map(|state| match state {
        NodeState::Ready => "is ready".to_owned(),
        NodeState::Gone => "is gone".to_owned(),
        NodeState::NotReady { since, message } => {
            let since = since.map(|time| format!(" {}", scope.layout.since(time))).unwrap_or_default();
            format!("has not been ready{since} ({})", message.trim_end_matches('.'))
        }
    }));
    clauses.extend(known.filter(|node| node.is_cordoned).map(|_| "is cordoned".to_owned()));
    clauses.extend(known.iter().flat_map(|node| &node.problems).map(|problem| format!("has {problem}")));
    let opening = if clauses.is_empty() { ":".to_owned() } else { format!(" {}.", clauses.join(", and ")) };

    let health: Vec<_> = pods.iter().map(|pod| Finding::of(scope, pod).health).collect();
    let count = |wanted: &[Health]| health.iter().filter(|each| wanted.contains(each)).count();
    let (stuck, undone) =
        (count(&[Health::Failing]), count(&[Health::Failed, Health::Unknown, Health::Interrupted]));
    let ended = counted(undone + count(&[Health::Succeeded]), "pod");
    let live = match stuck + count(&[Health::Live]) {
        0 => String::new(),
        live => format!(
            " Of {}, {stuck} {} stuck or failing.",
            counted(live, "live pod"),
            if stuck == 1 { "is" } else { "are" }
        ),
    };
    let totals = format!("{ended} ended there, and {undone} of those did not succeed.{live}");
    let is_in_trouble = undone + stuck > 0 || matches!(state, Some(NodeState::NotReady { .. }));
    let sentence = [format!("Node {name}{opening}"), totals].into_iter().chain(main_event(scope)).join(" ");
    Some((if is_in_trouble { Outcome::Failed } else { Outcome::Unknown }, sentence))
}

/// A live pod that is healthy is only counted.
pub fn is_listed(scope: &Scope, pod: &PodSummary) -> bool {
    Finding::of(scope, pod).health != Health::Live
}

pub fn write_events(page: &mut Page, scope: &Scope) -> io::Result<()> {
    let steps: Vec<_> = events(scope).map(|event| Step::of_statement(event, true)).collect();
    write_steps(page, "Events about the node", &steps, None)
}

fn events(scope: &Scope) -> impl Iterator<Item = &StatedReason> {
    scope.pods.nodes.events.iter().filter(|event| scope.question.filter.includes_time(event.latest_time()))
}

/// The Event that would best explain an interruption.
fn main_event(scope: &Scope) -> Option<String> {
    let ranked = events(scope).filter_map(|event| Some((node_events::precedence(event)?, event)));
    let (_, event) = ranked.min_by_key(|(precedence, event)| (*precedence, std::cmp::Reverse(event.time)))?;
    let source = event.source.as_ref().map(|source| format!(" by {source}")).unwrap_or_default();
    let time = event.latest_time().map(|time| format!(" {}", scope.layout.at(time))).unwrap_or_default();
    Some(format!("{} was reported{source}{time}{}.", event.reason, said(event)))
}
