//! Which index a caller wants.

use pennon_index::IndexKind;
use pennon_index::text::TextSettings;

/// The column, the kind and the settings of an index.
///
/// A segment that is added to an existing index takes from it whatever is not set here.
#[derive(Clone, Debug)]
#[must_use]
pub struct IndexSpec {
    pub(super) kind: IndexKind,
    pub(super) column: String,
    pub(super) name: Option<String>,
    pub(super) zone_rows: Option<u64>,
    pub(super) text: Option<TextSettings>,
    pub(super) addresses: Option<bool>,
}

impl IndexSpec {
    /// An index on a column, or with a dotted path on a member of a struct.
    pub fn new(kind: IndexKind, column: impl Into<String>) -> Self {
        let (name, zone_rows, text, addresses) = Default::default();
        Self { kind, column: column.into(), name, zone_rows, text, addresses }
    }

    /// A [`IndexKind::BTree`], for points and ranges of a column with many distinct values.
    pub fn btree(column: impl Into<String>) -> Self {
        Self::new(IndexKind::BTree, column)
    }

    /// A [`IndexKind::Bitmap`], for a column with few distinct values.
    pub fn bitmap(column: impl Into<String>) -> Self {
        Self::new(IndexKind::Bitmap, column)
    }

    /// A [`IndexKind::LabelList`], for the items of a list.
    pub fn label_list(column: impl Into<String>) -> Self {
        Self::new(IndexKind::LabelList, column)
    }

    /// A [`IndexKind::ZoneMap`], for a column that is roughly in order.
    pub fn zone_map(column: impl Into<String>) -> Self {
        Self::new(IndexKind::ZoneMap, column)
    }

    /// An [`IndexKind::Inverted`], for full-text search.
    pub fn inverted(column: impl Into<String>) -> Self {
        Self::new(IndexKind::Inverted, column)
    }

    /// The name of the index. The default is the column's, followed by `_idx`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The rows in a page of a BTREE, by default 4,096, or in a zone of a ZONEMAP, by default 8,192.
    pub fn zone_rows(mut self, rows: u64) -> Self {
        self.zone_rows = Some(rows);
        self
    }

    /// How an INVERTED index turns text into tokens.
    pub fn text(mut self, settings: TextSettings) -> Self {
        self.text = Some(settings);
        self
    }

    /// Whether the index holds row addresses, on a table with stable row ids.
    ///
    /// By default it holds row ids there, and no rewrite of the table touches it. pylance can query
    /// and optimise such an index, but adds segments only to one with addresses. A ZONEMAP always
    /// holds addresses, and an INVERTED index never does.
    pub fn addresses(mut self, addresses: bool) -> Self {
        self.addresses = Some(addresses);
        self
    }

    pub(super) fn name_or_default(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("{}_idx", self.column))
    }
}
