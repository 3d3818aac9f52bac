//! One object of a saved file, and what cuts a file into those.

/// Twice the webhook's limit, for indentation.
pub const RECORD_LIMIT: usize = 16 << 20;

/// One object, as JSON whatever the file's own form.
pub struct Record {
    /// Where it starts, from 1.
    pub line: usize,
    /// It is one of a list's `items`.
    pub listed: bool,
    /// Its JSON, or what is wrong with it.
    pub json: Result<Vec<u8>, String>,
}

/// Finds the records in one form of file.
pub trait Splitter {
    /// Takes a line, or a piece of a long one, and adds the records that it completes.
    fn feed(&mut self, piece: &[u8], line: usize, starts_line: bool, done: &mut Vec<Record>);
    fn finish(&mut self, done: &mut Vec<Record>);
}
