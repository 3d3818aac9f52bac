//! What `check` prints. The JSON form is public interface.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::sorter::Sorter;
use crate::{pod::Metadata, text::one_line};

/// Any more are counted together, so that the summary is bounded too.
const WRITERS_NAMED: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

/// Where in the input something is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// How many records of all files came before. A line can hold many.
    pub order: u64,
    pub file: String,
    pub line: Option<usize>,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

fn file_and_line<S: Serializer>(place: &Place, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"file": place.file, "line": place.line}).serialize(serializer)
}

/// Why a write could not be judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Gap {
    #[strum(
        to_string = "the log has no whole pod before them, onto which to replay them; export from before the pods were created"
    )]
    NoEarlierPod,
    #[strum(
        to_string = "the log has neither their request nor their response; that takes the level Request or RequestResponse, and a body that was not cut"
    )]
    NoBody,
    #[strum(
        to_string = "the pod's deletion falls between the same two states, and the finding depends on which came first; use a watch or an audit log"
    )]
    DeletionBetween,
    #[strum(
        to_string = "they come after newer states of their pods; name a file, which is sorted first, in place of the pipe"
    )]
    OutOfOrder,
}

#[derive(Serialize)]
pub struct Found<'a> {
    #[serde(flatten, serialize_with = "file_and_line")]
    pub place: &'a Place,
    pub namespace: &'a str,
    pub pod: &'a str,
    pub container: Option<&'a str>,
    pub writer: Option<&'a str>,
    pub rule: &'a str,
    /// What the guard would do: `repair`, `deny`, `audit` or `note`.
    pub action: &'static str,
    pub stored: Option<&'a str>,
    /// `None` for a pod that was seen only once.
    pub sent: Option<&'a str>,
    pub kept: Option<&'a str>,
}

impl<'a> Found<'a> {
    /// A note that says no more than where, and about which pod.
    pub fn about(place: &'a Place, pod: &'a Metadata) -> Self {
        let namespace = &*pod.namespace;
        let pod = &*pod.name;
        Self {
            place,
            namespace,
            pod,
            container: None,
            writer: None,
            rule: "",
            action: "note",
            stored: None,
            sent: None,
            kept: None,
        }
    }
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
    /// Writes and pods that have opted out, or are an exempt user's.
    pub skipped: u64,
    pub unjudged: u64,
    /// Repairs that pods already carry.
    corrections: u64,
    by_rule: BTreeMap<String, u64>,
    by_writer: BTreeMap<String, u64>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Line<'a> {
    Finding(&'a Found<'a>),
    Correction(&'a Found<'a>),
    Error {
        #[serde(flatten, serialize_with = "file_and_line")]
        place: &'a Place,
        message: &'a str,
    },
    /// For each reason, with the place of one such write.
    Unjudged {
        #[serde(flatten, serialize_with = "file_and_line")]
        place: &'a Place,
        count: u64,
        message: String,
    },
    Summary(&'a Summary),
}

pub struct Output {
    format: Format,
    pub summary: Summary,
    gaps: BTreeMap<Gap, (Place, u64)>,
    /// Findings that wait to be printed in the order of the input, each with a number that keeps ties in order.
    held: Option<Sorter<(Place, u64, String)>>,
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, summary: Summary::default(), gaps: BTreeMap::new(), held: None }
    }

    pub fn finding(&mut self, found: &Found) -> io::Result<()> {
        let summary = &mut self.summary;
        *(if found.action == "note" { &mut summary.notes } else { &mut summary.to_repair }) += 1;
        *summary.by_rule.entry(found.rule.to_owned()).or_default() += 1;
        if let Some(writer) = found.writer.map(|writer| one_line(writer, 253)) {
            let has_room = summary.by_writer.len() < WRITERS_NAMED || summary.by_writer.contains_key(&writer);
            *summary.by_writer.entry(if has_room { writer } else { "(others)".to_owned() }).or_default() += 1;
        }
        self.print(found, &Line::Finding(found))
    }

    pub fn correction(&mut self, found: &Found) -> io::Result<()> {
        self.summary.corrections += 1;
        self.print(found, &Line::Correction(found))
    }

    pub fn unjudged(&mut self, place: &Place, gap: Gap) {
        self.summary.unjudged += 1;
        self.gaps.entry(gap).or_insert_with(|| (place.clone(), 0)).1 += 1;
    }

    pub fn error(&mut self, place: &Place, message: &str) -> io::Result<()> {
        self.summary.unreadable += 1;
        writeln!(io::stderr(), "error: {}", one_line(format_args!("{place}: {message}"), 1024))?;
        match self.format {
            Format::Json => print_json(&Line::Error { place, message: &one_line(message, 1024) }),
            Format::Text => Ok(()),
        }
    }

    /// Keeps findings back until the end, since they now come pod by pod.
    pub(super) fn hold(&mut self) {
        self.held = Some(Sorter::default());
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        self.held.take().unwrap_or_default().sorted().try_for_each(|held| writeln!(out, "{}", held?.2))?;
        for (gap, (place, count)) in &self.gaps {
            match self.format {
                Format::Json => {
                    print_json(&Line::Unjudged { place, count: *count, message: gap.to_string() })?
                }
                Format::Text => writeln!(
                    out,
                    "Writes that cannot be judged: {count}, such as at {}: {gap}.",
                    one_line(place, 512)
                )?,
            }
        }
        let Summary {
            records,
            writes,
            to_repair,
            notes,
            unreadable,
            skipped,
            unjudged,
            corrections,
            by_rule,
            by_writer,
        } = &self.summary;
        if *records > 0 && writes + skipped + unjudged + unreadable == 0 {
            writeln!(
                io::stderr(),
                "note: no write was judged, because no pod is in the input twice; use a watch, an audit log, or a before and an after"
            )?;
        }
        if self.format == Format::Json {
            return print_json(&Line::Summary(&self.summary));
        }
        write!(
            out,
            "Records: {records}. Writes judged: {writes}. To repair: {to_repair}. Notes: {notes}. Unreadable: {unreadable}."
        )?;
        for (label, count) in
            [("Not judged", unjudged), ("Skipped", skipped), ("Already repaired", corrections)]
        {
            if *count > 0 {
                write!(out, " {label}: {count}.")?;
            }
        }
        writeln!(out)?;
        table(&mut out, "By rule", by_rule)?;
        table(&mut out, "By writer", by_writer)
    }

    fn print(&mut self, found: &Found, line: &Line) -> io::Result<()> {
        let text = if self.format == Format::Json { serde_json::to_string(line)? } else { as_text(found) };
        let size = text.len();
        let Summary { to_repair, notes, corrections, .. } = &self.summary;
        match &mut self.held {
            Some(held) => held.push((found.place.clone(), to_repair + notes + corrections, text), size),
            None => writeln!(io::stdout(), "{text}"),
        }
    }
}

fn as_text(found: &Found) -> String {
    let part = |label, value: Option<&str>| value.map(|value| format!("{label}{value}"));
    let Found { place, namespace, pod, rule, action, .. } = found;
    let slash = if namespace.is_empty() { "" } else { "/" };
    let about = [part(", container ", found.container), part(", written by ", found.writer)]
        .map(Option::unwrap_or_default)
        .concat();
    let lines = [
        Some(format!("{place}: pod {namespace}{slash}{pod}{about}")),
        Some(format!("  {rule} ({action})")),
        part("    stored  ", found.stored),
        part("    sent    ", found.sent),
        part("    kept    ", found.kept),
    ];
    lines.into_iter().flatten().map(|line| one_line(line, 1024) + "\n").collect()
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
