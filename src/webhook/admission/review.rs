//! Reads an AdmissionReview.

use serde::Deserialize;

use crate::{
    pod::{IncomingPod, Located, StoredPod, Text},
    text::one_line,
};

/// The body has no UID to answer to, so it gets a 400.
#[derive(Debug, thiserror::Error)]
#[error("not an AdmissionReview: {0}")]
pub struct NotAReview(String);

/// A request, borrowed from its body.
pub struct Review<'a> {
    pub api_version: Text<'a>,
    pub uid: Text<'a>,
    pub subject: Subject<'a>,
}

// One lives on the stack for each request; a box would add an allocation to every one.
#[expect(clippy::large_enum_variant)]
pub enum Subject<'a> {
    StatusWrite(StatusWrite<'a>),
    /// Another resource or operation.
    Other,
    /// A status write that cannot be understood, and why.
    Unreadable(String),
}

/// An update of `pods/status`.
pub struct StatusWrite<'a> {
    pub stored: StoredPod<'a>,
    pub incoming: IncomingPod<'a>,
    pub writer: Text<'a>,
    pub dry_run: bool,
    /// What the pods were decoded from, for a patch, which copies values as they are.
    pub(super) json: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Envelope<'a, R> {
    #[serde(borrow)]
    api_version: Text<'a>,
    #[serde(borrow)]
    kind: Text<'a>,
    request: R,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a, Stored, Incoming> {
    #[serde(borrow)]
    uid: Text<'a>,
    #[serde(borrow)]
    resource: Resource<'a>,
    #[serde(borrow, default)]
    sub_resource: Text<'a>,
    #[serde(borrow)]
    operation: Text<'a>,
    #[serde(borrow)]
    user_info: Option<UserInfo<'a>>,
    dry_run: Option<bool>,
    old_object: Stored,
    object: Incoming,
}

impl<Stored, Incoming> Request<'_, Stored, Incoming> {
    fn is_status_write(&self) -> bool {
        self.resource.group.is_empty()
            && self.resource.resource == "pods"
            && self.sub_resource == "status"
            && self.operation == "UPDATE"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource<'a> {
    #[serde(borrow)]
    group: Text<'a>,
    #[serde(borrow)]
    resource: Text<'a>,
}

#[derive(Deserialize)]
struct UserInfo<'a> {
    #[serde(borrow, default)]
    username: Text<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = "a request with a uid")]
struct UidOnly<'a> {
    #[serde(borrow)]
    uid: Text<'a>,
}

impl<'a> Review<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self, NotAReview> {
        let review = Self::decode_pods(body).or_else(|cause| Self::decode_envelope(body, &cause))?;
        // The answer repeats it, and must stay small.
        if !(1..=1024).contains(&review.uid.len()) {
            return Err(NotAReview("request.uid must have 1 to 1024 bytes".to_owned()));
        }
        Ok(review)
    }

    /// The usual case, in one pass.
    fn decode_pods(body: &'a [u8]) -> Result<Self, String> {
        let json = str::from_utf8(body).map_err(|error| error.to_string())?;
        let envelope: Envelope<Request<StoredPod, Located<IncomingPod>>> =
            serde_json::from_str(json).map_err(|error| one_line(error, 160))?;
        let (api_version, request) = envelope.open().map_err(|NotAReview(cause)| cause)?;
        let subject = if request.is_status_write() {
            Subject::StatusWrite(StatusWrite {
                json,
                stored: request.old_object,
                incoming: request.object.view,
                writer: request.user_info.map(|user| user.username).unwrap_or_default(),
                dry_run: request.dry_run.unwrap_or(false),
            })
        } else {
            Subject::Other
        };
        Ok(Self { api_version, uid: request.uid, subject })
    }

    /// Reads as little as an answer needs, so that a readable UID always gets one.
    pub(super) fn decode_envelope(body: &'a [u8], cause: &str) -> Result<Self, NotAReview> {
        type Skipped = Option<serde::de::IgnoredAny>;
        let envelope: Envelope<UidOnly> =
            serde_json::from_slice(body).map_err(|error| NotAReview(one_line(error, 160)))?;
        let (api_version, UidOnly { uid }) = envelope.open()?;
        let subject = match serde_json::from_slice::<Envelope<Request<Skipped, Skipped>>>(body) {
            Ok(envelope) if !envelope.request.is_status_write() => Subject::Other,
            _ => Subject::Unreadable(cause.to_owned()),
        };
        Ok(Self { api_version, uid, subject })
    }
}

impl<'a, R> Envelope<'a, R> {
    fn open(self) -> Result<(Text<'a>, R), NotAReview> {
        match (&*self.kind, &*self.api_version) {
            ("AdmissionReview", "admission.k8s.io/v1" | "admission.k8s.io/v1beta1") => {
                Ok((self.api_version, self.request))
            }
            (kind, version) => Err(NotAReview(one_line(format_args!("it is a {kind} of {version}"), 160))),
        }
    }
}
