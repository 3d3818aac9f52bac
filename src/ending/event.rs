//! What an Event says about a pod's end.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Key, shared};
use crate::{
    api::{
        self, ReasonOrigin, StatedReason,
        evidence::{self, WitnessedExit},
    },
    cause::{Effect, KnownReason, NAME_LIMIT, add_reason, node_events, stated_reason},
    pod::{Metadata, Text, real_exits_in, whole_seconds},
    text::printable,
};

/// How a client starts the message of an Event that stands for many.
const COMBINED: &str = "(combined from similar events): ";
/// How many of the witness's Events wait for one pod.
const WITNESSED_LIMIT: usize = 16;
/// The reasons of Events that healthy pods get, and that explain nothing.
#[rustfmt::skip]
const ROUTINE: &[&str] = &[
    "Scheduled", "Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume", "AddedInterface",
    "MissingClusterDNS", "DNSConfigForming",
];

/// The parts of an Event that matter, from either of its two APIs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    #[serde(alias = "regarding")]
    involved_object: Reference<'a>,
    reason: Text<'a>,
    #[serde(rename = "type")]
    severity: Text<'a>,
    #[serde(alias = "note")]
    message: Text<'a>,
    #[serde(alias = "deprecatedSource")]
    source: Option<Source<'a>>,
    #[serde(alias = "reportingController")]
    reporting_component: Text<'a>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    #[serde(alias = "deprecatedCount")]
    count: Option<i64>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference<'a> {
    #[serde(borrow)]
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    field_path: Text<'a>,
}

#[derive(Deserialize)]
struct Source<'a> {
    #[serde(borrow, default)]
    component: Text<'a>,
}

/// What an Event about a pod contributes.
#[derive(Clone, Debug, PartialEq)]
pub enum PodEvent {
    Reason(StatedReason),
    /// The witness saw an exit after the pod was gone.
    Witnessed(Box<WitnessedExit>),
}

/// What an Event is about, and what it says of that.
pub enum Subject {
    Pod(Key, Vec<PodEvent>),
    /// A Job, or whichever pod has a certain name. The taint manager gives no UID.
    Shared(Key, StatedReason),
    Node(Key, StatedReason),
}

/// The object that an Event is about. Anyone can write an Event, so each text is cut to a name's length.
pub struct InvolvedObject<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl InvolvedObject<'_> {
    /// Kubernetes keeps Events about Nodes in these two namespaces. One in any other could be a tenant's.
    pub fn is_node(&self) -> bool {
        self.kind == "Node" && matches!(self.namespace, "default" | "kube-system")
    }
}

