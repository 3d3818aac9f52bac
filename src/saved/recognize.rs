//! Tells the files of a folder that hold objects from the logs and other files beside them.

use std::io::{self, Read};

use memchr::memmem;

use super::{Document, Record, open, read};

/// A log can be very long, and its start is enough.
const START: u64 = 1 << 20;
/// An object or a review has the first of these, and an audit event in any cloud's form has one of the others.
const SIGNS: [&str; 3] = ["\"metadata\"", "auditID", "protoPayload"];

/// Goes by the file's first object. One that cannot be read counts if the file's name says JSON or YAML, so
/// that a damaged file is reported and not passed over.
pub fn holds_objects(name: &str, input: impl Read) -> bool {
    let may_be_damaged = [".json", ".yaml", ".yml"].iter().any(|extension| name.contains(extension));
    let (mut is_list, mut verdict) = (false, None);
    let read = read(input.take(START), |record| {
        match &record.json {
            Err(_) => verdict = Some(may_be_damaged),
            Ok(json) if json == Record::LIST => is_list = true,
            Ok(json) => {
                let has_sign = SIGNS.iter().any(|sign| memmem::find(json, sign.as_bytes()).is_some());
                verdict = Some(has_sign && open(record, |_: Document| ()).is_ok());
            }
        }
        if verdict.is_some() { Err(io::Error::other("the rest is not needed")) } else { Ok(()) }
    });
    verdict.unwrap_or(is_list || (read.is_err() && may_be_damaged))
}
