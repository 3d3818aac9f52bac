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
    escaped(&text, limit, is_unprintable)
}

/// The same, but with its lines and tabs, for a message that is stored.
pub fn printable(text: &str, limit: usize) -> String {
    escaped(text, limit, |character| is_unprintable(character) && !matches!(character, '\n' | '\t'))
}

/// The start of an object's name, cut so that it is still a valid name or label value.
pub fn name_prefix(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(|last: char| !last.is_ascii_alphanumeric())
}

fn escaped(text: &str, limit: usize, needs_escape: impl Fn(char) -> bool) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if line.len() > limit {
            break;
        } else if needs_escape(character) {
            let _ = write!(line, "{}", character.escape_default());
        } else {
            line.push(character);
        }
    }
    shorten(&line, limit)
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
    fn a_cut_falls_between_characters() {
        assert_eq!(one_line("ééééé", 8), "éé...");
    }
}
