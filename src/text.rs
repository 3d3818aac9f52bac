//! Makes text from a pod safe to show.

use std::fmt::{Display, Write};

/// One line of at most `limit` bytes in which nothing can steer a terminal or reorder the text.
pub fn one_line(value: impl Display, limit: usize) -> String {
    let mut text = String::with_capacity(limit.min(256));
    let _ = write!(text, "{value}");
    // Without branches, so that the compiler vectorizes it.
    let is_plain_ascii = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if text.len() <= limit && is_plain_ascii {
        return text;
    }
    shorten(&escape(text.chars().take(limit.saturating_add(1)), is_unprintable), limit)
}

/// The same, but with its lines and tabs, for a message that is stored. A long one loses its middle,
/// since the line that matters can be the first, or the last of a traceback.
pub fn printable(text: &str, limit: usize) -> String {
    const GAP: &str = " [...] ";
    let escaped = |text: &str| {
        escape(text.chars(), |character| is_unprintable(character) && !matches!(character, '\n' | '\t'))
    };
    // Escapes only lengthen a text, so nothing further in than this can be kept.
    let start = escaped(&text[..text.ceil_char_boundary(limit)]);
    if text.len() <= limit && start.len() <= limit {
        return start;
    }
    let end = escaped(&text[text.floor_char_boundary(text.len().saturating_sub(limit))..]);
    let room = limit.saturating_sub(GAP.len());
    let start = &start[..start.floor_char_boundary(room / 2)];
    let end = &end[end.ceil_char_boundary(end.len().saturating_sub(room - start.len()))..];
    format!("{start}{GAP}{end}")
}

/// The start of an object's name, cut so that it is still a valid name or label value.
pub fn name_prefix(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(|last: char| !last.is_ascii_alphanumeric())
}

fn escape(characters: impl Iterator<Item = char>, needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::new();
    for character in characters {
        if needs_escape(character) {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// At most `limit` bytes, with a cut marked by dots.
fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        // YAML cannot hold these.
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(one_line("a\n\u{1b}[2J\u{202e}b", 64), r"a\n\u{1b}[2J\u{202e}b");
    }

    #[test]
    fn a_long_message_keeps_both_ends_within_its_limit() {
        assert_eq!(printable(&format!("first {} last", "é".repeat(99)), 22), "first  [...] éé last");
        assert_eq!(printable("a\u{7}\u{7}\u{7}\u{7}z", 13), r"a\u [...] 7}z");
        assert_eq!(printable("two\nlines", 9), "two\nlines");
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(one_line("ééééé", 8), "éé...");
    }
}
