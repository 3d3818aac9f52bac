//! The sentences with which an answer opens, and those for no answer. They hold text from the cluster.

use itertools::Itertools;

use super::{
    job,
    layout::{LINE_LIMIT, Layout},
    pod,
    standing::said,
    table::counted,
    workload,
};
use crate::{
    api::Outcome,
    cause::node_events::NodeState,
    text::one_line,
    why::{
        answer::{
            Answer, CronJobFinding, Doubt, Finding, GonePod, NodeFinding, Nothing, Oddity, OwnerFinding,
            State, Suggestion,
        },
        question::{Question, Target, is_uid},
    },
};

/// With the state whose colour it gets.
pub(super) fn sentence(finding: &Finding, layout: Layout) -> (State, String) {
    match finding {
        Finding::Pod(pod) => (pod.row.state, pod::sentence(pod)),
        Finding::Job(row) => {
            (row.verdict.state, format!("Job {}/{} {}", row.namespace, row.name, job::predicate(row, layout)))
        }
        Finding::CronJob(it) => (it.verdict.state, cron_job(it, layout)),
        Finding::Workload(finding) => (finding.verdict.state, workload::sentence(finding)),
        Finding::Owner(finding, cause) => (finding.state, owner(finding, cause.as_deref(), layout)),
        Finding::GonePod(gone) => (gone.pod.result.into(), gone_pod(gone)),
        Finding::Node(finding) => (finding.state(), node(finding, layout)),
        Finding::FirstFailure { first, namespace } => {
            (first.pod.result.into(), format!("Pod {}.", job::first_failure(first, namespace)))
        }
    }
}

fn cron_job(
    CronJobFinding { namespace, name, oddities, latest, .. }: &CronJobFinding,
    layout: Layout,
) -> String {
    let clause = |oddity: &Oddity| match *oddity {
        Oddity::Suspended => "is suspended".to_owned(),
        Oddity::NoRun => "has never run".to_owned(),
        Oddity::RunIsNew(due) => format!("has started a run that was due {}", layout.at(due)),
        Oddity::RunIsGone(due, result) => {
            let how = match result {
                Outcome::Succeeded => "its lastSuccessfulTime shows that it succeeded",
                Outcome::Unknown => "nothing shows how it ended",
                _ => "it did not succeed, since its lastSuccessfulTime is not after that",
            };
            format!("last started a run {}, which is gone, and {how}", layout.at(due))
        }
        Oddity::Skipping(job, since) => {
            let since = since.map_or(String::new(), |time| format!(" {}", layout.since(time)));
            format!(
                "is skipping runs behind Job {job}, which has not ended{since} (concurrencyPolicy Forbid)"
            )
        }
        Oddity::Replaced(job) => {
            format!(
                "replaced Job {job}, which had not finished when the next run was due (concurrencyPolicy Replace)"
            )
        }
        Oddity::CannotStart(event) => format!("could not start a run{}", said(event)),
    };
    let (subject, clauses) =
        (format!("CronJob {namespace}/{name}"), oddities.iter().map(clause).join(", and "));
    let Some(run) = latest else { return format!("{subject} {clauses}.") };
    let opening = match &*clauses {
        "" => format!("The latest run of {subject}"),
        _ => format!("{subject} {clauses}. Its latest run"),
    };
    format!("{opening}, Job {}, {}", run.name, job::predicate(run, layout))
}

