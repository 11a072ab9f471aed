//! Protobuf messages, generated from `protos/` by `cargo xtask codegen`.
#![allow(missing_docs, clippy::large_enum_variant)]

/// Page encodings of file version 2.0, and the column encoding of every version.
pub mod encodings {
    include!("lance.encodings.rs");
}

/// Page layouts of file versions 2.1 and 2.2.
pub mod encodings21 {
    include!("lance.encodings21.rs");
}

/// The schema.
pub mod file {
    include!("lance.file.rs");

    /// The file container.
    pub mod v2 {
        include!("lance.file.v2.rs");
    }
}

/// Manifests and transactions.
pub mod table {
    include!("lance.table.rs");
}
