//! A file in memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use pennon_file::{FileReader, FileWriter, WriteError, WriteOptions};
use pennon_format::{
    ByteRange, Fetched, Field, FileVersion, Result, Schema, Step, Task, run_in_memory,
};

/// A file of one column, `x`.
pub struct File {
    pub bytes: Vec<u8>,
    pub field: Field,
}

pub struct Builder {
    options: WriteOptions,
    metadata: HashMap<String, String>,
}

pub fn version(version: FileVersion) -> Builder {
    let mut options = WriteOptions::default();
    options.version = version;
    Builder { options, metadata: HashMap::new() }
}

impl Builder {
    pub fn page_bytes(mut self, bytes: u64) -> Self {
        self.options.max_page_bytes = Some(bytes);
        self
    }

    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = Some(threads);
        self
    }

    /// Takes `key=value` pairs, without the `lance-encoding:` prefix.
    pub fn settings(mut self, settings: &str) -> Self {
        let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        self.metadata
            .extend(pairs.map(|(key, value)| (format!("lance-encoding:{key}"), value.into())));
        self
    }

    pub fn extension(mut self, name: &str) -> Self {
        self.metadata.insert("ARROW:extension:name".into(), name.into());
        self
    }

    pub fn try_write(&self, pieces: &[ArrayRef]) -> Result<File, WriteError> {
        let field = arrow_schema::Field::new("x", pieces[0].data_type().clone(), true);
        let arrow =
            Arc::new(arrow_schema::Schema::new(vec![field.with_metadata(self.metadata.clone())]));
        let mut schema = Schema::from_arrow(&arrow)?;
        let mut writer = FileWriter::new(Vec::new(), &schema, &self.options)?;
        for piece in pieces {
            writer.write(&RecordBatch::try_new(arrow.clone(), vec![piece.clone()]).unwrap())?;
        }
        let (bytes, summary) = writer.finish()?;
        assert_eq!(summary.size, bytes.len() as u64);
        Ok(File { bytes, field: schema.fields.remove(0) })
    }

    pub fn write(&self, array: &ArrayRef) -> File {
        self.try_write(std::slice::from_ref(array)).unwrap()
    }
}

impl File {
    pub fn open(&self) -> Result<FileReader> {
        run_in_memory(FileReader::open(self.bytes.len() as u64), &self.bytes)
    }

    pub fn read(&self, rows: &[Range<u64>]) -> Result<ArrayRef> {
        let reader = self.open()?;
        run_in_memory(reader.read(&reader.plan(&self.field)?, rows), &self.bytes)
    }

    pub fn read_range(&self, rows: Range<u64>) -> Result<ArrayRef> {
        self.read(&[rows])
    }

    /// Runs `task`, and returns its output with the ranges of each round.
    pub fn trace<T: Task>(&self, mut task: T) -> (T::Output, Vec<Vec<ByteRange>>) {
        let (mut rounds, mut fetched) = (Vec::new(), Vec::new());
        loop {
            match task.advance(&fetched).unwrap() {
                Step::Done(output) => return (output, rounds),
                Step::Need(ranges) => {
                    let bytes = |range: &ByteRange| {
                        &self.bytes[range.offset as usize..range.end() as usize]
                    };
                    fetched = ranges.iter().map(|r| Fetched::Shared(bytes(r).into())).collect();
                    rounds.push(ranges);
                }
            }
        }
    }

    /// Describes whatever pages can be found, in a file that may be damaged.
    pub fn describe(&self) {
        let Ok(reader) = self.open() else { return };
        for page in (0..reader.num_columns()).flat_map(|column| reader.pages(column)).flatten() {
            assert!(page.encoding.to_string().starts_with(page.encoding.layout));
            assert!(page.encoding.dictionary_bytes <= 8 * self.bytes.len() as u64);
        }
    }

    /// How each page of the first column is encoded.
    pub fn encodings(&self) -> Vec<String> {
        self.open()
            .unwrap()
            .pages(0)
            .unwrap()
            .into_iter()
            .map(|page| page.encoding.to_string())
            .collect()
    }
}
