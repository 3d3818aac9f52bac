//! Tells the forms of input apart.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::pod::Text;

/// What one record of a saved file is.
pub enum Document<'a> {
    Review,
    Pod(Sighting<'a>),
    /// An object of another kind, such as an Event, by itself or in a watch event.
    Other {
        kind: Text<'a>,
        json: &'a str,
    },
    /// Valid, and says nothing about a pod's status.
    Irrelevant,
    /// An audit event for a status write, logged without its response.
    AuditWithoutBody,
}

/// A pod as the API server held it at one moment.
pub struct Sighting<'a> {
    pub pod: &'a str,
    pub writer: Option<Text<'a>>,
    pub deleted: bool,
    /// Audit logs are written as requests end, which is not always the order of the writes.
    pub maybe_out_of_order: bool,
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
    verb: Text<'a>,
    #[serde(rename = "requestURI")]
    request_uri: Text<'a>,
    user: Option<User<'a>>,
    object_ref: Option<ObjectRef<'a>>,
    response_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct User<'a> {
    #[serde(borrow, default)]
    username: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef<'a> {
    #[serde(borrow)]
    resource: Text<'a>,
    subresource: Text<'a>,
}

impl<'a> Document<'a> {
    pub fn detect(json: &'a str) -> Result<Self, String> {
        let fields = fields(json)?;
        match (&*fields.kind, fields.object) {
            ("AdmissionReview", _) => Ok(Self::Review),
            ("List" | "PodList" | "EventList", _) => Ok(Self::Irrelevant),
            _ if !fields.stage.is_empty() => fields.audit_event(),
            ("", Some(_)) if matches!(&*fields.watch_event, "BOOKMARK" | "ERROR") => Ok(Self::Irrelevant),
            ("", Some(object)) => {
                self::fields(object.get())?.object(object.get(), fields.watch_event == "DELETED")
            }
            _ => fields.object(json, false),
        }
    }
}

impl<'a> Fields<'a> {
    /// The items of a `PodList` or an `EventList` have no kind.
    fn object(self, json: &'a str, deleted: bool) -> Result<Document<'a>, String> {
        match &*self.kind {
            "" if self.involved_object.is_some() => Ok(Document::Other { kind: "Event".into(), json }),
            "" if self.spec.is_none() => {
                Err("it is not a review, a pod, a watch event for a pod or an audit event".to_owned())
            }
            "" | "Pod" => {
                Ok(Document::Pod(Sighting { pod: json, writer: None, deleted, maybe_out_of_order: false }))
            }
            _ => Ok(Document::Other { kind: self.kind, json }),
        }
    }

    fn audit_event(self) -> Result<Document<'a>, String> {
        let target = self.object_ref.unwrap_or_default();
        let is_dry_run = self.request_uri.contains("dryRun=");
        if self.stage != "ResponseComplete" || target.resource != "pods" || is_dry_run {
            return Ok(Document::Irrelevant);
        }
        let writes_status = target.subresource == "status" && matches!(&*self.verb, "update" | "patch");
        Ok(match self.response_object {
            Some(pod) if fields(pod.get())?.kind == "Pod" => Document::Pod(Sighting {
                pod: pod.get(),
                writer: self.user.map(|user| user.username).filter(|_| writes_status),
                deleted: false,
                maybe_out_of_order: true,
            }),
            None if writes_status => Document::AuditWithoutBody,
            _ => Document::Irrelevant,
        })
    }
}

fn fields(json: &str) -> Result<Fields<'_>, String> {
    serde_json::from_str(json).map_err(|error| format!("bad JSON: {error}"))
}
