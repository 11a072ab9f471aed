//! An input file, which can be read more than once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::error::{Result, fail};
use crate::format::FileFormat;

const BOM: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Source {
    /// What messages call it.
    pub name: String,
    pub format: FileFormat,
    path: PathBuf,
    /// The copy of a pipe's content, which goes when this does.
    _copy: Option<TempPath>,
}

impl Source {
    /// What messages call the file at `path`.
    pub fn name_of(path: &Path) -> String {
        if path == "-" { "standard input".into() } else { path.display().to_string() }
    }

    pub fn new(given: &Path, format: Option<FileFormat>) -> Result<Self> {
        let pipe: Option<Box<dyn Read>> = if given == "-" {
            Some(Box::new(io::stdin()))
        } else if given.metadata()?.is_file() {
            None
        } else if given.is_dir() {
            fail!("this is a directory; name the files in it")
        } else {
            Some(Box::new(File::open(given)?))
        };
        let copy = |mut pipe| {
            let mut copy = NamedTempFile::new()?;
            io::copy(&mut pipe, &mut copy).map(|_| copy.into_temp_path())
        };
        let copy = pipe.map(copy).transpose()?;
        let path = copy.as_deref().unwrap_or(given).to_owned();

        let mut start = Vec::new();
        File::open(&path)?.take(512).read_to_end(&mut start)?;
        let content = start.strip_prefix(BOM).unwrap_or(&start).trim_ascii_start();
        let format = match (format.or(FileFormat::of(given)), content) {
            (_, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..]) => {
                fail!("the file is compressed; unpack it, or pipe it in as -")
            }
            (_, [b'P', b'K', 3, 4, ..]) => {
                fail!("this is a workbook or a zip file; save it as CSV")
            }
            (_, [0xff, 0xff, 0xff, 0xff, ..]) => FileFormat::ArrowStream,
            (_, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
                fail!("the file is UTF-16; save it as UTF-8")
            }
            (_, [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..]) => FileFormat::Arrow,
            (_, [b'P', b'A', b'R', b'1', 0x15, ..]) => FileFormat::Parquet,
            (Some(format), _) => format,
            (None, [b'{' | b'[', ..]) => FileFormat::Jsonl,
            (None, _) => FileFormat::Csv,
        };
        Ok(Self { name: Self::name_of(given), format, path, _copy: copy })
    }

    pub fn open(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// The content after any byte order mark.
    pub fn text(&self) -> Result<Box<dyn BufRead + Send>> {
        let mut input = BufReader::with_capacity(1 << 16, self.open()?);
        let start = input.fill_buf()?;
        if start.iter().take(4).any(|&byte| byte == 0) {
            fail!("the file is not UTF-8 text; if it is UTF-16, save it as UTF-8");
        }
        if start.starts_with(BOM) {
            input.consume(BOM.len());
        }
        Ok(Box::new(input))
    }
}
