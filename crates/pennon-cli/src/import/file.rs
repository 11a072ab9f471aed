//! A file whose layout is known, and the blocks that it is read in.

use std::io::Read;

use arrow_schema::SchemaRef;
use encoding_rs::Encoding;

use super::block::Block;
use super::columnar;
use super::source::Source;
use super::text::dialect::Dialect;
use super::text::{encoding, objects};
use crate::args::TextOptions;
use crate::error::{Result, Within};
use crate::format::FileFormat;
use crate::progress::Counter;

/// How much of a file is checked for its encoding before its layout is looked for.
const START_BYTES: u64 = 1 << 18;
/// The most cells in a batch, counting the nulls of the columns that its file lacks.
const BATCH_CELLS: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct File {
    pub source: Source,
    /// `None` for text that is UTF-8 as far as anyone has looked.
    pub encoding: Option<&'static Encoding>,
    pub layout: Layout,
}

#[derive(Clone)]
pub(super) enum Layout {
    Columnar(SchemaRef),
    Delimited(Dialect),
    Json,
}

pub(super) type Blocks = Box<dyn FnMut() -> Result<Option<Block>> + Send>;

impl File {
    /// Looks at the start of `source`, or at all of it if that is needed or wanted for the encoding.
    pub fn new(source: Source, options: &TextOptions, examines: bool) -> Result<Self> {
        let name = source.name.clone();
        Self::identify(source, options, examines).within(name)
    }

    fn identify(source: Source, options: &TextOptions, examines: bool) -> Result<Self> {
        if !source.format.is_text() {
            let layout = Layout::Columnar(columnar::schema(&source)?);
            return Ok(Self { source, encoding: None, layout });
        }
        let mut encoding = encoding::declared(&source, options.encoding)?;
        if encoding.is_none() {
            let mut start = Vec::new();
            source.bytes(None)?.take(START_BYTES).read_to_end(&mut start)?;
            if examines || str::from_utf8(&start).is_err_and(|error| error.error_len().is_some()) {
                encoding = Some(encoding::examine(&source)?);
            }
        }
        let open = || encoding::decode(&source, encoding, None);
        let layout = match source.format {
            FileFormat::Csv => Layout::Delimited(Dialect::sniff(open, b',', options)?),
            FileFormat::Tsv => Layout::Delimited(Dialect::sniff(open, b'\t', options)?),
            _ => Layout::Json,
        };
        Ok(Self { source, encoding, layout })
    }

    pub fn dialect(&self) -> Option<&Dialect> {
        if let Layout::Delimited(dialect) = &self.layout { Some(dialect) } else { None }
    }

    /// Blocks of about `bytes`, for batches that have so many `columns`.
    pub fn blocks(&self, bytes: usize, columns: usize, counter: Option<Counter>) -> Result<Blocks> {
        let rows = (BATCH_CELLS / columns.max(1)).max(1);
        let text = |counter| encoding::decode(&self.source, self.encoding, counter);
        Ok(match &self.layout {
            Layout::Columnar(_) => {
                let mut next = columnar::reader(&self.source, counter)?;
                Box::new(move || Ok(next()?.map(Block::Columnar)))
            }
            Layout::Delimited(dialect) => {
                let mut splitter = dialect.values(text(counter)?, bytes)?;
                Box::new(move || Ok(splitter.next(rows)?.map(Block::Delimited)))
            }
            Layout::Json => {
                let mut splitter = objects::Splitter::new(text(counter)?, bytes);
                Box::new(move || Ok(splitter.next(rows)?.map(Block::Json)))
            }
        })
    }
}
