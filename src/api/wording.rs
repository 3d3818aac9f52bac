//! The guard's words for what it found. Events, records and the annotation hold them, and are read back
//! for their meaning, so the words are a stored format.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{Cause, FAIL_IF_INTERRUPTED_ANNOTATION, Verdict};

/// Ends the words for an exit that the guard took from the witness.
pub const WITNESSED_SUFFIX: &str = " (witnessed)";
const INFERRED_SUFFIX: &str = " (inferred)";

/// Such as `Failed: Evicted`, `exit 3: Error` or `exit unknown: ContainerStatusUnknown (137)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Worded<'a> {
    /// The phase, or the kind of state.
    pub head: &'a str,
    pub reason: &'a str,
    /// `None` for a placeholder, an inferred exit and anything that is no exit.
    pub real_exit_code: Option<i32>,
    pub is_witnessed: bool,
}

impl<'a> Worded<'a> {
    pub fn parse(words: &'a str) -> Self {
        let plain = words.strip_suffix(WITNESSED_SUFFIX).unwrap_or(words);
        let (head, reason) = plain.split_once(": ").unwrap_or((plain, ""));
        let code = head.strip_prefix("exit ").and_then(|code| code.parse().ok());
        let without_code = reason.rsplit_once(" (").filter(|_| head == "exit unknown");
        Self {
            head,
            reason: without_code.map_or(reason, |(reason, _)| reason),
            real_exit_code: code.filter(|_| !words.ends_with(INFERRED_SUFFIX)),
            is_witnessed: plain != words,
        }
    }
}

/// One finding, such as `exit-dropped in container app: 'no entry' sent over 'exit 0: Completed'; restored`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FindingInWords<'a> {
    pub rule: &'a str,
    pub container: Option<&'a str>,
    pub sent: &'a str,
    pub stored: &'a str,
    pub remark: Remark<'a>,
}

/// What follows a finding's two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark<'a> {
    None,
    RepairedTo(&'a str),
    /// Who counts the interrupted pod as a success, such as `Job import`.
    CountedBy(&'a str),
    Other(&'a str),
}

impl Display for FindingInWords<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { rule, container, sent, stored, remark } = self;
        f.write_str(rule)?;
        container.iter().try_for_each(|container| write!(f, " in container {container}"))?;
        write!(f, ": '{sent}' sent over '{stored}'")?;
        match remark {
            Remark::None => Ok(()),
            Remark::RepairedTo(kept) => write!(f, "; repaired to '{kept}'"),
            Remark::CountedBy(job) => write!(
                f,
                "; {job} counts it as done. To retry, annotate its pods {FAIL_IF_INTERRUPTED_ANNOTATION}=true"
            ),
            Remark::Other(words) => write!(f, "; {words}"),
        }
    }
}

impl<'a> FindingInWords<'a> {
    pub fn parse(words: &'a str) -> Option<Self> {
        let (head, values) = words.split_once(": '")?;
        let (sent, rest) = values.split_once("' sent over '")?;
        let (stored, remark) = match rest.split_once("'; ") {
            Some((stored, remark)) => (stored, Remark::parse(remark)),
            None => (rest.strip_suffix('\'')?, Remark::None),
        };
        let (rule, container) = match head.split_once(" in container ") {
            Some((rule, container)) => (rule, Some(container)),
            None => (head, None),
        };
        Some(Self { rule, container, sent, stored, remark })
    }

    /// The Job's name and the cause, if this is the note `success-interrupted`.
    pub fn counted_interruption(&self) -> Option<(&'a str, Cause)> {
        let Remark::CountedBy(job) = self.remark else { return None };
        let cause = self.sent.strip_prefix(INTERRUPTED_SUCCESS)?.strip_suffix(')')?;
        let Verdict::Interrupted(cause) = Verdict::from_reason(cause)? else { return None };
        Some((job.strip_prefix("Job ")?, cause))
    }
}

impl<'a> Remark<'a> {
    fn parse(words: &'a str) -> Self {
        let repaired = words.strip_prefix("repaired to '").and_then(|kept| kept.strip_suffix('\''));
        let counted = words.split_once(" counts it as done").map(|(job, _)| Self::CountedBy(job));
        repaired.map(Self::RepairedTo).or(counted).unwrap_or(Self::Other(words))
    }
}

const INTERRUPTED_SUCCESS: &str = "Succeeded, though interrupted (";

/// The value that a write is said to send when it calls an interrupted pod Succeeded.
pub fn interrupted_success(cause: Cause) -> String {
    format!("{INTERRUPTED_SUCCESS}{cause})")
}

/// The message of the guard's Event. `place` is such as `node n1`.
pub fn event_message(writer: &str, place: &str, findings: impl Iterator<Item = impl Display>) -> String {
    format!("Status written by {writer} (pod on {place}): {}", findings.format(". "))
}

/// The findings in such a message, each with its own words.
pub fn findings_in(message: &str) -> impl Iterator<Item = (&str, FindingInWords<'_>)> {
    let findings = message.split_once("): ").map_or(message, |(_, findings)| findings);
    findings.split(". ").filter_map(|words| Some((words, FindingInWords::parse(words)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_are_read_as_they_were_written() {
        let sent = interrupted_success(Cause::Evicted);
        let dropped = |remark| FindingInWords {
            rule: "exit-dropped",
            container: Some("app"),
            sent: "no entry",
            stored: "exit 3: Error",
            remark,
        };
        let counted = FindingInWords {
            rule: "success-interrupted",
            container: None,
            sent: &sent,
            stored: "Running",
            remark: Remark::CountedBy("Job import.v2"),
        };
        let remarks =
            [Remark::None, Remark::RepairedTo("exit 3: Error (witnessed)"), Remark::Other("restored")];
        let findings = [&[counted], &remarks.map(dropped)[..]].concat();
        let message = event_message("system:node:n1", "node n1", findings.iter());
        assert_eq!(findings_in(&message).map(|(_, finding)| finding).collect_vec(), findings);
        assert_eq!(counted.counted_interruption(), Some(("import.v2", Cause::Evicted)));
        assert_eq!(dropped(Remark::None).counted_interruption(), None);
    }
}
