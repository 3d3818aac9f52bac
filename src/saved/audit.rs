//! One event of the API server's audit log.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::pod::Text;

/// `Response` is the form in which the response's body is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditEvent<'a, Response = ()> {
    #[serde(borrow)]
    stage: Text<'a>,
    pub verb: Text<'a>,
    #[serde(rename = "requestURI")]
    request_uri: Text<'a>,
    user: Option<User<'a>>,
    impersonated_user: Option<User<'a>>,
    pub object_ref: ObjectRef<'a>,
    response_status: Option<ResponseStatus>,
    request_object: Option<&'a RawValue>,
    response_object: Response,
    pub request_received_timestamp: Option<Timestamp>,
    pub stage_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct User<'a> {
    #[serde(borrow, default)]
    username: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ObjectRef<'a> {
    #[serde(borrow)]
    resource: Text<'a>,
    pub subresource: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
}

#[derive(Deserialize)]
struct ResponseStatus {
    #[serde(default)]
    code: u16,
}

/// The calls that remove a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Delete,
    Evict,
    DeleteCollection,
}

impl<'a, Response> AuditEvent<'a, Response> {
    pub(super) fn split_off_response(self) -> (AuditEvent<'a>, Response) {
        let event = AuditEvent {
            stage: self.stage,
            verb: self.verb,
            request_uri: self.request_uri,
            user: self.user,
            impersonated_user: self.impersonated_user,
            object_ref: self.object_ref,
            response_status: self.response_status,
            request_object: self.request_object,
            response_object: (),
            request_received_timestamp: self.request_received_timestamp,
            stage_timestamp: self.stage_timestamp,
        };
        (event, self.response_object)
    }
}

impl<'a> AuditEvent<'a> {
    /// `None` for any other call, and for a dry run. kubectl asks for that in the body, which only a higher level shows.
    pub fn removal(&self) -> Option<Removal> {
        let removal = match (&*self.verb, &*self.object_ref.subresource) {
            ("delete", "") => Removal::Delete,
            ("create", "eviction") => Removal::Evict,
            ("deletecollection", "") => Removal::DeleteCollection,
            _ => return None,
        };
        let options: Value = self.request().and_then(|json| json.parse().ok()).unwrap_or_default();
        (options["dryRun"][0].is_null() && options["deleteOptions"]["dryRun"][0].is_null()).then_some(removal)
    }

    /// A call about pods that has ended, was no dry run and was not refused.
    pub(super) fn is_about_pods(&self) -> bool {
        self.stage == "ResponseComplete"
            && self.object_ref.resource == "pods"
            && !self.request_uri.contains("dryRun=")
            && self.response_status.as_ref().is_none_or(|status| status.code < 300)
    }

    pub fn writes_status(&self) -> bool {
        self.object_ref.subresource == "status" && matches!(&*self.verb, "update" | "patch")
    }

    pub fn user(&self) -> &str {
        self.impersonated_user.as_ref().or(self.user.as_ref()).map_or("", |user| &user.username)
    }

    /// Whoever made the call in that user's name.
    pub fn impersonator(&self) -> Option<&str> {
        self.impersonated_user.as_ref().and(self.user.as_ref()).map(|user| &*user.username)
    }

    /// A parameter of the call, such as `labelSelector`. It is empty if the call has none, and `None` if the log
    /// does not have the call's address, as on GKE.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let query = self.request_uri.split_once('?').unwrap_or_default().1;
        let found = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        (!self.request_uri.is_empty()).then(|| found.unwrap_or_default().1.into_owned())
    }

    pub fn request(&self) -> Option<&'a str> {
        body(self.request_object)
    }
}

/// AKS puts a string in the place of a body that is too large.
pub(super) fn body(json: Option<&RawValue>) -> Option<&str> {
    json.map(RawValue::get).filter(|json| json.starts_with(['{', '[']))
}
