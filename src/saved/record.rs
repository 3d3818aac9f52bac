//! One object of a saved file, and what cuts a file into those.

/// Twice the webhook's limit, for indentation.
pub const RECORD_LIMIT: usize = 16 << 20;

/// One object, as JSON whatever the file's own form.
pub struct Record {
    /// Where it starts, from 1.
    pub line: usize,
    /// `Some` for one of a list's `items`, with the list's kind if that came before them.
    pub list_kind: Option<String>,
    /// Its JSON, or what is wrong with it.
    pub json: Result<Vec<u8>, String>,
}

impl Record {
    pub(super) const LIST: &[u8] = br#"{"kind":"List"}"#;

    /// Stands for a list itself, so that an empty one is not an empty file.
    pub(super) fn of_list(line: usize) -> Self {
        Self { line, list_kind: None, json: Ok(Self::LIST.to_vec()) }
    }
}

/// Finds the records in one form of file.
pub trait Splitter {
    /// Takes a line, or a piece of a long one, and adds the records that it completes.
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>);
    fn finish(&mut self, done: &mut Vec<Record>);

    /// Whether this line begins JSON that was joined to what came before.
    fn is_followed_by_json(&self, _line: &[u8]) -> bool {
        false
    }
}
