//! Whether a person is reading, and how wide their terminal is.

use std::io::{self, IsTerminal, Write};

use terminal_size::{Width, terminal_size_of};

use crate::text::wrap;

/// For a terminal that does not tell its size.
const USUAL_WIDTH: usize = 80;
/// Less than this leaves no room beside an indentation.
const LEAST_WIDTH: usize = 40;

/// `None` unless standard output is a terminal.
pub fn width_of_stdout() -> Option<usize> {
    io::stdout().is_terminal().then(|| columns(terminal_size_of(io::stdout()).map(|size| size.0)))
}

/// Writes a line to standard error, wrapped if that is a terminal. It survives a closed pipe.
pub fn tell(line: &str) {
    let width =
        io::stderr().is_terminal().then(|| columns(terminal_size_of(io::stderr()).map(|size| size.0)));
    let text = width.map_or_else(|| line.to_owned(), |width| wrap(line, width).join("\n"));
    let _ = writeln!(io::stderr(), "{text}");
}

fn columns(width: Option<Width>) -> usize {
    width.map_or(USUAL_WIDTH, |Width(columns)| usize::from(columns).max(LEAST_WIDTH))
}
