//! Gives text as UTF-8, whatever it was saved as.
//!
//! A file that does not say is taken for UTF-8 until a byte shows otherwise, and is then examined
//! whole, so that it makes no difference where that byte stands.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::line_ends;
use crate::error::{Error, Result, fail};
use crate::import::source::{Bytes, Source};
use crate::interrupt;
use crate::progress::Counter;

const BUFFER: usize = 1 << 16;
const HINT: &str = "name the encoding, such as --encoding windows-1251, shift_jis or gbk";

/// The line of a byte that is not UTF-8.
pub(crate) struct NotUtf8(pub u64);

impl NotUtf8 {
    pub fn error(self) -> Error {
        Error::Failed(format!("line {} is not UTF-8", self.0)).hint(HINT)
    }
}

/// `bytes`, which start on `line`, as text.
pub(super) fn validate(bytes: Vec<u8>, line: u64) -> Result<String, NotUtf8> {
    String::from_utf8(bytes).map_err(|error| {
        NotUtf8(line + line_ends(&error.as_bytes()[..error.utf8_error().valid_up_to()]))
    })
}

/// The encoding that the first bytes show, or else the `given` one.
pub(crate) fn declared(
    source: &Source,
    given: Option<&'static Encoding>,
) -> Result<Option<&'static Encoding>> {
    let mut start = Vec::new();
    source.bytes(None)?.take(4).read_to_end(&mut start)?;
    let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
    Ok(match start[..] {
        [0xff, 0xfe, 0, 0] | [0, 0, ..] | [_, 0, 0, 0] => {
            fail!(hint: "if it is UTF-32, save it as UTF-8"; "the file is not text")
        }
        _ if marked.or(given).is_some() => marked.or(given),
        [_, 0, ..] => Some(UTF_16LE),
        [0, _, ..] => Some(UTF_16BE),
        _ => None,
    })
}

/// Reads the whole file, which is UTF-8 or Windows-1252, or else is refused.
pub(crate) fn examine(source: &Source) -> Result<&'static Encoding> {
    let mut input = BufReader::with_capacity(BUFFER, source.bytes(None)?);
    let (mut piece, mut line) = (Vec::new(), 1);
    let (mut first_valid, mut first_invalid) = (None, None);
    // Western text has its accents one or two at a time. Other scripts have long runs.
    let (mut in_short_runs, mut in_long_runs, mut has_controls) = (0, 0, false);
    loop {
        interrupt::check()?;
        piece.clear();
        if input.by_ref().take(BUFFER as u64).read_until(b'\n', &mut piece)? == 0 {
            break;
        }
        // Keeps a character of a long line whole.
        while let (BUFFER..=0x1_0002, [next @ 0x80..=0xbf, ..]) = (piece.len(), input.fill_buf()?) {
            piece.push(*next);
            input.consume(1);
        }
        if !piece.is_ascii() {
            for chunk in piece.utf8_chunks() {
                first_valid = first_valid.or((!chunk.valid().is_ascii()).then_some(line));
                first_invalid = first_invalid.or((!chunk.invalid().is_empty()).then_some(line));
            }
            for run in piece.split(u8::is_ascii) {
                *(if run.len() > 2 { &mut in_long_runs } else { &mut in_short_runs }) += run.len();
                has_controls |= run.iter().any(|byte| b"\x81\x8d\x8f\x90\x9d".contains(byte));
            }
        }
        line += line_ends(&piece);
    }
    match (first_invalid, first_valid) {
        (None, _) => Ok(UTF_8),
        (Some(invalid), Some(valid)) => fail!(
            hint: format!("mend that line, or {HINT}");
            "line {invalid} is not UTF-8, though line {valid} has letters that are"
        ),
        (Some(invalid), None) if has_controls || in_long_runs > in_short_runs => {
            fail!(hint: HINT; "line {invalid} is not UTF-8, and does not look like Windows-1252")
        }
        _ => Ok(WINDOWS_1252),
    }
}

/// The content as UTF-8 without a byte order mark. A file that is taken for UTF-8 is not checked.
pub(crate) fn decode(
    source: &Source,
    encoding: Option<&'static Encoding>,
    counter: Option<Counter>,
) -> Result<Bytes> {
    let mut input = source.bytes(counter)?;
    let Some(encoding) = encoding else { return Ok(input) };
    if encoding == UTF_8 {
        let mut start = Vec::new();
        input.by_ref().take(3).read_to_end(&mut start)?;
        start.drain(..Encoding::for_bom(&start).map_or(0, |(_, length)| length));
        return Ok(Box::new(io::Cursor::new(start).chain(input)));
    }
    let decoder = Some(encoding.new_decoder_with_bom_removal());
    let input = BufReader::with_capacity(BUFFER, input);
    // The buffer gives the decoder room for a whole character, however little is asked for.
    Ok(Box::new(BufReader::with_capacity(BUFFER, Decoded { input, decoder, line: 1 })))
}

struct Decoded {
    input: BufReader<Bytes>,
    /// Gone at the end of the input.
    decoder: Option<Decoder>,
    line: u64,
}

impl Read for Decoded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.input.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, out, is_last);
            self.input.consume(read);
            self.line += memchr::memchr_iter(b'\n', &out[..written]).count() as u64;
            if let DecoderResult::Malformed(..) = result {
                let message = format!("line {} is not {}", self.line, decoder.encoding().name());
                return Err(io::Error::other(message));
            }
            if is_last {
                self.decoder = None;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
