//! Chooses the columns of a table that fit, and writes them.

use std::{fmt::Write, io, iter::repeat_n};

use itertools::Itertools;

use super::layout::{Layout, Page, colour};
use crate::{
    api::Cause,
    text::{is_plain_ascii, one_line, wrap},
    why::answer::State,
};

const CELL_LIMIT: usize = 512;
/// What a colour adds to a line.
const STYLE_BYTES: usize = 16;
const GAP: usize = 3;
const INDENT: &str = "  ";

/// When a column is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It has a name that a person must type, so it is never cut or left out.
    Name,
    /// It has the row's result, in that result's colour.
    Result,
    Always,
    /// A narrow terminal gives up the columns with the lowest number first.
    IfRoom(u8),
    /// Only with `-o wide`.
    Wide,
    Never,
}

pub struct Column(pub &'static str, pub Need);

impl Column {
    /// A question about one namespace needs no such column.
    pub fn namespace(is_needed: bool) -> Self {
        Self("NAMESPACE", if is_needed { Need::Name } else { Need::Never })
    }
}

pub struct Row {
    pub state: State,
    /// One for each column.
    pub cells: Vec<String>,
}

struct Table<'a> {
    columns: &'a [Column],
    /// The headings are the first.
    rows: Vec<Row>,
    widths: Vec<usize>,
}

/// Writes an empty line, the headings and the rows, or nothing if there are no rows.
pub fn write(page: &mut Page, columns: &[Column], rows: impl IntoIterator<Item = Row>) -> io::Result<()> {
    let table = Table::new(columns, rows);
    if table.rows.len() == 1 {
        return Ok(());
    }
    page.gap()?;
    table.lines(page.layout).iter().try_for_each(|line| page.row(line))
}

impl<'a> Table<'a> {
    fn new(columns: &'a [Column], rows: impl IntoIterator<Item = Row>) -> Self {
        let cells = columns.iter().map(|Column(heading, _)| heading.to_string()).collect();
        let mut rows: Vec<_> = [Row { state: State::Unknown, cells }].into_iter().chain(rows).collect();
        for cell in rows.iter_mut().flat_map(|row| &mut row.cells) {
            if cell.len() > CELL_LIMIT || !is_plain_ascii(cell) {
                *cell = one_line(&*cell, CELL_LIMIT);
            }
        }
        let width =
            |column: usize| rows.iter().map(|row| display_width(&row.cells[column])).max().unwrap_or(0);
        Self { columns, widths: (0..columns.len()).map(width).collect(), rows }
    }

    fn lines(&self, layout: Layout) -> Vec<String> {
        let wanted = self.having(|need| need != Need::Never && (need != Need::Wide || layout.is_wide));
        let Some(width) = layout.width.filter(|_| layout.is_brief()) else { return self.aligned(&wanted) };
        let fitting = self.fitted(wanted.clone(), width);
        if self.width_of(&fitting) <= width {
            return self.aligned(&fitting);
        }
        // The names take a line of their own, and the other columns go under them.
        let (names, others): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|&&place| self.need(place) == Need::Name);
        let width_under = width - INDENT.len();
        let pairs = self.aligned(&names).into_iter().zip(self.aligned(&self.fitted(others, width_under)));
        let mut lines = Vec::new();
        for (names, rows) in &pairs.chunk_by(|(names, _)| names.clone()) {
            lines.extend(wrap(&names, width));
            let under = rows.flat_map(|(_, others)| wrap(&others, width_under));
            lines.extend(under.map(|line| format!("{INDENT}{line}")));
        }
        lines
    }

    /// These columns, less those that have to go for the rest to fit.
    fn fitted(&self, mut places: Vec<usize>, width: usize) -> Vec<usize> {
        let usefulness = |&place: &usize| match self.need(place) {
            Need::IfRoom(rank) => Some((rank, place)),
            _ => None,
        };
        while self.width_of(&places) > width
            && let Some((_, least_useful)) = places.iter().filter_map(usefulness).min()
        {
            places.retain(|&place| place != least_useful);
        }
        places
    }

    /// The widths are known, and tabwriter would take quadratic time to find them again.
    fn aligned(&self, places: &[usize]) -> Vec<String> {
        let width = self.width_of(places);
        let line = |Row { state, cells }: &Row| {
            let (mut line, mut gap) = (String::with_capacity(width + STYLE_BYTES), 0);
            for &place in places {
                let cell = &cells[place];
                line.extend(repeat_n(' ', gap));
                if self.need(place) == Need::Result {
                    let style = colour(*state);
                    let _ = write!(line, "{style}{cell}{style:#}");
                } else {
                    line += cell;
                }
                gap = self.widths[place] + GAP - display_width(cell);
            }
            line
        };
        self.rows.iter().map(line).collect()
    }

    fn having(&self, test: impl Fn(Need) -> bool) -> Vec<usize> {
        self.columns.iter().positions(|Column(_, need)| test(*need)).collect()
    }

    fn need(&self, place: usize) -> Need {
        self.columns[place].1
    }

    fn width_of(&self, places: &[usize]) -> usize {
        places.iter().map(|&place| self.widths[place] + GAP).sum::<usize>().saturating_sub(GAP)
    }
}

fn display_width(cell: &str) -> usize {
    if cell.is_ascii() { cell.len() } else { textwrap::core::display_width(cell) }
}

pub fn with_detail(cause: Cause, detail: Option<&str>) -> String {
    detail.map_or(cause.to_string(), |detail| format!("{cause} ({detail})"))
}

pub fn or_dash(text: Option<impl ToString>) -> String {
    text.map_or_else(|| "-".to_owned(), |text| text.to_string())
}

/// Such as `1 pod` or `3 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
