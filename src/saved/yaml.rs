//! Cuts YAML at `---`, and at the items of a list.

use serde_json::{Value, json};

use super::record::{RECORD_LIMIT, Record, Splitter};

#[derive(Default)]
pub struct YamlSplitter {
    text: Vec<u8>,
    first_line: usize,
    in_items: bool,
    /// How far the dashes of the items are indented.
    item_indent: Option<usize>,
    /// The fields of a list that follow its `items`, which say nothing about pods.
    in_rest_of_list: bool,
}

impl Splitter for YamlSplitter {
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>) {
        if starts_line {
            if piece.starts_with(b"---") {
                self.finish(done);
                return *self = Self::default();
            } else if piece.trim_ascii_end() == b"items:" {
                done.push(Record { line, listed: false, json: Ok(br#"{"kind":"List"}"#.to_vec()) });
                return *self = Self { in_items: true, ..Self::default() };
            } else if self.in_items && self.starts_item(piece) {
                self.finish(done);
            } else if self.in_items && piece.first().is_some_and(u8::is_ascii_alphabetic) {
                self.finish(done);
                self.in_rest_of_list = true;
            }
        }
        if self.text.is_empty() {
            self.first_line = line;
        }
        if self.text.len() <= RECORD_LIMIT && !self.in_rest_of_list {
            self.text.extend_from_slice(piece);
        }
    }

    fn finish(&mut self, done: &mut Vec<Record>) {
        let record = |json| Record { line: self.first_line, listed: self.in_items, json };
        let as_json = |value: Value| record(Ok(value.to_string().into_bytes()));
        match parse(&std::mem::take(&mut self.text)) {
            Ok(Value::Null) => {}
            Ok(Value::Array(items)) => done.extend(items.into_iter().map(as_json)),
            // A list that was not cut up, such as one on a single line.
            Ok(Value::Object(mut list)) if list.get("items").is_some_and(Value::is_array) => {
                let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
                done.push(as_json(json!({"kind": "List"})));
                done.extend(items.into_iter().map(|item| Record { listed: true, ..as_json(item) }));
            }
            Ok(value) => done.push(as_json(value)),
            Err(cause) => done.push(record(Err(cause))),
        }
    }
}

impl YamlSplitter {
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
