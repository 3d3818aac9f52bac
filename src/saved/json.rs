//! Finds where JSON objects begin and end, so that reading can go on after a damaged one.
//! A parser cannot: it stops at the first error.

use memchr::{memchr, memmem};

use super::record::{LikelyRecord, RECORD_LIMIT, Record, Splitter};

/// Bytes that most records fit into.
const USUAL_SIZE: usize = 16 << 10;

#[derive(Default)]
pub struct JsonSplitter {
    open: Option<Open>,
    /// Between the objects of an array, or of a list's `items`.
    array: Option<Array>,
    /// The kind of the list that those are in.
    list_kind: String,
    /// After damage, only a line that starts as the damaged record's did can begin a record.
    skipping: bool,
    /// How far the line of the last record's opening brace was indented.
    record_indent: usize,
    line_indent: usize,
    line: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Array {
    Bare,
    Items,
}

#[derive(Default)]
struct Open {
    json: Vec<u8>,
    line: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    indented: bool,
    /// The fields of a list that follow its `items`, which say nothing about pods.
    is_rest_of_list: bool,
}

impl Splitter for JsonSplitter {
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>) {
        self.line = line;
        if starts_line {
            self.start_line(piece, done);
        }
        let mut rest = piece;
        while !self.skipping && !rest.is_empty() {
            let taken =
                if self.open.is_some() { self.within(rest, done) } else { self.between(rest[0], done) };
            rest = &rest[taken..];
        }
    }

    /// An object on one line ends with that line, and an indented one at the first brace that is indented as its first.
    fn likely_record<'a>(&self, ahead: &'a [u8], line: usize) -> Option<LikelyRecord<'a>> {
        if self.open.is_some() || self.skipping {
            return None;
        }
        let (spaces, rest) = ahead.split_at(ahead.iter().position(|&byte| byte != b' ')?);
        let first_line = rest[..memchr(b'\n', rest)?].trim_ascii_end();
        let json = match first_line {
            b"{" => {
                let end = [b"\n", spaces, b"}"].concat();
                &rest[..memmem::find(rest, &end)? + end.len()]
            }
            [b'{', ..] => first_line,
            _ => return None,
        };
        Some(LikelyRecord { line, is_listed: self.array == Some(Array::Items), indent: spaces.len(), json })
    }

    fn pass_over(&mut self, record: &LikelyRecord, last_line: usize) {
        (self.record_indent, self.line_indent, self.line) = (record.indent, record.indent, last_line);
    }

    fn finish(&mut self, done: &mut Vec<Record>) {
        if let Some(line) = self
            .open
            .take()
            .map(|open| open.line)
            .or(self.array.filter(|_| !self.skipping).map(|_| self.line))
        {
            self.damaged(line, "the input ends in the middle of it", done);
        }
    }
}

impl JsonSplitter {
    fn start_line(&mut self, line: &[u8], done: &mut Vec<Record>) {
        self.line_indent = line.len() - line.trim_ascii_start().len();
        let in_step =
            self.line_indent == 0 || (self.array.is_some() && self.line_indent == self.record_indent);
        let starts_object = in_step && line.trim_ascii_start().starts_with(b"{");
        if let Some(open) = &mut self.open {
            open.indented |= matches!(line.first(), Some(b' ' | b'\t'));
            // Neither one-line nor indented JSON has an inner brace as far left as its outer one.
            if starts_object && (open.indented || !open.json.trim_ascii_end().contains(&b'\n')) {
                let line = open.line;
                self.damaged(line, "it is cut short", done);
            }
        }
        if self.skipping && starts_object {
            self.skipping = false;
            self.array = self.array.filter(|_| self.line_indent == self.record_indent);
        }
    }

    /// This and [`Self::within`] return how many bytes they have taken.
    fn between(&mut self, byte: u8, done: &mut Vec<Record>) -> usize {
        let open = || {
            let mut json = Vec::with_capacity(USUAL_SIZE);
            json.push(b'{');
            Open { json, line: self.line, depth: 1, ..Open::default() }
        };
        match (byte, self.array) {
            (b'{', _) => {
                self.open = Some(open());
                self.record_indent = self.line_indent;
            }
            (b'[', None) => self.array = Some(Array::Bare),
            (b']', Some(array)) => {
                self.array = None;
                self.open = (array == Array::Items).then(|| Open { is_rest_of_list: true, ..open() });
            }
            (b',', Some(_)) | (b' ' | b'\t' | b'\r' | b'\n', _) => {}
            _ => self.damaged(self.line, "it is not a JSON object", done),
        }
        1
    }

