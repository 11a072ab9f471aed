//! Against segments that pylance wrote.

use std::path::PathBuf;

use arrow_array::types::Float32Type;
use arrow_array::{Array, RecordBatch, UInt32Array};
use fst::Streamer;
use pennon_index::IndexKind;
use rstest::rstest;

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/text").join(name)
}

/// As in `generate.py`.
fn rows(count: u64) -> Rows {
    let document = |row: u64| {
        if row % 97 == 5 {
            return row.is_multiple_of(2).then(|| "the".into());
        }
        let repeats =
            if row == 7 { 300 } else { 1 + u64::from(row.is_multiple_of(11)) * (row % 5) };
        let middle = format!("of w{} ", row % 3).repeat(row as usize % 4);
        Some(format!("{}{middle}x{}", "Cafés ".repeat(repeats as usize), row * row % 41))
    };
    (0..count).map(|row| (row, document(row))).collect()
}

async fn dictionary(root: &Path) -> Vec<(String, u64)> {
    let bytes = column(root, "tokens", "_token_fst_bytes").await;
    let map = fst::Map::new(bytes.as_binary::<i64>().value(0)).unwrap();
    let (mut stream, mut entries) = (map.stream(), Vec::new());
    while let Some((token, id)) = stream.next() {
        entries.push((String::from_utf8(token.to_vec()).unwrap(), id));
    }
    entries
}

#[rstest]
#[case("format_1", 300, r#"{"with_position": true, "format_version": 1}"#)]
#[case("format_2", 4500, r#"{"with_position": true}"#)]
#[case("format_3", 600, r#"{"with_position": true, "block_size": 256}"#)]
#[tokio::test]
async fn a_segment_of_pylance_is_read(#[case] name: &str, #[case] count: u64, #[case] json: &str) {
    let found = Params::of_segment(IndexKind::Inverted, &folder(fixture(name))).await.unwrap();
    assert_eq!(found, params(json));
    // Into its own format, and into the default one.
    for params in [found, params(r#"{"with_position": true}"#)] {
        assert_holds(&params, &[&fixture(name)], &rows(count)).await;
    }
}

#[rstest]
#[case("format_1", 300)]
#[case("format_2", 4500)]
#[tokio::test]
async fn lists_have_the_bytes_of_pylance(#[case] name: &str, #[case] count: u64) {
    let theirs = fixture(name);
    let params = Params::of_segment(IndexKind::Inverted, &folder(&theirs)).await.unwrap();
    let ours = build(&params, &rows(count), &order(&theirs).await, &roomy());
    let ((tokens, ids), (our_tokens, _)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) = (
        dictionary(&theirs).await.into_iter().unzip(),
        dictionary(ours.path()).await.into_iter().unzip(),
    );
    assert_eq!(our_tokens, tokens);
    let in_our_order = arrow_array::UInt64Array::from(ids);

    let file = folder(&theirs).open("part_0_invert.lance").await.unwrap();
    let close = |a: f32, b: f32| assert!((a - b).abs() <= 1e-5 * b, "{a} is not {b}");
    for name in file.schema().fields().iter().map(|field| field.name()) {
        let found = column(&ours, "invert", name).await;
        let expected = column(&theirs, "invert", name).await;
        let expected = arrow_select::take::take(&expected, &in_our_order, None).unwrap();
        if name == "_max_score" {
            let [found, expected] = [&found, &expected].map(|a| a.as_primitive::<Float32Type>());
            found.values().iter().zip(expected.values()).for_each(|(a, b)| close(*a, *b));
        } else if name == "_posting" {
            let [found, expected] = [&found, &expected].map(|array| array.as_list::<i32>());
            assert_eq!(found.offsets(), expected.offsets());
            let [found, expected] = [found, expected].map(|a| a.values().as_binary::<i64>());
            for item in 0..found.len() {
                let [a, b] = [found, expected].map(|a| a.value(item).split_first_chunk().unwrap());
                close(f32::from_le_bytes(*a.0), f32::from_le_bytes(*b.0));
                assert_eq!(a.1, b.1);
            }
        } else {
            assert_eq!(&found, &expected, "{name}");
        }
    }
}

fn copy_of(name: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, bytes) in files(&fixture(name)) {
        std::fs::write(root.path().join(name), bytes).unwrap();
    }
    root
}

fn replace(root: &TempDir, name: &str, batch: RecordBatch, metadata: &[(&str, &str)]) {
    std::fs::remove_file(root.path().join(name)).unwrap();
    let mut file = folder(root).create(name, &batch.schema(), &roomy().write_options()).unwrap();
    file.write(&batch).unwrap();
    metadata.iter().for_each(|(key, value)| file.set_metadata(key, value));
    file.finish().unwrap();
}

fn replace_header(root: &TempDir, deleted: &[u32]) {
    let mut bitmap = Vec::new();
    roaring::RoaringBitmap::from_iter(deleted).serialize_into(&mut bitmap).unwrap();
    let bitmap: ArrayRef = Arc::new(arrow_array::BinaryArray::from_iter_values([bitmap]));
    let batch = RecordBatch::try_from_iter([("deleted_fragments", bitmap)]).unwrap();
    let metadata = [("partitions", "[0]"), ("params", r#"{"with_position": true}"#)];
    replace(root, "metadata.lance", batch, &metadata);
}

#[tokio::test]
async fn format_0_is_read_unless_its_dictionary_repeats_a_token() {
    let (root, params) = (copy_of("format_1"), params(r#"{"with_position": true}"#));
    let mut entries = dictionary(root.path()).await;
    let write = |entries: &[(String, u64)]| {
        let tokens: ArrayRef =
            Arc::new(StringArray::from_iter_values(entries.iter().map(|e| &e.0)));
        let ids = Arc::new(UInt32Array::from_iter_values(entries.iter().map(|e| e.1 as u32)));
        let batch = RecordBatch::try_from_iter([("_token", tokens), ("_token_id", ids)]).unwrap();
        replace(&root, "part_0_tokens.lance", batch, &[]);
    };
    write(&entries);
    replace_header(&root, &[]);
    assert_holds(&params, &[root.path()], &rows(300)).await;

    entries[1].0 = entries[0].0.clone();
    write(&entries);
    let error = merge(&params, &[root.path()], |id| id, &roomy()).await.unwrap_err();
    assert!(error.to_string().contains("part_0_tokens.lance: its tokens are damaged"), "{error}");
}

#[tokio::test]
async fn a_merge_leaves_out_deleted_fragments() {
    let (root, params) = (copy_of("format_1"), params(r#"{"with_position": true}"#));
    replace_header(&root, &[0]);
    let merged = merge(&params, &[root.path()], |id| id | 1 << 32, &roomy()).await.unwrap();
    assert_eq!(files(&merged).into_keys().collect::<Vec<_>>(), ["metadata.lance"]);
}

/// pylance's files have no checksums, so damage reaches the decoders.
#[tokio::test]
async fn damage_never_panics() {
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    let params = params(r#"{"with_position": true}"#);
    for round in 0..150 {
        let root = copy_of(["format_1", "format_3"][round % 2]);
        let name = ["invert", "invert", "tokens", "docs"][rng.usize(..4)];
        let path = root.path().join(format!("part_0_{name}.lance"));
        let mut bytes = std::fs::read(&path).unwrap();
        for _ in 0..3 {
            let at = rng.usize(..bytes.len());
            bytes[at] ^= 1 << rng.u8(..8);
        }
        std::fs::write(path, bytes).unwrap();
        refused += usize::from(merge(&params, &[root.path()], |id| id, &roomy()).await.is_err());
    }
    assert!(refused > 30, "{refused}");
}
