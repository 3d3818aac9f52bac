//! Tells the forms of input apart.

use std::collections::BTreeMap;

use memchr::memmem;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{AuditEvent, Record, audit, cloud};
use crate::pod::{Located, StoredPod, Text};

/// How the API server begins each line of its audit log, most of which are about other resources.
const AUDIT_EVENT_START: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/"#;

/// How the API server begins a pod.
const POD_START: &str = r#"{"kind":"Pod","#;

/// What one record of a saved file is.
pub enum Document<'a> {
    Review(&'a str),
    /// A pod as the API server held it at one moment, and whether a watch says that it was deleted.
    Pod {
        pod: serde_json::Result<SavedPod<'a>>,
        deleted: bool,
    },
    /// A call about pods that the API server carried out, and the pod as the call left it, if the log has that.
    Audit(Box<AuditEvent<'a>>, Option<serde_json::Result<SavedPod<'a>>>),
    /// An audit event about something else.
    OtherAudit,
    /// An object of another kind, such as an Event, by itself or in a watch event.
    Other {
        kind: Text<'a>,
        json: &'a str,
    },
    /// Valid, and says nothing about a pod.
    Irrelevant,
}

pub struct SavedPod<'a> {
    /// JSON that starts with the pod, and may go on after it.
    pub json: &'a str,
    pub view: Box<StoredPod<'a>>,
}

impl<'a> SavedPod<'a> {
    fn decode(json: &'a str) -> serde_json::Result<Self> {
        Ok(Self { json, view: serde_json::from_str(json)? })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Fields<'a> {
    #[serde(borrow)]
    kind: Text<'a>,
    spec: Option<&'a RawValue>,
    #[serde(alias = "regarding")]
    involved_object: Option<&'a RawValue>,
    #[serde(rename = "type")]
    watch_event: Text<'a>,
    object: Option<&'a RawValue>,
    stage: Text<'a>,
    /// These four are the clouds'.
    #[serde(alias = "@message")]
    message: Option<Text<'a>>,
    timestamp: Option<&'a RawValue>,
    properties: Option<Properties<'a>>,
    proto_payload: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind<'a> {
    #[serde(borrow)]
    kind: Text<'a>,
}

#[derive(Deserialize)]
struct Properties<'a> {
    #[serde(borrow)]
    log: Option<Text<'a>>,
}

/// Hands `take` what a record is, or says why it is nothing that can be read.
pub fn open<T>(record: Record, take: impl FnOnce(Document) -> T) -> Result<T, String> {
    let json = record.json?;
    let json = str::from_utf8(&json).map_err(|_| "it is not UTF-8 or UTF-16".to_owned())?;
    if json.starts_with(AUDIT_EVENT_START) {
        let may_be_about_pods = memmem::find(json.as_bytes(), b"\"pods\"").is_some();
        return if may_be_about_pods { audit_event(json) } else { Ok(Document::OtherAudit) }.map(take);
    }
    let mut fields: Fields = parse(json)?;
    if let Some(list_kind) = record.list_kind.filter(|_| fields.kind.is_empty()) {
        fields.kind = fields.kind_in(&list_kind).to_owned().into();
    }
    let is_object = !fields.kind.is_empty() || fields.involved_object.is_some();
    let text =
        fields.properties.as_ref().and_then(|properties| properties.log.as_ref()).or(fields.message.as_ref());
    let unwrapped = match (text.filter(|_| !is_object), fields.proto_payload) {
        (Some(text), _) => {
            cloud::from_text(text, fields.timestamp.and_then(|millis| millis.get().parse().ok()))
        }
        (None, Some(_)) => cloud::from_log_entry(json).map_err(|error| describe(&error))?,
        (None, None) => return fields.document(json).map(take),
    };
    unwrapped.as_deref().map_or(Ok(Document::OtherAudit), audit_event).map(take)
}

