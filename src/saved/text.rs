//! From the bytes of a file, as it was saved, to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

/// Holds a file of one object, of which a folder has thousands.
const SMALL_BUFFER: usize = 64 << 10;
/// A record that lies across two fills of the buffer takes several times as long to read.
const LARGE_BUFFER: usize = 1 << 20;

type Input<'a> = BufReader<Box<dyn Read + 'a>>;

pub fn of<'a>(input: impl Read + 'a) -> io::Result<Input<'a>> {
    let mut text = as_utf8(unpacked(buffered(input, SMALL_BUFFER))?)?;
    let is_long = text.fill_buf()?.len() == SMALL_BUFFER;
    Ok(if is_long { buffered(text, LARGE_BUFFER) } else { text })
}

fn buffered<'a>(input: impl Read + 'a, capacity: usize) -> Input<'a> {
    BufReader::with_capacity(capacity, Box::new(input))
}

fn unpacked(mut input: Input) -> io::Result<Input> {
    match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Ok(buffered(MultiGzDecoder::new(input), SMALL_BUFFER)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            Err(io::Error::other("it is compressed with zstd; pipe it through zstdcat"))
        }
        _ => Ok(input),
    }
}

/// PowerShell writes UTF-16. Without a byte-order mark, the zero byte of the first character shows it.
fn as_utf8(mut input: Input) -> io::Result<Input> {
    let encoding = match input.fill_buf()? {
        [1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, ..] => Some(UTF_16BE),
        // The decoder would hand over the first three bytes alone, and so split the only record of a small file.
        [..=127, ..] => return Ok(input),
        _ => None,
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(true);
    Ok(buffered(decoder.build(input), SMALL_BUFFER))
}
