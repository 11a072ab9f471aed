//! The names of a text segment's files, columns and metadata.

pub(crate) const METADATA_FILE: &str = "metadata.lance";
pub(crate) const DELETED_FRAGMENTS: &str = "deleted_fragments";
pub(crate) const PARTITIONS: &str = "partitions";
pub(crate) const PARAMS: &str = "params";
pub(crate) const TOKEN_SET_FORMAT: &str = "token_set_format";
pub(crate) const FORMAT_VERSION: &str = "format_version";

pub(crate) fn tokens_file(partition: u64) -> String {
    format!("part_{partition}_tokens.lance")
}
pub(crate) const FST_BYTES: &str = "_token_fst_bytes";
pub(crate) const NEXT_TOKEN_ID: &str = "_token_next_id";
pub(crate) const TOKEN_BYTES: &str = "_token_total_length";
pub(crate) const TOKEN: &str = "_token";
pub(crate) const TOKEN_ID: &str = "_token_id";

pub(crate) fn docs_file(partition: u64) -> String {
    format!("part_{partition}_docs.lance")
}
pub(crate) const ROW_ID: &str = "_rowid";
pub(crate) const NUM_TOKENS: &str = "_num_tokens";
pub(crate) const TOTAL_TOKENS: &str = "total_tokens";

pub(crate) fn postings_file(partition: u64) -> String {
    format!("part_{partition}_invert.lance")
}
pub(crate) const POSTING: &str = "_posting";
pub(crate) const MAX_SCORE: &str = "_max_score";
pub(crate) const LENGTH: &str = "_length";
pub(crate) const IMPACTS: &str = "_impacts";
pub(crate) const POSITION: &str = "_position";
pub(crate) const POSITION_STREAM: &str = "_compressed_position";
pub(crate) const POSITION_OFFSETS: &str = "_position_block_offset";
