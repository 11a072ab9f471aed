//! The choices that a scalar index is built with.

use arrow_schema::DataType;
use pennon_format::Error as Fault;
use prost::encoding::{bool, uint64};

use super::btree::{self, DEFAULT_PAGE_ROWS};
use super::key_type::KeyType;
use super::zone_map::{DEFAULT_ZONE_ROWS, ZoneMap};
use crate::{Folder, IndexKind, Result};

/// A kind of scalar index, and the choices that its segments are built with.
#[derive(Clone, Debug, PartialEq)]
pub struct ScalarParams {
    kind: IndexKind,
    /// The rows in a BTREE page or a zone. It fits 32 bits.
    pub(super) zone_rows: u64,
}

impl ScalarParams {
    /// The defaults of `kind`.
    pub fn new(kind: IndexKind) -> Self {
        let zone_rows = match kind {
            IndexKind::ZoneMap => DEFAULT_ZONE_ROWS,
            _ => DEFAULT_PAGE_ROWS,
        };
        Self { kind, zone_rows }
    }

    /// Sets the rows in a BTREE page, 4,096 by default, or in a zone, 8,192 by default. The other
    /// kinds refuse it.
    pub fn with_zone_rows(self, rows: u32) -> Result<Self> {
        let refusal = match self.kind {
            IndexKind::BTree | IndexKind::ZoneMap if rows > 0 => {
                return Ok(Self { zone_rows: rows.into(), ..self });
            }
            IndexKind::BTree | IndexKind::ZoneMap => "a zone must have at least one row".into(),
            kind => format!("a {kind} index has no zones"),
        };
        Err(Fault::invalid(refusal).into())
    }

    /// The rows in a BTREE page or a zone. The other kinds have neither.
    pub fn zone_rows(&self) -> Option<u32> {
        matches!(self.kind, IndexKind::BTree | IndexKind::ZoneMap).then_some(self.zone_rows as u32)
    }

    pub(crate) async fn of_segment(kind: IndexKind, folder: &Folder) -> Result<Self> {
        let rows = match kind {
            IndexKind::BTree => btree::Directory::of(folder).await?.page_rows,
            IndexKind::ZoneMap => ZoneMap::of(folder).await?.zone_rows(),
            _ => return Ok(Self::new(kind)),
        };
        Ok(Self { kind, zone_rows: rows.min(u32::MAX.into()) })
    }

    pub(crate) fn kind(&self) -> IndexKind {
        self.kind
    }

    pub(crate) fn details(&self) -> Vec<u8> {
        let mut message = Vec::new();
        if self.kind == IndexKind::ZoneMap {
            let (use_seeds, has_null_bitmap) = (false, true);
            uint64::encode(1, &self.zone_rows, &mut message);
            bool::encode(2, &use_seeds, &mut message);
            bool::encode(3, &has_null_bitmap, &mut message);
        }
        message
    }

    pub(crate) fn check(&self, column: &DataType) -> Result<()> {
        match self.kind {
            IndexKind::ZoneMap => Ok(()),
            _ => self.key_type(column).map(drop),
        }
    }

    /// The keys of a BTREE, BITMAP or LABEL_LIST on `column`.
    pub(super) fn key_type(&self, column: &DataType) -> Result<KeyType> {
        let keys = match (self.kind, column) {
            (IndexKind::LabelList, DataType::List(item) | DataType::LargeList(item)) => {
                KeyType::of(item.data_type())
            }
            (IndexKind::LabelList, _) | (_, DataType::Dictionary(..)) => None,
            _ => KeyType::of(column),
        };
        keys.ok_or_else(|| {
            let (kind, plain) = (self.kind, "numbers, booleans, strings, binary values or times");
            let shape = if kind == IndexKind::LabelList { "lists" } else { "a column" };
            Fault::invalid(format_args!("a {kind} index needs {shape} of {plain}, not {column}"))
                .into()
        })
    }
}
