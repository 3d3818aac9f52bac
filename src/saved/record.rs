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
    pub const LIST: &[u8] = br#"{"kind":"List"}"#;

    /// Stands for a list itself, so that an empty one is not an empty file.
    pub fn of_list(line: usize) -> Self {
        Self { line, list_kind: None, json: Ok(Self::LIST.to_vec()) }
    }
}

/// Bytes that are one record, going by how they are laid out in lines. Only a parser can say for certain.
pub struct LikelyRecord<'a> {
    pub line: usize,
    pub is_listed: bool,
    /// How many spaces come before it.
    pub indent: usize,
    pub json: &'a [u8],
}

/// Finds the records in one form of file.
pub trait Splitter {
    /// Takes a line, or a piece of a long one, and adds the records that it completes.
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>);
    fn finish(&mut self, done: &mut Vec<Record>);

    /// Looks ahead from the start of a line, for much less than it costs to be fed the same bytes.
    fn likely_record<'a>(&self, _ahead: &'a [u8], _line: usize) -> Option<LikelyRecord<'a>> {
        None
    }

    /// The likely record was one, and will not be fed.
    fn pass_over(&mut self, _record: &LikelyRecord, _last_line: usize) {}

    /// Whether this line begins JSON that was joined to what came before.
    fn is_followed_by_json(&self, _line: &[u8]) -> bool {
        false
    }
}
