//! What a commit intends, and what other commits did.

mod conflict;
mod encode;
mod index;
mod key_filter;
mod operation;
mod rewrite;

use std::collections::BTreeMap;

use pennon_format::pb::table::{self as pb, transaction::Operation as Stored};
use pennon_format::{Result, ensure_intact};
use prost::Message;
use uuid::Uuid;

pub use self::conflict::{Conflict, ConflictCheck, Rebased};
pub use self::index::{CreateIndex, IndexCheck};
pub use self::key_filter::KeyFilter;
pub use self::operation::{ConfigUpdate, MapUpdate, Operation, Update, UpdateMode};
pub(crate) use self::rewrite::number;
pub use self::rewrite::{Remapped, RewriteGroup, RowMoves};
use crate::{Manifest, checksum, layout, wire};

/// An operation that is yet to be committed. Its UUID stays the same from one attempt to the next.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// The version that the work was based on; 0 for a new table.
    pub read_version: u64,
    /// The work.
    pub operation: Operation,
    /// Whatever the caller wants recorded. `__lance_commit_message` is the commit message.
    pub properties: BTreeMap<String, String>,
    uuid: String,
    /// Whether `read_version` has been moved past commits that the work did not see.
    pub(crate) rebased: bool,
    /// The version after whose highest fragment id a `Rewrite` has been numbered.
    numbered: Option<u64>,
}

impl Transaction {
    /// A transaction with a new UUID.
    pub fn new(read_version: u64, operation: Operation) -> Self {
        let uuid = Uuid::new_v4().to_string();
        Self {
            read_version,
            operation,
            properties: BTreeMap::new(),
            uuid,
            rebased: false,
            numbered: None,
        }
    }

    /// What tells it from all others. A version whose [`Committed::uuid`] is this is ours.
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// The path of its `.txn` file.
    pub fn path(&self) -> String {
        format!("{}/{}", layout::TRANSACTIONS_DIR, self.file_name())
    }

    /// The content of its `.txn` file, with a checksum.
    pub fn encode(&self) -> Vec<u8> {
        let marker = pb::Transaction { checksum_version: checksum::VERSION, ..Default::default() };
        let mut file = marker.encode_to_vec();
        file.extend_from_slice(&self.encode_message());
        wire::put(1001, &checksum::blank_record(), &mut file);
        let end = file.len();
        checksum::seal(&mut file, end);
        file
    }

    /// Whether the parts that depend on the base have been settled for this one.
    pub(crate) fn fits(&self, base: &Manifest) -> bool {
        let settled = match &self.operation {
            Operation::CreateIndex(change) => change.fits,
            _ => self.numbered,
        };
        settled == Some(base.version())
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}.txn", self.read_version, self.uuid)
    }

    pub(crate) fn encode_message(&self) -> Vec<u8> {
        let header = pb::Transaction {
            read_version: self.read_version,
            uuid: self.uuid.clone(),
            transaction_properties: self.properties.clone(),
            ..Default::default()
        };
        let mut message = header.encode_to_vec();
        self.operation.encode(&mut message);
        message
    }
}

/// The stored transaction of a version, whoever wrote it and whatever its operation.
#[derive(Clone, Debug)]
pub struct Committed(pb::Transaction);

impl Committed {
    /// Reads a `.txn` file, and verifies its checksum if it has one.
    pub fn decode(file: &[u8]) -> Result<Self> {
        let verified = checksum::verify(file, file.len())?;
        let message: pb::Transaction = wire::decode(file)?;
        checksum::confirm(message.checksum_version, verified)?;
        ensure_intact!(!message.uuid.is_empty(), "the transaction has no UUID");
        Ok(Self(message))
    }

    /// Whether it was read from a file with a checksum, as those that pennon writes have.
    pub fn has_checksum(&self) -> bool {
        self.0.checksum_version != 0
    }

    /// The format's `Transaction` message, with the fields that pennon knows.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    /// What tells it from all others.
    pub fn uuid(&self) -> &str {
        &self.0.uuid
    }

    /// The version that its work was based on.
    pub fn read_version(&self) -> u64 {
        self.0.read_version
    }

    /// What its writer recorded.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.0.transaction_properties
    }

    /// The name of its operation in the format, such as `Append`, or `Unknown`.
    pub fn operation_name(&self) -> &'static str {
        match &self.0.operation {
            Some(Stored::Append(_)) => "Append",
            Some(Stored::Delete(_)) => "Delete",
            Some(Stored::Overwrite(_)) => "Overwrite",
            Some(Stored::CreateIndex(_)) => "CreateIndex",
            Some(Stored::Rewrite(_)) => "Rewrite",
            Some(Stored::Merge(_)) => "Merge",
            Some(Stored::Restore(_)) => "Restore",
            Some(Stored::ReserveFragments(_)) => "ReserveFragments",
            Some(Stored::Update(_)) => "Update",
            Some(Stored::Project(_)) => "Project",
            Some(Stored::UpdateConfig(_)) => "UpdateConfig",
            Some(Stored::DataReplacement(_)) => "DataReplacement",
            Some(Stored::UpdateMemWalState(_)) => "UpdateMemWalState",
            Some(Stored::Clone(_)) => "Clone",
            Some(Stored::UpdateBases(_)) => "UpdateBases",
            Some(Stored::DataOverlay(_)) => "DataOverlay",
            Some(Stored::Composite(_)) => "Composite",
            None => "Unknown",
        }
    }
}
