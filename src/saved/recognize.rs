//! Tells the files of a folder that hold objects from the logs and other files beside them.

use std::io::{self, Read};

use memchr::memmem;
use serde::de::IgnoredAny;

use super::{
    Document, LikelyRecord, Record, Visitor,
    document::{open, with_whole_pod},
    split,
};

/// A log can be very long, and its start is enough.
const START: u64 = 1 << 20;
/// An object or a review has the first of these, and an audit event in any cloud's form has one of the others.
const SIGNS: [&str; 3] = ["\"metadata\"", "auditID", "protoPayload"];

/// A file whose name and words say that it has objects counts also if it is damaged, so that the damage is
/// reported. Any other file, such as a log, counts only if it begins with an object.
pub fn holds_objects(name: &str, input: impl Read) -> bool {
    let mut start = Vec::new();
    // Whatever this fails for is reported when the file is read again.
    if input.take(START).read_to_end(&mut start).is_err() {
        return true;
    }
    // The words of a file that is compressed, or in UTF-16, do not show here.
    let is_meant_to = [".json", ".yaml", ".yml"].iter().any(|extension| name.contains(extension))
        && ["apiVersion", "metadata", "\0"].iter().any(|sign| has(&start, sign));
    let mut judge = Judge { is_meant_to, is_list: false, verdict: None };
    let read = split(&*start, &mut judge);
    judge.verdict.unwrap_or(is_meant_to && (judge.is_list || read.is_err()))
}

struct Judge {
    is_meant_to: bool,
    is_list: bool,
    verdict: Option<bool>,
}

impl Visitor for Judge {
    fn take(&mut self, record: Record) -> io::Result<()> {
        match content_of(record) {
            Content::List => self.is_list = true,
            Content::Object => self.verdict = Some(true),
            Content::Damage => self.verdict = Some(self.is_meant_to),
            Content::Other if self.is_meant_to => {}
            Content::Other => self.verdict = Some(false),
        }
        if self.verdict.is_some() { Err(rest_is_not_needed()) } else { Ok(()) }
    }

    fn try_to_take(&mut self, likely: &LikelyRecord) -> io::Result<bool> {
        self.verdict = (has_sign(likely.json) && with_whole_pod(likely.json).is_some()).then_some(true);
        if self.verdict.is_some() { Err(rest_is_not_needed()) } else { Ok(false) }
    }
}

fn rest_is_not_needed() -> io::Error {
    io::Error::other("the rest is not needed")
}

enum Content {
    /// The start of a list, whose items follow.
    List,
    Object,
    Damage,
    Other,
}

fn content_of(record: Record) -> Content {
    match &record.json {
        Ok(json) if json == Record::LIST => Content::List,
        Ok(json) if serde_json::from_slice::<IgnoredAny>(json).is_ok() => {
            if has_sign(json) && open(record, |_: Document| ()).is_ok() {
                Content::Object
            } else {
                Content::Other
            }
        }
        _ => Content::Damage,
    }
}

fn has_sign(json: &[u8]) -> bool {
    SIGNS.iter().any(|sign| has(json, sign))
}

fn has(bytes: &[u8], sign: &str) -> bool {
    memmem::find(bytes, sign.as_bytes()).is_some()
}
