//! Cuts YAML at `---`, at the items of a list, and where files were joined with `>>`.
//!
//! `kubectl get -o yaml` ends with no `---`. So a second object shows only in a top-level key that
//! the first has had already, or that a list cannot have.

use serde_json::Value;

use super::record::{RECORD_LIMIT, Record, Splitter};

/// All that a list has at its top level.
const LIST_KEYS: [&str; 4] = ["apiVersion", "items", "kind", "metadata"];

#[derive(Default)]
pub struct YamlSplitter {
    text: Vec<u8>,
    first_line: usize,
    /// Those of `LIST_KEYS` that this document has had.
    keys: Vec<&'static str>,
    /// It has a top-level key that no list has.
    is_object: bool,
    /// It began with `---`.
    is_marked: bool,
    /// `Some` from a list's `items` on, with its kind if that came before.
    list_kind: Option<String>,
    /// How far the dashes of the items are indented.
    item_indent: Option<usize>,
    /// The fields of a list that follow its `items`, which say nothing about pods.
    in_rest_of_list: bool,
}

impl Splitter for YamlSplitter {
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>) {
        if starts_line && piece.starts_with(b"---") {
            self.finish(done);
            return *self = Self { is_marked: true, ..Self::default() };
        } else if starts_line && let Some(key) = top_level_key(piece) {
            self.take_key(key, done);
            if piece.trim_ascii_end() == b"items:" {
                let start = parse(&std::mem::take(&mut self.text)).unwrap_or_default();
                self.list_kind = Some(start["kind"].as_str().unwrap_or_default().to_owned());
                return done.push(Record::of_list(line));
            }
        } else if starts_line && self.list_kind.is_some() && self.starts_item(piece) {
            self.take_text(done);
            self.in_rest_of_list = false;
        }
        if self.text.is_empty() {
            self.first_line = line;
        }
        if self.text.len() <= RECORD_LIMIT && !self.in_rest_of_list {
            self.text.extend_from_slice(piece);
        }
    }

    /// kubectl and the API server write a list's `kind` after its items, so a list that has none was cut short.
    fn finish(&mut self, done: &mut Vec<Record>) {
        self.take_text(done);
        if self.keys == ["apiVersion", "items"] && self.list_kind.is_some() {
            let cause = "the list ends before its kind, so it was cut short".to_owned();
            done.push(Record { line: self.first_line, list_kind: None, json: Err(cause) });
        }
    }

    /// Straight after `---`, a brace is YAML's own, as `kubectl -o kyaml` writes it.
    fn is_followed_by_json(&self, line: &[u8]) -> bool {
        let has_begun = self.is_object || !self.keys.is_empty();
        matches!(line.first(), Some(b'{' | b'[')) && (has_begun || !self.is_marked)
    }
}

fn top_level_key(line: &[u8]) -> Option<&[u8]> {
    let key = &line[..line.iter().position(|&byte| byte == b':')?];
    (!key.is_empty() && key.iter().all(u8::is_ascii_alphanumeric)).then_some(key)
}

impl YamlSplitter {
    fn take_text(&mut self, done: &mut Vec<Record>) {
        let record = |json| Record { line: self.first_line, list_kind: self.list_kind.clone(), json };
        let as_json = |value: Value| record(Ok(value.to_string().into_bytes()));
        match parse(&std::mem::take(&mut self.text)) {
            Ok(Value::Null) => {}
            Ok(Value::Array(items)) => done.extend(items.into_iter().map(as_json)),
            // A list that was not cut up, such as one on a single line.
            Ok(Value::Object(mut list)) if list.get("items").is_some_and(Value::is_array) => {
                let kind = list.get("kind").and_then(Value::as_str).unwrap_or_default().to_owned();
                let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
                done.push(Record::of_list(self.first_line));
                done.extend(
                    items.into_iter().map(|item| Record { list_kind: Some(kind.clone()), ..as_json(item) }),
                );
            }
            Ok(value) => done.push(as_json(value)),
            Err(cause) => done.push(record(Err(cause))),
        }
    }

    fn take_key(&mut self, key: &[u8], done: &mut Vec<Record>) {
        let list_key = LIST_KEYS.into_iter().find(|list_key| list_key.as_bytes() == key);
        let starts_another = match list_key {
            Some(key) => self.keys.contains(&key) || (key == "items" && self.is_object),
            None => self.list_kind.is_some(),
        };
        if starts_another {
            self.finish(done);
            *self = Self::default();
        } else if self.list_kind.is_some() {
            self.take_text(done);
            self.in_rest_of_list = true;
        }
        self.keys.extend(list_key);
        self.is_object |= list_key.is_none();
    }

    fn starts_item(&mut self, line: &[u8]) -> bool {
        let text = line.trim_ascii_start();
        let is_dash = text.first() == Some(&b'-') && text.get(1).is_some_and(u8::is_ascii_whitespace);
        is_dash && *self.item_indent.get_or_insert(line.len() - text.len()) == line.len() - text.len()
    }
}

fn parse(text: &[u8]) -> Result<Value, String> {
    if text.len() > RECORD_LIMIT {
        return Err("it is larger than 16 MiB".to_owned());
    }
    // With YAML 1.1's booleans, a container named `y` or `no` would stop being a string.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_slice_with_options(text, options).map_err(|error| {
        format!("bad YAML: {error}{}", if error.location().is_some() { " of this record" } else { "" })
    })
}
