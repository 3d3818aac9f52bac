//! Reads what users save or pipe: JSON or YAML, single objects, streams or lists. It holds one
//! record at a time, and cuts lists into their items.

mod audit;
mod cloud;
mod document;
mod json;
mod recognize;
mod record;
mod yaml;

use std::io::{self, BufRead, BufReader, Read};

pub use audit::{AuditEvent, Removal};
pub use document::{Document, describe, open};
use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use json::JsonSplitter;
pub use recognize::holds_objects;
pub use record::Record;
use record::Splitter;
use yaml::YamlSplitter;

const BUFFER_SIZE: usize = 128 << 10;
const DESCRIBE: &str = "it is the text of `kubectl describe`, which leaves out too much; \
    save the objects with `kubectl get pods,events -o yaml`";

/// Calls `visit` with each record as soon as it is complete, so that a live watch can be followed.
pub fn read(input: impl Read, mut visit: impl FnMut(Record) -> io::Result<()>) -> io::Result<()> {
    let mut input = as_utf8(unpacked(input)?)?;
    let mut splitter: Option<Box<dyn Splitter>> = None;
    let mut piece = Vec::new();
    let mut done = Vec::new();
    let mut line = 1;
    let mut starts_line = true;
    while input.by_ref().take(64 * 1024).read_until(b'\n', &mut piece)? > 0 {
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
        done.drain(..).try_for_each(&mut visit)?;
        starts_line = piece.ends_with(b"\n");
        line += usize::from(starts_line);
        piece.clear();
    }
    if let Some(splitter) = &mut splitter {
        splitter.finish(&mut done);
    }
    done.into_iter().try_for_each(visit)
}

fn unpacked<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut input = BufReader::new(input);
    match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Ok(Box::new(MultiGzDecoder::new(input))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            Err(io::Error::other("it is compressed with zstd; pipe it through zstdcat"))
        }
        _ => Ok(Box::new(input)),
    }
}

/// PowerShell writes UTF-16. Without a byte-order mark, the zero byte of the first character shows it.
fn as_utf8(input: impl Read) -> io::Result<impl BufRead> {
    let mut input = BufReader::new(input);
    let encoding = match input.fill_buf()? {
        [1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    };
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .build(input);
    Ok(BufReader::with_capacity(BUFFER_SIZE, decoder))
}
