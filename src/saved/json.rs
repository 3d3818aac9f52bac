//! Finds where JSON objects begin and end, so that reading can go on after a damaged one.
//! A parser cannot: it stops at the first error.

use super::record::{RECORD_LIMIT, Record, Splitter};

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
        for &byte in piece {
            if self.skipping {
                return;
            }
            match self.open.take() {
                Some(open) => self.open = self.within(open, byte, done),
                None => self.between(byte, done),
            }
        }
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
                self.open = None;
                self.damaged(line, "it is cut short", done);
            }
        }
        if self.skipping && starts_object {
            self.skipping = false;
            self.array = self.array.filter(|_| self.line_indent == self.record_indent);
        }
    }

    fn between(&mut self, byte: u8, done: &mut Vec<Record>) {
        let open = Open { json: vec![b'{'], line: self.line, depth: 1, ..Open::default() };
        match (byte, self.array) {
            (b'{', _) => {
                self.open = Some(open);
                self.record_indent = self.line_indent;
            }
            (b'[', None) => self.array = Some(Array::Bare),
            (b']', Some(array)) => {
                self.array = None;
                self.open = (array == Array::Items).then_some(Open { is_rest_of_list: true, ..open });
            }
            (b',', Some(_)) | (b' ' | b'\t' | b'\r' | b'\n', _) => {}
            _ => self.damaged(self.line, "it is not a JSON object", done),
        }
    }

    /// Returns the record if it is still open.
    fn within(&mut self, mut open: Open, byte: u8, done: &mut Vec<Record>) -> Option<Open> {
        match byte {
            _ if open.json.len() >= RECORD_LIMIT => {
                self.damaged(open.line, "it is larger than 16 MiB", done);
                return None;
            }
            b'\n' if open.in_string => {
                self.damaged(open.line, &format!("a string is cut short on line {}", self.line), done);
                return None;
            }
            _ if open.escaped => open.escaped = false,
            b'\\' if open.in_string => open.escaped = true,
            b'"' => open.in_string = !open.in_string,
            _ if open.in_string => {}
            b'[' if open.depth == 1 && self.array.is_none() && is_at_items(&open.json) => {
                self.array = Some(Array::Items);
                // With an end put to it, what has been read so far is a whole list.
                let start = serde_json::from_slice::<serde_json::Value>(&[&open.json, &b"[]}"[..]].concat());
                self.list_kind = start.unwrap_or_default()["kind"].as_str().unwrap_or_default().to_owned();
                done.push(Record::of_list(open.line));
                return None;
            }
            b'{' | b'[' => open.depth += 1,
            b'}' | b']' => open.depth -= 1,
            _ => {}
        }
        open.json.push(byte);
        if open.depth > 0 {
            return Some(open);
        }
        if !open.is_rest_of_list {
            done.push(Record {
                line: open.line,
                list_kind: (self.array == Some(Array::Items)).then(|| self.list_kind.clone()),
                json: Ok(open.json),
            });
        }
        None
    }

    fn damaged(&mut self, line: usize, cause: &str, done: &mut Vec<Record>) {
        done.push(Record { line, list_kind: None, json: Err(cause.to_owned()) });
        self.skipping = true;
    }
}

/// Kubernetes calls a list's items `items`, and the clouds' log exports have their own words.
fn is_at_items(json: &[u8]) -> bool {
    let keys = [r#""items""#, r#""events""#, r#""logEvents""#, r#""records""#, r#""entries""#];
    let key = json.trim_ascii_end().strip_suffix(b":").unwrap_or_default().trim_ascii_end();
    keys.iter().any(|wanted| key.ends_with(wanted.as_bytes()))
}
