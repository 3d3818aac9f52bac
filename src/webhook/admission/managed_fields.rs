//! Empties `managedFields` before a review is parsed. It is about half of a review, few writes need
//! it, and searching for its end is many times faster than parsing up to it.

use std::{borrow::Cow, sync::LazyLock};

use memchr::{memchr2, memmem::Finder};

/// In valid JSON this can only be a key: a string would have its quotes escaped.
const OPENING: &[u8] = br#","managedFields":["#;
static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(OPENING));

/// Leaves in whatever it is not sure of, for the parser to skip.
pub fn without_managed_fields(body: &[u8]) -> Cow<'_, [u8]> {
    let mut trimmed = Vec::new();
    let mut rest = body;
    // One for each of the two pods.
    for _ in 0..2 {
        let Some((before, list)) =
            FINDER.find(rest).and_then(|start| rest.split_at_checked(start + OPENING.len()))
        else {
            break;
        };
        let Some(after) = length_of_items(list).and_then(|length| list.get(length..)) else { break };
        trimmed.reserve_exact(before.len() + after.len());
        trimmed.extend_from_slice(before);
        rest = after;
    }
    if trimmed.is_empty() {
        return Cow::Borrowed(body);
    }
    trimmed.extend_from_slice(rest);
    Cow::Owned(trimmed)
}

/// The items hold no lists, so the first bracket closes this one, unless it is inside a string.
fn length_of_items(list: &[u8]) -> Option<usize> {
    let length = memchr2(b'[', b']', list)?;
    let (items, bracket) = list.split_at_checked(length)?;
    let pairs = || items.iter().zip(items.iter().skip(1));
    // Without branches, so that the compiler vectorizes them.
    let has_escaped_backslash = pairs().fold(false, |found, (&a, &b)| found | (a == b'\\') & (b == b'\\'));
    let ends_in_string =
        pairs().fold(items.starts_with(b"\""), |inside, (&a, &b)| inside ^ (a != b'\\') & (b == b'"'));
    (bracket.starts_with(b"]") && !has_escaped_backslash && !ends_in_string).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trimmed(items: &str) -> String {
        let body = format!(r#"{{"name":"a","managedFields":[{items}],"uid":["u"]}}"#);
        String::from_utf8(without_managed_fields(body.as_bytes()).into_owned()).unwrap()
    }

    #[test]
    fn the_items_go_and_nothing_else() {
        assert_eq!(trimmed(r#"{"fieldsV1":{"k:{\"name\":\"c\"}":{}}},{}"#), trimmed(""));
        assert_eq!(trimmed(""), r#"{"name":"a","managedFields":[],"uid":["u"]}"#);
    }

    #[test]
    fn a_bracket_that_may_not_be_the_end_leaves_all_as_it_is() {
        for items in
            [r#"{"manager":"]},"}"#, r#""]""#, r#"{"a":"\"]"}"#, r#"{"a":"\\","b":"]"}"#, r#"{"a":[1]}"#]
        {
            assert!(trimmed(items).contains(items), "{items}");
        }
    }
}