/// Reads, in one pass, the two records that large files are made of: a pod as kubectl or the API server writes it,
/// and an audit event that has such a pod as its response. `None` for anything else, which [`open`] reads.
pub fn with_whole_pod(json: &[u8]) -> Option<Document<'_>> {
    if json.starts_with(AUDIT_EVENT_START.as_bytes()) {
        memmem::find(json, br#""responseObject":{"kind":"Pod","#)?;
        let json = str::from_utf8(json).ok()?;
        let event: AuditEvent<Option<Located<Box<StoredPod>>>> = serde_json::from_str(json).ok()?;
        let (event, pod) = event.split_off_response();
        let start = pod.as_ref()?.start_in(json).filter(|start| start.starts_with(POD_START))?;
        let pod = SavedPod { json: start, view: pod?.view };
        return event.is_about_pods().then(|| Document::Audit(event.into(), Some(Ok(pod))));
    }
    let begins_with = |start: &str| {
        let marks = json.iter().filter(|byte| !byte.is_ascii_whitespace());
        marks.take(start.len()).eq(start.as_bytes())
    };
    if !begins_with(r#"{"apiVersion":"v1","kind":"Pod","#) && !begins_with(POD_START) {
        return None;
    }
    Some(Document::Pod { pod: Ok(SavedPod::decode(str::from_utf8(json).ok()?).ok()?), deleted: false })
}

/// A parser counts lines from the start of what it was given.
pub fn describe(error: &serde_json::Error) -> String {
    format!("{error}{}", if error.line() > 0 { " of this record" } else { "" })
}

impl<'a> Fields<'a> {
    /// The items of a list from the API server have no kind of their own. In YAML the list's comes
    /// after them, so there a pod and a Job are known by their spec.
    fn kind_in<'k>(&self, list_kind: &'k str) -> &'k str {
        let named = list_kind.strip_suffix("List").unwrap_or_default();
        let Some(spec) = self.spec.filter(|_| named.is_empty()) else { return named };
        let keys: BTreeMap<Text, IgnoredAny> = serde_json::from_str(spec.get()).unwrap_or_default();
        let has = |wanted: &str| keys.keys().any(|key| *key == wanted);
        if has("containers") {
            "Pod"
        } else if has("backoffLimit") || has("parallelism") {
            "Job"
        } else {
            "list item of another kind"
        }
    }

    fn document(self, json: &'a str) -> Result<Document<'a>, String> {
        match (&*self.kind, self.object) {
            ("AdmissionReview", _) => Ok(Document::Review(json)),
            (kind, _) if kind.ends_with("List") => Ok(Document::Irrelevant),
            _ if !self.stage.is_empty() => audit_event(json),
            ("", Some(_)) if matches!(&*self.watch_event, "BOOKMARK" | "ERROR") => Ok(Document::Irrelevant),
            ("", Some(object)) => {
                parse::<Fields>(object.get())?.object(object.get(), self.watch_event == "DELETED")
            }
            _ => self.object(json, false),
        }
    }

    /// An item that was taken out of its list may have no kind.
    fn object(self, json: &'a str, deleted: bool) -> Result<Document<'a>, String> {
        match &*self.kind {
            "" if self.involved_object.is_some() => Ok(Document::Other { kind: "Event".into(), json }),
            "" if self.spec.is_none() => {
                Err("it is not a review, a pod, a watch event for a pod or an audit event".to_owned())
            }
            "" | "Pod" => Ok(Document::Pod { pod: SavedPod::decode(json), deleted }),
            _ => Ok(Document::Other { kind: self.kind, json }),
        }
    }
}

fn audit_event(json: &str) -> Result<Document<'_>, String> {
    let (event, response) = parse::<AuditEvent<Option<&RawValue>>>(json)?.split_off_response();
    if !event.is_about_pods() {
        return Ok(Document::OtherAudit);
    }
    let is_pod = |json: &&str| {
        json.starts_with(POD_START) || serde_json::from_str(json).is_ok_and(|Kind { kind }| kind == "Pod")
    };
    Ok(Document::Audit(event.into(), audit::body(response).filter(is_pod).map(SavedPod::decode)))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("bad JSON: {}", describe(&error)))
}