fn owner(owner: &OwnerFinding, cause: Option<&Finding>, layout: Layout) -> String {
    let OwnerFinding { key, kind, name, word, message, .. } = owner;
    let verb = match owner.result {
        Some(Outcome::Succeeded) if owner.state == State::Unknown => "ended",
        Some(Outcome::Succeeded) if owner.state != State::Succeeded => "lost work",
        Some(Outcome::Interrupted) if !owner.exists => "was deleted before it had finished",
        Some(result) => pod::verb(result),
        None if owner.is_suspended => "is suspended",
        None => "has not ended",
    };
    let cause = cause.map(|cause| sentence(cause, layout).1);
    let status = [*word, *message].into_iter().flatten().map(|text| text.trim_end_matches('.')).join(": ");
    let status = (!status.is_empty()).then(|| format!("Its status says {status}."));
    [Some(format!("{kind} {}/{name} {verb}.", key.namespace())), cause, status]
        .into_iter()
        .flatten()
        .join(" ")
}

fn gone_pod(GonePod { namespace, pod, said: event }: &GonePod) -> String {
    let end = match pod.result {
        Outcome::Unknown => "is gone".to_owned(),
        result => format!("{} ({}), and is gone", pod::verb(result), job::how(pod)),
    };
    format!(
        "Pod {namespace}/{} {end}. Its Event says {}{}. No Event has an exit code.",
        pod.name,
        event.reason,
        said(event)
    )
}

fn node(node: &NodeFinding, layout: Layout) -> String {
    let mut clauses = Vec::from_iter(node.state.map(|state| match state {
        NodeState::Ready => "is ready".to_owned(),
        NodeState::Gone => "is gone".to_owned(),
        NodeState::NotReady { since, message } => {
            let since = since.map(|time| format!(" {}", layout.since(time))).unwrap_or_default();
            format!("has not been ready{since} ({})", message.trim_end_matches('.'))
        }
    }));
    clauses.extend(node.is_cordoned.then(|| "is cordoned".to_owned()));
    clauses.extend(node.problems.iter().map(|problem| format!("has {problem}")));
    let opening = if clauses.is_empty() { ":".to_owned() } else { format!(" {}.", clauses.join(", and ")) };
    let live = match node.live {
        (0, _) => String::new(),
        (live, 1) => format!(" Of {}, 1 is stuck or failing.", counted(live, "live pod")),
        (live, stuck) => format!(" Of {}, {stuck} are stuck or failing.", counted(live, "live pod")),
    };
    let event = node.event.map_or(String::new(), |event| {
        let source = event.source.as_ref().map(|source| format!(" by {source}")).unwrap_or_default();
        let time = event.latest_time().map(|time| format!(" {}", layout.at(time))).unwrap_or_default();
        format!(" {} was reported{source}{time}{}.", event.reason, said(event))
    });
    let (ended, undone) = (counted(node.ended.0, "pod"), node.ended.1);
    format!(
        "Node {}{opening} {ended} ended there, and {undone} of those did not succeed.{live}{event}",
        node.name
    )
}

/// What `--wait` is waiting for. It has whole times, so that it does not change with every second.
pub fn awaited(answer: &Answer) -> String {
    let sought = || sought(&answer.question);
    let sentence = match (&answer.awaited, answer.nothing.as_ref().map(|nothing| nothing.earlier_run)) {
        (Some(finding), _) => sentence(finding, Layout::default()).1,
        (_, Some(Some(ended))) => {
            format!("There is no {} yet. An earlier Job of that name ended at {ended}.", sought())
        }
        (_, Some(None)) => format!("There is no {} yet.", sought()),
        (_, None) => "Every pod so far has ended, and their owner has not.".to_owned(),
    };
    one_line(sentence, LINE_LIMIT)
}

