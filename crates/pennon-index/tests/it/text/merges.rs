//! However a segment was built and merged, it holds the same.

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::UInt32Type;
use pennon_index::DROPPED;
use pennon_index::text::statistics;
use rstest::rstest;

use super::*;

fn random_rows(count: u64) -> Rows {
    let mut rng = fastrand::Rng::with_seed(count);
    let mut document = || {
        let words = (0..rng.usize(..25)).map(|_| format!("w{} ", rng.u32(..500) >> rng.u32(..9)));
        let text: String = words.collect();
        (rng.u8(..20) > 0).then_some(text)
    };
    (0..count).map(|id| (id, document())).collect()
}

fn moved(id: u64) -> u64 {
    if id.is_multiple_of(3) || (1000..2000).contains(&id) { DROPPED } else { (7 << 32) - id }
}

#[rstest]
#[case("{}")]
#[case(r#"{"with_position": true}"#)]
#[case(r#"{"with_position": true, "format_version": 1}"#)]
#[case(r#"{"with_position": true, "block_size": 256}"#)]
#[tokio::test]
async fn threads_budgets_and_merges_change_nothing(#[case] json: &str) {
    let (params, rows) = (params(json), random_rows(4000));
    let ids: Vec<u64> = rows.keys().copied().collect();
    let threaded = build(&params, &rows, &ids[..2500], &options(3, 1 << 30));
    let cramped = build(&params, &rows, &ids[2500..], &options(2, 1 << 10));
    assert_eq!(files(&threaded).len(), 4, "threads share a partition");
    assert!(files(&cramped).len() > 4, "a full budget starts another");
    let both = [threaded.path(), cramped.path()];
    assert_holds(&params, &both, &rows).await;

    let left = rows.into_iter().map(|(id, text)| (moved(id), text));
    let left: Rows = left.filter(|(id, _)| *id != DROPPED).collect();
    for memory_bytes in [1 << 14, 1 << 30] {
        let merged = merge(&params, &both, moved, &options(2, memory_bytes)).await.unwrap();
        assert_eq!(files(&merged).len() > 4, memory_bytes == 1 << 14);
        assert_holds(&params, &[merged.path()], &left).await;
    }
}

#[tokio::test]
async fn gaps_and_positions_past_16_bits_survive() {
    let mut rows: Rows = (0..70_000).map(|id| (id, Some("x".into()))).collect();
    rows.insert(65_534, Some("y".into()));
    rows.insert(69_999, Some(format!("z {}z", "a ".repeat(65_534))));
    let params = params(r#"{"with_position": true, "format_version": 1}"#);
    let root = build(&params, &rows, &rows.keys().copied().collect::<Vec<_>>(), &roomy());

    let words = |bytes: &[u8]| -> Vec<u32> {
        bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    };
    let blocks = column(&root, "invert", "_posting").await;
    let tail =
        |token| words(&blocks.as_list::<i32>().value(token).as_binary::<i64>().value(0)[4..]);
    assert_eq!([tail(1), tail(2)], [[65_534, 1], [69_999, 2]]);
    let positions = column(&root, "invert", "_position").await.as_list::<i32>().value(2);
    assert_eq!(words(positions.as_list::<i32>().value(0).as_binary::<i64>().value(1)), [0, 65_535]);
}

#[tokio::test]
async fn a_list_is_one_document_and_a_row_without_tokens_is_none() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value([Some("red"), None, Some("red fox")]);
    lists.append_null();
    lists.append_value([Some("the"), None]);
    lists.append_value([Some("fox")]);
    let (lists, ids) = (Arc::new(lists.finish()), [5, 6, 7, 8]);
    let raw = build_column(&params(r#"{"base_tokenizer": "raw"}"#), lists.clone(), &ids, &roomy());
    assert_eq!(order(&raw).await, [5, 6, 8], "as in pylance, a null list has the empty token");

    let root = build_column(&params("{}"), lists, &ids, &roomy());
    assert_eq!(order(&root).await, [5, 8]);
    let lengths = column(&root, "docs", "_num_tokens").await;
    assert_eq!(lengths.as_primitive::<UInt32Type>().values(), &[3, 1]);
    let figures = statistics(&folder(&root)).await.unwrap();
    assert_eq!([&figures["num_docs"], &figures["num_tokens"]], [2, 2]);
}

#[tokio::test]
async fn a_segment_without_documents_is_only_a_header() {
    let (params, rows) = (params("{}"), random_rows(50));
    let empty = build(&params, &rows, &[], &roomy());
    assert_eq!(files(&empty).into_keys().collect::<Vec<_>>(), ["metadata.lance"]);
    let full = build(&params, &rows, &[1, 2, 3], &roomy());
    let merged = merge(&params, &[full.path(), empty.path()], |_| DROPPED, &roomy()).await;
    assert_eq!(files(&merged.unwrap()), files(&empty));
}

#[tokio::test]
async fn segments_with_other_tokens_do_not_merge() {
    let other = params(r#"{"custom_stop_words": ["w1"]}"#);
    let root = build(&other, &random_rows(5), &[1, 2], &roomy());
    let error = merge(&params("{}"), &[root.path()], |id| id, &roomy()).await.unwrap_err();
    assert!(error.to_string().contains(r#"whose custom_stop_words is ["w1"]"#), "{error}");
}
