//! What a commit intends, and what other commits did.

mod conflict;

use std::collections::BTreeMap;

use pennon_format::pb::table::{self as pb, transaction::Operation as Stored};
use pennon_format::{Result, Schema, ensure_intact};
use prost::Message;
use uuid::Uuid;

pub use self::conflict::{Conflict, ConflictCheck};
use crate::{Fragment, checksum, layout, wire};

/// A change to a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operation {
    /// Adds rows.
    #[non_exhaustive]
    Append {
        /// The new rows. Their files may leave out nullable columns.
        fragments: Vec<Fragment>,
    },
    /// Replaces the schema and all rows and drops the indexes, or creates the table.
    #[non_exhaustive]
    Overwrite {
        /// The new schema.
        schema: Schema,
        /// The new rows.
        fragments: Vec<Fragment>,
        /// Config entries to set. The others stay.
        config: BTreeMap<String, String>,
    },
}

impl Operation {
    /// An [`Operation::Append`].
    pub fn append(fragments: Vec<Fragment>) -> Self {
        Self::Append { fragments }
    }

    /// An [`Operation::Overwrite`] that leaves the config alone.
    pub fn overwrite(schema: Schema, fragments: Vec<Fragment>) -> Self {
        Self::Overwrite { schema, fragments, config: BTreeMap::new() }
    }

    /// Its name in the format, such as `Append`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append { .. } => "Append",
            Self::Overwrite { .. } => "Overwrite",
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let (number, fragments, mut message) = match self {
            Self::Append { fragments } => (100, fragments, Vec::new()),
            Self::Overwrite { schema, fragments, config } => {
                let message = pb::transaction::Overwrite {
                    schema: schema.to_messages(),
                    schema_metadata: schema.metadata.clone(),
                    config_upsert_values: config.clone(),
                    ..Default::default()
                };
                (102, fragments, message.encode_to_vec())
            }
        };
        fragments.iter().for_each(|fragment| wire::put(1, fragment.stored(), &mut message));
        wire::put(number, &message, out);
    }
}

/// An operation that is yet to be committed. It stays the same from one attempt to the next.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// The version that the work was based on; 0 for a new table.
    pub read_version: u64,
    /// The work.
    pub operation: Operation,
    /// Whatever the caller wants recorded. `__lance_commit_message` is the commit message.
    pub properties: BTreeMap<String, String>,
    uuid: String,
}

impl Transaction {
    /// A transaction with a new UUID.
    pub fn new(read_version: u64, operation: Operation) -> Self {
        let uuid = Uuid::new_v4().to_string();
        Self { read_version, operation, properties: BTreeMap::new(), uuid }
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
