//! How an answer is laid out. A terminal gets wrapped lines, ages, and the columns that fit. A pipe gets whole
//! lines, whole times and a fixed set of columns, since scripts read those.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use jiff::{SignedDuration, Timestamp};
use textwrap::core::display_width;

use crate::{
    text::{end_of_line, one_line, wrap},
    why::answer::State,
};

/// Bytes of one line, before it is wrapped.
pub const LINE_LIMIT: usize = 2000;
/// How many rows of a terminal one line of a log may take.
const QUOTED_ROWS: usize = 3;
const BOLD: Style = Style::new().bold();

/// The default is the layout for a pipe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// The terminal's columns.
    pub width: Option<usize>,
    /// `-o wide`: every column, and whole times.
    pub is_wide: bool,
    pub now: Timestamp,
}

impl Layout {
    /// Whether a person is reading who has not asked for everything.
    pub(super) fn is_brief(self) -> bool {
        self.width.is_some() && !self.is_wide
    }

    /// For a table: `5m ago`, or the whole time.
    pub(super) fn time(self, time: Timestamp) -> String {
        if self.is_brief() { format!("{} ago", self.age(time)) } else { time.to_string() }
    }

    /// For a sentence: `5m ago`, or `at` and the whole time.
    pub(super) fn at(self, time: Timestamp) -> String {
        if self.is_brief() { self.time(time) } else { format!("at {time}") }
    }

    /// For a sentence: `for 5m`, or `since` and the whole time.
    pub(super) fn since(self, time: Timestamp) -> String {
        if self.is_brief() { format!("for {}", self.age(time)) } else { format!("since {time}") }
    }

    pub(super) fn duration(self, duration: SignedDuration) -> String {
        if self.is_brief() { rounded(duration.as_secs()) } else { format!("{duration:#}").replace(' ', "") }
    }

    fn age(self, time: Timestamp) -> String {
        rounded(self.now.as_second() - time.as_second())
    }
}

/// A duration with the units and the precision that kubectl gives an age.
pub fn rounded(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    let seconds = seconds.max(0);
    let two_units = |large: i64, large_name, small: i64, small_name| match seconds % large / small {
        0 => format!("{}{large_name}", seconds / large),
        rest => format!("{}{large_name}{rest}{small_name}", seconds / large),
    };
    match seconds {
        _ if seconds < 2 * MINUTE => format!("{seconds}s"),
        _ if seconds < 10 * MINUTE => two_units(MINUTE, "m", 1, "s"),
        _ if seconds < 3 * HOUR => format!("{}m", seconds / MINUTE),
        _ if seconds < 8 * HOUR => two_units(HOUR, "h", MINUTE, "m"),
        _ if seconds < 2 * DAY => format!("{}h", seconds / HOUR),
        _ if seconds < 8 * DAY => two_units(DAY, "d", HOUR, "h"),
        _ if seconds < 2 * YEAR => format!("{}d", seconds / DAY),
        _ => two_units(YEAR, "y", DAY, "d"),
    }
}

pub fn colour(state: State) -> Style {
    match state {
        State::Succeeded => AnsiColor::Green.on_default(),
        State::Failed | State::Failing => AnsiColor::Red.on_default(),
        State::Interrupted => AnsiColor::Yellow.on_default(),
        State::Unknown | State::Progressing | State::Healthy | State::Suspended => Style::new(),
    }
}

/// Where an answer is written. All text from the cluster passes through here, and is made safe to show.
/// The writer takes the colours out where they do not belong.
pub struct Page<'a> {
    out: &'a mut dyn Write,
    pub layout: Layout,
    is_empty: bool,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write, layout: Layout) -> Self {
        Self { out, layout, is_empty: true }
    }

    /// An empty line, unless nothing has been written yet.
    pub(super) fn gap(&mut self) -> io::Result<()> {
        if self.is_empty { Ok(()) } else { self.row("") }
    }

    pub(super) fn title(&mut self, title: &str) -> io::Result<()> {
        self.gap()?;
        self.styled(BOLD, title)
    }

    pub(super) fn paragraph(&mut self, text: &str) -> io::Result<()> {
        self.gap()?;
        self.text(text)
    }

    pub(super) fn text(&mut self, text: &str) -> io::Result<()> {
        self.styled(Style::new(), text)
    }

    pub(super) fn styled(&mut self, style: Style, text: &str) -> io::Result<()> {
        let rows = self.wrapped(one_line(text, LINE_LIMIT), 0);
        rows.iter().try_for_each(|row| self.row(&format!("{style}{row}{style:#}")))
    }

    /// Text whose further rows line up under its first. The label must be safe to show.
    pub(super) fn labelled(&mut self, label: &str, text: &str) -> io::Result<()> {
        let indent = display_width(label);
        let rows = self.wrapped(one_line(text, LINE_LIMIT), indent);
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels.zip(rows).try_for_each(|(label, row)| {
            // A long name goes to the margin, where it may fit.
            let is_too_long = self.layout.width.is_some_and(|width| indent + display_width(&row) > width);
            self.row(&if is_too_long && label.is_empty() { row } else { format!("{label:indent$}{row}") })
        })
    }

    /// A line of a log or of a termination message.
    pub(super) fn quoted(&mut self, indent: usize, line: &str) -> io::Result<()> {
        let line = line.replace('\t', "    ");
        let rows = match self.layout.width {
            None => vec![end_of_line(&line, LINE_LIMIT)],
            Some(width) => {
                let line = end_of_line(&line, LINE_LIMIT);
                let options = textwrap::Options::new(width.saturating_sub(indent + "| ...".len()))
                    .word_splitter(textwrap::WordSplitter::NoHyphenation);
                let mut rows: Vec<_> = textwrap::wrap(&line, options).into_iter().map(String::from).collect();
                if self.layout.is_brief() && rows.len() > QUOTED_ROWS {
                    rows.drain(..rows.len() - QUOTED_ROWS);
                    rows[0].insert_str(0, "...");
                }
                rows
            }
        };
        rows.iter().try_for_each(|row| self.row(&format!("{:indent$}| {row}", "")))
    }

    /// A row that is laid out already, and safe to show.
    pub(super) fn row(&mut self, row: &str) -> io::Result<()> {
        self.is_empty = false;
        writeln!(self.out, "{row}")
    }

    fn wrapped(&self, text: String, indent: usize) -> Vec<String> {
        match self.layout.width {
            Some(width) => wrap(&text, width.saturating_sub(indent)),
            None => vec![text],
        }
    }
}
