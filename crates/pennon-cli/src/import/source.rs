//! An input file, which can be read more than once, by one reader at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;

use crate::error::{Result, Within, fail};
use crate::format::{Compression, FileFormat};
use crate::progress::{Counter, Meter};

pub(super) type Bytes = Box<dyn Read + Send>;

#[derive(Clone)]
pub(super) struct Source {
    /// What messages call it.
    pub name: String,
    pub format: FileFormat,
    pub compression: Option<Compression>,
    /// As it is stored.
    pub size: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Path(PathBuf),
    /// A file without a name, which goes with the process however that ends.
    Copy(Arc<File>),
}

impl Source {
    pub fn new(path: &Path, format: Option<FileFormat>) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let mut source = Self {
            name: name.clone(),
            format: FileFormat::Csv,
            compression: None,
            size: 0,
            place: Place::Path(path.into()),
        };
        source.identify(path, format.or(FileFormat::of(path))).within(name)?;
        Ok(source)
    }

    fn identify(&mut self, path: &Path, named: Option<FileFormat>) -> Result {
        if path == "-" {
            self.copy(Box::new(io::stdin()))?;
        } else if path.metadata()?.is_file() {
            self.size = path.metadata()?.len();
        } else {
            self.copy(Box::new(File::open(path)?))?;
        }
        self.compression = match self.start()?[..] {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some(Compression::Zstd)
            }
            _ => None,
        };
        self.format = format_of(&self.start()?, named)?;
        // These readers need to seek.
        if self.compression.is_some() && !self.format.is_text() {
            self.copy(self.bytes(None)?)?;
            self.compression = None;
        }
        Ok(())
    }

    fn copy(&mut self, content: Bytes) -> Result {
        let meter = Meter::bytes("copying", None);
        let mut content = Counted { input: content, counter: Some(meter.counter()) };
        let mut copy = tempfile::tempfile().within("a temporary file")?;
        self.size = io::copy(&mut io::BufReader::with_capacity(1 << 16, &mut content), &mut copy)?;
        self.place = Place::Copy(Arc::new(copy));
        Ok(())
    }

    fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes(None)?.take(512).read_to_end(&mut start)?;
        Ok(start)
    }

    /// The file as it is stored. `counter` gets the bytes that are read through the result.
    pub fn open(&self, counter: Option<Counter>) -> io::Result<Counted<File>> {
        let mut input = match &self.place {
            Place::Path(path) => File::open(path)?,
            Place::Copy(file) => file.try_clone()?,
        };
        input.rewind()?;
        Ok(Counted { input, counter })
    }

    /// The content, without any compression.
    pub fn bytes(&self, counter: Option<Counter>) -> io::Result<Bytes> {
        let file = self.open(counter)?;
        Ok(match self.compression {
            None => Box::new(file),
            Some(Compression::Gzip) => Box::new(Unpacked(MultiGzDecoder::new(file))),
            Some(Compression::Zstd) => Box::new(Unpacked(zstd::Decoder::new(file)?)),
        })
    }
}

/// The format of a file that starts with `start`. Its content counts for more than its name.
fn format_of(start: &[u8], named: Option<FileFormat>) -> Result<FileFormat> {
    let text = &start[Encoding::for_bom(start).map_or(0, |(_, length)| length)..];
    let mut signs = text.iter().filter(|&&byte| byte != 0 && !byte.is_ascii_whitespace());
    let is_json = matches!(
        (signs.next(), signs.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']'))
    );
    Ok(match start {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            fail!(hint: "save it as CSV, or unpack it"; "this is a workbook or a zip file")
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        | [0x04, 0x22, 0x4d, 0x18, ..]
        | [0x1f, 0x8b, ..] => {
            fail!(
                hint: "unpack it into a pipe, and name - as the file";
                "the file is compressed twice, or with neither gzip nor zstd"
            )
        }
        [0xff, 0xff, 0xff, 0xff, ..] => FileFormat::ArrowStream,
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => FileFormat::Arrow,
        [b'P', b'A', b'R', b'1', 0x15, ..] => FileFormat::Parquet,
        _ => named.unwrap_or(if is_json { FileFormat::Jsonl } else { FileFormat::Csv }),
    })
}

pub(super) struct Counted<R> {
    pub input: R,
    counter: Option<Counter>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(out)?;
        self.counter.iter().for_each(|counter| counter.add(read as u64));
        Ok(read)
    }
}

impl<R: Seek> Seek for Counted<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }
}

/// Says what a decompressor's errors are about.
struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("the compressed data is cut short or damaged: {error}"),
            )
        })
    }
}
