//! Reads what users save or pipe: JSON or YAML, single objects, streams or lists. It holds one
//! record at a time, and cuts lists into their items.

mod audit;
mod cloud;
mod document;
mod json;
mod recognize;
mod record;
mod text;
mod yaml;

use std::io::{self, BufRead, Read};

pub use audit::{AuditEvent, Removal};
pub use document::{Document, SavedPod, describe};
use json::JsonSplitter;
pub use recognize::holds_objects;
use record::{LikelyRecord, Record, Splitter};
use yaml::YamlSplitter;

const DESCRIBE: &str = "it is the text of `kubectl describe`, which leaves out too much; \
    save the objects with `kubectl get pods,events -o yaml`";

/// One record of a file.
pub struct Entry<'a> {
    /// Where it starts, from 1.
    pub line: usize,
    /// It is one of a list's `items`.
    pub is_listed: bool,
    /// What it is, or why it is nothing that can be read.
    pub document: Result<Document<'a>, String>,
}

/// Calls `visit` with each record as soon as it is complete, so that a live watch can be followed.
pub fn read(input: impl Read, visit: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
    split(input, &mut Opener(visit))
}

/// Takes the records that a file is cut into.
trait Visitor {
    fn take(&mut self, record: Record) -> io::Result<()>;

    /// Returns whether it is a whole record, and was taken. Otherwise the splitter goes over the same bytes.
    fn try_to_take(&mut self, _likely: &LikelyRecord) -> io::Result<bool> {
        Ok(false)
    }
}

struct Opener<F>(F);

impl<F: FnMut(Entry) -> io::Result<()>> Visitor for Opener<F> {
    fn take(&mut self, record: Record) -> io::Result<()> {
        let (line, is_listed) = (record.line, record.list_kind.is_some());
        document::open(record, |document| self.0(Entry { line, is_listed, document: Ok(document) }))
            .unwrap_or_else(|cause| self.0(Entry { line, is_listed, document: Err(cause) }))
    }

    fn try_to_take(
        &mut self,
        &LikelyRecord { line, is_listed, json, .. }: &LikelyRecord,
    ) -> io::Result<bool> {
        let Some(document) = document::with_whole_pod(json) else { return Ok(false) };
        self.0(Entry { line, is_listed, document: Ok(document) }).map(|()| true)
    }
}

fn split(input: impl Read, visitor: &mut impl Visitor) -> io::Result<()> {
    let mut input = text::of(input)?;
    // A folder's files often hold one object each, which the first look ahead should find.
    let is_json = input.fill_buf()?.starts_with(b"{");
    let mut splitter = is_json.then(|| Box::<JsonSplitter>::default() as Box<dyn Splitter>);
    let mut piece = Vec::new();
    let mut done = Vec::new();
    let mut line = 1;
    let mut starts_line = true;
    loop {
        if starts_line
            && let Some(splitter) = &mut splitter
            && let Some(likely) = splitter.likely_record(input.fill_buf()?, line)
            && visitor.try_to_take(&likely)?
        {
            line += memchr::memchr_iter(b'\n', likely.json).count();
            splitter.pass_over(&likely, line);
            let length = likely.indent + likely.json.len();
            starts_line = false;
            input.consume(length);
        }
        if input.by_ref().take(64 * 1024).read_until(b'\n', &mut piece)? == 0 {
            break;
        }
        // Files that were joined end to end have byte-order marks in the middle.
        let text = piece.strip_prefix("\u{feff}".as_bytes()).filter(|_| starts_line).unwrap_or(&piece);
        match (&mut splitter, text.trim_ascii_start().first()) {
            (None, _) if text.starts_with(b"Name:  ") => return Err(io::Error::other(DESCRIBE)),
            // YAML would take JSON too, but could not go on after a damaged record.
            (None, Some(b'{' | b'[')) => splitter = Some(Box::<JsonSplitter>::default()),
            (None, Some(_)) => splitter = Some(Box::<YamlSplitter>::default()),
            (Some(earlier), _) if starts_line && earlier.is_followed_by_json(text) => {
                earlier.finish(&mut done);
                *earlier = Box::<JsonSplitter>::default();
            }
            _ => {}
        }
        if let Some(splitter) = &mut splitter {
            splitter.feed(text, line, starts_line, &mut done);
        }
        done.drain(..).try_for_each(|record| visitor.take(record))?;
        starts_line = piece.ends_with(b"\n");
        line += usize::from(starts_line);
        piece.clear();
    }
    if let Some(splitter) = &mut splitter {
        splitter.finish(&mut done);
    }
    done.into_iter().try_for_each(|record| visitor.take(record))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use support::story::{exit, never};

    use super::*;

    /// Never looks ahead, and so has the splitter go over every byte.
    struct Careful<V>(V);

    impl<V: Visitor> Visitor for Careful<V> {
        fn take(&mut self, record: Record) -> io::Result<()> {
            self.0.take(record)
        }
    }

    fn described(Entry { line, is_listed, document }: Entry) -> String {
        let pod = |pod: serde_json::Result<SavedPod>| format!("{:?}", pod.map(|pod| pod.view));
        let what = document.map(|document| match document {
            Document::Pod { pod: saved, deleted } => format!("{} {deleted}", pod(saved)),
            Document::Audit(call, saved) => format!("{} {:?}", call.user(), saved.map(pod)),
            other => format!("{:?}", std::mem::discriminant(&other)),
        });
        format!("{line} {is_listed} {what:?}")
    }

    #[test]
    fn looking_ahead_changes_nothing_however_a_file_is_cut_and_joined() {
        let pod = never().failed().app(exit(3).message("}\n{\"")).0;
        let call = format!(
            r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","stage":"ResponseComplete","objectRef":{{"resource":"pods"}},"user":{{"username":"ann"}},"responseObject":{{"kind":"Pod","spec":{},"status":{}}}}}"#,
            pod["spec"], pod["status"]
        );
        let list = json!({"apiVersion": "v1", "items": [pod, pod, pod], "kind": "List"});
        let files = [
            format!("{pod}\n{pod}\r\n"),
            format!("{pod:#}\n"),
            format!("{list:#}\n"),
            format!("{call}\n{call}\n"),
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut piece = |_| {
                let file = &files[random.usize(..files.len())];
                let end = if random.bool() { file.len() } else { random.usize(..file.len()) };
                format!("{}{}", &file[..end], if random.bool() { "\n" } else { "" })
            };
            let file: String = (0..3).map(&mut piece).collect();
            let (mut ahead, mut careful) = (Vec::new(), Vec::new());
            let keep = |all: &mut Vec<_>, entry: Entry| {
                all.push(described(entry));
                Ok(())
            };
            read(file.as_bytes(), |entry| keep(&mut ahead, entry)).unwrap();
            split(file.as_bytes(), &mut Careful(Opener(|entry: Entry| keep(&mut careful, entry)))).unwrap();
            assert_eq!(ahead, careful, "{file}");
        }
    }
}
