//! The manifest file: index section, transaction, checksum record, manifest, footer.
//!
//! The sections and the manifest are blocks: a 32-bit length and a message. The footer gives the
//! manifest's offset, and the manifest those of the sections.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use pennon_format::{Error, Feature, FeatureFlags, FileVersion, Result, Schema, ensure_intact, pb};
use prost::Message;

use super::data_file::SharedColumns;
use super::{BasePath, Fragment, Manifest};
use crate::{checksum, wire};

/// What follows the offset in the footer: version 0.2 and the magic.
const FOOTER_END: &[u8; 8] = b"\0\0\x02\0LANC";
const FOOTER_SIZE: usize = 16;

impl Manifest {
    /// Reads a whole manifest file, and verifies its checksum if it has one.
    ///
    /// The caller checks that [`version`](Self::version) is the one in the file's name.
    pub fn decode(file: Bytes) -> Result<Self> {
        let (body, footer) = file
            .split_last_chunk::<FOOTER_SIZE>()
            .filter(|(_, footer)| footer.ends_with(b"LANC"))
            .ok_or_else(|| Error::corrupt("it does not end as a manifest does"))?;
        let start = u64::from_le_bytes(std::array::from_fn(|at| footer[at]));
        let mut message = block(body, start)?;
        let start = start as usize;
        ensure_intact!(start + 4 + message.len() == body.len(), "its length is wrong");
        let verified = checksum::verify(&file, start)?;

        let mut fragments = Vec::new();
        let (mut header, mut stored_schema, mut carried) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(entry) = wire::next(&mut message)? {
            match entry.number {
                2 => {
                    fragments.push(entry.bytes()?);
                    continue;
                }
                1 | 5 => stored_schema.extend_from_slice(entry.stored),
                3..=16 | 19..=24 | 26 | 1000 => {}
                _ => carried.extend_from_slice(entry.stored),
            }
            header.extend_from_slice(entry.stored);
        }
        let mut header: pb::table::Manifest = wire::decode(&header)?;
        checksum::confirm(header.checksum_version, verified)?;
        let (reader, writer) = (header.reader_feature_flags, header.writer_feature_flags);
        FeatureFlags { reader, writer }.check_readable()?;
        let declared_version = declared_version(&header)?;

        let mut shared = SharedColumns::default();
        let fragments = (fragments.into_iter())
            .map(|stored| Fragment::decode(file.slice_ref(stored), &mut shared))
            .collect::<Result<Vec<_>>>()?;
        let file_version = match declared_version {
            Some(version) => version,
            None => inferred_version(&fragments, writer)?,
        };
        let section = |offset: Option<u64>| {
            offset
                .map(|offset| block(&body[..start], offset).map(|b| file.slice_ref(b)))
                .transpose()
        };
        let old_offset = header.transaction_section_deprecated.take();
        let base_path = |base: pb::table::BasePath| BasePath {
            id: base.id,
            name: base.name,
            is_table_root: base.is_dataset_root,
            path: base.path,
        };
        let (fields, metadata) = (take(&mut header.fields), take(&mut header.schema_metadata));
        let manifest = Self {
            schema: Arc::new(Schema::from_messages(fields, metadata)?),
            stored_schema: stored_schema.into(),
            fragments,
            file_version,
            base_paths: take(&mut header.base_paths).into_iter().map(base_path).collect(),
            carried: carried.into(),
            index_section: section(header.index_section.take())?,
            transaction: section(header.transaction_section.take().or(old_offset))?,
            unwritten: None,
            header,
        };
        manifest.check()?;
        Ok(manifest)
    }

    fn check(&self) -> Result<()> {
        let mut used = self.fragment_flags();
        if !self.header.fragment_tree.is_empty() {
            used.set(Feature::FragmentTree);
        }
        used.check_readable()?;
        ensure_intact!(
            self.fragments.is_sorted_by(|a, b| a.id() < b.id()),
            "the fragment ids do not ascend"
        );
        ensure_intact!(
            !self.has_stable_row_ids() || self.fragments.iter().all(Fragment::has_row_ids),
            "the table has stable row ids, but a fragment has none"
        );
        Ok(())
    }

    /// The features that the fragments use.
    pub(super) fn fragment_flags(&self) -> FeatureFlags {
        self.fragments.iter().map(Fragment::flags).fold(FeatureFlags::default(), |all, one| {
            FeatureFlags { reader: all.reader | one.reader, writer: all.writer | one.writer }
        })
    }

    /// The manifest file, with a checksum.
    pub fn encode(&self) -> Vec<u8> {
        let mut file = Vec::with_capacity(self.size_bound());
        let mut section = |bytes: &Bytes| {
            let offset = file.len() as u64;
            file.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            file.extend_from_slice(bytes);
            offset
        };
        let header = pb::table::Manifest {
            index_section: self.index_section.as_ref().map(&mut section),
            transaction_section: self.transaction.as_ref().map(&mut section),
            version_aux_data: 0,
            // These are among the carried fields.
            clustering: Vec::new(),
            checksum_version: checksum::VERSION,
            ..self.header.clone()
        };
        file.extend_from_slice(&checksum::blank_record());

        let start = file.len();
        file.extend_from_slice(&[0; 4]);
        file.extend_from_slice(&self.stored_schema);
        self.fragments.iter().for_each(|fragment| wire::put(2, fragment.stored(), &mut file));
        file.extend_from_slice(&self.carried);
        file.extend_from_slice(&header.encode_to_vec());
        let length = (file.len() - start - 4) as u32;
        file[start..start + 4].copy_from_slice(&length.to_le_bytes());

        file.extend_from_slice(&(start as u64).to_le_bytes());
        file.extend_from_slice(FOOTER_END);
        checksum::seal(&mut file, start);
        file
    }

    /// At least the size of the encoded file.
    pub(super) fn size_bound(&self) -> usize {
        let fragments: usize = self.fragments.iter().map(|f| f.stored().len() + 6).sum();
        let sections: usize =
            self.index_section.iter().chain(&self.transaction).map(Bytes::len).sum();
        let rest = self.stored_schema.len() + self.carried.len() + self.header.encoded_len();
        fragments + sections + rest + 128
    }
}

fn block(bytes: &[u8], offset: u64) -> Result<&[u8]> {
    let find = || {
        let (length, rest) = bytes.get(usize::try_from(offset).ok()?..)?.split_first_chunk()?;
        rest.get(..u32::from_le_bytes(*length) as usize)
    };
    find().ok_or_else(|| Error::corrupt(format_args!("the block at {offset} is out of bounds")))
}

fn declared_version(header: &pb::table::Manifest) -> Result<Option<FileVersion>> {
    let Some(format) = &header.data_format else { return Ok(None) };
    if format.file_format != "lance" {
        let name = &format.file_format;
        return Err(Error::unsupported(format_args!("data files in {name:?} are not supported")));
    }
    format.version.parse().map(Some).map_err(|error| match error {
        Error::InvalidInput { message } => Error::corrupt(message),
        other => other,
    })
}

/// The version of a table that is older than the field that declares it.
fn inferred_version(fragments: &[Fragment], writer_flags: u64) -> Result<FileVersion> {
    match fragments.iter().flat_map(Fragment::files).next() {
        Some(file) => Ok(file.columns().version()),
        None if writer_flags & Feature::V2Files.mask() != 0 => Ok(FileVersion::V2_0),
        None => FileVersion::from_numbers(0, 1),
    }
}
