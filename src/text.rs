//! Makes text from a pod safe to show.

use std::fmt::{Display, Write};

use textwrap::{Options, WordSplitter};

/// One line of at most `limit` bytes in which nothing can steer a terminal or reorder the text.
pub fn one_line(value: impl Display, limit: usize) -> String {
    let mut text = String::with_capacity(limit.min(256));
    let _ = write!(text, "{value}");
    if text.len() <= limit && is_plain_ascii(&text) {
        return text;
    }
    shorten(&escape(text.chars().take(limit.saturating_add(1)), is_unprintable), limit)
}

/// The same, but with its lines and tabs, for a message that is stored. A long one loses its middle,
/// since the line that matters can be the first, or the last of a traceback.
pub fn printable(text: &str, limit: usize) -> String {
    const GAP: &str = " [...] ";
    if text.len() <= limit && is_plain_ascii(text) {
        return text.to_owned();
    }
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

/// The same as [`one_line`], but a long one keeps its end. A log's line has the error there.
pub fn end_of_line(text: &str, limit: usize) -> String {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..];
    let escaped = escape(end.chars(), is_unprintable);
    if text.len() <= limit && escaped.len() <= limit {
        return escaped;
    }
    let start = escaped.len().saturating_sub(limit.saturating_sub(3));
    format!("...{}", &escaped[escaped.ceil_char_boundary(start)..])
}

/// Lines of at most `width` columns, broken between words. Only a word that is wider than a line is broken, and
/// never one that may be a name, which a person must be able to copy whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation);
    let may_be_name = |word: &str| {
        word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'/' | b',' | b':'))
    };
    let has_long_name = text.split(' ').any(|word| word.len() > width && may_be_name(word));
    textwrap::wrap(text, options.break_words(!has_long_name)).into_iter().map(String::from).collect()
}

/// The start of an object's name, cut so that it is still a valid name or label value.
pub fn name_prefix(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(|last: char| !last.is_ascii_alphanumeric())
}

fn escape(characters: impl Iterator<Item = char>, needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(characters.size_hint().1.unwrap_or(0));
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

/// Such text is safe as it is.
pub fn is_plain_ascii(text: &str) -> bool {
    // Without branches, so that the compiler vectorizes it.
    text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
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
    fn a_long_line_of_a_log_keeps_its_end() {
        assert_eq!(end_of_line("a long start, then the error", 12), "...the error");
        assert_eq!(end_of_line("éééé\u{7}", 10), r"...é\u{7}");
        assert_eq!(end_of_line("whole", 5), "whole");
    }

    #[test]
    fn lines_break_between_words_and_never_in_a_name() {
        assert_eq!(wrap("pod shop/web-0 failed", 12), ["pod", "shop/web-0", "failed"]);
        assert_eq!(wrap("pod shop/web-0 failed", 8), ["pod", "shop/web-0", "failed"]);
        assert_eq!(wrap("内存不足错误", 5), ["内存", "不足", "错误"]);
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(one_line("ééééé", 8), "éé...");
    }
}