    fn within(&mut self, bytes: &[u8], done: &mut Vec<Record>) -> usize {
        let Some(open) = &mut self.open else { return 0 };
        let (line, room) = (open.line, RECORD_LIMIT.saturating_sub(open.json.len()));
        let (taken, stop) = open.scan(&bytes[..bytes.len().min(room)]);
        open.json.extend_from_slice(&bytes[..taken]);
        match stop {
            None if room > 0 => {}
            None => self.damaged(line, "it is larger than 16 MiB", done),
            Some(Stop::LineEndInString) => {
                self.damaged(line, &format!("a string is cut short on line {}", self.line), done)
            }
            Some(Stop::Array) if self.array.is_some() || !is_at_items(&open.json[..open.json.len() - 1]) => {}
            Some(Stop::Array) => {
                // With an end put to it, what has been read so far is a whole list.
                let start = serde_json::from_slice::<serde_json::Value>(&[&open.json, &b"]}"[..]].concat());
                self.list_kind = start.unwrap_or_default()["kind"].as_str().unwrap_or_default().to_owned();
                (self.open, self.array) = (None, Some(Array::Items));
                done.push(Record::of_list(line));
            }
            Some(Stop::End) => {
                let list_kind = (self.array == Some(Array::Items)).then(|| self.list_kind.clone());
                let record = self.open.take().filter(|open| !open.is_rest_of_list);
                done.extend(record.map(|open| Record { line, list_kind, json: Ok(open.json) }));
            }
        }
        taken
    }

    fn damaged(&mut self, line: usize, cause: &str, done: &mut Vec<Record>) {
        done.push(Record { line, list_kind: None, json: Err(cause.to_owned()) });
        (self.open, self.skipping) = (None, true);
    }
}

/// Why a scan has stopped before the end of its bytes.
enum Stop {
    End,
    /// One has begun at the record's top level, and may be a list's items.
    Array,
    LineEndInString,
}

impl Open {
    /// Follows the strings and the brackets. Returns how many bytes belong to the record.
    fn scan(&mut self, bytes: &[u8]) -> (usize, Option<Stop>) {
        let mut place = 0;
        loop {
            if self.in_string {
                let rest = &bytes[place..];
                let found = if std::mem::take(&mut self.escaped) && !rest.is_empty() {
                    // Only the end of a line counts after a backslash.
                    if rest[0] == b'\n' {
                        Some(0)
                    } else {
                        place += 1;
                        continue;
                    }
                } else {
                    end_of_plain_text(rest)
                };
                let Some(found) = found else { return (bytes.len(), None) };
                place += found + 1;
                match rest[found] {
                    b'"' => self.in_string = false,
                    b'\n' => return (place, Some(Stop::LineEndInString)),
                    _ => self.escaped = true,
                }
                if place == bytes.len() {
                    return (place, None);
                }
                continue;
            }
            let is_mark = |byte: &u8| matches!(byte | 0x20, b'{' | b'}') || *byte == b'"';
            let Some(found) = bytes[place..].iter().position(is_mark) else { return (bytes.len(), None) };
            place += found + 1;
            match bytes[place - 1] {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                _ => self.depth -= 1,
            }
            match (self.depth, bytes[place - 1]) {
                (0, _) => return (place, Some(Stop::End)),
                (2, b'[') => return (place, Some(Stop::Array)),
                _ => {}
            }
        }
    }
}

fn end_of_plain_text(text: &[u8]) -> Option<usize> {
    memchr::memchr3(b'"', b'\\', b'\n', text)
}

/// Kubernetes calls a list's items `items`, and the clouds' log exports have their own words.
fn is_at_items(json: &[u8]) -> bool {
    let keys = [r#""items""#, r#""events""#, r#""logEvents""#, r#""records""#, r#""entries""#];
    let key = json.trim_ascii_end().strip_suffix(b":").unwrap_or_default().trim_ascii_end();
    keys.iter().any(|wanted| key.ends_with(wanted.as_bytes()))
}