impl Event<'_> {
    /// The Event's object and its reason, whether or not that explains an end.
    pub fn statement(&self) -> (InvolvedObject<'_>, StatedReason) {
        let message = self.message.trim_start_matches(COMBINED);
        let container = self.container().map(|name| printable(name, NAME_LIMIT));
        (self.object(), StatedReason { container, ..self.dated(self.stated(ReasonOrigin::Event, message)) })
    }

    pub fn is_warning(&self) -> bool {
        self.severity != "Normal"
    }

    pub fn is_routine(&self) -> bool {
        ROUTINE.contains(&&*self.reason)
    }

    /// It is about an init container, which a native sidecar is too, or about an ephemeral one.
    pub fn is_about_no_regular_container(&self) -> bool {
        ["spec.init", "spec.ephemeral"].iter().any(|start| self.involved_object.field_path.starts_with(start))
    }

    fn object(&self) -> InvolvedObject<'_> {
        let Reference { kind, name, uid, .. } = &self.involved_object;
        let [kind, namespace, name, uid] = [kind, &self.metadata.namespace, name, uid]
            .map(|text| &text[..text.floor_char_boundary(NAME_LIMIT)]);
        InvolvedObject { kind, namespace, name, uid }
    }

    /// `None` for an Event that explains no end. An Event counts only for objects of its own namespace.
    pub fn subject(&self) -> Option<Subject> {
        let object = self.object();
        let namespace = object.namespace;
        match (object.kind, object.uid.is_empty()) {
            ("Pod", false) => {
                let key = Key::of_pod(namespace, object.name, object.uid);
                Some(self.about_pod()).filter(|said| !said.is_empty()).map(|said| Subject::Pod(key, said))
            }
            ("Pod", true) => {
                let reason = self.dated(self.stated(ReasonOrigin::Event, &self.message));
                KnownReason::with_effect(&reason, Effect::AnnouncesDeletion)?;
                Some(Subject::Shared(shared::key_of_pod_name(namespace, object.name), reason))
            }
            ("Job", false) => {
                let mut reason = self.dated(self.stated(ReasonOrigin::Job, &self.message));
                reason.source.get_or_insert_with(|| "job-controller".to_owned());
                KnownReason::of(&reason)?;
                Some(Subject::Shared(shared::key_of_job(namespace, object.uid), reason))
            }
            _ if object.is_node() => {
                let (_, event) = self.statement();
                node_events::precedence(&event)?;
                Some(Subject::Node(shared::key_of_node(object.name), event))
            }
            _ => None,
        }
    }

    pub fn is_about_node(&self) -> bool {
        self.object().is_node()
    }

    fn about_pod(&self) -> Vec<PodEvent> {
        if self.reason == evidence::REASON {
            let exit = real_exits_in(&self.message).pop();
            let exit = exit.map(|exit| WitnessedExit { unknown: Default::default(), ..exit });
            return exit.map(|exit| PodEvent::Witnessed(exit.into())).into_iter().collect();
        }
        let said: Vec<_> = match &*self.reason {
            "StatusNotRepaired" => api::findings_in(&self.message)
                .take(10)
                .map(|(words, finding)| (words, finding.container))
                .collect(),
            _ => vec![(&*self.message, self.container())],
        };
        let reasons = said.into_iter().map(|(message, container)| StatedReason {
            container: container.map(|name| printable(name, NAME_LIMIT)),
            ..self.stated(ReasonOrigin::Event, message)
        });
        // A back-off shows in the pod itself, and the guard's findings in its annotation.
        let is_said_elsewhere = self.reason == "BackOff" || self.component() == api::NAME;
        let is_worth_quoting = self.severity == "Warning" && !self.is_routine() && !is_said_elsewhere;
        reasons
            .filter(|reason| is_worth_quoting || KnownReason::of(reason).is_some())
            .map(PodEvent::Reason)
            .collect()
    }

    /// An Event that stands for many has the field path of one and the message of another, so only
    /// its message can be trusted to name the container.
    fn container(&self) -> Option<&str> {
        let message = self.message.trim_start_matches(COMBINED);
        let in_message = (message.strip_prefix("Stopping container ").or(message.strip_prefix("Container ")))
            .filter(|_| self.reason == "Killing")
            .and_then(|rest| rest.split([' ', ',']).next());
        // Such as `spec.containers{app}`.
        let in_field_path = self.involved_object.field_path.split(['{', '}']).nth(1);
        in_message.or(in_field_path.filter(|_| !self.is_combined())).filter(|name| !name.is_empty())
    }

    fn component(&self) -> &str {
        let source = self.source.as_ref().map(|source| &*source.component);
        source.filter(|source| !source.is_empty()).unwrap_or(&self.reporting_component)
    }

    fn stated(&self, origin: ReasonOrigin, message: &str) -> StatedReason {
        let repeated_at = self.series.as_ref().and_then(|series| series.last_observed_time);
        let times = [self.first_timestamp, self.event_time, self.last_timestamp, repeated_at];
        let times = || times.into_iter().flatten().filter_map(whole_seconds);
        let last = times().max();
        // The earlier ones that a combined Event stands for can be about other containers.
        let first = if self.is_combined() { last } else { times().min() };
        let count = self.count.filter(|&count| count > 1 && !self.is_combined()).unwrap_or(0);
        StatedReason {
            time: first,
            last_time: last.filter(|_| last != first),
            count: count.try_into().unwrap_or(u32::MAX),
            ..stated_reason(origin, self.component(), &self.reason, message)
        }
    }

    /// Falls back on the Event's creation for a time, which an Event with no pod's UID must have.
    fn dated(&self, reason: StatedReason) -> StatedReason {
        StatedReason { time: reason.time.or(self.metadata.creation_timestamp.time()), ..reason }
    }

    fn is_combined(&self) -> bool {
        self.message.starts_with(COMBINED)
    }
}

/// What the Events about one pod have said, while they wait for it.
#[derive(Default)]
pub struct PodEvents {
    reasons: Vec<StatedReason>,
    witnessed: Vec<WitnessedExit>,
}

impl PodEvents {
    pub fn add(&mut self, event: PodEvent) {
        match event {
            PodEvent::Reason(reason) => add_reason(&mut self.reasons, &reason),
            PodEvent::Witnessed(exit) if self.witnessed.contains(&exit) => {}
            PodEvent::Witnessed(exit) => self.witnessed.push(*exit),
        }
        self.witnessed.drain(..self.witnessed.len().saturating_sub(WITNESSED_LIMIT));
        self.reasons.shrink_to_fit();
    }

    pub fn iter(&self) -> impl Iterator<Item = PodEvent> {
        let witnessed = self.witnessed.iter().map(|exit| PodEvent::Witnessed(exit.clone().into()));
        self.reasons.iter().cloned().map(PodEvent::Reason).chain(witnessed)
    }

    /// Whether none of these can change how the pod ended, as `Pulling` and a Warning that is only quoted cannot.
    pub fn are_routine(&self) -> bool {
        let is_routine = |row: &KnownReason| {
            matches!(
                row.effect(),
                Effect::CannotSchedule
                    | Effect::ShowsProgress
                    | Effect::StopsContainer
                    | Effect::ProviderDeletes
                    | Effect::MarksNodeNotReady
            )
        };
        self.witnessed.is_empty() && self.reasons.iter().filter_map(KnownReason::of).all(is_routine)
    }

    /// Roughly the bytes that these Events take in memory.
    pub fn size(&self) -> usize {
        let of_exit =
            |exit: &WitnessedExit| size_of_val(exit) + 512 + exit.container.len() + exit.message.len();
        self.reasons.iter().map(shared::size_of_reason).chain(self.witnessed.iter().map(of_exit)).sum()
    }
}
