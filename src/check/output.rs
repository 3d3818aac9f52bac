//! What `check` prints. The JSON form is public interface.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use crate::text::one_line;

/// Any more are counted together, so that the summary is bounded too.
const WRITERS_NAMED: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

#[derive(Clone, Copy, Serialize)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: Option<usize>,
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Serialize)]
pub struct Found<'a> {
    #[serde(flatten)]
    pub place: Place<'a>,
    pub namespace: &'a str,
    pub pod: &'a str,
    pub container: Option<&'a str>,
    pub writer: Option<&'a str>,
    pub rule: &'static str,
    /// What the guard would do: `repair`, `deny`, `audit` or `note`.
    pub action: &'static str,
    pub stored: &'a str,
    /// `None` for a pod that was seen only once.
    pub sent: Option<&'a str>,
    pub kept: Option<&'a str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub records: u64,
    /// Pairs of a stored and an incoming status that were judged.
    pub writes: u64,
    pub to_repair: u64,
    pub notes: u64,
    pub unreadable: u64,
    by_rule: BTreeMap<&'static str, u64>,
    by_writer: BTreeMap<String, u64>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Line<'a> {
    Finding(&'a Found<'a>),
    Error {
        #[serde(flatten)]
        place: Place<'a>,
        message: &'a str,
    },
    Summary(&'a Summary),
}

pub struct Output {
    format: Format,
    pub summary: Summary,
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, summary: Summary::default() }
    }

    pub fn finding(&mut self, found: &Found) -> io::Result<()> {
        let summary = &mut self.summary;
        *(if found.action == "note" { &mut summary.notes } else { &mut summary.to_repair }) += 1;
        *summary.by_rule.entry(found.rule).or_default() += 1;
        if let Some(writer) = found.writer.map(|writer| one_line(writer, 253)) {
            let has_room = summary.by_writer.len() < WRITERS_NAMED || summary.by_writer.contains_key(&writer);
            *summary.by_writer.entry(if has_room { writer } else { "(others)".to_owned() }).or_default() += 1;
        }
        if self.format == Format::Json {
            return print_json(&Line::Finding(found));
        }
        let part =
            |label, value: Option<&str>| value.map(|value| format!("{label}{value}")).unwrap_or_default();
        let Found { place, namespace, pod, rule, action, .. } = found;
        let slash = if namespace.is_empty() { "" } else { "/" };
        let (container, writer) =
            (part(", container ", found.container), part(", written by ", found.writer));
        let mut out = io::stdout().lock();
        writeln!(
            out,
            "{}",
            one_line(format_args!("{place}: pod {namespace}{slash}{pod}{container}{writer}"), 1024)
        )?;
        writeln!(out, "  {rule} ({action})")?;
        for (label, value) in [("stored", Some(found.stored)), ("sent", found.sent), ("kept", found.kept)] {
            value.map_or(Ok(()), |value| writeln!(out, "    {label:<7} {value}"))?;
        }
        writeln!(out)
    }

    pub fn error(&mut self, place: Place, message: &str) -> io::Result<()> {
        self.summary.unreadable += 1;
        writeln!(io::stderr(), "error: {}", one_line(format_args!("{place}: {message}"), 1024))?;
        match self.format {
            Format::Json => print_json(&Line::Error { place, message: &one_line(message, 1024) }),
            Format::Text => Ok(()),
        }
    }

    pub fn finish(&self) -> io::Result<()> {
        if self.format == Format::Json {
            return print_json(&Line::Summary(&self.summary));
        }
        let Summary { records, writes, to_repair, notes, unreadable, by_rule, by_writer } = &self.summary;
        let mut out = io::stdout().lock();
        writeln!(
            out,
            "Records: {records}. Writes judged: {writes}. To repair: {to_repair}. Notes: {notes}. Unreadable: {unreadable}."
        )?;
        table(&mut out, "By rule", by_rule)?;
        table(&mut out, "By writer", by_writer)
    }
}

fn table(
    out: &mut impl Write,
    title: &str,
    counts: &BTreeMap<impl std::fmt::Display, u64>,
) -> io::Result<()> {
    if counts.is_empty() {
        return Ok(());
    }
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    writeln!(out, "{title}:")?;
    rows.into_iter().try_for_each(|(name, count)| writeln!(out, "{count:>7}  {name}"))
}

fn print_json(line: &Line) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(line)?)
}