/// Follows the words "there is".
pub fn nothing(question: &Question, nothing: &Nothing) -> String {
    let hint = match (nothing, &question.target) {
        (Nothing { earlier_run: Some(ended), .. }, _) => {
            format!("; an earlier Job of that name ended at {ended}, and a --since before then asks about it")
        }
        (Nothing { unread: Some(resource), .. }, _) => {
            format!(" as far as is known, but {resource} could not be read")
        }
        (Nothing { suggestion: Some(suggestion), .. }, target) if let Some(name) = name_in(target) => {
            match suggestion {
                Suggestion::Type(kind) => format!("; did you mean `why {kind}/{name}`?"),
                Suggestion::Namespace(namespace) => {
                    format!("; there is one in namespace {namespace}, so add `-n {namespace}`")
                }
                Suggestion::Name(_, other) => format!("; did you mean {other}?"),
                Suggestion::NoSuchType => {
                    "; the cluster has no such type, and kubectl api-resources lists those that it has"
                        .to_owned()
                }
            }
        }
        // Such a workload is an answer even with no pod, so it is the workload that is not there.
        (_, Target::Workload(_) | Target::CronJob(_) | Target::Owner(_)) => String::new(),
        (Nothing { has_records: Some(true), .. }, _) => ", and no record of one".to_owned(),
        (Nothing { has_records: Some(false), .. }, _) => {
            "; only the recorder can answer for a pod that is gone, and it is not installed".to_owned()
        }
        _ => String::new(),
    };
    format!("no {}{hint}", sought(question))
}

/// For `--failed`, when it finds nothing.
pub fn all_is_well(answer: &Answer) -> String {
    let Question { selector, namespace, filter, .. } = &answer.question;
    let parts = [
        Some(
            if answer.unread.is_empty() {
                "Nothing is failing"
            } else {
                "Nothing that could be read is failing"
            }
            .to_owned(),
        ),
        (!selector.whole.is_empty()).then(|| format!("that matches {}", selector.whole)),
        namespace.as_ref().map(|namespace| format!("in namespace {namespace}")),
    ];
    let since = filter.since.map(|since| format!(" since {since}")).unwrap_or_default();
    format!("{}, and nothing is known to have failed{since}.", parts.into_iter().flatten().join(" "))
}

fn name_in(target: &Target) -> Option<&str> {
    if let Target::Pod(name) = target { Some(name) } else { Some(&target.owner()?.name) }
}

/// Such as `Job report in namespace data`.
fn sought(Question { target, selector, namespace, filter, .. }: &Question) -> String {
    let parts = [
        Some(match target {
            Target::Pod(uid) if is_uid(uid) => format!("pod with the UID {uid}"),
            Target::Pod(name) => format!("pod named {name}"),
            Target::Node(name) => format!("pod on node {name}"),
            Target::Jobs => "Job".to_owned(),
            _ => target.owner().map_or("pod".to_owned(), |owner| format!("{} {}", owner.kind, owner.name)),
        }),
        (!selector.whole.is_empty()).then(|| format!("that matches {}", selector.whole)),
        namespace.as_ref().map(|namespace| format!("in namespace {namespace}")),
        filter.is_failed_only.then(|| "that failed".to_owned()),
        (!filter.causes.is_empty()).then(|| format!("with the cause {}", filter.causes.join(" or "))),
        filter.since.map(|since| format!("since {since}")),
    ];
    parts.into_iter().flatten().join(" ")
}

/// Why there is no exit code.
pub fn doubt(doubt: Doubt) -> String {
    let reason = match doubt {
        Doubt::NothingFound => "nothing was found".to_owned(),
        Doubt::DamagedInput => {
            return "some of the input could not be read, and may have changed the answer".to_owned();
        }
        Doubt::Incomplete => "the answer is incomplete".to_owned(),
        Doubt::EndNotSeen => "a pod went without its end being seen".to_owned(),
        Doubt::Unread(resource) => {
            format!("{resource} could not be read, and may show that the work was not done")
        }
        Doubt::OwnerNotRead(resource) => {
            let right = resource
                .map(|resource| format!(" (that takes the right to list {resource})"))
                .unwrap_or_default();
            format!("only the owner can say that the work is done, and it is gone or was not read{right}")
        }
        Doubt::RunIsGone => "the latest run is gone".to_owned(),
        Doubt::Gap => "pods may have come and gone while the watch had a gap".to_owned(),
    };
    format!("{reason}, so there is no exit code")
}
