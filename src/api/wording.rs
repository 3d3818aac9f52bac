//! Reads back the guard's words for a phase or a container's state, as the annotation and Events hold them.

use super::{Cause, Verdict};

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

/// The Job and the cause in the guard's Event for the note `success-interrupted`, which says such as
/// `'Succeeded, though interrupted (Evicted)' sent over 'Running'; Job import counts it as done`.
pub fn counted_interruption(message: &str) -> Option<(&str, Cause)> {
    let (_, rest) = message.split_once("success-interrupted: 'Succeeded, though interrupted (")?;
    let (cause, rest) = rest.split_once(')')?;
    let (job, _) = rest.split_once("; Job ")?.1.split_once(" counts it as done")?;
    let Verdict::Interrupted(cause) = Verdict::from_reason(cause)? else { return None };
    Some((job, cause))
}
