//! Decides whether a write needs its corrections annotation changed, and to what.

use crate::{
    api::corrections::{ANNOTATION, Correction, Parsed, merge},
    pod::Annotations,
    rules::Finding,
    text::one_line,
};

/// The API server's limit on all of an object's annotations, keys included.
const TOTAL_LIMIT: usize = 256 * 1024;

/// The value that the write must carry, or `None` if it can go as it is.
pub fn updated(
    stored: &Annotations,
    incoming: &Annotations,
    repaired: &[&Finding],
    writer: &str,
) -> Option<String> {
    let stored_value = stored.corrections.as_deref();
    let sent_value = incoming.corrections.as_deref();
    if repaired.is_empty() && (stored_value.is_none() || stored_value == sent_value) {
        return None;
    }
    let merged = match Parsed::from(stored_value) {
        Parsed::Foreign => None,
        parsed => {
            let known = parsed.current();
            let sent = Parsed::from(sent_value).current().map(|sent| sent.corrections).unwrap_or_default();
            let loses_entries =
                known.iter().flat_map(|known| &known.corrections).any(|entry| !sent.contains(entry));
            if repaired.is_empty() && !loses_entries {
                return None;
            }
            // What was sent can hold the entries of an earlier call for this same write.
            let new = repaired.iter().map(|finding| correction(finding, writer));
            merge(known, sent.into_iter().chain(new))
        }
    };
    let room = TOTAL_LIMIT.saturating_sub(incoming.other_bytes + ANNOTATION.len());
    (merged.into_iter().chain(stored_value.map(str::to_owned)))
        .find(|value| value.len() <= room)
        .filter(|value| Some(value.as_str()) != sent_value)
}

fn correction(finding: &Finding, writer: &str) -> Correction {
    Correction {
        rule: finding.rule.name().to_owned(),
        container: finding.container.map(|name| one_line(name, 63)),
        writer: Some(one_line(writer, 128)),
        sent: Some(finding.sent.clone()),
        kept: Some(finding.kept.clone()),
        ..Correction::default()
    }
}
